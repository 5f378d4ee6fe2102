"""Samples records into a partition file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from partitioners.engine.runner import Runner
from partitioners.engine.sampler import sample_input
from partitioners.files.job import Job, JobOptions, PathLike, Paths
from partitioners.files.result import Result
from partitioners.files.sample import sample_ranges
from partitioners.formats.base import Piece, Sample
from partitioners.formats.records.fixed import FixedFormat
from partitioners.order.sampling import FEWEST_SAMPLE_KEYS
from partitioners.storage.publish import publish_file
from partitioners.terasort.partition_file import PARTITION_FILE_NAME, encode_partition_file
from partitioners.terasort.source import record_source

_CLASSIC_SPLITS = 10


def sample_records(
    input: Paths,
    output: PathLike,
    *,
    partitions: int | None = None,
    seed: int = 0,
    classic: bool = False,
    **options: Unpack[JobOptions],
) -> Result:
    """Writes the file `output`, or `_partition.lst` in it if it is a folder.

    The `classic` rule reads the first 10,000 keys of each of 10 splits, which suits only input in random order.
    """
    job = Job("sample", options)
    source, target = record_source(job, input), job.target(output, for_tasks=True)
    entry = target.location.stat()
    if entry and entry.is_folder:
        target = replace(target, location=target.location / PARTITION_FILE_NAME)
    draw = _heads if classic else sample_input
    choice = sample_ranges(job.runner, FixedFormat(), source.files, partitions, seed, draw)
    partitioner = choice.boundaries.partitioner
    publish_file(target, encode_partition_file(partitioner), source.locations)
    return job.finish(
        Result(rows=choice.sampled_keys, partitions=partitioner.num_partitions, output=str(target.location))
    )


def _heads(runner: Runner, form: FixedFormat, pieces: Sequence[Piece], *_: int) -> list[Sample]:
    chosen = pieces[:: max(1, len(pieces) // _CLASSIC_SPLITS)][:_CLASSIC_SPLITS]
    samples = []
    for piece in chosen:
        head = replace(piece, end=min(piece.end, piece.start + FEWEST_SAMPLE_KEYS // len(chosen)))
        for batch in form.read(head, head.nbytes):
            ones = np.ones(len(batch.rows))
            samples.append(Sample(form.keys(batch.rows).take(np.arange(len(ones))), 0 * ones, ones, ones))
    return samples
