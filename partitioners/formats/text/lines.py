"""Lines of text, ordered as `LC_ALL=C sort -s` orders them."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from partitioners.errors import DataError, UsageError
from partitioners.formats.compression import check_not_utf_16, content_extension, read_head
from partitioners.formats.text.base import TextFormat, name_of
from partitioners.formats.text.scan import Layout, Reading, Scan
from partitioners.formats.text.spellings import Spelling
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_codec import as_keys
from partitioners.order.key_spec import Key
from partitioners.order.keys import Bytes, Indices, Keys, VariableKeys
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

WHOLE_LINE = "line"
_NEWLINE = ord("\n")
_FIELDS = re.compile(r"([1-9][0-9]{0,5})(-([1-9][0-9]{0,5})?)?")


class LinesFormat(TextFormat):
    """A key is `line`, or fields counted from 1: `2`, `2-4`, or `2-` for all from the second.

    With no `separator`, a field is some blanks and the other characters after them, as in `sort`. A field that a line
    lacks is empty.
    """

    row_name = "line"
    most_row_nbytes = 16 * MIB
    too_long = "is longer than 16 MiB, which is the limit. Is the file text, with \\n at the ends of its lines?"

    def __init__(
        self,
        files: Sequence[InputFile],
        keys: Sequence[Key] = (),
        separator: str | None = None,
        spelling: Spelling | None = None,
        reading: Reading | None = None,
    ) -> None:
        keys = keys or [Key(WHOLE_LINE)]
        spelling = spelling or Spelling(null_values=())
        super().__init__(files, keys, spelling, "bytes", reading or Reading())
        self._separator = separator
        self._spans = [_field_span(key) for key in keys]
        if not spelling.null_values and any(key.nulls_first == key.descending for key in keys):
            raise UsageError("Lines have no nulls to put first or last. Name the text for null with --null-value.")
        if self._spans == [(1, None)] and keys[0].type in (None, "bytes", "string") and not spelling.null_values:
            self._schema = self._schema.remove(1)  # the line is its own key
        extension = content_extension(files[0]) if files else ""
        self.suffix = extension if extension in (".log", ".txt") else ".txt"

    def layout(self, file: InputFile) -> Layout:
        head = read_head(file, 4, self.encoding)
        check_not_utf_16(file, head)
        # With no encoding stated, a byte order mark is part of its line, as it is to `sort`.
        return Layout(len(codecs.BOM_UTF8) if self.encoding and head.startswith(codecs.BOM_UTF8) else 0)

    def spark_reading(self) -> tuple[None, dict[str, str]]:
        return None, super().spark_reading()[1] | {"lineSep": "\n"}

    def check_keys_exist(self, files: Sequence[InputFile]) -> None:
        """Refuses a key that every line lacks. It reads until a line has them all, which the first usually does."""
        key, (wanted, _) = max(zip(self.codec.keys, self._spans, strict=True), key=lambda pair: pair[1][0])
        plain, most = LinesFormat(files, reading=Reading(self.encoding)), 0
        for rows in plain.all_rows(files) if wanted > 1 else ():
            data = buffers.content_of(rows)
            lasts = np.flatnonzero(data[self._is_mark(data)] == _NEWLINE)
            if (most := max(most, int(np.diff(lasts, prepend=-1).max()))) >= wanted:
                return
        if most:
            between = repr(self._separator) if self._separator else "blanks"
            raise DataError(
                f"No line of {name_of(files)} has the key {key.column}: none has more than {most} "
                f"field{'s' * (most > 1)}, separated by {between}. Correct --key or --separator. If the key counts "
                "bytes in records of one width, give --record-length."
            )

    def keys(self, rows: pa.RecordBatch) -> Keys:
        if len(self._schema) > 1:
            return super().keys(rows)
        lines, (key,) = VariableKeys.from_arrow(rows.column(0)), self.codec.keys
        if replace(key, type=None) == Key(key.column):
            return VariableKeys(lines.data, lines.starts, lines.sizes - 1)
        return as_keys(self.codec.encode([buffers.gather(lines.data, lines.starts, lines.starts + lines.sizes - 1)]))

    def scan(self, data: Bytes, limit: int) -> Scan:
        spans = self._spans if len(self._schema) > 1 else []
        has_fields = any(span != (1, None) for span in spans)
        marks = np.flatnonzero(self._is_mark(data) if has_fields else data == _NEWLINE)
        lasts = np.flatnonzero(data.take(marks) == _NEWLINE) if has_fields else np.arange(len(marks))
        lasts = lasts[: np.searchsorted(marks[lasts], limit - 1) + 1]
        ends = marks[lasts]
        starts, firsts = np.append(0, ends + 1)[:-1], np.append(0, lasts + 1)[:-1]

        def end_of_field(number: int) -> Indices:
            return marks[np.minimum(firsts + (number - 1), lasts)]

        fields = []
        for first, last in spans:
            field_starts = starts if first == 1 else np.minimum(end_of_field(first - 1) + bool(self._separator), ends)
            fields.append(buffers.gather(data, field_starts, end_of_field(last) if last else ends))
        return Scan(starts, ends + 1, fields, int(ends[-1]) + 1 if len(ends) else 0)

    def _is_mark(self, data: Bytes) -> np.ndarray:
        """Where a field or a line ends."""
        is_mark = data == _NEWLINE
        if self._separator:
            is_mark |= data == ord(self._separator)
        else:
            is_blank = (data == ord(" ")) | (data == ord("\t"))
            is_mark[1:] |= is_blank[1:] > (is_blank | is_mark)[:-1]
        return is_mark


def _field_span(key: Key) -> tuple[int, int | None]:
    name = str(key.column)
    if name.lower() == WHOLE_LINE:
        return 1, None
    match = _FIELDS.fullmatch(name)
    if not match or int(match[3] or match[1]) < int(match[1]):
        raise UsageError(
            f"Lines of text have no field {name!r}. Give `line`, or fields from 1, such as 2, 2-4 or 3-. "
            "For columns with names, give --format csv. For bytes of records, give --record-length."
        )
    return int(match[1]), int(match[3]) if match[3] else None if match[2] else int(match[1])
