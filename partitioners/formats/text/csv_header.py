"""Cuts the first rows of CSV in one way, and finds which of them is the header.

The header is the first row, unless the keys' names or the rows' widths show that it cannot be.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from partitioners.formats.text.looks import SHAPES, is_value, is_word

ROWS_SEEN = 200


@dataclass(frozen=True)
class Row:
    cells: list[str]  # in Latin-1, so that a character is a byte of the file
    start: int
    end: int
    line: int
    is_broken: bool  # whether a quote opens a cell and does not close it

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(cell.encode("latin-1").decode(errors="replace").strip() for cell in self.cells)

    @property
    def width(self) -> int:
        return len(self.cells)

    @cached_property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip(" \t\r\n\x1a"))

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")

    def count(self, wanted: set[str]) -> int:
        return len(wanted & {*map(folded, self.names)}) if wanted else 0


@dataclass(frozen=True)
class Table:
    """One reading of the first rows that are not empty."""

    separator: str
    quoting: str
    above: Sequence[Row]
    header: Row
    below: Sequence[Row]

    @cached_property
    def fits(self) -> int:
        return sum(row.width == self.header.width and not row.is_broken for row in self.below)

    @property
    def misfits(self) -> int:
        return len(self.below) - self.fits + self.header.is_broken

    @property
    def has_evident_header(self) -> bool:
        """Whether a word heads a column of numbers or dates."""
        return _heads_values(self.header, self.below)

    def doubt(self) -> str | None:
        """Why the header may be none, where no key's name confirms it. It completes "the file ..."."""
        header, first = self.header, (self.above or [self.header])[0]
        if self.above and not (
            all(row.filled == 1 or row.is_comment for row in self.above) and self.has_evident_header
        ):
            return f"could have its header on line {first.line} or on line {header.line}"
        if _is_like(header, self.below) or _recurs(header, self.below):
            return f"could have a header or a row on line {header.line}, which looks like the rows below it"
        if len(self.below) > 1 and header.width > 1:
            second, *rest = self.below
            is_padded = not header.cells[-1].strip() and second.filled > header.filled
            if ((is_padded or header.is_comment) and _heads_values(second, rest)) or (
                is_padded and header.filled == 1 and not _is_like(second, rest)
            ):
                return f"could have its header on line {header.line} or on line {second.line}"
        return None


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())


def first_rows(text: str, start: int, separator: str, quoting: str, is_whole: bool) -> list[Row]:
    """Those that are not empty. `text` is Latin-1, and `start` is at its first or second line."""
    return list(islice((row for row in _rows(text, start, separator, quoting, is_whole) if row.filled), ROWS_SEEN))


def header_index(rows: Sequence[Row], wanted: set[str]) -> int:
    """`wanted` are folded names that the header should have."""
    counts = [row.count(wanted) for row in rows]
    if most := max(counts):
        named = [index for index, count in enumerate(counts) if count == most]
        index = next((at for at in named if rows[at].width == rows[min(at + 1, len(rows) - 1)].width), named[0])
        return index if all(_is_title(row, rows[index], rows[index + 1 :]) for row in rows[:index]) else 0
    widths = Counter(row.width for row in rows if row.width > 1).most_common(1)
    index = next((at for at, row in enumerate(rows) if widths and row.width == widths[0][0]), 0)
    return index if index + 1 < len(rows) and all(row.width == rows[index].width for row in rows[index:]) else 0


def _is_title(row: Row, header: Row, below: Sequence[Row]) -> bool:
    """A spreadsheet pads a title to the table's width. Any other line of that width could be a row."""
    if row.width != header.width or row.is_comment:
        return True
    if row.cells[-1].strip() or row.filled >= header.filled:
        return False
    return row.filled == 1 or not (_is_like(row, below) or _is_like(header, below))


def _columns(top: Row, below: Sequence[Row]) -> list[list[str]]:
    fitting = [row.cells for row in below if row.width == top.width]
    return [[cells[index] for cells in fitting if cells[index].strip()] for index in range(top.width)]


def _is_like(top: Row, below: Sequence[Row]) -> bool:
    """Whether a number or a date stands above others, or above nothing."""
    columns = zip(top.cells, _columns(top, below), strict=True)
    return any(is_value(cell) and (not column or any(map(is_value, column))) for cell, column in columns)


def _recurs(top: Row, below: Sequence[Row]) -> bool:
    """Whether a cell comes again below, but for its digits, as `red` or `A-17` may."""
    columns = zip(top.cells, _columns(top, below), strict=True)
    return any(cell.translate(SHAPES) in {each.translate(SHAPES) for each in column} for cell, column in columns)


def _heads_values(top: Row, below: Sequence[Row]) -> bool:
    columns = zip(top.cells, _columns(top, below), strict=True)
    return any(
        is_word(cell) and any(map(is_value, column)) and not any(map(is_word, column)) for cell, column in columns
    )


def _rows(text: str, start: int, separator: str, quoting: str, is_whole: bool) -> Iterator[Row]:
    edges = rf"\r\n{re.escape(separator)}"
    inside = r'(?:[^"\\]++|""|\\.)*+' if quoting == "backslash" else r'(?:[^"]++|"")*+'
    # Unless the text is whole, its end may have cut a quoted field.
    closing = '"' if is_whole else r'(?:"|\\?\Z)'
    quoted = "(?!)()" if quoting == "none" else f'"({inside}){closing}'
    field = re.compile(rf"(?:{quoted}|([^{edges}]*))(\r\n|[{edges}]|\Z)", re.DOTALL)
    escapes = re.compile(r'\\([\\"])|"(")' if quoting == "backslash" else '()"(")')
    line = 1 + bool(start)
    while start < len(text):
        cells, is_broken, end = [], False, start
        for match in field.finditer(text, start):
            cells.append(match[2] if match[1] is None else escapes.sub(r"\1\2", match[1]))
            is_broken |= quoting != "none" and (match[2] or "").startswith('"')
            end = match.end()
            if match[3] != separator:
                break
        if end == len(text) and not is_whole:
            return
        yield Row(cells, start, end, line, is_broken)
        line += len(re.findall(r"\r\n?|\n", text[start:end]))
        start = end
