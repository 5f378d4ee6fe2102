"""What finding the rows in some text gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from partitioners.order.keys import Indices


class BadRow(Exception):
    """`problem` completes "line 7 ...". `position` is where in the scanned bytes, and later in the file's content."""

    def __init__(self, position: int | np.integer, problem: str) -> None:
        self.position, self.problem = int(position), problem


@dataclass(frozen=True)
class Scan:
    """The whole rows at the start of some bytes."""

    starts: Indices
    ends: Indices  # past the newline
    fields: Sequence[pa.Array]  # the text of each key
    nbytes: int  # up to the end of the last one, empty rows included
    skipped: int = 0


@dataclass(frozen=True)
class Layout:
    start: int = 0  # of the first row, in the file's content
    newline: bytes = b"\n"  # given to a last row that has none
