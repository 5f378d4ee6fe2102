"""Rows held as an Arrow record batch, and shuffled in Arrow's own wire format."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from partitioners.formats.base import Piece
from partitioners.formats.keyed import KeyedFormat
from partitioners.order import arrow_buffers as buffers
from partitioners.order.coded_keys import coded_order, coded_search
from partitioners.order.key_codec import KeyCodec, as_keys
from partitioners.order.keys import Bytes, Indices, Keys
from partitioners.order.row_hash import hash_rows
from partitioners.order.trie import RangePartitioner
from partitioners.units import MIB

_HASHED_NBYTES = MIB // 4  # of one column at a time, so that the hash's arrays stay in cache
_OFFSET_NBYTES = 4
_MOST_ARRAYS = 50_000  # decoded at once, as each takes hundreds of bytes however short it is
_SMALL_DICTIONARY_NBYTES = 1024


class ArrowFormat(KeyedFormat[pa.RecordBatch]):
    """Columns have Arrow's plain types, with 32-bit offsets. Only top-level strings may be dictionaries."""

    row_name = "row"
    _schema: pa.Schema  # of the rows in memory
    _codec: KeyCodec

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    @property
    def codec(self) -> KeyCodec:
        return self._codec

    @abstractmethod
    def key_values(self, rows: pa.RecordBatch) -> list[pa.Array]:
        """A column a key. The rows must be from the format that `with_key_values` gives."""

    def coded_values(self, rows: pa.RecordBatch) -> list[pa.Array]:
        """As `key_values`, but any may be a dictionary."""
        return self.key_values(rows)

    def key_batches(self, piece: Piece) -> Iterator[tuple[list[pa.Array], float, float]]:
        """The `coded_values` of all the piece's rows, each batch with the progress before and after it."""
        before = 0.0
        for batch in self.read(piece, 8 * MIB):
            yield self.coded_values(batch.rows), before, batch.progress
            before = batch.progress

    def keys(self, rows: pa.RecordBatch) -> Keys:
        return as_keys(self._codec.encode(self.key_values(rows)))

    def sizes(self, rows: pa.RecordBatch) -> Indices:
        return sum((value_sizes(rows.column(index)) for index in self.varying), np.full(len(rows), self.fixed_nbytes))

    def nbytes(self, rows: pa.RecordBatch) -> int:
        return len(rows) * self.fixed_nbytes + sum(_total_size(rows.column(index)) for index in self.varying)

    def take(self, rows: pa.RecordBatch, indices: Indices) -> pa.RecordBatch:
        return buffers.take(rows, indices)

    def slice(self, rows: pa.RecordBatch, start: int, end: int) -> pa.RecordBatch:
        return rows.slice(start, end - start)

    def concatenate(self, parts: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
        return joined(parts)

    def encode(self, rows: pa.RecordBatch) -> memoryview:
        if not self._dictionaries:
            return memoryview(rows.serialize()).cast("B")
        for index in self._dictionaries:
            column = rows.column(index)
            # A slice keeps the whole dictionary, and every block would carry it.
            if column.dictionary.nbytes > max(_SMALL_DICTIONARY_NBYTES, len(rows)):
                rows = rows.set_column(index, rows.field(index), buffers.compacted(column))
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.schema) as writer:
            writer.write_batch(rows)
        return memoryview(sink.getvalue()).cast("B")

    def decode(self, data: Bytes, block_sizes: Sequence[int]) -> pa.RecordBatch:
        whole = pa.py_buffer(data)
        blocks = [whole.slice(start, end - start) for start, end in pairwise([0, *accumulate(block_sizes)])]
        step = max(2, _MOST_ARRAYS // len(self.schema))
        groups = (blocks[start : start + step] for start in range(0, len(blocks), step))
        return self.concatenate([self.concatenate(list(map(self._decode_block, group))) for group in groups])

    def _decode_block(self, block: pa.Buffer) -> pa.RecordBatch:
        if self._dictionaries:
            return pa.ipc.open_stream(block).read_next_batch()
        return pa.ipc.read_record_batch(block, self.schema)

    def checksum(self, rows: pa.RecordBatch) -> int:
        step = max(1, len(rows) * _HASHED_NBYTES * rows.num_columns // max(1, rows.nbytes))
        parts = (rows.slice(start, step) for start in range(0, len(rows), step))
        # Halves cannot overflow, so the sum is the same however rows are cut into batches.
        halves = (hash_rows(part.columns, len(part)).view(np.uint32).reshape(-1, 2) for part in parts)
        sums = (pair.sum(axis=0, dtype=np.uint64).tolist() for pair in halves)
        return sum(low + (high << 32) for low, high in sums)

    @cached_property
    def varying(self) -> list[int]:
        """The columns whose values differ in size."""
        return [index for index, kind in enumerate(self.schema.types) if fixed_size(kind) is None]

    @cached_property
    def fixed_nbytes(self) -> int:
        return sum(fixed_size(kind) or 0 for kind in self.schema.types)

    @cached_property
    def _dictionaries(self) -> list[int]:
        return [index for index, kind in enumerate(self.schema.types) if pa.types.is_dictionary(kind)]


class ColumnKeyedFormat(ArrowFormat):
    """Its keys are plain columns, so strings that repeat are sorted and placed by their codes."""

    def order(self, rows: pa.RecordBatch) -> Indices:
        return coded_order(self._codec, self.coded_values(rows))

    def search(self, partitioner: RangePartitioner, rows: pa.RecordBatch) -> tuple[NDArray[np.int32], Indices]:
        return coded_search(self._codec, self.coded_values(rows), partitioner)


def joined(parts: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    filled = [part for part in parts if len(part)] or parts[:1]
    return filled[0] if len(filled) == 1 else pa.Table.from_batches(filled).combine_chunks().to_batches()[0]


def content_nbytes(rows: pa.RecordBatch) -> int:
    """As `ArrowFormat.nbytes` counts them."""
    sizes = ((column, fixed_size(column.type)) for column in rows.columns)
    return sum(_total_size(column) if size is None else size * len(rows) for column, size in sizes)


def fixed_size(kind: pa.DataType) -> int | None:
    """The bytes of each value, or None where they vary."""
    if pa.types.is_null(kind):
        return 1
    if buffers.is_bytes(kind) or pa.types.is_nested(kind) or pa.types.is_dictionary(kind):
        return None
    return -(-kind.bit_width // 8)


def value_sizes(column: pa.Array) -> Indices:
    """The bytes of each value. One in a dictionary counts in full, as it may be written out in full."""
    kind = column.type
    if (size := fixed_size(kind)) is not None:
        return np.full(len(column), size)
    if pa.types.is_struct(kind):
        return sum(map(value_sizes, column.flatten()), np.zeros(len(column), np.int64))
    if pa.types.is_union(kind):
        sizes = np.stack([value_sizes(column.field(index)) for index in range(kind.num_fields)])
        return sizes[buffers.tags_of(column), np.arange(len(column))] + 1
    if pa.types.is_dictionary(kind):
        lengths = np.append(np.diff(buffers.offsets_of(column.dictionary)), np.int64(0))  # the last is for null
        return (lengths + _OFFSET_NBYTES).take(buffers.codes_of(column))
    if buffers.is_bytes(kind):
        sizes = np.diff(buffers.offsets_of(column))
    else:
        offsets = buffers.offsets_of(column)
        running = np.append(0, np.cumsum(value_sizes(column.values[offsets[0] : offsets[-1]])))
        sizes = np.diff(running[offsets - offsets[0]])
    if column.null_count:
        sizes[buffers.null_mask(column)] = 0
    return sizes + np.int64(_OFFSET_NBYTES)


def _total_size(column: pa.Array) -> int:
    if buffers.is_bytes(column.type) and not column.null_count:
        offsets = buffers.offsets_of(column)
        return int(offsets[-1]) - int(offsets[0]) + _OFFSET_NBYTES * len(column)
    return int(value_sizes(column).sum())
