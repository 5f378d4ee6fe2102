"""The reduce side: writes one partition's blocks, sorted or in input order, into one file."""

import resource
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from partitioners.engine.blocks import Block, Tally, groups_within, load, store
from partitioners.engine.runs import RunSorter
from partitioners.engine.spill import spill_file
from partitioners.engine.worker import attempt_name, scratch_folder
from partitioners.formats.base import Format
from partitioners.order.kernels import compare_neighbours
from partitioners.order.keys import Keys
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
class Output:
    """The kind of file that rows are written as."""

    suffix: str
    writer: Callable[[BinaryIO], AbstractContextManager[Callable[[Any], object]]]


@dataclass(frozen=True)
class Reducer:
    form: Format[Any]
    output: Output
    run_nbytes: int
    attempts: Location
    sorts: bool
    distinct: Callable[[Any], Keys] | None  # the keys of which only the first row stays
    encrypts: bool

    def gather(self, partition: int, arriving: Iterable[Block]) -> Part:
        """Blocks come in any order, and runs must be cut in input order, so those that do not fit wait on disk."""
        started, blocks, footprint = time.monotonic(), [], 0
        with spill_file(scratch_folder(), self.encrypts) as overflow:
            for block in arriving:
                footprint += block.footprint
                blocks.append(block if footprint <= self.run_nbytes else store(block, overflow))
            return self.write(partition, blocks, started)

    def write(self, partition: int, blocks: Sequence[Block], started: float) -> Part:
        written, dropped = Tally(), Tally()
        attempt = attempt_name(part_name(partition, self.output.suffix))
        in_order = sorted(blocks, key=lambda block: block[:2])
        if self.sorts:
            parts = RunSorter(self.form, self.run_nbytes, scratch_folder(), self.encrypts).sort(in_order)
        else:
            groups = groups_within(in_order, min(self.form.write_nbytes, self.run_nbytes))
            parts = (load(self.form, in_order[group]) for group in groups)
        with (self.attempts / attempt).create() as stream:
            with self.output.writer(stream) as write:
                for rows in self._first_of_each_key(self.distinct, parts, dropped) if self.distinct else parts:
                    write(rows)
                    written.add(self.form, rows)
            file_nbytes = stream.tell()
        spilled = self.sorts and sum(block.footprint for block in blocks) > self.run_nbytes
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Part(attempt, written, file_nbytes, dropped, time.monotonic() - started, spilled, peak)

    def _first_of_each_key(self, keys_of: Callable[[Any], Keys], parts: Iterable[Any], dropped: Tally) -> Iterator[Any]:
        last_key = None
        for rows in parts:
            keys = keys_of(rows)
            is_first = np.append(keys[0] != last_key, compare_neighbours(keys) != 0)
            last_key = keys[len(keys) - 1]
            if is_first.all():
                yield rows
                continue
            dropped.add(self.form, self.form.take(rows, np.flatnonzero(~is_first)))
            if is_first.any():
                yield self.form.take(rows, np.flatnonzero(is_first))
