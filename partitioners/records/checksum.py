"""The sum of every record's CRC-32, as gensort, valsort and Hadoop's teravalidate print it."""

import zlib
from functools import cache

import numpy as np
from numpy.typing import NDArray

from partitioners.order.keys import Bytes

_POLYNOMIAL = 0xEDB88320
_CHUNK_ROWS = 16384  # a chunk's columns and the table stay in cache
_WIDE_NBYTES = 160  # from here, a call of zlib for each record is faster than tables


@cache
def _table() -> NDArray[np.uint32]:
    """What 16 steps of the CRC do to each value of its low 16 bits."""
    states = np.arange(1 << 16, dtype=np.uint32)
    for _ in range(16):
        states = (states >> 1) ^ ((states & 1) * np.uint32(_POLYNOMIAL))
    return states


def checksum(records: Bytes) -> int:
    """`records` has one row a record."""
    if records.shape[1] >= _WIDE_NBYTES or records.shape[1] % 4:
        return sum(map(zlib.crc32, np.ascontiguousarray(records).view(f"V{records.shape[1]}").ravel().tolist()))
    chunks = (records[start : start + _CHUNK_ROWS] for start in range(0, len(records), _CHUNK_ROWS))
    return sum(int(crcs(chunk).sum(dtype=np.uint64)) for chunk in chunks)


def crcs(records: Bytes) -> NDArray[np.uint32]:
    """The CRC-32 of each record, whose width is a multiple of four."""
    table = _table()
    states = np.full(len(records), 0xFFFFFFFF, np.uint32)
    looked_up = np.empty_like(states)
    for column in records.view("<u4").T:
        states ^= column
        for _ in range(2):
            table.take(states.astype(np.uint16), out=looked_up, mode="wrap")
            states >>= 16
            states ^= looked_up
    return ~states
