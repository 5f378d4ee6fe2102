"""The range partitioner: a trie on two key bytes, then comparison inside the leaf."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partitioners.errors import UsageError
from partitioners.order.keys import WORD_NBYTES, Indices, Keys, VariableKeys, Words, as_keys

LEAVES = 256 * 256
_CROWDED = -1
# With fewer keys or more levels than these, NumPy's cost per call outweighs Python's cost per key.
_FEW_KEYS = 32
_MOST_LEVELS = 40


class RangePartitioner:
    """Sends a key that is less than or equal to boundary i to partition i, and the rest to the last.

    Keys compare as unsigned bytes, and a `str` as its UTF-8. Boundaries ascend and may repeat, which leaves
    partitions empty. Call it on one key for an `int`, or on a list or array of keys for an array.

    The trie branches 256 ways on each of the first two bytes after `prefix`, which all boundaries share. It is
    stored flat: leaf `256 * first + second` holds partitions `leaf_starts[leaf]` to `leaf_starts[leaf + 1]`.
    """

    def __init__(self, boundaries: Iterable[bytes | str]) -> None:
        self.boundaries = tuple(
            key.encode() if isinstance(key, str) else memoryview(key).tobytes() for key in boundaries
        )
        for index, (lower, upper) in enumerate(pairwise(self.boundaries)):
            if lower > upper:
                raise UsageError(f"Boundary {index} is greater than the next: {lower!r} > {upper!r}. Sort them first.")
        self.num_partitions = len(self.boundaries) + 1
        self.prefix = shared_start(self.boundaries[:1] + self.boundaries[-1:])
        self._levels: list[Words] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RangePartitioner) and self.boundaries == other.boundaries

    def __hash__(self) -> int:
        return hash(self.boundaries)

    def __reduce__(self) -> tuple[Any, ...]:
        return RangePartitioner, (self.boundaries,)

    def __repr__(self) -> str:
        return f"<RangePartitioner of {self.num_partitions} partitions>"

    def __call__(self, key: Any) -> Any:
        if isinstance(key, str):
            key = key.encode()
        elif isinstance(key, (bytearray, memoryview)):
            key = bytes(key)
        elif not isinstance(key, bytes):
            return self.search(as_keys(key))[0]
        if not key.startswith(self.prefix):
            return 0 if key < self.prefix else len(self.boundaries)
        leaf = self.leaf_of(key)
        return bisect_left(self.boundaries, key, self.leaf_starts[leaf], self.leaf_starts[leaf + 1])

    def leaf_of(self, key: bytes) -> int:
        """The leaf of a key that starts with `prefix`."""
        start = len(self.prefix)
        return int.from_bytes(key[start : start + 2].ljust(2, b"\0"), "big")

    @cached_property
    def leaf_starts(self) -> list[int]:
        leaves = self._keys.word(len(self.prefix)) >> np.uint64(48)
        return np.searchsorted(leaves, np.arange(LEAVES + 1, dtype=np.uint64)).tolist()

    def search(self, keys: Keys) -> tuple[NDArray[np.int32], Indices]:
        """Each key's partition, and the rows whose key equals that partition's boundary."""
        leaves = keys.word(len(self.prefix))
        leaves >>= np.uint64(48)
        partitions = self._table.take(leaves.view(np.int64))
        self._place_keys_without_prefix(keys, partitions)
        return partitions, self._compare(keys, np.flatnonzero(partitions == _CROWDED), partitions)

    @cached_property
    def _keys(self) -> VariableKeys:
        return VariableKeys.from_list(self.boundaries)

    @cached_property
    def _table(self) -> NDArray[np.int32]:
        starts = np.array(self.leaf_starts, np.int32)
        return np.where(starts[:-1] == starts[1:], starts[:-1], np.int32(_CROWDED))

    def _place_keys_without_prefix(self, keys: Keys, partitions: NDArray[np.int32]) -> None:
        if not self.prefix:
            return
        matching = np.ones(len(keys), bool)
        for offset in range(0, len(self.prefix), WORD_NBYTES):
            piece = self.prefix[offset : offset + WORD_NBYTES]
            expected = np.uint64(int.from_bytes(piece, "big"))
            words = keys.word(offset) >> np.uint64(8 * (WORD_NBYTES - len(piece)))
            differing = np.flatnonzero((words != expected) & matching)
            partitions[differing] = np.where(words[differing] < expected, 0, len(self.boundaries))
            matching[differing] = False
            if not matching.any():
                return
        partitions[matching & (keys.lengths() < len(self.prefix))] = 0

    def _compare(self, keys: Keys, rows: Indices, partitions: NDArray[np.int32]) -> Indices:
        """Narrows each key to the boundaries that it still matches, a few bytes a level."""
        equal = [rows[:0]]
        firsts: Indices = np.zeros(len(rows), np.int64)
        for depth in range(_MOST_LEVELS):
            if len(rows) < _FEW_KEYS:
                break
            level = self._level(depth)
            codes = self._codes(keys, rows, firsts, depth)
            firsts = np.searchsorted(level, codes)
            partitions[rows] = firsts
            matched = np.flatnonzero(level.take(firsts, mode="clip") == codes)
            if len(matched) < len(rows):
                rows, firsts, codes = rows[matched], firsts[matched], codes[matched]
            ended = (codes & np.uint64(7)) <= self._step
            if ended.any():
                equal.append(rows[ended])
                rows, firsts = rows[~ended], firsts[~ended]
        rest = [keys[row] for row in rows.tolist()]
        found = [bisect_left(self.boundaries, key) for key in rest]
        partitions[rows] = found
        is_equal = [self.boundaries[index : index + 1] == (key,) for index, key in zip(found, rest, strict=True)]
        return np.concatenate([*equal, rows[np.array(is_equal, bool)]])

    @cached_property
    def _step(self) -> int:
        """The key bytes that fit in a word beside a boundary's index and a 3-bit length."""
        return min(6, (61 - len(self.boundaries).bit_length()) // 8)

    def _codes(self, keys: Keys, rows: Indices | None, firsts: Indices, depth: int) -> Words:
        """Packs the first boundary still matched, the next bytes, and how many of those the key really has."""
        offset = len(self.prefix) + depth * self._step
        codes = keys.word(offset, rows)
        codes >>= np.uint64(64 - 8 * self._step)
        codes <<= np.uint64(3)
        codes |= np.clip(keys.lengths(rows) - offset, 0, self._step + 1).view(np.uint64)
        if depth:
            codes |= firsts.view(np.uint64) << np.uint64(8 * self._step + 3)
        return codes

    def _level(self, depth: int) -> Words:
        while len(self._levels) <= depth:
            above = self._levels[-1] if self._levels else np.zeros(len(self.boundaries), np.uint64)
            self._levels.append(self._codes(self._keys, None, np.searchsorted(above, above), len(self._levels)))
        return self._levels[depth]


def shared_start(keys: Sequence[bytes]) -> bytes:
    first, last = min(keys, default=b""), max(keys, default=b"")
    return first[: next((place for place, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))]
