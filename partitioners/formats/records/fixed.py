"""Records of one width, held as a matrix of bytes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from partitioners.errors import DataError
from partitioners.formats.base import Batch, Format, Piece, Sample
from partitioners.order.keys import Bytes, FixedKeys, Indices, Keys
from partitioners.order.sampling import spread_indices
from partitioners.records.checksum import checksum
from partitioners.records.layout import KEY_NBYTES, RECORD_NBYTES
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import read_exactly
from partitioners.units import MIB

_SAMPLE_BATCH_NBYTES = 8 * MIB


@dataclass(frozen=True)
class FixedFormat(Format[Bytes]):
    """By default, TeraSort's records. A piece counts in records."""

    record_nbytes: int = RECORD_NBYTES
    key_offset: int = 0
    key_nbytes: int = KEY_NBYTES

    samples_cheaply = True
    blank_key = bytes(KEY_NBYTES)

    def count_records(self, file: InputFile) -> int:
        rows, spare = divmod(file.size, self.record_nbytes)
        if spare:
            raise DataError(
                f"{file} has {spare} spare bytes after its last whole record of {self.record_nbytes}. "
                "It is cut short or holds something else: replace it, or move it out of the input."
            )
        return rows

    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        rows, step = self.count_records(file), max(1, nbytes // self.record_nbytes)
        spans = ((start, min(rows, start + step)) for start in range(0, rows, step))
        return [Piece(file, a, b, (b - a) * self.record_nbytes, a * self.record_nbytes) for a, b in spans]

    def read(self, piece: Piece, nbytes: int) -> Iterator[Batch[Bytes]]:
        total = piece.end - piece.start
        batches = -(-total // max(1, nbytes // self.record_nbytes))
        with piece.file.location.open() as stream:
            for batch in range(batches):
                start, end = total * batch // batches, total * (batch + 1) // batches
                yield Batch(self._read_runs(stream, piece, [start], end - start), end / total)

    def sample(self, piece: Piece, count: int, runs: int, random: np.random.Generator) -> Iterator[Sample]:
        total = piece.end - piece.start
        run_rows = max(1, min(-(-count // runs), _SAMPLE_BATCH_NBYTES // self.record_nbytes))
        runs = -(-count // run_rows)
        if 4 * runs * run_rows >= total:
            yield from super().sample(piece, count, runs, random)
            return
        starts = spread_indices(total // run_rows, runs, random) * run_rows
        with piece.file.location.open() as stream:
            step = max(1, _SAMPLE_BATCH_NBYTES // (run_rows * self.record_nbytes))
            for some in (starts[first : first + step] for first in range(0, runs, step)):
                places = (some[:, None] + np.arange(run_rows)).ravel()
                keys = self.keys(self._read_runs(stream, piece, some.tolist(), run_rows)).take(np.arange(len(places)))
                rows = np.full(len(places), total / (runs * run_rows))
                yield Sample(keys, (places + 0.5) / total, rows, rows * self.record_nbytes)

    def _read_runs(self, stream: BinaryIO, piece: Piece, starts: Sequence[int], run_rows: int) -> Bytes:
        runs = np.empty((len(starts), run_rows * self.record_nbytes), np.uint8)
        for run, start in enumerate(starts):
            read_exactly(stream, (piece.start + start) * self.record_nbytes, runs[run], piece.file)
        rows = runs.reshape(-1, self.record_nbytes)
        self.check(rows, piece.file, lambda row: piece.start + starts[row // run_rows] + row % run_rows)
        return rows

    def check(self, rows: Bytes, file: InputFile, record_number: Callable[[int], int]) -> None:
        """Raises `DataError` for rows whose key cannot be read. Plain bytes always can."""

    def keys(self, rows: Bytes) -> Keys:
        return FixedKeys(rows[:, self.key_offset : self.key_offset + self.key_nbytes])

    def sizes(self, rows: Bytes) -> Indices:
        return np.broadcast_to(np.int64(self.record_nbytes), len(rows))

    def nbytes(self, rows: Bytes) -> int:
        return rows.size

    def take(self, rows: Bytes, indices: Indices) -> Bytes:
        return rows.take(indices, axis=0)

    def concatenate(self, parts: Sequence[Bytes]) -> Bytes:
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def encode(self, rows: Bytes) -> memoryview:
        return rows.reshape(-1).data

    def decode(self, data: Bytes, block_sizes: Sequence[int]) -> Bytes:
        return data.reshape(-1, self.record_nbytes)

    def writer(self, stream: BinaryIO) -> AbstractContextManager[Callable[[Bytes], object]]:
        return nullcontext(lambda rows: stream.write(self.encode(rows)))

    def checksum(self, rows: Bytes) -> int:
        return checksum(rows)
