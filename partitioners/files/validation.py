"""Proves that files are in total order and hold the rows they should."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from partitioners.engine.pieces import read_pieces
from partitioners.engine.planning import Split, cut_pieces, group_splits, task_count
from partitioners.engine.reducer import part_name
from partitioners.formats.base import Format
from partitioners.order.kernels import compare_neighbours
from partitioners.order.trie import RangePartitioner
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile, list_files
from partitioners.storage.publish import Target, publishing
from partitioners.units import MIB

if TYPE_CHECKING:
    from partitioners.spark.session import Session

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
class Expected:
    rows: int
    checksum: int
    source: str  # such as "the input"


@dataclass
class Verdict:
    total: Summary
    checks: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def compare(self, expected: Expected, row_name: str) -> None:
        self.checks.append(f"count and checksum against {expected.source}")
        if (self.total.rows, self.total.checksum) != (expected.rows, expected.checksum):
            self.faults.append(
                f"The output has {self.total.rows:,} {row_name}s with checksum {self.total.checksum:x}, but "
                f"{expected.source} has {expected.rows:,} with checksum {expected.checksum:x}: some are lost, doubled "
                "or changed."
            )

    def as_dict(self) -> dict[str, Any]:
        return {
            "valid": not self.faults,
            "rows": self.total.rows,
            "checksum": f"{self.total.checksum:x}",
            "duplicate_keys": self.total.duplicates,
            "unordered_rows": self.total.unordered,
            "checks": self.checks,
            "faults": self.faults,
        }

    def hadoop_report(self) -> bytes:
        """What Hadoop's teravalidate writes to its report."""
        errors = [f"error\t{' '.join(fault.split())}\n" for fault in self.faults]
        return "".join([f"checksum\t{self.total.checksum:x}\n", *errors]).encode(errors="backslashreplace")


def summarize(session: Session, form: Format[Any], files: Sequence[InputFile], ordered: bool = True) -> list[Summary]:
    """One summary a file, read in parallel. Without `ordered`, only rows and checksums."""
    pieces = cut_pieces(form, files)
    nbytes = sum(piece.nbytes for piece in pieces)
    splits = group_splits(pieces, max(1, nbytes // task_count(nbytes, session.resources.slots, _TASK_NBYTES)))
    needs = [piece.file.location for piece in pieces[:1]]
    label = "validate" if ordered else "read input"
    results = session.map(label, partial(_summarize_split, form, ordered), splits, session.hosts(splits), needs)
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


def expected_from_input(session: Session, form: Format[Any], files: Sequence[InputFile]) -> Expected:
    summaries = summarize(session, form, files, ordered=False)
    return Expected(sum(each.rows for each in summaries), sum(each.checksum for each in summaries), "the input")


def validate_files(
    session: Session,
    form: Format[Any],
    files: Sequence[InputFile],
    expected: Expected | None = None,
    partitioner: RangePartitioner | None = None,
) -> Verdict:
    """Checks order; that file i lies inside partition i, given a partitioner; and count and checksum, if expected."""
    summaries = summarize(session, form, files)
    verdict = Verdict(Summary(), ["order within and across files"])
    previous = None
    for file, summary in zip(files, summaries, strict=True):
        if summary.rows and previous and summary.first_key < verdict.total.last_key:
            keys = (verdict.total.last_key, summary.first_key)
            verdict.faults.append(_disorder(form, file, 0, *keys, f"the last of {previous}"))
        if summary.first_unordered:
            more = f" {summary.unordered:,} in this file are out of order." * (summary.unordered > 1)
            verdict.faults.append(_disorder(form, file, *summary.first_unordered, "the one before it") + more)
        verdict.total.extend(summary)
        previous = file if summary.rows else previous
    if partitioner is not None:
        verdict.checks.append("each part inside its boundaries")
        verdict.faults += _misplaced(form, files, summaries, partitioner)
    if expected is not None:
        verdict.compare(expected, form.row_name)
    return verdict


def with_report(validate: Callable[[], Verdict], report: Target | None, inputs: Sequence[Location | None]) -> Verdict:
    """Validates, and publishes Hadoop's report of that. A report that cannot be written is refused first."""
    if report is None:
        return validate()
    sources = [source for source in inputs if source]
    with publishing(report, [*sources, *(file.location for source in sources for file in list_files(source))]) as stage:
        verdict = validate()
        (stage.output / part_name(0)).write_bytes(verdict.hadoop_report())
    return verdict


def _disorder(form: Format[Any], file: InputFile, row: int, before: bytes, key: bytes, neighbour: str) -> str:
    return (
        f"{file}: {form.row_name} {row} (counting from 0) is out of order. Its key {form.describe_key(key)} "
        f"sorts before {neighbour}, {form.describe_key(before)}."
    )


def _misplaced(
    form: Format[Any], files: Sequence[InputFile], summaries: Sequence[Summary], partitioner: RangePartitioner
) -> list[str]:
    faults = []
    missing = set(range(partitioner.num_partitions))
    for file, summary in zip(files, summaries, strict=True):
        name = re.fullmatch(r"part-(?:r-)?([0-9]{1,9})\b.*", file.location.name)
        if not name or int(name[1]) not in missing:
            faults.append(f"{file} is not one of the {partitioner.num_partitions} parts that the boundaries call for.")
            continue
        part = int(name[1])
        missing.remove(part)
        for row, key in {0: summary.first_key, summary.rows - 1: summary.last_key}.items() if summary.rows else ():
            home = partitioner(key)
            # A key equal to a boundary may be on either side of it.
            if home > part or (home < part and key != partitioner.boundaries[part - 1]):
                faults.append(
                    f"{file}: {form.row_name} {row} (counting from 0) is outside the part's boundaries. "
                    f"Its key {form.describe_key(key)} belongs to partition {home}."
                )
    if missing:
        faults.append(
            f"{len(missing):,} of {partitioner.num_partitions:,} parts are missing, the first being {min(missing)}."
        )
    return faults
