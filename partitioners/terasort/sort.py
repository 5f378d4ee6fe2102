"""Sorts TeraSort's records, and leaves beside them what validation needs."""

from dataclasses import replace
from typing import Unpack

from partitioners.engine.planning import Plan, cut_pieces, make_plan
from partitioners.engine.resources import Resources
from partitioners.engine.runner import Runner
from partitioners.files.committer import Committer
from partitioners.files.job import Job, JobOptions, PathLike, Paths, as_nbytes
from partitioners.files.layout import Layout, Moved
from partitioners.files.manifest import Content, Manifest
from partitioners.files.pipeline import run
from partitioners.files.result import Result
from partitioners.formats.records.fixed import FixedFormat
from partitioners.terasort.partition_file import PARTITION_FILE_NAME, encode_partition_file, read_partition_file
from partitioners.terasort.source import record_source


def terasort(
    input: Paths,
    output: PathLike,
    *,
    partitions: int | None = None,
    range_map: PathLike | None = None,
    seed: int = 0,
    split_size: int | str | None = None,
    report: PathLike | None = None,
    **options: Unpack[JobOptions],
) -> Result:
    """Does what `tera terasort` does, now, on the active SparkSession. The sort is stable.

    With `range_map` a key equal to boundary i is in part i. Without it, a heavy key may span parts.
    """
    job = Job("terasort", options)
    job.report_to(report)
    source = record_source(job, input)
    generated = Manifest.of_records(source.files)
    maps = [] if range_map is None else [job.locate(range_map, for_tasks=True)]

    def side_files(moved: Moved) -> dict[str, bytes]:
        files = {PARTITION_FILE_NAME: encode_partition_file(moved.partitioner)} if moved.partitioner else {}
        if generated:
            whole = Content(tuple(moved.names), generated.rows, generated.checksum)
            files |= replace(generated, contents=[whole]).as_side_file()
        return files

    layout = Layout(
        partitions=partitions,
        range_map=next(map(read_partition_file, maps), None),
        seed=seed,
        split_nbytes=as_nbytes(split_size),
        side_files=side_files,
    )
    return job.finish(run(source, layout, Committer(job.target(output, for_tasks=True), maps), job))


def plan_terasort(
    input: Paths | int, resources: Resources, partitions: int | None, range_map: PathLike | None, runner: Runner
) -> Plan:
    """The plan of a sort that is not run. `input` may be its size in bytes."""
    job, form = Job("terasort", {"runner": runner}), FixedFormat()
    if not isinstance(input, int):
        input = sum(piece.nbytes for piece in cut_pieces(form, record_source(job, input).files))
    partitions = read_partition_file(job.locate(range_map)).num_partitions if range_map else partitions
    return make_plan(input, resources, form.block_nbytes, partitions)
