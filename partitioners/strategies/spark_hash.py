"""Spark SQL's `hash` of Arrow columns, so that files are partitioned as `repartition` partitions a DataFrame.

It is Murmur3 of 32 bits, seeded for each column with the hash so far. Unlike the published Murmur3, it mixes each of a
string's last one to three bytes as a word of its own.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from partitioners.formats.spark_rules import NeedsSpark
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_codec import folded_strings
from partitioners.order.key_spec import Key
from partitioners.order.keys import VariableKeys

Hashes = NDArray[np.uint32]

_SEED = 42
# With fewer strings still unfinished than this, Python's loop over words beats a pass of NumPy for each.
_FEW_STRINGS = 48
# As Spark reads them.
_UNSIGNED = {
    pa.uint8(): pa.int32(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
}


def hash_keys(keys: Sequence[Key], columns: Sequence[pa.Array]) -> NDArray[np.int32]:
    """Raises `NeedsSpark` for a rare type, with no rows too."""
    hashes = np.full(len(columns[0]), _SEED, np.uint32)
    for key, column in zip(keys, columns, strict=True):
        mixed = _hash_values(column if key.case_sensitive else folded_strings(column.view(pa.binary()), key), hashes)
        hashes = np.where(buffers.null_mask(column), hashes, mixed) if column.null_count else mixed
    return hashes.view(np.int32)


def _hash_values(column: pa.Array, seeds: Hashes) -> Hashes:
    kind, types = column.type, pa.types
    if kind in _UNSIGNED:
        return _hash_values(column.cast(_UNSIGNED[kind]), seeds)
    if buffers.is_bytes(kind) or types.is_fixed_size_binary(kind):
        return _hash_bytes(VariableKeys.from_arrow(column.cast(pa.binary())), seeds)
    if types.is_decimal128(kind) and kind.precision > 18:
        return _hash_bytes(_shortest_bytes(buffers.value_matrix(column)[:, ::-1]), seeds)
    numbers: NDArray[Any]
    if types.is_decimal128(kind):
        numbers = buffers.value_matrix(column).view(np.int64)[:, 0]
    elif types.is_boolean(kind):
        numbers = buffers.to_mask(column).astype(np.int32)
    elif types.is_float32(kind) or types.is_float64(kind):
        floats = buffers.to_numpy(column, f"<f{kind.byte_width}")
        with np.errstate(invalid="ignore"):
            numbers = np.where(np.isnan(floats), np.nan, floats + 0).view(f"<i{kind.byte_width}")  # -0.0 becomes 0.0
    elif types.is_timestamp(kind) and kind.unit in ("ms", "us"):
        numbers = buffers.to_numpy(column, np.int64) * (1000 if kind.unit == "ms" else 1)
    elif types.is_signed_integer(kind) or types.is_date32(kind):
        numbers = buffers.to_numpy(column, f"<i{kind.byte_width}")
    else:
        raise NeedsSpark(f"only Spark knows its hash of {kind}")
    nbytes = max(4, numbers.itemsize)
    for words in np.ascontiguousarray(numbers, f"<i{nbytes}").view(np.uint32).reshape(-1, nbytes // 4).T:
        seeds = _mixed(seeds, _scrambled(words))
    return _finished(seeds, np.uint32(nbytes))


def _shortest_bytes(big_endian: NDArray[np.uint8]) -> VariableKeys:
    """Each number without the leading bytes that only repeat its sign, as Java's `BigInteger` spells it."""
    signed = big_endian.view(np.int8)
    spare = np.logical_and.accumulate(signed[:, :-1] == signed[:, 1:] >> 7, axis=1).sum(axis=1)
    count, width = big_endian.shape
    return VariableKeys(big_endian.ravel(), np.arange(count) * width + spare, width - spare)


def _hash_bytes(values: VariableKeys, seeds: Hashes) -> Hashes:
    data, starts, sizes = values.data, values.starts, values.sizes
    every_word = np.ndarray((len(data) - 3,), "<u4", data, strides=(1,))
    hashes, done = seeds.copy(), 0
    rows = np.flatnonzero(sizes >= 4)
    while len(rows) >= _FEW_STRINGS:
        places, state, shortest = starts[rows], hashes[rows], int(sizes[rows].min()) & ~3
        for offset in range(done, shortest, 4):
            state = _mixed(state, _scrambled(every_word[places + offset]))
        hashes[rows], done = state, shortest
        rows = rows[sizes[rows] >= done + 4]
    for row in rows.tolist():
        own = int(hashes[row])
        for word in _scrambled(every_word[starts[row] + done : starts[row] + (sizes[row] & ~3) : 4]).tolist():
            own = _mixed(own, word) & 0xFFFFFFFF
        hashes[row] = own
    for left in (3, 2, 1):
        rows = np.flatnonzero(sizes & 3 >= left)
        last_bytes = data[starts[rows] + sizes[rows] - left].view(np.int8).astype(np.uint32)
        hashes[rows] = _mixed(hashes[rows], _scrambled(last_bytes))
    return _finished(hashes, sizes.astype(np.uint32))


def _scrambled(words: Hashes) -> Hashes:
    words = words * np.uint32(0xCC9E2D51)
    return (words << 15 | words >> 17) * np.uint32(0x1B873593)


def _mixed(state: Any, scrambled: Any) -> Any:
    """Of arrays, or of Python's integers, whose result has bits to spare above the low 32."""
    state = state ^ scrambled
    return (state << 13 | state >> 19) * 5 + 0xE6546B64


def _finished(state: Hashes, nbytes: Any) -> Hashes:
    state = state ^ nbytes
    state = (state ^ state >> 16) * np.uint32(0x85EBCA6B)
    state = (state ^ state >> 13) * np.uint32(0xC2B2AE35)
    return state ^ state >> 16
