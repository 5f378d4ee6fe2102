"""Arrow arrays and NumPy arrays over the same memory."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partitioners.order.keys import Bytes, Indices


def is_bytes(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_binary(kind)


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """Numbers. Unlike `pa.array`, this never imports pandas, which takes a worker half a second."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_mask(mask: NDArray[np.bool_]) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, pa.py_buffer(np.packbits(mask, bitorder="little"))])


def to_mask(array: pa.Array) -> NDArray[np.bool_]:
    """Of booleans. What a null gives is undefined."""
    return _unpacked(array.buffers()[1], array)


def null_mask(array: pa.Array) -> NDArray[np.bool_]:
    validity = array.buffers()[0]
    return to_mask(array.is_null()) if validity is None else ~_unpacked(validity, array)


def _unpacked(bits: pa.Buffer | None, array: pa.Array) -> NDArray[np.bool_]:
    start, skipped = divmod(array.offset, 8)
    own = np.frombuffer(bits or b"", np.uint8)[start:]
    return np.unpackbits(own, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def nan_mask(floats: pa.Array) -> NDArray[np.bool_]:
    return to_mask(floats.is_nan()) & ~null_mask(floats)


def validity_of(array: pa.Array) -> pa.Buffer | None:
    """For a new array with the same nulls and no offset."""
    return array.is_valid().buffers()[1] if array.null_count else None


def like(array: pa.Array, values: NDArray[Any], kind: pa.DataType) -> pa.Array:
    """Other values of a fixed width, with the same nulls."""
    return pa.Array.from_buffers(kind, len(array), [validity_of(array), pa.py_buffer(np.ascontiguousarray(values))])


def tags_of(union: pa.Array) -> Bytes:
    """Which of its fields each value is in."""
    return np.frombuffer(union.buffers()[1] or b"", np.uint8)[union.offset : union.offset + len(union)]


def value_matrix(array: pa.Array) -> Bytes:
    """The bytes of values of a fixed width, a row each. What a null gives is undefined."""
    width = array.type.bit_width // 8
    flat = np.frombuffer(array.buffers()[1] or b"", np.uint8, len(array) * width, len(array) and array.offset * width)
    return flat.reshape(len(array), width)


def to_numpy(array: pa.Array, dtype: Any) -> NDArray[Any]:
    return value_matrix(array).view(dtype)[:, 0]


def integers(array: pa.Array, null: int) -> NDArray[np.int64] | None:
    """None if Spark has no integer type for the values."""
    if not pa.types.is_integer(array.type) or array.type == pa.uint64():
        return None
    numbers = to_numpy(array.cast(pa.int64()), np.int64)
    return np.where(null_mask(array), null, numbers) if array.null_count else numbers


def from_matrix(matrix: Bytes, kind: pa.DataType | None = None) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(matrix).reshape(-1))]
    return pa.Array.from_buffers(kind or pa.binary(matrix.shape[1]), len(matrix), buffers)


def offsets_of(array: pa.Array) -> NDArray[np.int32]:
    """Of strings, binaries, lists or maps: one more than there are values."""
    if not len(array):
        return np.zeros(1, np.int32)
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)


def content_of(array: pa.Array) -> Bytes:
    """The bytes of strings or binaries, end to end."""
    offsets = offsets_of(array)
    return np.frombuffer(array.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def from_offsets(data: Bytes, offsets: Indices) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def with_content(array: pa.Array, content: Bytes) -> pa.Array:
    """Binaries of the same lengths, with other bytes and no nulls."""
    offsets = offsets_of(array)
    return from_offsets(content, offsets - offsets[0])


def codes_of(column: pa.Array) -> NDArray[np.int32]:
    """Of a dictionary's values. That of a null is one past the last."""
    codes = to_numpy(column.indices, np.int32)
    return np.where(null_mask(column), np.int32(len(column.dictionary)), codes) if column.null_count else codes


def compacted(column: pa.Array) -> pa.Array:
    """With only those values in its dictionary that it uses."""
    codes, is_used = codes_of(column), np.zeros(len(column.dictionary) + 1, bool)
    is_used[codes] = True
    if len(used := np.flatnonzero(is_used[:-1])) == len(column.dictionary):
        return column
    renumbered = np.zeros(len(is_used), np.int32)
    renumbered[used] = np.arange(len(used))
    indices = like(column.indices, renumbered.take(codes), pa.int32())
    return pa.DictionaryArray.from_arrays(indices, take(column.dictionary, used), safe=False)


def take(values: Any, indices: Indices) -> Any:
    return pc.take(values, from_numpy(indices), boundscheck=False)


def gather(data: Bytes, starts: Indices, ends: Indices) -> pa.Array:
    """Copies stretches of `data`, which ascend and do not overlap, into binaries."""
    edges = np.zeros(2 * len(starts) + 1, np.int32)
    edges[1::2], edges[2::2] = starts, ends
    return take(from_offsets(data, edges), np.arange(1, len(edges), 2, dtype=np.int32))


def replace_rows(array: pa.Array, rows: Indices, values: list[Any]) -> pa.Array:
    """`rows` ascend."""
    mask = np.zeros(len(array), bool)
    mask[rows] = True
    return pc.replace_with_mask(array, from_mask(mask), pa.array(values, array.type))
