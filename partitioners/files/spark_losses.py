"""Refuses files of which Spark would read less than they hold, before it copies them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.engine.planning import in_shares
from partitioners.errors import DataError
from partitioners.files.spark_reading import escaped
from partitioners.formats.columnar.conforming import conform
from partitioners.formats.columnar.orc_file import open_orc
from partitioners.formats.columnar.parquet_footer import read_footer
from partitioners.formats.columnar.parquet_heritage import has_int96
from partitioners.formats.columnar.parquet_reader import open_rows
from partitioners.formats.columnar.parquet_survey import footer_indices, layout_of, survey_footers
from partitioners.formats.columnar.spark_entry import SPARK_VERSION
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import leaf_fields, leaf_values
from partitioners.order import instants
from partitioners.order.key_spec import quote_name
from partitioners.spark.runner import SparkRunner
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

_STEP_NBYTES, _FIRST_STEP_ROWS = 8 * MIB, 4096


def refuse_lost_index(files: Sequence[InputFile], reason: NeedsSpark) -> None:
    with suppress(NeedsSpark):
        found = survey_footers(files, False, ())
        if footer_indices(found, found[0].variant.layout.schema.names):
            raise DataError(
                f"{found[0].file} keeps pandas' index only in its footer, and Spark, which must read it as {reason}, "
                "would lose that. Write it with to_parquet(index=True)."
            )


def refuse_lost_nanoseconds(runner: SparkRunner, files: Sequence[InputFile], reason: NeedsSpark) -> None:
    """Spark's timestamps end at the microsecond. Those of ORC, and Parquet's INT96, go on."""
    filled = [file for file in files if file.size]
    look = partial(_look_at, runner.site.worker_nbytes)
    if filled and runner.reaches(filled[0].location):
        shares = runner.map("check", look, in_shares(filled, runner.resources.slots), needs=[filled[0].location])
    else:
        shares = [look(filled)]
    found = dict(zip(filled, (answer for share in shares for answer in share), strict=True))
    exact = next((str(file) for file, answer in found.items() if answer), None)
    if not exact and (unread := [file for file, answer in found.items() if answer is None]):
        exact = runner.watch("check", partial(_first_by_spark, runner, unread))
    if exact:
        raise DataError(
            f"{exact} has timestamps with nanoseconds, and Spark, which must read it as {reason}, would cut them to "
            "microseconds. Remove that cause, or accept the loss with P.write_sorted(spark.read..., ...)."
        )


def _look_at(worker_nbytes: int, files: Sequence[InputFile]) -> list[bool | None]:
    """Whether each file has nanoseconds. None for ORC that Arrow cannot read."""
    answers: list[bool | None] = []
    for file in files:
        with file.location.open() as stream:
            magic = stream.read(4)
        try:
            check = _in_orc if magic.startswith(b"ORC") else _in_parquet if magic == b"PAR1" else None
            answers.append(bool(check and check(file, worker_nbytes)))
        except NeedsSpark:
            answers.append(None if check is _in_orc else False)
    return answers


def _in_parquet(file: InputFile, worker_nbytes: int) -> bool:
    footer = read_footer(file, with_content=True)
    layout = layout_of(footer, None, False, ())
    timed = {place: field for place, field in enumerate(layout.schema) if has_int96(pa.schema([field]))}
    if not timed or (SPARK_VERSION in footer.entries() and "parquet-cpp" not in (footer.metadata.created_by or "")):
        return False
    groups, leaves = range(footer.metadata.num_row_groups), [layout.leaves[place] for place in timed]
    with open_rows(file, footer, worker_nbytes) as reader:
        batches = reader.read(groups, leaves, (), _STEP_NBYTES, _FIRST_STEP_ROWS, None)
        kinds = [field.type for field in timed.values()]
        return any(_has_rest(map(conform, rows.columns, kinds, strict=True)) for rows in batches)


def _in_orc(file: InputFile, worker_nbytes: int) -> bool:
    with open_orc(file) as opened:
        timed = [n for n, own in enumerate(opened.schema) if any(_is_time(leaf.type) for leaf in leaf_fields([own]))]
        batches = opened.read(range(len(opened.stripe_rows)), timed, _STEP_NBYTES, worker_nbytes, None) if timed else ()
        return any(_has_rest(rows.columns) for rows in batches)


def _is_time(kind: pa.DataType) -> bool:
    return kind == instants.INT96 or pa.types.is_timestamp(kind)


def _has_rest(columns: Iterable[pa.Array]) -> bool:
    leaves = (leaf for column in columns for leaf in leaf_values(column) if _is_time(leaf.type))
    return any(instants.split(leaf.drop_null())[1].any() for leaf in leaves)


def _first_by_spark(runner: SparkRunner, files: Sequence[InputFile]) -> str | None:
    """ORC's Java reader gives every digit where it is asked for a timestamp as a string."""
    paths = [escaped(file.location) for file in files]
    stored = runner.spark.read.orc(paths, mergeSchema=True).schema
    if not isinstance(timed := _times_as_text(stored), T.StructType):
        return None
    texts = F.to_json(F.struct(*map(quote_name, timed.names)))
    rows = runner.spark.read.schema(timed).orc(paths).where(texts.rlike(r":\d\d\.\d{6}0*[1-9]"))
    found = rows.select(F.input_file_name()).first()
    return found[0] if found else None


def _times_as_text(kind: T.DataType) -> T.DataType | None:
    """With only the fields that hold timestamps. None where there are none."""
    if isinstance(kind, T.StructType):
        fields = [T.StructField(own.name, text) for own in kind if (text := _times_as_text(own.dataType))]
        return T.StructType(fields) if fields else None
    if isinstance(kind, T.ArrayType):
        return (item := _times_as_text(kind.elementType)) and T.ArrayType(item)
    if isinstance(kind, T.MapType):
        key, value = _times_as_text(kind.keyType), _times_as_text(kind.valueType)
        return T.MapType(key or kind.keyType, value or kind.valueType) if key or value else None
    return T.StringType() if isinstance(kind, T.TimestampType) else None


def has_timestamps(schema: T.StructType) -> bool:
    return _times_as_text(schema) is not None
