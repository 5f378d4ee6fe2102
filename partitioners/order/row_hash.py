"""A 64-bit hash of every row of a table, which depends on values and not on their width or how Arrow holds them."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from partitioners.order import arrow_buffers as buffers
from partitioners.order import instants
from partitioners.order.keys import WORD_NBYTES, Indices, VariableKeys, Words

_ODD = np.uint64(0x9E3779B97F4A7C15)
_NULL = np.uint64(0x5851F42D4C957F2D)


def hash_rows(columns: Iterable[pa.Array], count: int) -> Words:
    hashes = np.zeros(count, np.uint64)
    for column in columns:
        hashes += _hash_values(column)
        _mix(hashes)
    return hashes


def _mix(words: Words) -> Words:
    """In place. No two words give the same result."""
    words += _ODD
    for _ in range(2):
        words ^= words >> np.uint64(32)
        words *= _ODD
    words ^= words >> np.uint64(32)
    return words


def _hash_values(column: pa.Array) -> Words:
    kind = column.type
    if column.null_count == len(column):
        return np.full(len(column), _NULL)
    if pa.types.is_dictionary(kind):
        hashes = _hash_values(column.dictionary).take(buffers.to_numpy(column.indices, np.int32), mode="clip")
    elif pa.types.is_struct(kind):
        hashes = hash_rows(map(column.field, range(kind.num_fields)), len(column))
    elif buffers.is_bytes(kind):
        hashes = _hash_bytes(VariableKeys.from_arrow(column))
    elif pa.types.is_list(kind) or pa.types.is_map(kind):
        offsets = buffers.offsets_of(column)
        counts = np.diff(offsets)
        items = _hash_values(column.values[offsets[0] : offsets[-1]])
        hashes = _hash_sequences(items, _places(counts), counts)
    elif pa.types.is_boolean(kind):
        hashes = buffers.to_mask(column).astype(np.uint64)
    elif pa.types.is_union(kind):
        tags = buffers.tags_of(column)
        fields = np.stack([_hash_values(column.field(index)) for index in range(kind.num_fields)])
        hashes = _mix(fields[tags, np.arange(len(column))]) + tags
    elif kind == instants.INT96 or pa.types.is_timestamp(kind):
        microseconds, rest = instants.split(column)
        hashes = _mix(microseconds.view(np.uint64)) + rest.view(np.uint64)
    elif pa.types.is_signed_integer(kind):
        hashes = buffers.to_numpy(column, f"<i{kind.bit_width // 8}").astype(np.int64).view(np.uint64)
    elif pa.types.is_floating(kind):
        with np.errstate(invalid="ignore"):
            hashes = buffers.to_numpy(column, f"<f{kind.bit_width // 8}").astype(np.float64).view(np.uint64)
    elif kind.bit_width in (8, 16, 32, 64):
        hashes = buffers.to_numpy(column, f"<u{kind.bit_width // 8}").astype(np.uint64)
    else:
        values = buffers.value_matrix(column)
        padded = np.pad(values, ((0, 0), (0, -values.shape[1] % WORD_NBYTES))) if kind.bit_width % 64 else values
        hashes = hash_rows(map(buffers.from_numpy, padded.view(np.uint64).T), len(column))
    if column.null_count:
        hashes[buffers.null_mask(column)] = _NULL
    return hashes


def _places(counts: Indices) -> Indices:
    """0, 1, 2... within each of some sequences that lie end to end."""
    ends = np.cumsum(counts, dtype=np.int64)
    return np.arange(ends[-1]) - np.repeat(ends - counts, counts)


def _hash_sequences(items: Words, places: Indices, counts: Indices) -> Words:
    items += _mix(places.astype(np.uint64))
    running = np.zeros(len(items) + 1, np.uint64)
    np.cumsum(_mix(items), out=running[1:])
    return np.diff(running[np.cumsum(counts)], prepend=np.uint64(0))


def _hash_bytes(values: VariableKeys) -> Words:
    counts = -(-values.sizes // WORD_NBYTES)
    places = _places(counts) * WORD_NBYTES
    starts, sizes = np.repeat(values.starts, counts) + places, np.repeat(values.sizes, counts) - places
    words = VariableKeys(values.data, starts, sizes).word(0)
    return _hash_sequences(words, places, counts) + values.sizes.view(np.uint64)
