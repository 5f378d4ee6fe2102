"""Works out how a CSV file is written: its separator, line end, quoting, and where its header is.

Below the header, a row that holds nothing but separators and blanks is no data, and every other row has as many
fields as the header.
"""

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from partitioners.errors import DataError, UsageError
from partitioners.formats.compression import check_not_utf_16, content_extension, read_head
from partitioners.formats.text.csv_header import ROWS_SEEN, Table, first_rows, folded, header_index
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

SEPARATORS = ",;\t|"
QUOTINGS = ("double", "backslash", "none")  # a quote inside quotes is `""` or `\"`; or quotes are plain text
MOST_ROW_NBYTES = 4 * MIB

_HEAD_SIZES = (64 * 1024, MIB, 2 * MOST_ROW_NBYTES)
_FEWEST_LINES = 25
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " ", "\\0": "\0"}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?(?:\r\n?|\n)', re.IGNORECASE)
_POSITION = re.compile("[0-9]{1,3}")  # such a key may count columns. A longer number is a name, such as a year


@dataclass(frozen=True)
class CsvOptions:
    """What the user states. The rest is worked out."""

    separator: str | None = None
    quoting: str | None = None  # one of `QUOTINGS`
    header_line: int | None = None  # from 1; 0 where there is no header, and the columns are named 1, 2, 3...
    encoding: str | None = None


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
    names_line: int | None  # a later one that has the keys' names, if the header has none of them
    shows_header: bool  # whether more than its place says that the header is one
    shows_quotes: bool  # whether the first rows cannot be read with quotes as plain text

    def index_of(self, name: str, file: object) -> int:
        """The column that a key names. Letter case counts only where it tells two columns apart."""
        name = _unquoted(name)
        found = [index for index, column in enumerate(self.columns) if column == name]
        found = found or [index for index, column in enumerate(self.columns) if folded(column) == folded(name)]
        if len(found) == 1:
            return found[0]
        problem = f"has {len(found)} columns named" if found else "has no column"
        if not self.header:
            raise DataError(f"{file} {problem} {name!r}. With no header, give one from 1 to {len(self.columns)}.")
        if any("\N{REPLACEMENT CHARACTER}" in column for column in self.columns):
            remedy = "That is not UTF-8: give the file's encoding, as with --encoding windows-1252"
        elif self.names_line:
            remedy = f"Name one of those, or give --header-line {self.names_line} if that line is the header"
        elif name.isdigit():
            remedy = "Name one of those, or give --header-line 0 if there is no header, to count columns from 1"
        else:
            remedy = "Name one of those, or give --separator or --header-line if the header is misread"
        raise DataError(
            f"{file} {problem} {name!r}. Its header, on line {self.title_lines + 1}, has: {_listed(self.columns)}. "
            f"{remedy}."
        )


def parse_separator(text: str) -> str:
    """One ASCII character, or its name: tab, comma, semicolon, pipe, space."""
    separator = _SEPARATOR_NAMES.get(text.lower(), text)
    if len(separator) != 1 or not separator.isascii() or separator in '\r\n"':
        raise UsageError(f"{text[:20]!r} is not a separator. Give one ASCII character, or tab.")
    return separator


def find_dialect(file: InputFile, options: CsvOptions, names: Iterable[str] = ()) -> Dialect | None:
    """The file's dialect, or None where it holds no rows. `names` are the keys' columns, which help find the header."""
    every = {folded(_unquoted(name)) for name in names}
    return _dialect(file, options, {name for name in every if not _POSITION.fullmatch(name)}, every)


def dialect_like(model: Dialect, model_file: object, file: InputFile, options: CsvOptions) -> Dialect | None:
    """The dialect of another file of the same table, which must have the model's separator and columns."""
    if model.head.endswith(b"\n") and read_head(file, len(model.head), options.encoding) == model.head:
        return model
    stated = replace(options, separator=model.separator, quoting=model.quoting)
    dialect = _dialect(file, stated, {*map(folded, model.columns)} if model.header else set(), set())
    if dialect and [*map(folded, dialect.columns)] != [*map(folded, model.columns)]:
        raise DataError(
            f"{file} has the columns {_listed(dialect.columns)}, but {model_file} has {_listed(model.columns)}. "
            "Give every file the same header and separator, or run them apart. If none has a header, give "
            "--header-line 0."
        )
    # With no header, empty rows are all that some files hold, and they are counted or kept.
    return dialect or (None if model.header or not file.size else replace(model, head=b""))


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if len(name) > 1 and name[0] == name[-1] == "`" else name


def _dialect(file: InputFile, options: CsvOptions, wanted: set[str], keys: set[str]) -> Dialect | None:
    """`wanted` are the names that mark the header, and `keys` are all that the user gave."""
    for nbytes in _HEAD_SIZES:
        head = read_head(file, nbytes, options.encoding)
        check_not_utf_16(file, head)
        is_whole = len(head) < nbytes
        mark = codecs.BOM_UTF8 * head.startswith(codecs.BOM_UTF8)
        # Latin-1 maps bytes to characters one to one, so that positions in the text are positions in the file.
        text = head[len(mark) :].decode("latin-1")
        hint = _EXCEL_HINT.match(text)
        start = hint.end() if hint else 0
        separators = options.separator or (hint[1] if hint else _usual_separators(file))
        found = [_table(file, text, start, each, options, wanted, is_whole) for each in separators]
        tables = [table for table in found if table]
        if is_whole or (all(found) and text.count("\n") + text.count("\r") > _FEWEST_LINES):
            break
    if not tables or (not found[0] and options.header_line is None):
        if is_whole:
            return None
        raise DataError(f"{file} has no row within {MOST_ROW_NBYTES // MIB} MiB, which is the limit. Is it CSV?")
    table = _choose(file, tables, wanted)
    row, has_header = table.header, options.header_line != 0
    written = text[row.start : row.end]
    if "\0" in written and table.separator != "\0":
        raise DataError(
            f"{file} is not UTF-8 text: it holds zero bytes, as UTF-16 does. Give its encoding, as with "
            "--encoding utf-16-le, or its real format with --format."
        )
    if options.header_line is None and not wanted:
        _check_header(file, table, keys)
    header = written.rstrip("\r\n")
    return Dialect(
        separator=table.separator,
        quoting=table.quoting,
        newline=written[len(header) :] or "\n",
        columns=row.names if has_header else tuple(str(number + 1) for number in range(row.width)),
        padded=row.width > 1 and has_header and all(cell.startswith(" ") for cell in row.cells[1:]),
        head=head[: len(mark) + (row.end if has_header else start)],
        header=mark + header.encode("latin-1") if has_header else b"",
        title_lines=row.line - 1 if has_header else int(bool(start)),
        names_line=None if row.count(wanted) else next((each.line for each in table.below if each.count(wanted)), None),
        shows_header=bool(wanted) or options.header_line is not None or table.has_evident_header,
        shows_quotes=(has_header and header.startswith('"')) or _needs_quotes(text, table),
    )


def _usual_separators(file: InputFile) -> str:
    """The first is that of a file with one column."""
    return "\t" + SEPARATORS.replace("\t", "") if content_extension(file) in (".tsv", ".tab") else SEPARATORS


def _table(
    file: InputFile, text: str, start: int, separator: str, options: CsvOptions, wanted: set[str], is_whole: bool
) -> Table | None:
    """None where this separator gives only empty rows."""
    tables = []
    # Spark writes `\"`.
    for quoting in [options.quoting] if options.quoting else ["double", *["backslash"] * ('\\"' in text)]:
        if not (rows := first_rows(text, start, separator, quoting, is_whole)):
            continue
        index = header_index(rows, wanted) if options.header_line is None else 0
        if options.header_line:
            index = next((at for at, row in enumerate(rows) if row.line == options.header_line), -1)
        if index >= 0:
            tables.append(Table(separator, quoting, rows[:index], rows[index], rows[index + 1 :]))
        elif separator == (options.separator or _usual_separators(file)[0]):
            raise DataError(
                f"{file} has no header on line {options.header_line}. Correct --header-line (at most {ROWS_SEEN})."
            )
    return min(tables, key=lambda table: table.misfits, default=None)


def _choose(file: InputFile, tables: Sequence[Table], wanted: set[str]) -> Table:
    """The one reading in which every row fits. If there is none, the likeliest, whose bad row a task will name."""
    named = max(table.header.count(wanted) for table in tables)
    usual, tables = tables[0], [table for table in tables if table.header.count(wanted) == named]
    legal = [table for table in tables if not table.misfits]
    if not named:
        # Any text is one column to a separator that it lacks, which counts only against a reading that drops lines.
        wide = [table for table in legal if table.header.width > 1]
        whole = [table for table in wide if not table.above]
        legal = whole or [*(table for table in legal if wide and table is usual and table not in wide), *wide]
    if not legal:
        ragged = [table for table in tables if named or (table.header.width > 1 and table.fits >= table.misfits)]
        return max(ragged, key=lambda table: table.fits, default=usual)
    first = legal[0]
    rival = next((table for table in legal if table.header.cells != first.header.cells), None)
    is_tsv = first is usual and first.separator == "\t" and first.header.width > 1
    if rival and not is_tsv and (named or not wanted):
        raise DataError(
            f"{file} could be separated by {first.separator!r}, with the columns {_listed(first.header.names)}, or by "
            f"{rival.separator!r}, with {_listed(rival.header.names)} from line {rival.header.line}. Say which with "
            "--separator, and give --header-line if the header is not the first line."
        )
    return first


def _check_header(file: InputFile, table: Table, keys: set[str]) -> None:
    doubt = table.doubt()
    if table.header.count(keys):
        doubt = doubt or f"could have a header or a row on line {table.header.line}, as the key could count columns"
    if doubt:
        raise DataError(f"{file} {doubt}. Give the header's line with --header-line, or --header-line 0 for none.")


def _needs_quotes(text: str, table: Table) -> bool:
    rows = text[table.header.start : (table.below or [table.header])[-1].end]
    lines = re.split(r"\r\n?|\n", rows) if '"' in rows else ()
    return any(line.strip() and line.count(table.separator) + 1 != table.header.width for line in lines)


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(repr(column[:40]) for column in columns[:50]) + (", ..." if len(columns) > 50 else "")
