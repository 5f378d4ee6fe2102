"""Works out how a CSV file is written: its separator, line end, quoting, and where its header is.

Below the header, a row that holds nothing but separators and blanks is no data, and every other row has as many
fields as the header.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from partitioners.errors import DataError, UsageError
from partitioners.formats.compression import content_extension, read_head
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

SEPARATORS = ",;\t|"
QUOTINGS = ("double", "backslash", "none")  # a quote inside quotes is `""` or `\"`; or quotes are plain text
MOST_ROW_NBYTES = 4 * MIB

_HEAD_SIZES = (64 * 1024, 2 * MOST_ROW_NBYTES)
_ROWS_SEEN = 100
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " ", "\\0": "\0"}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\r\n]', re.IGNORECASE)


@dataclass(frozen=True)
class CsvOptions:
    """What the user states. The rest is worked out."""

    separator: str | None = None
    quoting: str | None = None  # one of `QUOTINGS`
    header_line: int | None = None  # from 1; 0 where there is no header, and the columns are named 1, 2, 3...


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoting: str
    newline: str  # the header's: "\n", "\r\n" or "\r"
    columns: tuple[str, ...]  # without the blanks around them
    padded: bool  # whether a space follows each separator
    head: bytes  # all of the content before the first data row
    header: bytes  # as written, with any byte order mark and without its line end; empty where there is none
    title_lines: int  # the lines above the header

    def index_of(self, name: str, file: object) -> int:
        """The column that a key names. Letter case counts only where it tells two columns apart."""
        name = _unquoted(name)
        found = [index for index, column in enumerate(self.columns) if column == name]
        found = found or [index for index, column in enumerate(self.columns) if _folded(column) == _folded(name)]
        if len(found) == 1:
            return found[0]
        problem = f"has {len(found)} columns named" if found else "has no column"
        raise DataError(
            f"{file} {problem} {name!r}. Its header, on line {self.title_lines + 1}, has: {_listed(self.columns)}. "
            "Name one of those, or give --separator or --header-line if the header is misread."
        )


def parse_separator(text: str) -> str:
    """One ASCII character, or its name: tab, comma, semicolon, pipe, space."""
    separator = _SEPARATOR_NAMES.get(text.lower(), text)
    if len(separator) != 1 or not separator.isascii() or separator in '\r\n"':
        raise UsageError(f"{text[:20]!r} is not a separator. Give one ASCII character, or tab.")
    return separator


def find_dialect(file: InputFile, options: CsvOptions, names: Iterable[str] = ()) -> Dialect | None:
    """The file's dialect, or None where it holds no rows. `names` are the keys' columns, which help find the header."""
    wanted = {_folded(_unquoted(name)) for name in names}
    for nbytes in _HEAD_SIZES:
        head = read_head(file, nbytes)
        is_whole = len(head) < nbytes
        if is_whole or head.count(b"\n") + head.count(b"\r") > _ROWS_SEEN // 4:
            break
    mark = _BYTE_ORDER_MARK if head.startswith(_BYTE_ORDER_MARK) else b""
    # Latin-1 maps bytes to characters one to one, so that positions in the text are positions in the file.
    text = head[len(mark) :].decode("latin-1")
    readings = [_read(text, separator, options.quoting, is_whole) for separator in _separators(file, options, text)]
    reading = max(readings, key=lambda reading: reading.fitness(wanted))
    if not any(row.filled for row in reading.rows):
        if is_whole:
            return None
        raise DataError(f"{file} has no row within {MOST_ROW_NBYTES // MIB} MiB, which is the limit. Is it CSV?")
    row = _header_row(reading, options.header_line, wanted, file)
    written = text[row.start : row.end]
    if "\0" in written and reading.separator != "\0":
        raise DataError(f"{file} is not UTF-8 text: it holds zero bytes, as UTF-16 does. Save it as UTF-8 CSV.")
    header = written.rstrip("\r\n")
    dialect = Dialect(
        separator=reading.separator,
        quoting=reading.quoting,
        newline=written[len(header) :] or "\n",
        columns=row.names,
        padded=len(row.cells) > 1 and all(cell.startswith(" ") for cell in row.cells[1:]),
        head=head[: len(mark) + row.end],
        header=mark + header.encode("latin-1"),
        title_lines=row.line - 1,
    )
    if options.header_line == 0:
        numbers = tuple(str(number + 1) for number in range(len(row.cells)))
        return replace(dialect, columns=numbers, head=mark, header=b"", title_lines=0)
    return dialect


def dialect_like(model: Dialect, model_file: object, file: InputFile, options: CsvOptions) -> Dialect | None:
    """The dialect of another file of the same table, which must have the model's separator and columns."""
    if model.head.endswith(b"\n") and read_head(file, len(model.head)) == model.head:
        return model
    stated = replace(options, separator=model.separator, quoting=model.quoting)
    dialect = find_dialect(file, stated, model.columns)
    if dialect and [*map(_folded, dialect.columns)] != [*map(_folded, model.columns)]:
        raise DataError(
            f"{file} has the columns {_listed(dialect.columns)}, but {model_file} has {_listed(model.columns)}. "
            "Give every file the same header and separator, or run them apart."
        )
    return dialect


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    start: int
    end: int
    line: int

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(cell.encode("latin-1").decode(errors="replace").strip() for cell in self.cells)

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")

    def has(self, wanted: set[str]) -> bool:
        return bool(wanted) and wanted <= {*map(_folded, self.names)}


@dataclass(frozen=True)
class _Reading:
    """The first rows, as one separator and way of quoting cut them."""

    separator: str
    quoting: str
    rows: list[_Row]

    @property
    def usual_width(self) -> tuple[int, int]:
        """How many rows have the most common width, and that width. Lone cells, as titles are, count last."""
        counts = Counter(len(row.cells) for row in self.rows if row.filled)
        return max(((count, width) for width, count in counts.items() if width > 1), default=(0, 1))

    def fitness(self, wanted: set[str]) -> tuple[bool, bool, int, int]:
        count, width = self.usual_width
        named = [len(row.cells) for row in self.rows if row.has(wanted)]
        return bool(named), width in named, count, width


def _separators(file: InputFile, options: CsvOptions, text: str) -> str:
    if options.separator:
        return options.separator
    if hint := _EXCEL_HINT.match(text):
        return hint[1]
    # The first wins a tie.
    return "\t" + SEPARATORS.replace("\t", "") if content_extension(file) in (".tsv", ".tab") else SEPARATORS


def _read(text: str, separator: str, quoting: str | None, is_whole: bool) -> _Reading:
    if quoting is None:
        # Spark writes `\"`. A backslash before a closing quote is followed by a separator instead.
        escaped = re.search(rf'\\"(?:[^"\r\n{re.escape(separator)}]|"[\r\n{re.escape(separator)}])', text)
        quoting = "backslash" if escaped and not _is_well_quoted(text, separator) else "double"
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text, newline="")
    reader = csv.reader(
        (line.replace("\0", "\1") for line in iter(lines.readline, "")),
        delimiter=separator.replace("\0", "\1"),
        quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
        escapechar="\\" if quoting == "backslash" else None,
    )
    rows, start, line = [], 0, 1
    for cells in islice(reader, _ROWS_SEEN):
        if is_whole or lines.tell() < len(text):
            rows.append(_Row(cells, start, lines.tell(), line))
        start, line = lines.tell(), reader.line_num + 1
    return _Reading(separator, quoting, rows)


def _is_well_quoted(text: str, separator: str) -> bool:
    """Whether every quoted field ends at a separator, reading `""` as a quote."""
    edges = rf"\r\n{re.escape(separator)}"
    fields = re.finditer(rf'(?<![^{edges}])"[^"]*(?:""[^"]*)*(?:"([^"{edges}]?)|\Z)', text)
    return not any(field[1] for field in fields)


def _header_row(reading: _Reading, header_line: int | None, wanted: set[str], file: InputFile) -> _Row:
    rows = [row for row in reading.rows if row.filled]
    if header_line == 0:
        return rows[0]
    if header_line is not None:
        if stated := [row for row in rows if row.line == header_line]:
            return stated[0]
        raise DataError(f"{file} has no header on line {header_line}. Correct --header-line (at most {_ROWS_SEEN}).")
    _, width = reading.usual_width
    # A full row is no title, so a name that comes up below one is a value.
    full = next((index for index, row in enumerate(rows) if row.filled >= width > 1 and not row.is_comment), len(rows))
    named = [row for row in rows[: full + 1] if row.has(wanted)]
    if named:
        return next((row for row in named if len(row.cells) == width), named[0])
    header = next((row for row in rows if len(row.cells) >= width and 2 * row.filled > width), rows[0])
    if wanted:
        return header
    # With no names to go by, only what cannot be a header is taken for a title.
    above = [row for row in reading.rows if row.line < header.line]
    if above and above[-1].filled > 1 and not above[-1].is_comment:
        raise DataError(
            f"The header of {file} could be on line {above[-1].line} or on line {header.line}. "
            "Say which with --header-line."
        )
    return header


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if len(name) > 1 and name[0] == name[-1] == "`" else name


def _folded(name: str) -> str:
    return name.strip().casefold()


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(repr(column[:40]) for column in columns[:50]) + (", ..." if len(columns) > 50 else "")
