"""Sorts the rows of many output folders in one exchange, each apart from the others and into files of one size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from partitioners.engine.exchange import Exchanged
from partitioners.engine.mapper import Mapper, Placement, Stretch
from partitioners.engine.planning import Plan, Split, group_splits
from partitioners.engine.reducer import Part, Reducer, part_name
from partitioners.engine.runner import Runner
from partitioners.files.file_sizes import FileSizer
from partitioners.files.placing import Placer
from partitioners.files.result import Phases
from partitioners.formats.base import Piece
from partitioners.order.keys import Indices


@dataclass
class _Folder:
    name: str
    pieces: range  # among all
    sizer: FileSizer
    placer: Placer | None = None  # once it needs more than one file
    parts: Sequence[Part] = ()


@dataclass(frozen=True)
class _ByFolder:
    starts: Indices  # each folder's first piece
    firsts: Sequence[int]  # its first partition
    placements: Sequence[Placement | None]  # None where it has only that one

    def place(self, form: Any, rows: Any, origin: Sequence[Stretch]) -> Indices:
        partitions, end = np.empty(len(rows), np.int32), 0
        for folder, some in groupby(origin, lambda each: int(self.starts.searchsorted(each.piece, "right")) - 1):
            stretches, own = list(some), self.placements[folder]
            start, end = end, end + sum(each.rows for each in stretches)
            within = own.place(form, form.slice(rows, start, end), stretches) if own else 0
            partitions[start:end] = within + self.firsts[folder]
        return partitions


def exchange_by_folder(
    names: Sequence[str],
    pieces: Sequence[Piece],
    sizer: FileSizer,
    placer: Placer,
    reducer: Reducer,
    plan_of: Callable[[Sequence[Piece], int], Plan],
    runner: Runner,
    phases: Phases,
) -> tuple[Exchanged, list[Split], list[str]]:
    """`names` has each piece's folder, and those of one are neighbours. Only folders that miss the size run again.

    Gives what was done, the splits that it read, and each part's path in the output.
    """
    pending = folders = list(_folders(names, pieces, sizer))
    tries: list[tuple[Exchanged, list[Split]]] = []
    while pending:
        with phases.timing("sample"):
            unsampled = [each for each in pending if each.sizer.partitions > 1 and not each.placer]
            partitions = sum(each.sizer.partitions for each in unsampled)
            sampled = placer.of_stretches(runner, [each.pieces for each in unsampled], partitions)
            for folder, own in zip(unsampled, sampled, strict=True):
                folder.placer = own
        firsts = [0, *accumulate(folder.sizer.partitions for folder in pending)]
        plan = plan_of([pieces[index] for folder in pending for index in folder.pieces], firsts[-1])
        placements = [each.placer.placement(each.sizer.partitions) if each.placer else None for each in pending]
        placement = _ByFolder(np.array([folder.pieces.start for folder in pending]), firsts, placements)
        stretches = [folder.pieces for folder in pending] if tries else [range(len(pieces))]
        splits = [
            Split(stretch.start + split.first, split.pieces)
            for stretch in stretches
            for split in group_splits(pieces[stretch.start : stretch.stop], plan.split_nbytes)
        ]
        with phases.timing("sort"):
            done = runner.exchange(Mapper(reducer.form, placement, plan), reducer, splits)
        tries.append((done, splits))
        for folder, first, end in zip(pending, firsts, firsts[1:], strict=False):
            folder.parts = done.parts[first:end]
        pending = [folder for folder in pending if _missed(folder, reducer)]
    paths = [
        f"{folder.name}/{part_name(index, reducer.output.suffix)}".lstrip("/")
        for folder in folders
        for index in range(len(folder.parts))
    ]
    whole, splits = tries[0]
    return replace(whole, parts=[part for folder in folders for part in folder.parts]), splits, paths


def _folders(names: Sequence[str], pieces: Sequence[Piece], sizer: FileSizer) -> Iterator[_Folder]:
    share, end = sizer.total_nbytes / max(1, sum(piece.nbytes for piece in pieces)), 0
    for name, same in groupby(names):
        start, end = end, end + len(list(same))
        nbytes = sum(piece.nbytes for piece in pieces[start:end])
        yield _Folder(name, range(start, end), replace(sizer, total_nbytes=share * nbytes))


def _missed(folder: _Folder, reducer: Reducer) -> bool:
    """Clears the way for another try, if one could do better."""
    sizes = [part.file_nbytes for part in folder.parts]
    if not folder.sizer.missed(sizes):
        return False
    for part in folder.parts:
        (reducer.attempts / part.attempt).delete()
    if folder.placer:
        folder.placer.weigh_by(sizes)
    return True
