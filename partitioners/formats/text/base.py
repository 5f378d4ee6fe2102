"""What lines and CSV share: rows that end in a newline and travel as written. A piece counts in bytes.

A piece owns the rows that start in it. Its key is parsed once, and travels beside the row.
"""

import codecs
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from partitioners.errors import DataError, UsageError
from partitioners.formats.arrow_rows import ArrowFormat
from partitioners.formats.base import Batch, Piece, Sample
from partitioners.formats.compression import codec_of, open_content, read_head, whole_piece
from partitioners.formats.reread import Reread
from partitioners.formats.text.sampling import sample_runs
from partitioners.formats.text.scan import BadRow, Layout, Reading, Scan
from partitioners.formats.text.spellings import Spelling
from partitioners.formats.text.values import VALUE_TYPES, BadValue, parse_values
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_codec import KeyCodec, as_keys
from partitioners.order.key_spec import Key
from partitioners.order.keys import Bytes, Indices, Keys
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import fill, read_range
from partitioners.units import MIB

MOST_FILES_ON_DRIVER = 500
_WINDOW_NBYTES = 2 * MIB  # what is parsed at once: it stays in cache, and bounds the parser's arrays
_WINDOWS_IN_BUDGET = 1024  # those arrays take about a hundred bytes a row, and a row may be one byte
_OVERHANG_NBYTES = 4096  # read past a piece's end, in the hope of finishing its last row


def name_of(files: Sequence[InputFile]) -> str:
    return f"{files[0]}" + f" or the {len(files) - 1:,} other file{'s' * (len(files) > 2)}" * (len(files) > 1)


def blank_rows(data: Bytes, starts: Indices, ends: Indices, blanks: bytes) -> NDArray[np.bool_]:
    """Which of some rows hold nothing but these bytes."""
    if not len(starts):
        return np.zeros(0, bool)
    texts = buffers.gather(data, starts, ends)
    is_other = np.isin(np.arange(256), list(blanks), invert=True).take(buffers.content_of(texts))
    return ~np.logical_or.reduceat(is_other, buffers.offsets_of(texts)[:-1])


class TextFormat(ArrowFormat):
    most_row_nbytes: int
    too_long: str  # what to say of a row past the limit
    terminator = b"\n"

    def __init__(
        self,
        files: Sequence[InputFile],
        keys: Sequence[Key],
        spelling: Spelling,
        default_type: str,
        reading: Reading,
        codec: KeyCodec | None = None,  # where the keys' types are not all stated or the default
    ) -> None:
        for key in keys:
            if (key.type or default_type) not in VALUE_TYPES:
                raise UsageError(
                    f"Text has no {key.type} fields. Give {key.column} one of: {', '.join(VALUE_TYPES)}. "
                    "For records of one width, give --record-length."
                )
            if (key.ebcdic or not key.case_sensitive) and key.type not in (None, "string", "bytes"):
                raise UsageError(f"nocase and ebcdic are for strings, and {key.column} is {key.type}. Leave them out.")
        self._kinds = [key.type or default_type for key in keys]
        self.spelling = spelling
        types = tuple(map(VALUE_TYPES.get, self._kinds))
        self._codec = codec or KeyCodec(tuple(keys), types, bool(spelling.null_values))
        key_fields = [("key", self._codec.encode(self._codec.decode([])).type)] if keys else []
        self._schema = pa.schema([("row", pa.binary()), *key_fields])
        self._encodes_keys = True
        self.encoding, self._notes = reading.encoding, reading.notes
        self._window_nbytes = min(_WINDOW_NBYTES, reading.worker_nbytes // _WINDOWS_IN_BUDGET)
        # Parsing has a fixed cost for each file, which tasks can share.
        self.samples_cheaply = len(files) <= MOST_FILES_ON_DRIVER and not any(map(self.is_streamed, files))

    def notes(self) -> list[str]:
        return list(self._notes)

    def is_streamed(self, file: InputFile) -> bool:
        """Whether its content can only be read from the start."""
        return bool(self.encoding or codec_of(file))

    def spark_reading(self) -> tuple[Sequence[str] | None, dict[str, str]]:
        """The output's columns, unless Spark finds them itself, and the options with which Spark reads it."""
        return None, {"encoding": self.encoding} if self.encoding else {}

    @abstractmethod
    def layout(self, file: InputFile) -> Layout | None:
        """None where the file has no rows."""

    @abstractmethod
    def scan(self, data: Bytes, limit: int) -> Scan:
        """Finds the whole rows that start before `limit`. `data` begins with a row."""

    def row_after(self, text: bytes, position: int) -> int | None:
        """Where the first row starts at or after `position`, which is over 0, as far as `text` alone can tell."""
        return text.find(self.terminator, position - 1) + 1 or None

    def first_row(self, stream: BinaryIO, layout: Layout, offset: int) -> int | None:
        """Where exactly the first row starts at or after `offset`. None past the last, or past one that is too long."""
        for nbytes in (_OVERHANG_NBYTES, _WINDOW_NBYTES // 8, self.most_row_nbytes + 1):
            if found := read_range(stream, offset - 1, nbytes).find(self.terminator) + 1:
                return offset - 1 + found
        return None

    def with_key_values(self) -> TextFormat:
        """A copy whose batches hold each row and then the value of each key."""
        other = copy(self)
        types = [pa.binary() if buffers.is_bytes(kind) else kind for kind in self._codec.types]
        other._schema = pa.schema([self._schema[0], *((f"key{index}", kind) for index, kind in enumerate(types, 1))])
        other._encodes_keys = False
        for worked_out in ("varying", "fixed_nbytes"):
            vars(other).pop(worked_out, None)
        return other

    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        if self.is_streamed(file):
            return whole_piece(file)
        spans = ((start, min(file.size, start + nbytes)) for start in range(0, file.size, nbytes))
        return [Piece(file, start, end, end - start, start) for start, end in spans]

    def read(self, piece: Piece, nbytes: int) -> Iterator[Batch[pa.RecordBatch]]:
        try:
            yield from self._windows(piece, min(nbytes, self._window_nbytes))
        except BadRow as bad:
            raise self._first_error(piece, bad) from None

    def all_rows(self, files: Sequence[InputFile]) -> Iterator[pa.Array]:
        """The rows' texts, for the driver to search. The first few come quickly."""
        for piece in (piece for file in files for piece in self.pieces(file, 1 << 62)):
            yield from (batch.rows.column(0) for batch in self.read(piece, _WINDOW_NBYTES // 8) if len(batch.rows))

    def read_together(self, pieces: Sequence[Piece]) -> list[Batch[pa.RecordBatch]] | None:
        """Parses whole files as one text. Any fault is left to `read`, which finds its line."""
        first = pieces[0].file
        if sum(piece.nbytes for piece in pieces) > self._window_nbytes or any(
            piece.nbytes != piece.file.size or self.is_streamed(piece.file) or piece.file.folders != first.folders
            for piece in pieces
        ):
            return None
        texts = [self._whole_rows(piece.file) for piece in pieces]
        data = np.frombuffer(b"".join(texts), np.uint8)
        try:
            scan = self._checked_scan(data, len(data), is_last=True)
            rows = self.rows_of(data, scan, first)
        except BadRow:
            return None
        edges = np.cumsum([0, *map(len, texts)])
        cuts = np.searchsorted(scan.starts, edges)
        if (cuts != np.searchsorted(scan.ends, edges, "right")).any():  # a quote joins rows of two files
            return None
        spans = pairwise(cuts.tolist())
        return [Batch(rows.slice(a, b - a), 1, scan.skipped * (index == 0)) for index, (a, b) in enumerate(spans)]

    def sample(self, piece: Piece, count: int, runs: int, random: np.random.Generator) -> Iterator[Sample]:
        layout = None if self.is_streamed(piece.file) else self.layout(piece.file)
        sample = sample_runs(self, piece, layout, count, runs, random) if layout else None
        yield from [sample] if sample else super().sample(piece, count, runs, random)

    def key_values(self, rows: pa.RecordBatch) -> list[pa.Array]:
        return rows.columns[1:]

    def keys(self, rows: pa.RecordBatch) -> Keys:
        return as_keys(rows.column(1)) if self._encodes_keys else super().keys(rows)

    def writer(self, stream: BinaryIO) -> AbstractContextManager[Callable[[pa.RecordBatch], object]]:
        encoder = codecs.getincrementalencoder(self.encoding)() if self.encoding else None

        def write(content: bytes | memoryview) -> None:
            try:
                stream.write(encoder.encode(str(content, "utf-8")) if encoder else content)
            except UnicodeEncodeError as error:  # only a folder's name can bring one
                text = error.object[error.start : error.end]
                raise DataError(f"--encoding {self.encoding} has no {text!r}. Save the input as UTF-8.") from None

        write(self._heading())
        return nullcontext(lambda rows: write(buffers.content_of(rows.column(0)).data))

    def checksum(self, rows: pa.RecordBatch) -> int:
        return super().checksum(rows.select([0]))

    def rows_of(self, data: Bytes, scan: Scan, file: InputFile) -> pa.RecordBatch:
        if scan.skipped:
            texts = buffers.gather(data, scan.starts, scan.ends)
        else:
            texts = buffers.from_offsets(data, np.append(0, scan.ends))
        texts, fields = self._completed(texts, scan, file)
        values = [self._values(index, field, scan) for index, field in enumerate(fields)]
        keys = [self._codec.encode(values)] if values and self._encodes_keys else values
        return pa.RecordBatch.from_arrays([texts, *keys], schema=self._schema)

    def _heading(self) -> bytes:
        """What each output file starts with."""
        return b""

    def _completed(self, texts: pa.Array, scan: Scan, file: InputFile) -> tuple[pa.Array, Sequence[pa.Array]]:
        """The rows as the output will have them, and the fields of the keys."""
        return texts, scan.fields

    def _values(self, index: int, fields: pa.Array, scan: Scan) -> pa.Array:
        try:
            return parse_values(fields, self._kinds[index], self.spelling)
        except BadValue as bad:
            value = fields[bad.row].as_py()[:60].decode(errors="replace")
            column = self._codec.keys[index].column
            raise BadRow(scan.starts[bad.row], f"has {value!r} for the key {column}, which {bad.problem}") from None

    def _whole_rows(self, file: InputFile) -> bytes:
        layout = self.layout(file)
        text = read_head(file, file.size)[layout.start :] if layout else b""
        return text + layout.newline if layout and text and not text.endswith(self.terminator) else text

    def _windows(self, piece: Piece, nbytes: int) -> Iterator[Batch[pa.RecordBatch]]:
        layout = self.layout(piece.file)
        if layout is None:
            return
        is_streamed = self.is_streamed(piece.file)
        end = 1 << 62 if is_streamed else piece.end
        with open_content(piece.file, self.encoding) as (content, stream):
            position: int | None = layout.start
            if is_streamed:
                fill(content, bytearray(layout.start))
            else:
                position = self.first_row(stream, layout, piece.start) if piece.start > layout.start else layout.start
                stream.seek(position or 0)
            rest = np.empty(0, np.uint8)
            while position is not None and position < end:
                wanted = max(len(rest) // 4, min(nbytes, end - position - len(rest) + _OVERHANG_NBYTES))
                data, is_last = self._extended(rest, content, wanted, layout)
                try:
                    scan = self._checked_scan(data, end - position, is_last)
                    rows = self.rows_of(data, scan, piece.file)
                except BadRow as bad:
                    raise BadRow(position + bad.position, bad.problem, bad.finding) from None
                position, rest = position + scan.nbytes, data[scan.nbytes :]
                reached = stream.tell() if is_streamed else position
                if scan.nbytes:
                    yield Batch(rows, min(1, (reached - piece.start) / (piece.end - piece.start)), scan.skipped)
                if is_last and not len(rest):
                    return

    def _extended(self, rest: Bytes, content: BinaryIO, nbytes: int, layout: Layout) -> tuple[Bytes, bool]:
        """`rest` and the next bytes, and whether those are the last."""
        data = np.empty(len(rest) + nbytes + len(layout.newline), np.uint8)
        data[: len(rest)] = rest
        size = len(rest) + fill(content, data[len(rest) : len(rest) + nbytes])
        if size == len(rest) + nbytes:
            return data[:size], False
        if size and data[size - 1] != ord(self.terminator):
            data[size : size + len(layout.newline)] = list(layout.newline)
            size += len(layout.newline)
        # A small file's rows must not keep a whole window alive.
        return data[:size].copy() if 2 * size < len(data) else data[:size], True

    def _checked_scan(self, data: Bytes, limit: int, is_last: bool) -> Scan:
        scan = self.scan(data, limit)
        if scan.nbytes > self.most_row_nbytes:
            for row in np.flatnonzero(scan.ends - scan.starts > self.most_row_nbytes)[:1]:
                raise BadRow(scan.starts[row], self.too_long)
        if scan.nbytes < limit and len(data) - scan.nbytes > self.most_row_nbytes:
            raise BadRow(scan.nbytes, self.too_long)
        if scan.nbytes < min(limit, len(data)) and is_last:
            raise BadRow(scan.nbytes, "opens a quote that never closes. Close it, or give --quoting none")
        return scan

    def _first_error(self, piece: Piece, bad: BadRow) -> DataError:
        """Reads from the file's start, as an earlier fault can be the cause of this one, and counts the lines."""
        try:
            for _ in (
                self._windows(replace(piece, start=0, end=piece.start), self._window_nbytes) if piece.start else ()
            ):
                pass
        except BadRow as earlier:
            bad = earlier
        line, window = 1, np.empty(_WINDOW_NBYTES, np.uint8)
        with open_content(piece.file, self.encoding) as (content, _):
            for start in range(0, bad.position, len(window)):
                filled = fill(content, window[: bad.position - start])
                line += int(np.count_nonzero(window[:filled] == ord(self.terminator)))
        if bad.finding:
            return Reread(f"{piece.file}: line {line} {bad.problem}. Give {bad.finding}.")
        return DataError(f"{piece.file}: line {line} {bad.problem}{'' if bad.problem[-1] in ',?' else '.'}")
