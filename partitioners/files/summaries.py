"""Reads files in parallel, down to what validation needs to know of each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from partitioners.engine.pieces import read_pieces
from partitioners.engine.planning import Split, cut_pieces, group_splits, task_count
from partitioners.engine.runner import Runner
from partitioners.formats.base import Format
from partitioners.order.kernels import compare_neighbours
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

_BATCH_NBYTES = 8 * MIB
_TASK_NBYTES = 256 * MIB


@dataclass
class Summary:
    """All that validation needs to know of some neighbouring rows."""

    rows: int = 0
    checksum: int = 0
    duplicates: int = 0
    unordered: int = 0
    first_key: bytes = b""
    last_key: bytes = b""
    first_unordered: tuple[int, bytes, bytes] | None = None  # the row, the key before it and its own
    homes: tuple[int, ...] = ()  # the first and last partition of its keys, where Spark SQL tells them

    def extend(self, after: Summary) -> None:
        if not after.rows:
            return
        if not self.rows:
            self.first_key = after.first_key
        elif after.first_key < self.last_key:
            self.unordered += 1
            self.first_unordered = self.first_unordered or (self.rows, self.last_key, after.first_key)
        elif after.first_key == self.last_key:
            self.duplicates += 1
        if after.first_unordered and not self.first_unordered:
            self.first_unordered = (self.rows + after.first_unordered[0], *after.first_unordered[1:])
        self.rows += after.rows
        self.checksum += after.checksum
        self.duplicates += after.duplicates
        self.unordered += after.unordered
        self.last_key = after.last_key


@dataclass(frozen=True)
class Reading:
    """What was found in an output's files."""

    summaries: Sequence[Summary]  # one a file
    columns: Sequence[tuple[str, str]]
    row_name: str = "row"
    describe_key: Callable[[bytes], str] | None = None  # None where the keys only stand for the order of the real ones
    partitions: int = 0  # that its boundaries call for, if it has any
    strays: Callable[[Summary, int], Iterable[str]] = lambda *_: ()  # a file's rows that are not of that partition


@dataclass(frozen=True)
class Expected:
    origin: str  # such as "the input"
    rows: int
    checksum: int | None  # None where the output is of another format, whose rows hash apart
    columns: Sequence[tuple[str, str]] = ()


def summarize(runner: Runner, form: Format[Any], files: Sequence[InputFile], ordered: bool = True) -> list[Summary]:
    """One summary a file, read in parallel. Without `ordered`, only rows and checksums."""
    pieces = cut_pieces(form, files)
    nbytes = sum(piece.nbytes for piece in pieces)
    splits = group_splits(pieces, max(1, nbytes // task_count(nbytes, runner.resources.slots, _TASK_NBYTES)))
    needs = [piece.file.location for piece in pieces[:1]]
    label = "validate" if ordered else "read input"
    results = runner.map(label, partial(_summarize_split, form, ordered), splits, splits, needs)
    summaries = {file: Summary() for file in files}
    for piece, summary in zip(pieces, (summary for result in results for summary in result), strict=True):
        summaries[piece.file].extend(summary)
    return list(summaries.values())


def _summarize_split(form: Format[Any], ordered: bool, split: Split) -> list[Summary]:
    summaries = [Summary() for _ in split.pieces]
    for place, batch in read_pieces(form, split.pieces, _BATCH_NBYTES):
        if len(batch.rows):
            summaries[place].extend(_summarize_rows(form, batch.rows, ordered))
    return summaries


def _summarize_rows(form: Format[Any], rows: Any, ordered: bool) -> Summary:
    if not ordered:
        return Summary(len(rows), form.checksum(rows))
    keys = form.keys(rows)
    signs = compare_neighbours(keys)
    falls = np.flatnonzero(signs < 0)
    first = next(((row + 1, keys[row], keys[row + 1]) for row in falls[:1].tolist()), None)
    duplicates = int(np.count_nonzero(signs == 0))
    return Summary(len(rows), form.checksum(rows), duplicates, len(falls), keys[0], keys[len(keys) - 1], first)
