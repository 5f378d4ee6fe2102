"""Tells whether a key with no stated type holds numbers or dates that would be in another order as text."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partitioners.formats.text import looks
from partitioners.order import arrow_buffers as buffers

_SHAPES = np.frombuffer(looks.SHAPES, np.uint8)


@dataclass(frozen=True)
class Evidence:
    """What some fields of one column show."""

    values: int = 0  # numbers and dates
    words: int = 0  # all else but the marks for a missing value
    shapes: frozenset[bytes] = frozenset()  # of the values, as far as their order depends on it
    kinds: frozenset[str] = frozenset()
    is_misordered: bool = False  # whether a shape sorts wrongly even among its own kind

    def plus(self, fields: pa.Array) -> Evidence:
        found = buffers.with_content(fields, _SHAPES.take(buffers.content_of(fields))).value_counts()
        shapes, counts = found.field(0), buffers.to_numpy(found.field(1), np.int64)
        number, first, last, missing = (
            buffers.to_mask(pc.match_substring_regex(shapes, pattern))
            for pattern in (looks.NUMBER, looks.YEAR_FIRST, looks.YEAR_LAST, looks.MISSING)
        )
        numbers, dates = (buffers.take(shapes, np.flatnonzero(mask)).to_pylist() for mask in (number, first | last))
        return Evidence(
            self.values + int(counts[number | first | last].sum()),
            self.words + int(counts[~(number | first | last | missing)].sum()),
            self.shapes | {*numbers, *(shape.partition(b":")[0] for shape in dates)},
            self.kinds
            | {*("number" for _ in numbers[:1]), *("timestamp" if b":" in each else "date" for each in dates)},
            self.is_misordered
            or bool(last.any())
            or any(re.search(rb"[-(eE]", shape) for shape in numbers)
            or any(re.search(rb"(?i)[AP]M", shape) for shape in dates),
        )

    @property
    def is_text(self) -> bool:
        """A few words among numbers are more likely slips, or marks for a missing value."""
        return self.values < 2 * self.words

    @property
    def likely_type(self) -> str | None:
        """None where the order as text is the only one."""
        if self.is_text or not (self.is_misordered or len(self.shapes) > 1):
            return None
        return next(kind for kind in ("timestamp", "date", "number") if kind in self.kinds)
