"""Sorts the rows of many output folders in one exchange, each apart from the others and into files of one size."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from partitioners.engine.blocks import Tally
from partitioners.engine.exchange import Exchanged, within_tasks
from partitioners.engine.mapper import Mapper, Placement, Stretch
from partitioners.engine.planning import Plan, Split, group_splits
from partitioners.engine.reducer import Part, Reducer, part_name
from partitioners.engine.runner import Runner
from partitioners.files.file_sizes import FileSizer
from partitioners.files.placing import Placer
from partitioners.files.result import Phases
from partitioners.formats.base import Piece
from partitioners.order.keys import Indices

type PlanOf = Callable[[Sequence[Piece], int], Plan]


@dataclass
class _Folder:
    name: str
    first: int  # the place of its first piece among all
    pieces: Sequence[Piece]
    sizer: FileSizer
    placer: Placer | None = None  # once it needs more than one file
    parts: Sequence[Part] = ()


@dataclass(frozen=True)
class _ByFolder:
    """No split has pieces of two folders."""

    starts: Sequence[int]  # each folder's first piece
    firsts: Sequence[int]  # its first partition
    placements: Sequence[Placement | None]  # None where it has only that one

    def place(self, form: Any, rows: Any, origin: Sequence[Stretch]) -> Indices:
        own = self.placements[folder := bisect_right(self.starts, origin[0].piece) - 1]
        return (own.place(form, rows, origin) if own else np.zeros(len(rows), np.int32)) + self.firsts[folder]


def exchange_by_folder(
    names: Sequence[str],
    pieces: Sequence[Piece],
    sizer: FileSizer,
    placer: Placer,
    reducer: Reducer,
    plan_of: PlanOf,
    runner: Runner,
    phases: Phases,
) -> tuple[Exchanged, list[Split], list[str]]:
    """`names` has each piece's folder, and those of one are neighbours. Only folders that miss the size run again.

    A folder that is one file and no more than one task's work needs no exchange.
    Gives what was done, the splits that it read, and each part's path in the output.
    """
    pending = folders = list(_folders(names, pieces, sizer))
    tries: list[tuple[list[Tally], list[Split]]] = []
    while pending:
        plan = plan_of([piece for folder in pending for piece in folder.pieces], 1)
        small = [each for each in pending if each.sizer.partitions == 1 and _nbytes(each.pieces) <= plan.split_nbytes]
        splits = [Split(folder.first, folder.pieces) for folder in small]
        with phases.timing("sort"):
            done = within_tasks(runner, Mapper(reducer.form, None, plan), reducer, splits)
        for folder, part in zip(small, done.parts, strict=True):
            folder.parts = [part]
        read = done.read
        if large := [folder for folder in pending if not folder.parts]:
            their_read, their_splits = _exchange(large, placer, reducer, plan_of, runner, phases)
            read, splits = read + their_read, splits + their_splits
        tries.append((read, splits))
        pending = [folder for folder in pending if _missed(folder, reducer)]
    paths = [
        f"{folder.name}/{part_name(index, reducer.output.suffix)}".lstrip("/")
        for folder in folders
        for index in range(len(folder.parts))
    ]
    read, splits = tries[0]
    return Exchanged(read, [part for folder in folders for part in folder.parts]), splits, paths


def _exchange(
    folders: Sequence[_Folder], placer: Placer, reducer: Reducer, plan_of: PlanOf, runner: Runner, phases: Phases
) -> tuple[list[Tally], list[Split]]:
    """Gives each folder its parts."""
    with phases.timing("sample"):
        unsampled = [each for each in folders if each.sizer.partitions > 1 and not each.placer]
        stretches = [range(each.first, each.first + len(each.pieces)) for each in unsampled]
        sampled = placer.of_stretches(runner, stretches, sum(each.sizer.partitions for each in unsampled))
        for folder, own in zip(unsampled, sampled, strict=True):
            folder.placer = own
    firsts = [0, *accumulate(folder.sizer.partitions for folder in folders)]
    plan = plan_of([piece for folder in folders for piece in folder.pieces], firsts[-1])
    placements = [each.placer.placement(each.sizer.partitions) if each.placer else None for each in folders]
    mapper = Mapper(reducer.form, _ByFolder([folder.first for folder in folders], firsts, placements), plan)
    splits = [
        Split(folder.first + split.first, split.pieces)
        for folder in folders
        for split in group_splits(folder.pieces, plan.split_nbytes)
    ]
    with phases.timing("sort"):
        done = runner.exchange(mapper, reducer, splits)
    for folder, first, end in zip(folders, firsts, firsts[1:], strict=False):
        folder.parts = done.parts[first:end]
    return done.read, splits


def _nbytes(pieces: Sequence[Piece]) -> int:
    return sum(piece.nbytes for piece in pieces)


def _folders(names: Sequence[str], pieces: Sequence[Piece], sizer: FileSizer) -> Iterator[_Folder]:
    share, end = sizer.total_nbytes / max(1, _nbytes(pieces)), 0
    for name, same in groupby(names):
        start, end = end, end + len(list(same))
        yield _Folder(name, start, own := pieces[start:end], replace(sizer, total_nbytes=share * _nbytes(own)))


def _missed(folder: _Folder, reducer: Reducer) -> bool:
    """Clears the way for another try, if one could do better."""
    sizes = [part.file_nbytes for part in folder.parts]
    if not folder.sizer.missed(sizes):
        return False
    for part in folder.parts:
        (reducer.attempts / part.attempt).delete()
    if folder.placer:
        folder.placer.weigh_by(sizes)
    folder.parts = ()
    return True
