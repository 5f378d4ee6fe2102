"""The columns that Spark sees in an ORC file, and the values that Arrow would copy differently."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import retyped
from partitioners.order import arrow_buffers as buffers

_SPARK_TYPE = b"spark.sql.catalyst.type"
# Before this day, Spark's ORC files count days in the Julian calendar, and Arrow's do not.
_FIRST_GREGORIAN_DAY = (date(1582, 10, 15) - date(1970, 1, 1)).days


def spark_schema(stored: pa.Schema) -> pa.Schema:
    return pa.schema([retyped(field, _spark_type) for field in stored])


def leaf_fields(field: pa.Field) -> Iterator[pa.Field]:
    children = [field.type.field(index) for index in range(field.type.num_fields)]
    if not children or pa.types.is_union(field.type):
        yield field
    for child in children:
        yield from leaf_fields(child)


def check_plain(stored: pa.Schema, file: object, is_utc: bool) -> None:
    """`is_utc` says whether Spark's JVM runs in UTC. ORC's timestamps are clock times, which it reads in its zone."""
    for column in stored:
        for leaf in leaf_fields(column):
            kind, attributes = leaf.type, leaf.metadata or {}
            if pa.types.is_timestamp(kind) and not (is_utc or kind.tz):
                raise NeedsSpark(f"the column {column.name} of {file} has timestamps, and Spark does not run in UTC")
            usual = (b"string", b"timestamp", b"timestamp_ntz", b"")
            is_usual = attributes.get(_SPARK_TYPE, b"") in usual or attributes[_SPARK_TYPE].startswith(b"varchar")
            if pa.types.is_union(kind) or pa.types.is_fixed_size_binary(kind) or not is_usual:
                raise NeedsSpark(f"the column {column.name} of {file} has a rare type")


def check_values(values: pa.Array, file: object) -> None:
    """Of a column as it is stored."""
    kind = values.type
    if pa.types.is_struct(kind):
        for field in values.flatten():
            check_values(field, file)
    elif kind.num_fields:
        check_values(values.values, file)
    elif pa.types.is_date(kind) and (pc.min(values.view(pa.int32())).as_py() or 0) < _FIRST_GREGORIAN_DAY:
        raise NeedsSpark(f"{file} has dates before 1582-10-15")
    elif pa.types.is_timestamp(kind):
        nanoseconds = buffers.to_numpy(values.drop_null(), np.int64)
        # Before 1970, Arrow writes some fractions that Spark cannot read.
        if (nanoseconds % 1000).any() or (nanoseconds[nanoseconds < 0] % 10**9).any():
            raise NeedsSpark(f"{file} has timestamps in nanoseconds, or with fractions of a second before 1970")


def _spark_type(leaf: pa.Field) -> pa.DataType:
    if (leaf.metadata or {}).get(_SPARK_TYPE) == b"timestamp_ntz":
        return pa.timestamp("us")
    return pa.timestamp("us", "UTC") if pa.types.is_timestamp(leaf.type) else leaf.type
