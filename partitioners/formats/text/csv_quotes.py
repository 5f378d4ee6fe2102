"""Tells which bytes of CSV lie inside quotes, also from the middle of a file.

A quote opens a field only at the field's start, and elsewhere outside quotes is plain text. A closing quote must end
its field. So a run of an even number of quotes changes nothing. An odd run after other text leaves us outside quotes,
whatever came before, and an odd run that starts a field and has other text after it leaves us inside.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from partitioners.formats.text.csv_dialect import MOST_ROW_NBYTES
from partitioners.formats.text.scan import BadRow
from partitioners.order.keys import Bytes, Indices
from partitioners.storage.whole_reads import read_range

QUOTE = ord('"')
_BACKSLASH = ord("\\")
_FIRST_LOOK_NBYTES = 16 * 1024


@dataclass(frozen=True)
class Quotes:
    separator: bytes
    terminator: bytes
    backslash: bool  # whether `\"` is a quote inside quotes, as well as `""`

    def active(self, data: Bytes, quotes: Indices) -> NDArray[np.bool_] | None:
        """Which of the quotes in `data`, which begins with a row, open or close. None where all do."""
        is_active = ~self._escaped(data, quotes) if self.backslash else None
        some = quotes if is_active is None else quotes[is_active]
        openers, closers = some[0::2], some[1::2]
        before = data[openers - 1]
        opens = (before == ord(self.separator)) | (before == ord(self.terminator)) | (openers == 0)
        opens[1:] |= openers[1:] == closers[: len(openers) - 1] + 1
        if opens.all() and self._may_follow.take(data.take(closers + 1, mode="clip")).all():
            return is_active
        return np.isin(quotes, self._walk(data.tobytes(), some.tolist()))

    def is_inside(self, text: bytes, start: int, end: int) -> tuple[bool, bool | None]:
        """Whether `end` is inside quotes if `start` is not, and whether that holds either way.

        Both are at the start of a line. The second answer is None where no quote between them counts.
        """
        inside, certain, position = False, None, end
        while (last := text.rfind(b'"', start, position)) >= 0:
            position = last
            while position > start and text[position - 1] == QUOTE:
                position -= 1
            if (last + 1 - position - (self.backslash and _is_escaped(text, position))) % 2:
                if position > start and text[position - 1] not in self.separator + self.terminator:
                    return inside, True
                inside, certain = not inside, False
                if not self._may_follow[text[last + 1]]:
                    return inside, True
        return inside, certain

    def is_inside_file(self, stream: BinaryIO, floor: int, end: int) -> bool:
        """The same for a line of a file whose first row is at `floor`. It reads back only as far as it must."""
        inside, unquoted_nbytes, nbytes = False, 0, _FIRST_LOOK_NBYTES
        # No quote stays open for longer than a row may be. If one does, the piece that owns the row refuses it.
        while end > floor and unquoted_nbytes <= MOST_ROW_NBYTES and nbytes <= 4 * MOST_ROW_NBYTES:
            first = max(floor, end - nbytes)
            text = read_range(stream, first, end - first)
            start = 0 if first == floor else text.find(self.terminator, 0, -1) + 1
            if first > floor and not start:
                nbytes *= 4
                continue
            flips, certain = self.is_inside(text, start, len(text))
            inside ^= flips
            if certain:
                break
            unquoted_nbytes = unquoted_nbytes + len(text) - start if certain is None else 0
            end, nbytes = first + start, min(8 * nbytes, MOST_ROW_NBYTES // 4)
        return inside

    def row_end(self, text: bytes, position: int) -> int | None:
        """Past the newline of the row in which `position` is inside quotes."""
        while closed := self._rest_of_field.match(text, position):
            found = self._opening_or_end.search(text, closed.end())
            if not found or found[0] == self.terminator:
                return found and found.end()
            position = found.end()
        return None

    @cached_property
    def _rest_of_field(self) -> re.Pattern[bytes]:
        plain, escape = (rb'[^"\\]*', rb'""|\\.') if self.backslash else (rb'[^"]*', b'""')
        return re.compile(b'%s(?:(?:%s)%s)*"(?!")' % (plain, escape, plain), re.DOTALL)

    @cached_property
    def _opening_or_end(self) -> re.Pattern[bytes]:
        return re.compile(b'%s"|%s' % (re.escape(self.separator), self.terminator))

    @cached_property
    def _may_follow(self) -> NDArray[np.bool_]:
        """Whether each byte may come after a closing quote."""
        return np.isin(np.arange(256), list(self.separator + self.terminator + b'\r"'))

    def _escaped(self, data: Bytes, quotes: Indices) -> NDArray[np.bool_]:
        escaped = (data[quotes - 1] == _BACKSLASH) & (quotes > 0)
        for index in np.flatnonzero(escaped & (data.take(quotes - 2, mode="clip") == _BACKSLASH)).tolist():
            escaped[index] = _is_escaped(data.data, int(quotes[index]))
        return escaped

    def _walk(self, text: bytes, quotes: list[int]) -> list[int]:
        """Leaves out the quotes in unquoted fields, such as that of 5" pipe."""
        edges = self.separator + self.terminator
        active: list[int] = []
        for quote in quotes:
            if len(active) % 2:
                if quote + 1 < len(text) and not self._may_follow[text[quote + 1]]:
                    raise BadRow(
                        quote,
                        "has text after a closing quote. Double the quotes inside quoted fields, or give "
                        '--quoting backslash if they are written \\", or --quoting none if quotes are plain text',
                    )
            elif quote and text[quote - 1] not in edges and active[-1:] != [quote - 1]:
                continue
            active.append(quote)
        return active


def _is_escaped(text: bytes | memoryview, quote: int) -> bool:
    start = quote
    while start and text[start - 1] == _BACKSLASH:
        start -= 1
    return (quote - start) % 2 == 1
