"""Places rows on a Hilbert curve through the ranks of several columns, so that neighbours are near in all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_codec import KeyCodec, as_keys
from partitioners.order.key_spec import Key

MOST_COLUMNS = 10
_CELL_BITS = 20  # shared among the columns. A million cells are finer than the pages of all but the largest tables
_WORD_NBYTES = 10  # a value this short differs enough in its first eight bytes
_SAMPLES_PER_EDGE = 4


@cache
def hilbert_places(dimensions: int, bits: int) -> NDArray[np.uint32]:
    """Each cell's place on the curve. A cell's number is its coordinates' bits, end to end.

    This is the transform of Skilling's "Programming the Hilbert curve", on all cells at once.
    """
    cells = np.arange(1 << dimensions * bits, dtype=np.uint32)
    axes = [(cells >> axis * bits & (1 << bits) - 1).astype(np.uint16) for axis in reversed(range(dimensions))]
    for bit in range(bits - 1, 0, -1):
        lower = np.uint16((1 << bit) - 1)
        for axis in axes:
            inverted = (axis >> bit & 1) * lower
            exchanged = (axes[0] ^ axis) & (lower ^ inverted)
            axes[0] ^= inverted | exchanged
            axis ^= exchanged
    places = np.zeros_like(cells)
    for bit in reversed(range(bits)):
        for axis in axes:
            places <<= 1
            places |= axis >> bit & 1
    for shift in (1, 2, 4, 8, 16):  # from Gray's code
        places ^= places >> shift
    return places


@dataclass(frozen=True)
class _Ranks:
    """Spreads one column's values evenly over the cells, however skewed they are. Nulls come first."""

    codec: KeyCodec
    edges: Any  # words, or else Arrow binaries
    of_step: NDArray[np.uint32]  # the rank of nulls, and of the values up to each edge and past the last

    @classmethod
    def fit(cls, key: Key, sample: pa.Array, bits: int) -> _Ranks:
        codec = KeyCodec((key,), (sample.type,), nullable=False)
        values = _comparable(codec, sample.drop_null())
        count = min(1 << bits, len(values) // _SAMPLES_PER_EDGE + 1, len(values))
        chosen = np.arange(1, count + 1) * len(values) // max(1, count) - 1
        if isinstance(values, np.ndarray):
            edges = np.unique(np.sort(values)[chosen])
        else:
            edges = buffers.take(values.sort(), chosen).unique()
        counts = np.bincount(_steps(codec, edges, sample), minlength=len(edges) + 2)
        # The middle of a heavy value's share keeps it clear of the cuts on both sides.
        middles = (np.cumsum(counts) - counts / 2) * (1 << bits) / max(1, len(sample))
        return cls(codec, edges, np.minimum(middles, (1 << bits) - 1).astype(np.uint32))

    def __call__(self, values: pa.Array) -> NDArray[np.uint32]:
        return self.of_step.take(_steps(self.codec, self.edges, values))


def _comparable(codec: KeyCodec, values: pa.Array) -> Any:
    encoded = codec.encode([values])
    is_short = pa.types.is_fixed_size_binary(encoded.type) and encoded.type.byte_width <= _WORD_NBYTES
    return as_keys(encoded).word(0) if is_short else encoded.cast(pa.binary())


def _steps(codec: KeyCodec, edges: Any, values: pa.Array) -> NDArray[np.int64]:
    if values.null_count == len(values):
        return np.zeros(len(values), np.int64)
    # Comparing strings costs several times what finding the distinct ones does.
    if buffers.is_bytes(values.type) or pa.types.is_dictionary(values.type):
        coded = values.dictionary_encode()
        found = pc.search_sorted(edges, _comparable(codec, coded.dictionary))
        steps = buffers.to_numpy(found, np.int64).take(buffers.to_numpy(coded.indices, np.int32), mode="clip")
    elif isinstance(edges, np.ndarray):
        steps = edges.searchsorted(_comparable(codec, values))
    else:
        steps = buffers.to_numpy(pc.search_sorted(edges, _comparable(codec, values)), np.int64)
    return np.where(buffers.null_mask(values), 0, steps + 1) if values.null_count else steps + 1


class Curve:
    """Made from a sample of each column. Rows with a NaN come last, so that no other row shares their statistics."""

    def __init__(self, keys: Sequence[Key], samples: Sequence[pa.Array]) -> None:
        self._bits = _CELL_BITS // max(2, len(keys))
        self._ranks = [_Ranks.fit(key, sample, self._bits) for key, sample in zip(keys, samples, strict=True)]

    def __call__(self, columns: Sequence[pa.Array]) -> NDArray[np.uint32]:
        cells = np.zeros(len(columns[0]), np.uint32)
        for ranks, values in zip(self._ranks, columns, strict=True):
            cells <<= self._bits
            cells |= ranks(values)
        places = hilbert_places(len(columns), self._bits).take(cells)
        for index, values in enumerate(columns):
            if pa.types.is_floating(values.type):
                places[buffers.nan_mask(values)] |= 1 << _CELL_BITS + index
        return places
