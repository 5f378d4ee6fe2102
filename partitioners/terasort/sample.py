"""Samples records into a partition file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from partitioners.engine.sampler import sample_input
from partitioners.files.engine import sample_ranges
from partitioners.formats.base import Piece, Sample
from partitioners.formats.records.fixed import FixedFormat
from partitioners.order.sampling import DEFAULT_SEED, FEWEST_SAMPLE_KEYS
from partitioners.storage.base import Location
from partitioners.storage.listing import list_files
from partitioners.storage.publish import Target, publish_file
from partitioners.terasort.partition_file import PARTITION_FILE_NAME, encode_partition_file

if TYPE_CHECKING:
    from partitioners.spark.session import Session

_CLASSIC_SPLITS = 10


def sample_records(
    session: Session,
    source: Location,
    target: Target,
    partitions: int | None = None,
    seed: int = DEFAULT_SEED,
    classic: bool = False,
) -> dict[str, Any]:
    """Writes the file that `target` names, or `_partition.lst` in it if it is a folder.

    The `classic` rule reads the first 10,000 keys of each of 10 splits, which suits only input in random order.
    """
    entry = target.location.stat()
    if entry and entry.is_folder:
        target = replace(target, location=target.location / PARTITION_FILE_NAME)
    files = list_files(source)
    choice = sample_ranges(session, FixedFormat(), files, partitions, seed, _heads if classic else sample_input)
    partitioner = choice.boundaries.partitioner
    inputs = [source, *(file.location for file in files)]
    publish_file(target, encode_partition_file(partitioner), inputs)
    return {"rows": choice.sampled_keys, "partitions": partitioner.num_partitions, "output": str(target.location)}


def _heads(session: Session, form: FixedFormat, pieces: Sequence[Piece], *_: int) -> list[Sample]:
    chosen = pieces[:: max(1, len(pieces) // _CLASSIC_SPLITS)][:_CLASSIC_SPLITS]
    samples = []
    for piece in chosen:
        head = replace(piece, end=min(piece.end, piece.start + FEWEST_SAMPLE_KEYS // len(chosen)))
        for batch in form.read(head, head.nbytes):
            ones = np.ones(len(batch.rows))
            samples.append(Sample(form.keys(batch.rows).take(np.arange(len(ones))), 0 * ones, ones, ones))
    return samples
