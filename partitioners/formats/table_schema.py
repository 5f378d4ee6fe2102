"""What Parquet's and ORC's footers share: finding a key among the columns, retyping them, and naming a damaged file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from partitioners.errors import DataError
from partitioners.formats.compression import is_storage_failure
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.order.key_spec import Key, split_name
from partitioners.storage.listing import InputFile


@contextmanager
def reporting_damage(place: object) -> Iterator[None]:
    """`place` is turned into text only on failure."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if is_storage_failure(error) or isinstance(error, MemoryError):
            raise
        cause = " ".join(str(error).split())[:200]
        if isinstance(error, pa.ArrowNotImplementedError):
            raise NeedsSpark(f"Arrow cannot read {place} ({cause})") from None
        raise DataError(f"{place} is damaged ({cause}). Restore the file, or move it out of the input.") from None


def find_key(schema: pa.Schema, key: Key, file: InputFile) -> tuple[tuple[int, ...], pa.DataType]:
    """The places of the key's column and fields, and its type. Letter case counts only between two that match."""
    path: list[int] = []
    kind: pa.DataType = pa.struct(list(schema))
    for part in split_name(str(key.column)):
        names = [field.name for field in kind] if pa.types.is_struct(kind) else []
        found = [index for index, name in enumerate(names) if name == part]
        found = found or [index for index, name in enumerate(names) if name.lower() == part.lower()]
        if len(found) != 1:
            listed = ", ".join(f"`{name}`" if "." in name else name for name in (names or schema.names)[:300])
            problem = "several columns named" if found else "no column"
            raise DataError(f"{file} has {problem} {key.column}. Name one of: {listed}.")
        path.append(found[0])
        kind = kind.field(found[0]).type
    return tuple(path), kind


def check_same_type(key: Key, kind: pa.DataType, file: InputFile, usual: pa.DataType, other: InputFile) -> None:
    # Timestamps of any unit are one type to Spark.
    are_timestamps = pa.types.is_timestamp(kind) and pa.types.is_timestamp(usual)
    if kind != usual and not (are_timestamps and bool(kind.tz) == bool(usual.tz)):
        raise DataError(
            f"The key {key.column} is {kind} in {file}, but {usual} in {other}. Rewrite the files with one type for it."
        )


def retyped(field: pa.Field, type_of_leaf: Callable[[pa.Field], pa.DataType]) -> pa.Field:
    """`type_of_leaf` is called once for each leaf, in order."""
    kind = field.type
    if pa.types.is_map(kind):
        return field.with_type(pa.map_(retyped(kind.key_field, type_of_leaf), retyped(kind.item_field, type_of_leaf)))
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(retyped(kind.value_field, type_of_leaf)))
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct([retyped(child, type_of_leaf) for child in kind]))
    return field.with_type(type_of_leaf(field))


def column_at(rows: pa.RecordBatch, path: Sequence[int | str]) -> pa.Array:
    """A column, or a field of one, which is null wherever a struct around it is."""
    return pc.struct_field(rows.column(path[0]), list(path[1:])) if path[1:] else rows.column(path[0])
