"""Moves rows with the block engine: plan, sample, exchange, and accept one file a partition."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from partitioners.engine.exchange import Exchanged, within_tasks
from partitioners.engine.mapper import Mapper
from partitioners.engine.planning import Plan, cut_pieces, group_splits, in_shares, make_plan
from partitioners.engine.reducer import Output, Reducer, part_name
from partitioners.engine.runner import Runner
from partitioners.errors import PartitionersError
from partitioners.files.by_folder import exchange_by_folder
from partitioners.files.file_sizes import FileSizer
from partitioners.files.job import Job
from partitioners.files.layout import Layout, Moved
from partitioners.files.placing import Placer, formats_for
from partitioners.files.result import Phases, Result
from partitioners.files.source import Source
from partitioners.formats.base import Format, Piece
from partitioners.storage.publish import Stage


def plan_for(runner: Runner, form: Format[Any], pieces: Sequence[Piece], partitions: int | None) -> Plan:
    return make_plan(sum(piece.nbytes for piece in pieces), runner.resources, form.block_nbytes, partitions)


def move_blocks(source: Source, layout: Layout, stage: Stage, job: Job, output: Output | None = None) -> Moved:
    """Raises `NeedsSpark`, also late, for rows that the engine does not read."""
    runner, phases = job.runner, Phases()
    with phases.timing("plan"):
        form, keyed = formats_for(source, layout, job, stage.attempts)
        pieces = cut_pieces(form, source.files, whole=layout.counts_in_files)
        if output is None and layout.output_format not in (None, source.written_kind):
            form = form.for_other_format()
            output = _converted(form, source, layout, pieces, runner)
        output = output or Output(form.suffix, form.writer)
        sizer = FileSizer.measure(form, pieces, output, layout.file_nbytes, runner) if layout.file_nbytes else None
        plan = plan_for(runner, form, pieces, sizer.partitions if sizer else layout.count)
        placer = Placer(form, keyed, layout, source.files, pieces)
    reducer = Reducer(form, output, plan.run_nbytes, stage.attempts, layout.sorts, placer.distinct, runner.encrypts)
    if source.folders and sizer and pieces:
        folders, plan_of = [source.folders[piece.file] for piece in pieces], partial(plan_for, runner, form)
        done, splits, names = exchange_by_folder(folders, pieces, sizer, placer, reducer, plan_of, runner, phases)
    else:
        with phases.timing("sample"):
            placer.sample(runner, plan.partitions, even_of_one=sizer is not None)
        while True:
            splits = group_splits(pieces, layout.split_nbytes or plan.split_nbytes)
            with phases.timing("sort" if layout.sorts else "partition"):
                exchange = partial(within_tasks, runner) if len(splits) == plan.partitions == 1 else runner.exchange
                done = exchange(Mapper(form, placer.placement(plan.partitions), plan), reducer, splits)
            sizes = [part.file_nbytes for part in done.parts]
            if not (sizer and sizer.missed(sizes)):
                break
            for part in done.parts:
                (stage.attempts / part.attempt).delete()
            placer.weigh_by(sizes)
            plan = plan_for(runner, form, pieces, sizer.partitions)
        names = [part_name(index, output.suffix) for index in range(plan.partitions)]
    with phases.timing("commit"):
        _check_bytes(done, len(splits), layout.copies)
        stage.accept(zip((part.attempt for part in done.parts), names, strict=True))
    rows_read = sum(tally.rows for tally in done.read)
    result = replace(
        _result(done),
        format=layout.output_format or source.kind,
        splits=len(splits),
        sampled_keys=placer.sampled_keys,
        skipped_title_lines=form.skipped_title_lines,
        heaviest_keys=placer.heaviest_keys,
        phases=phases,
    )
    return Moved(result, rows_read, names, placer.partitioner, form)


def _converted(form: Format[Any], source: Source, layout: Layout, pieces: Sequence[Piece], runner: Runner) -> Output:
    from partitioners.formats.conversion import converted_writer

    shares, needs = in_shares(pieces, 4 * runner.resources.slots), [piece.file.location for piece in pieces[:1]]
    map_pieces = partial(runner.map, "find types", items=shares, needs=needs)
    kind, codec = str(layout.output_format), source.description.compression
    return Output(*converted_writer(form, kind, codec, runner.site, map_pieces, layout.sorts))


def _result(done: Exchanged) -> Result:
    return Result(
        route="blocks",
        rows=sum(part.written.rows for part in done.parts),
        bytes=sum(part.file_nbytes for part in done.parts),
        dropped_duplicates=sum(part.dropped.rows for part in done.parts),
        skipped_empty_rows=sum(tally.skipped for tally in done.read),
        partitions=len(done.parts),
        partition_rows=[part.written.rows for part in done.parts],
        partition_bytes=[part.file_nbytes for part in done.parts],
        partition_seconds=[round(part.seconds, 6) for part in done.parts],
        spilled_partitions=sum(part.spilled for part in done.parts),
        peak_worker_bytes=max(part.peak_nbytes for part in done.parts),
    )


def _check_bytes(done: Exchanged, splits: int, copies: int) -> None:
    read = sum(tally.nbytes for tally in done.read)
    written = sum(part.written.nbytes + part.dropped.nbytes for part in done.parts)
    if copies * read != written or len(done.read) != splits:
        raise PartitionersError(
            f"The job read {read:,} bytes of rows from {len(done.read)} of {splits} splits, but wrote {written:,}. "
            "Nothing was published. Check that the input does not change, and run the job again."
        )
