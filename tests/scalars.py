"""Awkward values of every scalar type, and a way to compare frames that hold them."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
from pyspark.sql import functions as F

MOMENTS = [
    datetime(1, 1, 2),
    datetime(1582, 10, 10),
    datetime(1969, 12, 31, 23, 59, 59, 999999),
    datetime(9999, 12, 30),
]
FLOATS = [-math.inf, -1.5, -0.0, 0.0, 2.0**-149, 1.0, math.inf, math.nan]
SCALARS = {
    pa.bool_(): [False, True],
    pa.int8(): [-128, -1, 0, 127],
    pa.int16(): [-32768, -1, 0, 256],
    pa.int32(): [-(2**31), -1, 0, 2**31 - 1],
    pa.int64(): [-(2**63), -1, 0, 2**63 - 1],
    pa.float32(): FLOATS,
    pa.float64(): FLOATS,
    pa.decimal128(5, 2): [Decimal("-999.99"), Decimal("-0.01"), Decimal(0), Decimal("2.56")],
    pa.decimal128(38, 0): [Decimal(1 - 10**38), Decimal(-1), Decimal(2**63), Decimal(2**64), Decimal(10**38 - 1)],
    pa.date32(): [date(1, 1, 1), date(1582, 10, 10), date(1970, 1, 1), date(9999, 12, 31)],
    pa.timestamp("us"): MOMENTS,
    pa.timestamp("us", "UTC"): [moment.replace(tzinfo=UTC) for moment in MOMENTS],
    pa.string(): ["", "\0", "a", "a\0", "a\1", "ab", "B", "é", "\uffff", "😀"],
    pa.binary(): [b"", b"\0", b"\1", b"\x7f", b"\x80", b"\xff", b"\xff\xff"],
}


def as_text(frame):
    exact = {"timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSSXXX", "timestampNTZFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS"}
    return sorted(row[0] for row in frame.select(F.to_json(F.struct("*"), exact)).collect())
