"""CSV and TSV. Rows come out byte for byte as they went in, under the header, and only keys are ever parsed."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partitioners.errors import DataError, UsageError
from partitioners.formats.base import Piece
from partitioners.formats.compression import content_extension
from partitioners.formats.text.base import MOST_FILES_ON_DRIVER, TextFormat, blank_rows
from partitioners.formats.text.csv_dialect import MOST_ROW_NBYTES, CsvOptions, Dialect, dialect_like, find_dialect
from partitioners.formats.text.csv_quotes import QUOTE, Quotes
from partitioners.formats.text.sampling import glance
from partitioners.formats.text.scan import BadRow, Layout, Reading, Scan
from partitioners.formats.text.spellings import Spelling
from partitioners.formats.text.untyped_keys import Evidence
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_spec import Key
from partitioners.order.keys import Bytes, Indices
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import read_range

_RETURN = ord("\r")
_BLANKS = b" \t\r\n\x1a"  # the last ends a file in DOS
_BACKSLASHES = "--quoting backslash"


class CsvFormat(TextFormat):
    """Files with the same columns and separator. An empty field is null.

    Making one reads the dialect from the first file's head. The tasks hold every other row against it.
    """

    most_row_nbytes = MOST_ROW_NBYTES
    too_long = "starts a row of over 4 MiB, which is the limit. Check it for a quote that never closes"

    def __init__(
        self,
        files: Sequence[InputFile],
        keys: Sequence[Key],
        options: CsvOptions | None = None,
        spelling: Spelling | None = None,
        keep_empty_rows: bool = False,
        reading: Reading | None = None,
    ) -> None:
        reading = reading or Reading()
        options = replace(options or CsvOptions(), encoding=reading.encoding)
        self._options = replace(options, quoting="backslash") if _BACKSLASHES in reading.findings else options
        names = [str(key.column) for key in keys]
        found = ((file, find_dialect(file, self._options, names)) for file in files)
        self._model, dialect = next(((file, dialect) for file, dialect in found if dialect), (files[0], None))
        if dialect is None:
            others = ", and so are the other files" * (len(files) > 1)
            raise DataError(f"{files[0]} is empty{others}, with not even a header. Check the job that wrote it.")
        self.dialect = dialect
        spelling = replace(spelling or Spelling(), comma_is_likely=dialect.separator == ";")
        super().__init__(files, keys, spelling, "string", reading)
        self.key_columns = [dialect.index_of(name, self._model) for name in names]
        self._keep_empty_rows = keep_empty_rows
        self._separator = dialect.separator.encode()
        self.terminator = dialect.newline[-1].encode()
        is_quoted = dialect.quoting != "none"
        self._quotes = Quotes(self._separator, self.terminator, dialect.quoting == "backslash") if is_quoted else None
        # In one column, no separators line up to make a field's lines look like rows.
        can_be_plain = len(dialect.columns) > 1 or dialect.separator == "\t"
        self._doubts_quotes = can_be_plain and not (self._options.quoting or dialect.shows_quotes)
        self.suffix = ".tsv" if content_extension(self._model) in (".tsv", ".tab") else ".csv"
        self._counts_titles = bool(dialect.title_lines) or len(files) <= MOST_FILES_ON_DRIVER
        with ThreadPoolExecutor(8) as threads:
            dialects = threads.map(self._dialect_of, files) if self._counts_titles else ()
            self.skipped_title_lines = sum(each.title_lines for each in dialects if each)
        self._glanced = list(files) if any(key.type is None for key in keys) else []
        self._untyped: dict[int, Evidence] = {}  # the keys that may yet prove to need a type
        self._key_option = ""

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_glanced": []}  # a task needs no list of every file

    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        # In a file with no quotes, each piece looks back by a whole row's limit to be sure that it is outside any.
        return super().pieces(file, max(nbytes, min(8 * MOST_ROW_NBYTES, file.size // 32)))

    def columns(self) -> list[tuple[str, str]]:
        return [(name, "string") for name in self.dialect.columns]

    def notes(self) -> list[str]:
        notes, lines = super().notes(), self.skipped_title_lines
        if lines:
            where = self._model if lines == self.dialect.title_lines else "the input's files"
            notes.append(f"Leaving out the {lines:,} line{'s' * (lines > 1)} above the header of {where}.")
        if not self.dialect.shows_header:
            notes.append(
                f"Taking line {self.dialect.title_lines + 1} of {self._model} for the header, which heads every output "
                "file. If it is a row, give --header-line 0."
            )
        return notes

    def check_key_types(self, option: str = "--key ") -> None:
        self._key_option = option
        scans = list(glance(self, self._glanced))
        for index, key in enumerate(self.codec.keys):
            if key.type is None:
                fields = pa.concat_arrays([pa.nulls(0, pa.binary()), *(scan.fields[index] for scan in scans)])
                evidence = self._weigh(index, Evidence(), fields)
                if not evidence.is_text:
                    self._untyped[index] = evidence
        self.guesses_types = bool(self._untyped)

    def spark_reading(self) -> tuple[Sequence[str], dict[str, str]]:
        dialect = self.dialect
        folded = [name.lower() for name in dialect.columns]
        names = [
            name if name and folded.count(name.lower()) == 1 else f"{name or '_c'}{index}"
            for index, name in enumerate(dialect.columns)
        ]
        return names, super().spark_reading()[1] | {
            "header": str(bool(dialect.header)),
            "sep": dialect.separator.replace("\\", "\\\\"),
            "multiLine": "true",
            "quote": "" if dialect.quoting == "none" else '"',
            "escape": "\\" if dialect.quoting == "backslash" else '"',
        }

    def layout(self, file: InputFile) -> Layout | None:
        dialect = self._dialect_of(file)
        if dialect is None:
            return None
        if dialect.title_lines and not self._counts_titles:
            raise DataError(f"{file} has lines above its header, and {self._model} has none. Remove them.")
        if dialect.newline[-1].encode() != self.terminator and len(dialect.head) < file.size:
            raise DataError(
                f"{file} ends its lines with {dialect.newline!r}, but {self._model} with {self.dialect.newline!r}. "
                "Save them alike."
            )
        return Layout(len(dialect.head), dialect.newline.encode())

    def row_after(self, text: bytes, position: int) -> int | None:
        line = super().row_after(text, position)
        if line is None or self._quotes is None or not self._quotes.is_inside(text, 0, line)[0]:
            return line
        return self._quotes.row_end(text, line)

    def first_row(self, stream: BinaryIO, layout: Layout, offset: int) -> int | None:
        line = super().first_row(stream, layout, offset)
        if line is None or self._quotes is None or not self._quotes.is_inside_file(stream, layout.start, line):
            return line
        for nbytes in (MOST_ROW_NBYTES // 256, MOST_ROW_NBYTES + 1):
            if end := self._quotes.row_end(read_range(stream, line, nbytes), 0):
                return line + end
        return None

    def scan(self, data: Bytes, limit: int) -> Scan:
        marks, is_last = self._marks(data)
        lasts = np.flatnonzero(is_last)
        lasts = lasts[: np.searchsorted(marks[lasts], limit - 1) + 1]
        ends = marks[lasts] + 1
        starts, widths = np.append(0, ends)[:-1], np.diff(lasts, prepend=-1)
        nbytes = int(ends[-1]) if len(ends) else 0
        empty = self._empty_rows(data, starts, ends, widths)
        if self._doubts_quotes and np.count_nonzero(data[:nbytes] == ord(self.terminator)) > len(ends):
            self._check_joined_lines(data, ends)
        if len(empty):
            starts, ends, lasts = np.delete(starts, empty), np.delete(ends, empty), np.delete(lasts, empty)
        fields = []
        for column in self.key_columns:
            own = lasts - (len(self.dialect.columns) - 1 - column)
            fields.append(self._field(data, marks[own - 1] + 1 if column else starts, marks[own], column))
        return Scan(starts, ends, fields, nbytes, len(empty))

    def split(self, texts: pa.Array, columns: Sequence[int]) -> list[pa.Array]:
        """Some fields of rows that have been read. One with nothing in it, not even quotes, is null."""
        data = buffers.content_of(texts)
        ends = self._marks(data)[0].reshape(len(texts), len(self.dialect.columns))
        starts = np.append(0, ends + 1)[:-1].reshape(ends.shape)
        found = []
        for column in columns:
            fields = self._field(data, starts[:, column], ends[:, column], column)
            is_filled = (np.diff(buffers.offsets_of(fields)) > 0) | (data[starts[:, column]] == QUOTE)
            found.append(fields if is_filled.all() else pc.if_else(buffers.from_mask(is_filled), fields, None))
        return found

    def _dialect_of(self, file: InputFile) -> Dialect | None:
        return self.dialect if file == self._model else dialect_like(self.dialect, self._model, file, self._options)

    def _heading(self) -> bytes:
        return self.dialect.header and self.dialect.header + self.dialect.newline.encode()

    def _completed(self, texts: pa.Array, scan: Scan, file: InputFile) -> tuple[pa.Array, Sequence[pa.Array]]:
        for index, evidence in self._untyped.items():
            self._weigh(index, evidence, scan.fields[index])
        return texts, scan.fields

    def _weigh(self, index: int, evidence: Evidence, fields: pa.Array) -> Evidence:
        for value in self.spelling.null_values[1:]:
            fields = fields.filter(pc.not_equal(fields, value.encode()))
        evidence = evidence.plus(fields)
        if kind := evidence.likely_type:
            name, option = self.codec.keys[index].column, self._key_option
            raise UsageError(
                f"The column {name} of {self._model} seems to hold {kind}s, which sort in another order as text. "
                f"State its type: {option}{name}:{kind} or {option}{name}:string."
            )
        return evidence

    def _checked_scan(self, data: Bytes, limit: int, is_last: bool) -> Scan:
        try:
            return super()._checked_scan(data, limit, is_last)
        except BadRow as bad:
            if self._options.quoting or self.dialect.quoting != "double" or b'\\"' not in data.tobytes():
                raise
            other = copy(self)
            other._options = replace(self._options, quoting="backslash")
            other._quotes = Quotes(self._separator, self.terminator, True)
            try:
                other._checked_scan(data, limit, is_last)
            except BadRow as later:
                raise max(bad, later, key=lambda fault: fault.position) from None
            raise BadRow(bad.position, 'has a quote written as \\"', _BACKSLASHES) from None

    def _marks(self, data: Bytes, with_quotes: bool = True) -> tuple[Indices, NDArray[np.bool_]]:
        """Where each field ends, and whether it ends its row."""
        is_mark = data == ord(self._separator)
        is_mark |= data == ord(self.terminator)
        has_quotes = with_quotes and self._quotes is not None and (is_quote := data == QUOTE).any()
        marks = np.flatnonzero(is_mark | is_quote if has_quotes else is_mark)
        kinds = data.take(marks)
        if self._quotes is not None and has_quotes:
            is_quote = kinds == QUOTE
            places, flips = np.flatnonzero(is_quote), is_quote
            if (is_active := self._quotes.active(data, marks[places])) is not None:
                flips = np.zeros_like(is_quote)
                flips[places[is_active]] = True
            is_outside = ~(np.logical_xor.accumulate(flips) | is_quote)
            marks, kinds = marks[is_outside], kinds[is_outside]
        return marks, kinds == ord(self.terminator)

    def _check_joined_lines(self, data: Bytes, row_ends: Indices) -> None:
        """Refuses to join lines by their quotes if every line is also a whole row by itself."""
        marks, is_last = self._marks(data, with_quotes=False)
        lasts = np.flatnonzero(is_last)
        ends = marks[lasts] + 1
        starts, odd = np.append(0, ends)[:-1], np.diff(lasts, prepend=-1) != len(self.dialect.columns)
        if blank_rows(data, starts[odd], ends[odd], _BLANKS + self._separator).all():
            raise BadRow(
                starts[np.isin(ends, row_ends, invert=True).argmax()],
                "has a quote that could open a field of several lines, or be plain text in one of several rows. "
                f"Give --quoting {self.dialect.quoting} for the one, or --quoting none for the other",
            )

    def _empty_rows(self, data: Bytes, starts: Indices, ends: Indices, widths: Indices) -> Indices:
        """Refuses any other row that has more or fewer fields than the header."""
        width = len(self.dialect.columns)
        is_doubtful = widths != width
        if not self._keep_empty_rows:
            firsts = data[starts]
            may_be_empty = (firsts <= ord(" ")) | (firsts == ord(self._separator))
            is_doubtful |= may_be_empty & (ends - starts <= 2 * width + 16)
        doubtful = np.flatnonzero(is_doubtful)
        is_empty = blank_rows(data, starts[doubtful], ends[doubtful], _BLANKS + self._separator)
        for row in doubtful[~is_empty & (widths[doubtful] != width)][:1]:
            raise BadRow(
                starts[row],
                f"has {widths[row]} field{'s' * int(widths[row] > 1)} where the "
                f"{'header' if self.dialect.header else 'first row'} has {width}. Correct or remove it, or check "
                f"--separator (now {self.dialect.separator!r}), --quoting and --header-line",
            )
        return doubtful[is_empty]

    def _field(self, data: Bytes, starts: Indices, ends: Indices, column: int) -> pa.Array:
        if column == len(self.dialect.columns) - 1:
            ends = ends - ((data[ends - 1] == _RETURN) & (ends > starts))
        if self.dialect.padded and column:
            starts = starts + ((data[starts] == ord(" ")) & (ends > starts))
        is_quoted = (data[starts] == QUOTE) & (data[ends - 1] == QUOTE) & (ends - starts > 1)
        if self._quotes is None or not is_quoted.any():
            return buffers.gather(data, starts, ends)
        fields = buffers.gather(data, starts + is_quoted, ends - is_quoted)
        content = buffers.content_of(fields)
        if self._quotes.backslash and ((content == ord("\\")) | (content == QUOTE)).any():
            unescaped = pc.replace_substring_regex(fields, r'\\([\\"])|"(")', r"\1\2")
        elif (content == QUOTE).any():
            unescaped = pc.replace_substring(fields, '""', '"')
        else:
            return fields
        return pc.if_else(buffers.from_mask(is_quoted), unescaped, fields)
