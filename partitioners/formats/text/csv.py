"""CSV and TSV. Rows come out byte for byte as they went in, under the header, and only keys are ever parsed."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partitioners.errors import DataError, UsageError
from partitioners.formats.base import Piece
from partitioners.formats.compression import content_extension, read_head
from partitioners.formats.text.base import TextFormat
from partitioners.formats.text.csv_dialect import MOST_ROW_NBYTES, CsvOptions, dialect_like, find_dialect
from partitioners.formats.text.csv_quotes import QUOTE, Quotes
from partitioners.formats.text.scan import BadRow, Layout, Scan
from partitioners.formats.text.spellings import Spelling, likely_type
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_spec import Key
from partitioners.order.keys import Bytes, Indices
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import read_range

_PROBE_NBYTES = 64 * 1024
_RETURN = ord("\r")
_BLANKS = b" \t\r\n\x1a"  # the last ends a file in DOS


class CsvFormat(TextFormat):
    """Files with the same columns and separator. An empty field is null. Making one reads the first file's head."""

    most_row_nbytes = MOST_ROW_NBYTES
    too_long = "starts a row of over 4 MiB, which is the limit. Check it for a quote that never closes"

    def __init__(
        self,
        files: Sequence[InputFile],
        keys: Sequence[Key],
        options: CsvOptions | None = None,
        spelling: Spelling | None = None,
        keep_empty_rows: bool = False,
    ) -> None:
        self._options = options or CsvOptions()
        names = [str(key.column) for key in keys]
        found = ((file, find_dialect(file, self._options, names)) for file in files)
        self._model, dialect = next(((file, dialect) for file, dialect in found if dialect), (files[0], None))
        if dialect is None:
            others = ", and so are the other files" * (len(files) > 1)
            raise DataError(f"{files[0]} is empty{others}, with not even a header. Check the job that wrote it.")
        self.dialect = dialect
        spelling = replace(spelling or Spelling(), comma_is_likely=dialect.separator == ";")
        super().__init__(files, keys, spelling, "string")
        self._columns = [dialect.index_of(name, self._model) for name in names]
        self._keep_empty_rows = keep_empty_rows
        self._separator = dialect.separator.encode()
        self.terminator = dialect.newline[-1].encode()
        is_quoted = dialect.quoting != "none"
        self._quotes = Quotes(self._separator, self.terminator, dialect.quoting == "backslash") if is_quoted else None
        self.suffix = ".tsv" if content_extension(self._model) in (".tsv", ".tab") else ".csv"

    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        # In a file with no quotes, each piece looks back by a whole row's limit to be sure that it is outside any.
        return super().pieces(file, max(nbytes, min(8 * MOST_ROW_NBYTES, file.size // 32)))

    def check_before_sorting(self) -> list[str]:
        untyped = [index for index, key in enumerate(self.codec.keys) if key.type is None]
        head = np.frombuffer(read_head(self._model, len(self.dialect.head) + _PROBE_NBYTES), np.uint8)
        with suppress(BadRow):  # the sort will name its line
            fields = self.scan(head[len(self.dialect.head) :], _PROBE_NBYTES).fields
            for index in untyped:
                if kind := likely_type(fields[index].to_pylist()):
                    name = self.codec.keys[index].column
                    raise UsageError(
                        f"The column {name} of {self._model} seems to hold {kind}s, which sort in another order as "
                        f"text. State its type: --key {name}:{kind} or --key {name}:string."
                    )
        lines = self.dialect.title_lines
        return [f"Leaving out the {lines} line{'s' * (lines > 1)} above the header of {self._model}."] * bool(lines)

    def layout(self, file: InputFile) -> Layout | None:
        dialect = self.dialect if file == self._model else dialect_like(self.dialect, self._model, file, self._options)
        if dialect is None:
            return None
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

    def writer(self, stream: BinaryIO) -> AbstractContextManager[Callable[[pa.RecordBatch], object]]:
        if self.dialect.header:
            stream.write(self.dialect.header + self.dialect.newline.encode())
        return super().writer(stream)

    def scan(self, data: Bytes, limit: int) -> Scan:
        marks, is_last = self._marks(data)
        lasts = np.flatnonzero(is_last)
        lasts = lasts[: np.searchsorted(marks[lasts], limit - 1) + 1]
        ends = marks[lasts] + 1
        starts, widths = np.append(0, ends)[:-1], np.diff(lasts, prepend=-1)
        nbytes = int(ends[-1]) if len(ends) else 0
        empty = self._empty_rows(data, starts, ends, widths)
        if empty:
            starts, ends, lasts = np.delete(starts, empty), np.delete(ends, empty), np.delete(lasts, empty)
        fields = []
        for column in self._columns:
            own = lasts - (len(self.dialect.columns) - 1 - column)
            fields.append(self._field(data, marks[own - 1] + 1 if column else starts, marks[own], column))
        return Scan(starts, ends, fields, nbytes, len(empty))

    def _marks(self, data: Bytes) -> tuple[Indices, NDArray[np.bool_]]:
        """Where each field ends, and whether it ends its row."""
        is_mark = data == ord(self._separator)
        is_mark |= data == ord(self.terminator)
        has_quotes = self._quotes is not None and (is_quote := data == QUOTE).any()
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

    def _empty_rows(self, data: Bytes, starts: Indices, ends: Indices, widths: Indices) -> list[int]:
        """Refuses any other row that has more or fewer fields than the header."""
        width = len(self.dialect.columns)
        is_doubtful = widths != width
        if not self._keep_empty_rows:
            firsts = data[starts]
            may_be_empty = (firsts <= ord(" ")) | (firsts == ord(self._separator))
            is_doubtful |= may_be_empty & (ends - starts <= 2 * width + 16)
        empty = []
        for row in np.flatnonzero(is_doubtful).tolist():
            if not data[starts[row] : ends[row]].tobytes().strip(_BLANKS + self._separator):
                empty.append(row)
            elif widths[row] != width:
                raise BadRow(
                    starts[row],
                    f"has {widths[row]} field{'s' * int(widths[row] > 1)} where the header has {width}. Correct or "
                    f"remove it, or check the separator ({self.dialect.separator!r}) and --quoting",
                )
        return empty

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
