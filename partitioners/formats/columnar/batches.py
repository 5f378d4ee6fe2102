"""Arrow batches that Spark has handed over, while they wait in files of Arrow's own. A piece counts in batches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import pairwise
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa

from partitioners.formats.arrow_rows import ColumnKeyedFormat
from partitioners.formats.base import Batch, Piece, Sample, draw_sample
from partitioners.formats.table_schema import column_at, find_key
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_codec import KeyCodec, as_keys
from partitioners.order.key_spec import Key
from partitioners.order.sampling import spread_indices
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

_BATCH_NBYTES = 2 * MIB  # the most that a file holds in one batch, so that readers can keep to their memory


class BatchFormat(ColumnKeyedFormat):
    """It only reads. The job's output says how the rows are written."""

    block_nbytes = MIB // 2
    write_nbytes = 32 * MIB
    samples_cheaply = True

    def __init__(self, schema: pa.Schema, keys: Sequence[Key], first_file: InputFile | None, is_uneven: bool) -> None:
        found = [find_key(schema, key, cast(Any, "The input")) for key in keys]
        self._schema, self._first_file, self._is_uneven = schema, first_file, is_uneven
        self.key_paths = [path for path, _ in found]
        self._codec = KeyCodec(tuple(keys), tuple(kind for _, kind in found))

    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        with _opened(file) as reader:
            batches = reader.num_record_batches
        count = min(batches, -(-file.size // nbytes))
        edges = [batches * piece // count for piece in range(count + 1)]
        return [Piece(file, a, b, file.size * (b - a) // batches, file.size * a // batches) for a, b in pairwise(edges)]

    def read(self, piece: Piece, nbytes: int) -> Iterator[Batch[pa.RecordBatch]]:
        with _opened(piece.file) as reader:
            for index in range(piece.start, piece.end):
                yield Batch(reader.get_batch(index), (index + 1 - piece.start) / (piece.end - piece.start))

    def sample(self, piece: Piece, count: int, runs: int, random: np.random.Generator) -> Iterator[Sample]:
        """Takes some rows of each batch, and encodes only those."""
        batches = piece.end - piece.start
        wanted, before = max(1, round(count / batches)), 0.0
        for batch in self.read(piece, _BATCH_NBYTES):
            rows = batch.rows
            if self._is_uneven:
                yield draw_sample(self.keys(rows), self.sizes(rows), wanted, before, batch.progress, random)
            else:
                chosen = spread_indices(len(rows), wanted, random)
                keys = as_keys(self._codec.encode([buffers.take(values, chosen) for values in self.key_values(rows)]))
                weights = np.full(len(chosen), len(rows) / len(chosen))
                progress = before + (chosen + 0.5) / len(rows) / batches
                yield Sample(keys.take(np.arange(len(keys))), progress, weights, weights * rows.nbytes / len(rows))
            before = batch.progress

    def first_rows(self) -> pa.RecordBatch:
        if self._first_file is None:
            return pa.RecordBatch.from_pylist([], self._schema)
        with _opened(self._first_file) as reader:
            return reader.get_batch(0).select(range(len(self._schema))).slice(0, 1024)

    def key_values(self, rows: pa.RecordBatch) -> list[pa.Array]:
        return [column_at(rows, path) for path in self.key_paths]

    def writer(self, stream: BinaryIO) -> AbstractContextManager[Callable[[pa.RecordBatch], object]]:
        return batch_writer(stream, self.schema)


@contextmanager
def batch_writer(stream: BinaryIO, schema: pa.Schema) -> Iterator[Callable[[pa.RecordBatch], None]]:
    def write(rows: pa.RecordBatch) -> None:
        if len(rows) > 1 and rows.nbytes > _BATCH_NBYTES:
            write(rows.slice(0, len(rows) // 2))
            write(rows.slice(len(rows) // 2))
        elif len(rows):
            file.write_batch(rows)

    with pa.ipc.new_file(pa.PythonFile(stream, mode="w"), schema) as file:
        yield write


@contextmanager
def _opened(file: InputFile) -> Iterator[pa.ipc.RecordBatchFileReader]:
    with file.location.open() as stream:
        yield pa.ipc.open_file(pa.PythonFile(stream, mode="r"), options=pa.ipc.IpcReadOptions(use_threads=False))
