"""Records of varying length (RECFM=V), which travel with their descriptor words. A piece counts in bytes.

Nothing marks where a record starts in the middle of a file. A piece starts where the descriptors before it seem to
lead, and the piece before it proves that by ending just there. If one does not, the job reads each file in one task.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from partitioners.errors import DataError, UsageError
from partitioners.formats.arrow_rows import ArrowFormat
from partitioners.formats.base import Batch, Piece, Sample
from partitioners.formats.compression import codec_of, open_content, read_head, whole_piece
from partitioners.formats.records.descriptors import (
    MOST_NBYTES,
    RDW_NBYTES,
    candidates,
    is_blocked,
    leading_on,
    record_edges,
)
from partitioners.formats.records.fields import Cut, RecordKeys
from partitioners.formats.reread import Reread
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_spec import Key
from partitioners.order.keys import Bytes, Indices, Keys
from partitioners.order.sampling import spread_indices
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import fill, read_range
from partitioners.units import MIB

_WINDOW_NBYTES = MIB
_LOOK_NBYTES = MOST_NBYTES + 1024  # on each side of a piece's edge
_LINKS = 4  # so many descriptors that lead to each other are hardly chance
_WHOLE_FILES = "each file to one task"


class _BadRecord(Exception):
    """The arguments are the record's number in what was read, and what completes "record 7 ..."."""


class VariableFormat(ArrowFormat):
    """Keys count the descriptor word, as DFSORT's do, so a record's data starts at byte 5."""

    row_name = "record"

    def __init__(
        self,
        files: Sequence[InputFile],
        keys: Sequence[Key],
        most_nbytes: int | None = None,
        null_values: Sequence[str] = (),
        pads_short_keys: bool = False,
        findings: frozenset[str] = frozenset(),
        notes: Sequence[str] = (),
    ) -> None:
        self._most_nbytes = min(most_nbytes or MOST_NBYTES, MOST_NBYTES)
        self._keys = RecordKeys(keys, self._most_nbytes, null_values)
        self._codec, self._schema = self._keys.codec, pa.schema([("record", pa.binary())])
        self._pads, self._cuts_files, self._notes = pads_short_keys, _WHOLE_FILES not in findings, notes
        self.samples_cheaply = self._cuts_files and not any(map(codec_of, files))
        for key, field in zip(keys, self._keys.fields, strict=True):
            if field.offset < RDW_NBYTES < field.offset + field.nbytes:
                raise UsageError(
                    f"The key {key.column} starts in the descriptor word. As in DFSORT, a record's data starts at byte "
                    f"5, so give {field.offset + 5}-{field.offset + field.nbytes + 4} for those bytes of the data."
                )
        largest = max(files, key=lambda file: file.size, default=None)
        if largest and is_blocked(np.frombuffer(read_head(largest, 8 * MOST_NBYTES), np.uint8)):
            raise DataError(
                f"{largest} seems to hold blocks of records, each after a block descriptor word (BDW). Copy it "
                "without those, as FTP does after `quote site rdw`."
            )

    def notes(self) -> list[str]:
        return [*self._notes, *self._keys.notes()]

    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        if codec_of(file) or not self._cuts_files:
            return whole_piece(file)
        # Finding an edge costs about as much as reading a quarter of a megabyte.
        starts = range(0, file.size, nbytes if file.size < 64 * MIB else max(nbytes, 8 * MIB))
        return [Piece(file, a, b, b - a, a) for a in starts for b in [min(file.size, a + starts.step)]]

    def read(self, piece: Piece, nbytes: int) -> Iterator[Batch[pa.RecordBatch]]:
        try:
            yield from self._windows(piece, min(nbytes, _WINDOW_NBYTES))
            return
        except _BadRecord as bad:
            fault = bad
        if piece.end - piece.start < piece.file.size:
            try:
                for _ in self._windows(whole_piece(piece.file)[0], _WINDOW_NBYTES):
                    pass
                raise Reread(f"{piece.file} has fields that look like descriptor words. Give {_WHOLE_FILES}.")
            except _BadRecord as bad:
                fault = bad
        raise DataError(f"{piece.file}: record {fault.args[0]} (counting from 0) {fault.args[1]}")

    def sample(self, piece: Piece, count: int, runs: int, random: np.random.Generator) -> Iterator[Sample]:
        sample = None if codec_of(piece.file) else self._sample_runs(piece, count, runs, random)
        yield from [sample] if sample else super().sample(piece, count, runs, random)

    def key_values(self, rows: pa.RecordBatch) -> list[pa.Array]:
        return self._keys.values(_cut_of(rows))

    def keys(self, rows: pa.RecordBatch) -> Keys:
        return self._keys.encoded(_cut_of(rows))

    def writer(self, stream: BinaryIO) -> AbstractContextManager[Callable[[pa.RecordBatch], object]]:
        return nullcontext(lambda rows: stream.write(buffers.content_of(rows.column(0)).data))

    def _windows(self, piece: Piece, nbytes: int) -> Iterator[Batch[pa.RecordBatch]]:
        with open_content(piece.file) as (content, stream):
            left = 1 << 62
            if not codec_of(piece.file):
                start, end = (_record_near(stream, piece.file.size, edge) for edge in (piece.start, piece.end))
                left = end - stream.seek(start)
            rest, done = np.empty(0, np.uint8), 0
            while left > 0:
                data = np.empty(len(rest) + min(max(nbytes, len(rest)), left), np.uint8)
                data[: len(rest)] = rest
                filled = fill(content, data[len(rest) :])
                left = left - filled if len(rest) + filled == len(data) else 0
                data = data if left else data[: len(rest) + filled].copy()
                edges = record_edges(data)
                self._check(data, edges, done, is_last=not left)
                rest, done = data[edges[-1] :], done + len(edges) - 1
                rows = pa.RecordBatch.from_arrays([buffers.from_offsets(data, edges)], schema=self._schema)
                yield Batch(rows, min(1, max(0, stream.tell() - piece.start) / (piece.end - piece.start)))
            if left < 0:
                raise _BadRecord(done, "is in no piece.")

    def _check(self, data: Bytes, edges: Indices, done: int, is_last: bool) -> None:
        sizes = np.diff(edges)
        for row in np.flatnonzero(sizes > self._most_nbytes)[:1]:
            raise _BadRecord(done + row, f"has {sizes[row]} bytes, more than --record-length. Correct that.")
        for key, field in zip(self.codec.keys, self._keys.fields, strict=True):
            is_short = sizes < field.offset + field.nbytes
            for row in np.flatnonzero(is_short)[:1] if field.kind != "bytes" or not self._pads else ():
                remedy = ", or give --pad-short-keys to take the missing bytes for zeros" * (field.kind == "bytes")
                problem = f"has {sizes[row]} bytes with its descriptor word, too few for the key {key.column}"
                raise _BadRecord(done + row, f"{problem}. Correct the key{remedy}.")
        for is_bad, problem in self._keys.faults(partial(_cut, data, edges[:-1], sizes)):
            raise _BadRecord(done + is_bad.argmax(), problem)
        word = data[edges[-1] :][:RDW_NBYTES]
        if len(word) == RDW_NBYTES and not len(candidates(word)[0]):
            raise _BadRecord(
                done + len(sizes),
                f"starts with 0x{word.tobytes().hex()}, which is no descriptor word (RDW): two bytes of length, from 4 "
                f"to {MOST_NBYTES} with the word itself, and two of zero. Copy the file as binary with its RDWs, and "
                "with no spanned records.",
            )
        if len(word) and is_last:
            raise _BadRecord(done + len(sizes), "is cut short. Copy the file again, as binary.")

    def _sample_runs(self, piece: Piece, count: int, runs: int, random: np.random.Generator) -> Sample | None:
        """Takes what seem to be the records that start in short runs. A false one can only unbalance the output."""
        total = piece.end - piece.start
        with piece.file.location.open() as stream:
            head = np.frombuffer(read_range(stream, piece.start, _LOOK_NBYTES // 2), np.uint8)
            places, ends = leading_on(*candidates(head), len(head), _LINKS)
            if not len(places := places[ends < len(head)]):
                return None
            usual = len(head) // len(places)
            run_nbytes = -(-count // runs) * usual
            # What follows a run proves its descriptors, and holds the keys of its last records.
            width = run_nbytes + 2 * _LINKS * usual
            if runs * width > min(total // 2, 32 * MIB):
                return None
            firsts = piece.start + spread_indices(total - width, runs, random)
            data = np.frombuffer(b"".join(read_range(stream, first, width) for first in firsts.tolist()), np.uint8)
        places, ends = candidates(data)
        is_inside = ends // width == places // width
        places, ends = leading_on(places[is_inside], ends[is_inside], len(data), 2)
        is_kept = places % width < run_nbytes
        for is_bad, _ in self._keys.faults(partial(_cut, data, places, ends - places)):
            is_kept &= ~is_bad
        places, sizes = places[is_kept], (ends - places)[is_kept]
        if not 0.7 < sizes.sum() / (runs * run_nbytes) < 1.5:  # long records were missed, or false ones found
            return None
        keys = self._keys.encoded(partial(_cut, data, places, sizes)).take(np.arange(len(places)))
        progress = np.maximum.accumulate(firsts[places // width] + places % width - piece.start) / total
        weights = np.full(len(places), total / (runs * run_nbytes))
        return Sample(keys, progress, weights, weights * sizes)


def _record_near(stream: BinaryIO, size: int, offset: int) -> int:
    """Where the first record at or after `offset` seems to start."""
    if offset in (0, size):
        return offset
    first = max(0, offset - _LOOK_NBYTES)
    data = np.frombuffer(read_range(stream, first, offset - first + _LOOK_NBYTES), np.uint8)
    places, _ = leading_on(*candidates(data), len(data), 2 * _LINKS)
    # A false descriptor seldom leads far, and where it does, it has long joined the true ones.
    for place in places[:8].tolist():
        edges = first + place + record_edges(data[place:])
        if edges[-1] >= offset:
            return int(edges[np.searchsorted(edges, offset)])
    return offset


def _cut_of(rows: pa.RecordBatch) -> Cut:
    offsets = buffers.offsets_of(rows.column(0))
    return partial(_cut, buffers.content_of(rows.column(0)), offsets[:-1] - offsets[0], np.diff(offsets))


def _cut(data: Bytes, starts: Indices, sizes: Indices, offset: int, nbytes: int) -> Bytes:
    """With zeros for the bytes that a record lacks."""
    is_whole = sizes.min(initial=MOST_NBYTES) >= offset + nbytes
    if not is_whole or not len(starts):
        data = np.append(data, np.zeros(offset + nbytes, np.uint8))
    every_place = np.ndarray((len(data) - nbytes + 1,), f"V{nbytes}", data, strides=(1,))
    content = every_place[starts + offset].view(np.uint8).reshape(-1, nbytes)
    return content if is_whole else content * (np.arange(nbytes) < (sizes - offset)[:, None])
