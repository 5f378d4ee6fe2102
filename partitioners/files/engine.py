"""Sorts files of any format into a folder, in stable total order."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from partitioners.engine.boundaries import Boundaries, Choice, choose_boundaries
from partitioners.engine.mapper import Mapper
from partitioners.engine.planning import Plan, Split, cut_pieces, group_splits, make_plan
from partitioners.engine.reducer import Reducer, part_name
from partitioners.engine.sampler import sample_input
from partitioners.errors import PartitionersError, UsageError
from partitioners.files.exchange import Exchanged, exchange
from partitioners.formats.base import Format, Piece, Sample
from partitioners.order.sampling import DEFAULT_SEED
from partitioners.order.trie import RangePartitioner
from partitioners.report.bars import largest_over_mean
from partitioners.storage.listing import InputFile, check_unchanged
from partitioners.storage.publish import Stage

if TYPE_CHECKING:
    from partitioners.spark.session import Session


@dataclass(frozen=True)
class SortOptions:
    partitions: int | None = None  # None lets the planner choose
    range_map: RangePartitioner | None = None  # strict boundaries, in place of a sample
    unique: bool = False  # keep only the first row of each key
    seed: int = DEFAULT_SEED
    split_nbytes: int | None = None  # None lets the planner choose

    def partition_count(self) -> int | None:
        if self.range_map is None:
            return self.partitions
        if self.partitions not in (None, self.range_map.num_partitions):
            raise UsageError(
                f"The range map has {self.range_map.num_partitions} partitions, but {self.partitions} were asked for. "
                "Leave out --partitions, or sample a new map."
            )
        return self.range_map.num_partitions


@dataclass
class Phases:
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.seconds[name] = round(time.monotonic() - started, 3)


@dataclass(frozen=True)
class Sorted:
    partitioner: RangePartitioner
    result: dict[str, Any]  # for JSON


def plan_sort(session: Session, form: Format[Any], pieces: Sequence[Piece], partitions: int | None) -> Plan:
    return make_plan(sum(piece.nbytes for piece in pieces), session.resources, form.block_nbytes, partitions)


def sample_ranges(
    session: Session,
    form: Format[Any],
    files: Sequence[InputFile],
    partitions: int | None,
    seed: int,
    draw: Callable[[Session, Any, Sequence[Piece], int, int], list[Sample]] = sample_input,
) -> Choice:
    """Boundaries for a range map, which keep equal keys together."""
    pieces = cut_pieces(form, files)
    count = plan_sort(session, form, pieces, partitions).partitions
    return choose_boundaries(draw(session, form, pieces, count, seed), count, spread=False, blank_key=form.blank_key)


def sort_files(
    session: Session, form: Format[Any], files: Sequence[InputFile], stage: Stage, options: SortOptions
) -> Sorted:
    phases = Phases()
    with phases.timing("plan"):
        pieces = cut_pieces(form, files)
        plan = plan_sort(session, form, pieces, options.partition_count())
        splits = group_splits(pieces, options.split_nbytes or plan.split_nbytes)
    with phases.timing("sample"):
        if options.range_map is not None:
            choice = Choice(Boundaries(options.range_map), 0, [])
        else:
            samples = sample_input(session, form, pieces, plan.partitions, options.seed) if plan.partitions > 1 else []
            choice = choose_boundaries(samples, plan.partitions, not options.unique, form.blank_key)
            del samples
    reducer = Reducer(form, plan.run_nbytes, options.unique, stage.attempts)
    result = move_rows(session, Mapper(form, choice.boundaries, plan), reducer, files, splits, stage, phases)
    heaviest = [{"key": form.describe_key(key), "share": round(share, 6)} for key, share in choice.heaviest_keys]
    result |= {"sampled_keys": choice.sampled_keys, "heaviest_keys": heaviest}
    return Sorted(choice.boundaries.partitioner, result)


def move_rows(
    session: Session,
    mapper: Mapper,
    reducer: Reducer,
    files: Sequence[InputFile],
    splits: Sequence[Split],
    stage: Stage,
    phases: Phases,
) -> dict[str, Any]:
    """Leaves one file a partition in `stage.output`, once the rows and bytes written equal those read."""
    with phases.timing("sort" if reducer.sorts else "partition"):
        done = exchange(session, mapper, reducer, splits)
    with phases.timing("commit"):
        _check_nothing_lost(done, len(splits), 1 if mapper.placement else mapper.plan.partitions)
        check_unchanged(files)
        stage.accept((part.attempt, part_name(index, mapper.form.suffix)) for index, part in enumerate(done.parts))
    partition_rows = [part.written.rows for part in done.parts]
    return {
        "rows": sum(partition_rows),
        "bytes": sum(part.file_nbytes for part in done.parts),
        "dropped_duplicates": sum(part.dropped.rows for part in done.parts),
        "skipped_empty_rows": sum(tally.skipped for tally in done.read),
        "splits": len(splits),
        "partitions": mapper.plan.partitions,
        "largest_over_mean": round(largest_over_mean(partition_rows), 4),
        "partition_rows": partition_rows,
        "partition_bytes": [part.file_nbytes for part in done.parts],
        "partition_seconds": [round(part.seconds, 6) for part in done.parts],
        "spilled_partitions": sum(part.spilled for part in done.parts),
        "peak_worker_bytes": max(part.peak_nbytes for part in done.parts),
        "phases": phases.seconds,
    }


def _check_nothing_lost(done: Exchanged, splits: int, copies: int) -> None:
    handled = [tally for part in done.parts for tally in (part.written, part.dropped)]
    read, written = (
        (sum(tally.rows for tally in tallies), sum(tally.nbytes for tally in tallies))
        for tallies in (done.read, handled)
    )
    if (copies * read[0], copies * read[1]) != written or len(done.read) != splits:
        raise PartitionersError(
            f"The job read {read[0]:,} rows of {read[1]:,} bytes from {len(done.read)} of {splits} splits, but wrote "
            f"{written[0]:,} rows of {written[1]:,} bytes. Nothing was published. Check that the input does not "
            "change, and run the job again."
        )
