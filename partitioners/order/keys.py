"""Arrays of byte-string keys, which compare as unsigned bytes and are read eight bytes at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partitioners.errors import UsageError

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]
Indices = NDArray[np.integer[Any]]

WORD_NBYTES = 8
_SHORT_KEY_NBYTES = 64  # up to here, an index for each byte is quicker than Python for each key
_LEADING_BYTES_MASK = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(WORD_NBYTES + 1)], np.uint64)


class Keys(ABC):
    """Keys that stay where they are, inside their records, until somebody takes them."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, row: int) -> bytes: ...

    def __iter__(self) -> Iterator[bytes]:
        return (self[row] for row in range(len(self)))

    @abstractmethod
    def word(self, offset: int, rows: Indices | None = None) -> Words:
        """A new array of each key's eight bytes from `offset` as a number, with zeros past the key's end."""

    @abstractmethod
    def lengths(self, rows: Indices | None = None) -> Indices: ...

    @abstractmethod
    def take(self, rows: Indices) -> Keys:
        """A compact copy, which keeps no record alive."""

    @abstractmethod
    def shortened(self, nbytes: int) -> Keys: ...


class FixedKeys(Keys):
    """Keys of one width: the rows of a matrix, which may be some columns of a wider one."""

    def __init__(self, matrix: Bytes) -> None:
        self.matrix = matrix
        self.width = matrix.shape[1]
        self._padded = matrix
        if self.width < WORD_NBYTES:
            self._padded = np.zeros((len(matrix), WORD_NBYTES), np.uint8)
            self._padded[:, : self.width] = matrix

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, row: int) -> bytes:
        return self.matrix[row].tobytes()

    def word(self, offset: int, rows: Indices | None = None) -> Words:
        start = min(offset, self._padded.shape[1] - WORD_NBYTES)
        column = self._padded[:, start : start + WORD_NBYTES].view(">u8")[:, 0]
        words = (column if rows is None else column[rows]).astype(np.uint64)
        if start < offset:
            words <<= np.uint64(8 * min(offset - start, WORD_NBYTES))
        return words

    def lengths(self, rows: Indices | None = None) -> Indices:
        return np.broadcast_to(np.int64(self.width), len(self if rows is None else rows))

    def take(self, rows: Indices) -> FixedKeys:
        return FixedKeys(self.matrix[rows])

    def shortened(self, nbytes: int) -> FixedKeys:
        return FixedKeys(self.matrix[:, :nbytes]) if nbytes < self.width else self


class VariableKeys(Keys):
    """Key i is `data[starts[i]:starts[i] + sizes[i]]`. Keys may leave gaps, as the fields of lines do."""

    def __init__(self, data: Bytes, starts: Indices, sizes: Indices) -> None:
        self.data = data if len(data) >= WORD_NBYTES else np.concatenate([data, np.zeros(WORD_NBYTES, np.uint8)])
        self.starts = starts.astype(np.int64, copy=False)
        self.sizes = sizes.astype(np.int64, copy=False)

    @classmethod
    def from_list(cls, keys: Sequence[bytes]) -> VariableKeys:
        sizes = np.fromiter(map(len, keys), np.int64, len(keys))
        return cls(np.frombuffer(b"".join(keys), np.uint8), np.cumsum(sizes) - sizes, sizes)

    @classmethod
    def from_arrow(cls, array: Any) -> VariableKeys:
        """Shares the memory of a binary or string array, small or large, that has no nulls."""
        if not len(array):
            return cls.from_list([])
        _, offset_buffer, data = array.buffers()
        offset_type: Any = np.int64 if str(array.type).startswith("large") else np.int32
        offsets = np.frombuffer(offset_buffer, offset_type, array.offset + len(array) + 1)[array.offset :]
        return cls(np.frombuffer(data or b"", np.uint8), offsets[:-1], np.diff(offsets))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> bytes:
        start = self.starts[row]
        return self.data[start : start + self.sizes[row]].tobytes()

    def word(self, offset: int, rows: Indices | None = None) -> Words:
        positions = (self.starts if rows is None else self.starts[rows]) + offset
        last = len(self.data) - WORD_NBYTES
        every_word = np.ndarray((last + 1,), ">u8", self.data, strides=(1,))
        overhanging = np.flatnonzero(positions > last)
        overhang = positions[overhanging] - last
        positions[overhanging] = last
        words = every_word[positions].astype(np.uint64)
        words[overhanging] <<= (8 * overhang).astype(np.uint64)
        sizes = self.lengths(rows)
        if len(sizes) and sizes.min() < offset + WORD_NBYTES:
            words &= _LEADING_BYTES_MASK.take(sizes - offset, mode="clip")
        return words

    def lengths(self, rows: Indices | None = None) -> Indices:
        return self.sizes if rows is None else self.sizes[rows]

    def take(self, rows: Indices) -> VariableKeys:
        starts, sizes = self.starts[rows], self.sizes[rows]
        ends = np.cumsum(sizes)
        if len(sizes) and ends[-1] <= _SHORT_KEY_NBYTES * len(sizes):
            places = np.repeat(starts - ends + sizes, sizes) + np.arange(ends[-1])
            return VariableKeys(self.data[places], ends - sizes, sizes)
        data, spans = memoryview(self.data), zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        return VariableKeys.from_list([data[start:end].tobytes() for start, end in spans])

    def shortened(self, nbytes: int) -> VariableKeys:
        return VariableKeys(self.data, self.starts, np.minimum(self.sizes, nbytes))


def as_keys(keys: Any) -> Keys:
    """Takes `Keys`, a matrix of `uint8`, a NumPy array of `S` strings (at full width), or a list of bytes."""
    if isinstance(keys, Keys):
        return keys
    if isinstance(keys, np.ndarray) and keys.dtype.kind == "S":
        return FixedKeys(np.ascontiguousarray(keys).view(np.uint8).reshape(len(keys), keys.itemsize))
    if isinstance(keys, np.ndarray) and keys.ndim == 2 and keys.dtype == np.uint8:
        return FixedKeys(keys if keys.strides[1] == 1 else np.ascontiguousarray(keys))
    listed = keys.tolist() if isinstance(keys, np.ndarray) else keys
    # A tuple is likelier one key of several parts than several keys.
    if not isinstance(listed, list) or not all(isinstance(key, (bytes, bytearray, str)) for key in listed):
        raise UsageError(
            f"A key must be bytes or a string, and several must be a list or array of those, not {keys!r:.60}. "
            "For other keys, use the Range strategy."
        )
    return VariableKeys.from_list([key.encode() if isinstance(key, str) else key for key in listed])


def concatenate_keys(parts: Sequence[Keys]) -> Keys:
    """Joins compact keys, as `take` gives them."""
    fixed = [part for part in parts if isinstance(part, FixedKeys)]
    if len(fixed) == len(parts) and len({part.width for part in fixed}) == 1:
        return FixedKeys(np.concatenate([part.matrix for part in fixed]))
    variable = [part if isinstance(part, VariableKeys) else VariableKeys.from_list(list(part)) for part in parts]
    shifts = np.cumsum([0, *(len(part.data) for part in variable)])
    starts = np.concatenate([part.starts + shift for part, shift in zip(variable, shifts, strict=False)])
    data, sizes = (np.concatenate([getattr(part, name) for part in variable]) for name in ("data", "sizes"))
    return VariableKeys(data, starts, sizes)


def describe_bytes(key: bytes, most: int = 60) -> str:
    """Printable ASCII in quotes, and anything else in hex."""
    shown = key[:most]
    text = repr(shown.decode()) if shown.isascii() and shown.decode().isprintable() else f"0x{shown.hex()}"
    return text + "..." * (len(key) > most)
