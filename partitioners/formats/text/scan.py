"""What finding the rows in some text gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from partitioners.order.keys import Indices
from partitioners.units import GIB


class BadRow(Exception):
    """`problem` completes "line 7 ...". `position` is where in the scanned bytes, and later in the file's content."""

    def __init__(self, position: int | np.integer, problem: str, finding: str | None = None) -> None:
        self.position, self.problem = int(position), problem
        self.finding = finding  # the option for a `Reread`


@dataclass(frozen=True)
class Reading:
    """How any kind of text is to be read."""

    encoding: str | None = None  # None passes the bytes as they are
    worker_nbytes: int = GIB
    findings: frozenset[str] = frozenset()  # from each `Reread` of earlier attempts
    notes: Sequence[str] = ()  # for the user, on what the listing of the files left out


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
