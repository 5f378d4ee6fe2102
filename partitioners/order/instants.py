"""Parquet's INT96 timestamps. No type of Arrow's has both their nanoseconds and their years, so they stay bytes."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from partitioners.order import arrow_buffers as buffers

INT96 = pa.opaque(pa.binary(12), "INT96", "Parquet")
SPARK_TIMESTAMP = pa.timestamp("us", "UTC")
# As a key, a time is what Spark sees of it and the nanoseconds that this leaves over.
EXACT_KEY = pa.struct([("microseconds", SPARK_TIMESTAMP), ("rest", pa.uint16())])
TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_LAYOUT = np.dtype([("nanoseconds", "<i8"), ("day", "<i4")])
_DAY_OF_1970 = 2_440_588
_DAY_SECONDS = 86_400


def split(times: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Of INT96, timestamps or durations: microseconds, and the nanoseconds left over. Undefined for a null."""
    if times.type == INT96:
        parts = buffers.to_numpy(times.storage, _LAYOUT)
        microseconds, rest = np.divmod(parts["nanoseconds"], 1000)
        # Spark's own sum overflows for its last 6,000 years, both as it writes and as it reads. This one does too.
        return microseconds + (parts["day"].astype(np.int64) - _DAY_OF_1970) * (_DAY_SECONDS * 10**6), rest
    ticks = buffers.to_numpy(times, np.int64)
    if times.type.unit == "ns":
        return np.divmod(ticks, 1000)
    return ticks * (10**6 // TICKS_A_SECOND[times.type.unit]), np.zeros(len(ticks), np.int64)


def exact_key(times: pa.Array) -> pa.Array:
    microseconds, rest = split(times)
    parts = [buffers.from_numpy(microseconds).view(SPARK_TIMESTAMP), buffers.from_numpy(rest.astype(np.uint16))]
    return pa.Array.from_buffers(EXACT_KEY, len(times), [buffers.validity_of(times)], children=parts)


def to_int96(times: pa.Array) -> pa.Array:
    rate = TICKS_A_SECOND[times.type.unit]
    days, ticks = np.divmod(buffers.to_numpy(times, np.int64), _DAY_SECONDS * rate)
    parts = np.empty(len(times), _LAYOUT)
    parts["nanoseconds"], parts["day"] = ticks * (10**9 // rate), days + _DAY_OF_1970
    return pa.ExtensionArray.from_storage(INT96, buffers.like(times, parts.view(np.uint8), INT96.storage_type))


def from_int96(times: pa.Array, kind: pa.DataType) -> pa.Array:
    """Raises `ArrowInvalid` where a value would change."""
    microseconds, rest = split(times)
    rest[buffers.null_mask(times)] = 0
    whole = buffers.like(times, microseconds, pa.timestamp("us", kind.tz)).cast(kind)
    if rest.any() and kind.unit != "ns":
        raise pa.ArrowInvalid("a timestamp would lose its nanoseconds")
    return buffers.like(times, buffers.to_numpy(whole, np.int64) + rest, kind)
