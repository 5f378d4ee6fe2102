"""The reduce side: writes one partition's blocks, sorted or in input order, into one file."""

import resource
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from partitioners.engine.blocks import Block, Tally, groups_within, load
from partitioners.engine.runs import RunSorter
from partitioners.formats.base import Format
from partitioners.order.kernels import compare_neighbours
from partitioners.spark.tasks import attempt_name, scratch_folder
from partitioners.storage.base import Location


def part_name(partition: int, suffix: str = "") -> str:
    return f"part-r-{partition:05d}{suffix}"


@dataclass(frozen=True)
class Part:
    """What one reduce task did."""

    attempt: str
    written: Tally
    file_nbytes: int
    dropped: Tally  # repeats of a key, where only the first stays
    seconds: float
    spilled: bool
    peak_nbytes: int  # its worker's most memory so far


@dataclass(frozen=True)
class Reducer:
    form: Format[Any]
    run_nbytes: int
    unique: bool
    attempts: Location
    sorts: bool = True

    def write(self, partition: int, blocks: Sequence[Block], started: float) -> Part:
        written, dropped = Tally(), Tally()
        attempt = attempt_name(part_name(partition))
        in_order = sorted(blocks, key=lambda block: block[:2])
        if self.sorts:
            parts = RunSorter(self.form, self.run_nbytes, scratch_folder()).sort(in_order)
        else:
            groups = groups_within(in_order, min(self.form.write_nbytes, self.run_nbytes))
            parts = (load(self.form, in_order[group]) for group in groups)
        with (self.attempts / attempt).create() as stream:
            with self.form.writer(stream) as write:
                for rows in self._first_of_each_key(parts, dropped) if self.unique else parts:
                    write(rows)
                    written.add(self.form, rows)
            file_nbytes = stream.tell()
        spilled = self.sorts and sum(block.footprint for block in blocks) > self.run_nbytes
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Part(attempt, written, file_nbytes, dropped, time.monotonic() - started, spilled, peak)

    def _first_of_each_key(self, parts: Iterable[Any], dropped: Tally) -> Iterator[Any]:
        last_key = None
        for rows in parts:
            keys = self.form.keys(rows)
            is_first = np.append(keys[0] != last_key, compare_neighbours(keys) != 0)
            last_key = keys[len(keys) - 1]
            if is_first.all():
                yield rows
                continue
            dropped.add(self.form, self.form.take(rows, np.flatnonzero(~is_first)))
            if is_first.any():
                yield self.form.take(rows, np.flatnonzero(is_first))
