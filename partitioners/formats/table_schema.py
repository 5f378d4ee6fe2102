"""What Parquet's and ORC's footers share: finding a key among the columns, retyping them, and naming a damaged file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from partitioners.errors import DataError, PartitionersError
from partitioners.formats.compression import is_storage_failure
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.order.key_spec import Key, split_name
from partitioners.storage.listing import InputFile


@contextmanager
def reporting_damage(place: object, signs: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """`place` is turned into text only on failure. `signs` are further errors that mean damage."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError, *signs) as error:
        if is_storage_failure(error) or isinstance(error, (MemoryError, PartitionersError)):
            raise
        cause = "".join(filter(str.isprintable, " ".join(str(error).split())))[:200]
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
            shown = ", ".join(f"`{name}`" if "." in name else name for name in (names or schema.names)[:300])
            problem = "several columns named" if found else "no column"
            raise DataError(f"{file} has {problem} {key.column}. Name one of: {shown}.")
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


def inner_fields(kind: pa.DataType) -> list[pa.Field]:
    """A struct's fields, a list's item, or a map's key and value."""
    return (
        [kind.key_field, kind.item_field] if pa.types.is_map(kind) else [kind.field(n) for n in range(kind.num_fields)]
    )


def with_inner_fields(kind: pa.DataType, fields: Sequence[pa.Field]) -> pa.DataType:
    if pa.types.is_map(kind):
        return pa.map_(*fields, keys_sorted=kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(fields[0], kind.list_size)
    if pa.types.is_union(kind):
        return pa.union(fields, kind.mode, kind.type_codes)
    lists = {pa.LargeListType: pa.large_list, pa.ListViewType: pa.list_view, pa.LargeListViewType: pa.large_list_view}
    return pa.struct(fields) if pa.types.is_struct(kind) else lists.get(type(kind), pa.list_)(fields[0])


def retyped(field: pa.Field, type_of_leaf: Callable[[pa.Field], pa.DataType]) -> pa.Field:
    """`type_of_leaf` is called once for each leaf, in order."""
    inner = [retyped(child, type_of_leaf) for child in inner_fields(field.type)]
    return field.with_type(with_inner_fields(field.type, inner) if inner else type_of_leaf(field))


def leaf_count(kind: pa.DataType) -> int:
    return sum(leaf_count(field.type) for field in inner_fields(kind)) if kind.num_fields else 1


def leaf_fields(fields: Iterable[pa.Field]) -> Iterator[pa.Field]:
    for field in fields:
        yield from leaf_fields(inner_fields(field.type)) if field.type.num_fields else [field]


def leaf_names(kind: pa.DataType) -> list[tuple[str, ...]]:
    """For each leaf, names that are the same in files that differ in letter case or in the layout of lists."""
    inner = enumerate(inner_fields(kind))
    named = ((field.name.lower() if pa.types.is_struct(kind) else str(place), field.type) for place, field in inner)
    return [(name, *rest) for name, own in named for rest in leaf_names(own)] or [()]


def leaf_values(values: pa.Array) -> Iterator[pa.Array]:
    """Lists give their neighbours' items too, where the values are a slice."""
    if pa.types.is_struct(values.type) or pa.types.is_union(values.type):
        for place in range(values.type.num_fields):
            yield from leaf_values(values.field(place))
    else:
        yield from leaf_values(values.values) if values.type.num_fields else [values]


def listed(names: Iterable[str | bytes], most: int = 12) -> str:
    """For a note."""
    texts = sorted(name.decode(errors="replace") if isinstance(name, bytes) else name for name in names)
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if texts[most:] else "")


def column_at(rows: pa.RecordBatch, path: Sequence[int | str]) -> pa.Array:
    """A column, or a field of one, which is null wherever a struct around it is."""
    return pc.struct_field(rows.column(path[0]), list(path[1:])) if path[1:] else rows.column(path[0])
