"""Carries key values between Spark SQL and Arrow with nothing lost. No text of the user's gets into the SQL."""

from typing import Any

import pyarrow as pa
from pyspark.sql import types as T

from partitioners.errors import DataError
from partitioners.strategies.frames.columns import KeyColumn

_ARROW_TYPES = {
    "NullType": pa.null(),
    "BooleanType": pa.bool_(),
    "ByteType": pa.int8(),
    "ShortType": pa.int16(),
    "IntegerType": pa.int32(),
    "LongType": pa.int64(),
    "FloatType": pa.float32(),
    "DoubleType": pa.float64(),
    "StringType": pa.string(),
    "CharType": pa.string(),
    "VarcharType": pa.string(),
    "BinaryType": pa.binary(),
    "DateType": pa.date32(),
    "TimestampType": pa.timestamp("us", "UTC"),
    "TimestampNTZType": pa.timestamp("us"),
    "TimeType": pa.time64("ns"),
    "DayTimeIntervalType": pa.duration("us"),
}
_MICROS_A_DAY = 86_400_000_000


def storable(column: KeyColumn) -> KeyColumn:
    """The key with intervals of years and months, which Arrow lacks, as numbers of their last unit."""
    kind = _with_months(column.kind)
    if kind == column.kind:
        return column
    return KeyColumn(column.key, column.value.cast(kind), kind, path=column.path)


def _with_months(kind: T.DataType) -> T.DataType:
    if isinstance(kind, T.StructType):
        return T.StructType([T.StructField(f.name, _with_months(f.dataType), f.nullable, f.metadata) for f in kind])
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(_with_months(kind.elementType), kind.containsNull)
    return T.IntegerType() if isinstance(kind, T.YearMonthIntervalType) else kind


def arrow_type(kind: T.DataType) -> pa.DataType:
    if isinstance(kind, T.StructType):
        return pa.struct([(field.name, arrow_type(field.dataType)) for field in kind])
    if isinstance(kind, T.ArrayType):
        return pa.list_(arrow_type(kind.elementType))
    if isinstance(kind, T.DecimalType):
        return pa.decimal128(kind.precision, kind.scale)
    if type(kind).__name__ not in _ARROW_TYPES:
        raise DataError(f"A range map cannot hold a {kind.simpleString()}. Add a column of a plain type, and use that.")
    return _ARROW_TYPES[type(kind).__name__]


def type_text(kind: T.DataType) -> str:
    """The type in SQL, with a struct's fields named by their places."""
    if isinstance(kind, T.StructType):
        return f"STRUCT<{', '.join(f'f{index}: {type_text(field.dataType)}' for index, field in enumerate(kind))}>"
    if isinstance(kind, T.ArrayType):
        return f"ARRAY<{type_text(kind.elementType)}>"
    # Plain `timestamp` can be set to mean the kind without a zone.
    return "timestamp_ltz" if isinstance(kind, T.TimestampType) else kind.simpleString()


def literal(value: Any, kind: T.DataType) -> str:
    """SQL for a value from `exact_values`, which a cast to its type makes exact."""
    if value is None:
        return "NULL"
    if isinstance(kind, T.StructType):
        fields = ",".join(literal(inner, field.dataType) for inner, field in zip(value.values(), kind, strict=True))
        return f"CAST(struct({fields}) AS {type_text(kind)})"
    if isinstance(kind, T.ArrayType):
        return f"CAST(array({','.join(literal(inner, kind.elementType) for inner in value)}) AS {type_text(kind)})"
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(kind, T.DateType):
        return f"date_from_unix_date({value})"
    if isinstance(kind, T.TimestampType):
        return f"timestamp_micros({value}L)"
    if isinstance(kind, T.TimestampNTZType):
        return f"TIMESTAMP_NTZ'1970-01-01 00:00:00' + {_interval(value)}"
    if isinstance(kind, T.DayTimeIntervalType):
        return _interval(value)
    if type(kind).__name__ == "TimeType":
        seconds, nanos = divmod(value, 10**9)
        return f"'{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{nanos:09}'"
    return f"'{value}'" if isinstance(kind, T.FractionalType) else str(value)


def _interval(micros: int) -> str:
    days, rest = divmod(abs(micros), _MICROS_A_DAY)
    sign = "-" if micros < 0 else ""
    return f"make_dt_interval({sign}{days}, 0, 0, {sign}{rest // 10**6}.{rest % 10**6:06})"
