"""Sorts and places rows whose keys are codes into a dictionary of strings, with the strings' work done once each."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partitioners.order import arrow_buffers as buffers
from partitioners.order.kernels import compare_neighbours, stable_order
from partitioners.order.key_codec import KeyCodec, as_keys
from partitioners.order.key_spec import Key
from partitioners.order.keys import Indices
from partitioners.order.trie import RangePartitioner

_PROBED_VALUES = 8192


def decoded(columns: Sequence[pa.Array]) -> list[pa.Array]:
    return [column.dictionary_decode() if pa.types.is_dictionary(column.type) else column for column in columns]


def _coded_if_few(column: pa.Array) -> pa.Array:
    """The share of a probe that occurs only once in it tells how much of the column has values that it missed."""
    if not buffers.is_bytes(column.type) or len(column) < 4 * _PROBED_VALUES:
        return column
    probe = buffers.take(column, np.arange(_PROBED_VALUES) * len(column) // _PROBED_VALUES)
    counts = buffers.to_numpy(probe.value_counts().field("counts"), np.int64)
    return column.dictionary_encode() if np.count_nonzero(counts == 1) < _PROBED_VALUES // 5 else column


def coded_order(codec: KeyCodec, columns: Sequence[pa.Array]) -> Indices:
    """As `stable_order` of the encoded keys. A code's rank stands for its string, so that keys have one width."""
    keys, arrays = list(codec.keys), list(map(_coded_if_few, columns))
    for place, column in enumerate(arrays):
        if pa.types.is_dictionary(column.type):
            values = as_keys(KeyCodec((keys[place],), (codec.types[place],)).encode([_with_null(column)]))
            order = stable_order(values)
            ranks = np.zeros(len(order), np.min_scalar_type(len(order)))
            ranks[order[1:]] = np.cumsum(compare_neighbours(values, order) != 0)
            keys[place], arrays[place] = Key("rank"), buffers.from_numpy(ranks.take(buffers.codes_of(column)))
    is_nullable = any(array.null_count for array in arrays)
    local = KeyCodec(tuple(keys), tuple(array.type for array in arrays), is_nullable)
    return stable_order(as_keys(local.encode(arrays)))


def coded_search(
    codec: KeyCodec, columns: Sequence[pa.Array], partitioner: RangePartitioner
) -> tuple[NDArray[np.int32], Indices]:
    """As `RangePartitioner.search` of the encoded keys. The first key settles it, unless a boundary has that value."""
    first = _coded_if_few(columns[0])
    if not pa.types.is_dictionary(first.type) or len(first.dictionary) > len(first) // 4 or not codec.nullable:
        return partitioner.search(as_keys(codec.encode(decoded(columns))))
    values = _with_null(first)
    if len(columns) == 1:
        least = greatest = codec.encode([values])
    else:
        # The byte after the first key places the nulls of the second, and is less than FF.
        marked = KeyCodec((codec.keys[0], Key("mark")), (codec.types[0], pa.null())).encode(
            [values, pa.nulls(len(values))]
        )
        least, greatest = (pc.binary_replace_slice(marked, -1, 1 << 30, last) for last in (b"", b"\xff"))
    homes, equal = partitioner.search(as_keys(least))
    is_open = homes != partitioner.search(as_keys(greatest))[0]
    is_open[equal] = True
    codes = buffers.codes_of(first)
    partitions = np.where(is_open, np.int32(-1), homes).take(codes)
    rows = np.flatnonzero(partitions < 0)
    if not len(rows):
        return partitions, rows
    some = decoded([buffers.take(column, rows) for column in columns])
    partitions[rows], equal = partitioner.search(as_keys(codec.encode(some)))
    return partitions, rows[equal]


def _with_null(column: pa.Array) -> pa.Array:
    """The value of each of `codes_of`."""
    return pa.concat_arrays([column.dictionary, pa.nulls(1, column.dictionary.type)])
