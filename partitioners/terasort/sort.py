"""Sorts TeraSort's records, and leaves beside them what validation needs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from partitioners.engine.reducer import part_name
from partitioners.files.engine import SortOptions, sort_files
from partitioners.formats.records.fixed import FixedFormat
from partitioners.order.sampling import DEFAULT_SEED
from partitioners.storage.base import Location
from partitioners.storage.listing import list_files
from partitioners.storage.publish import Target, publishing
from partitioners.terasort.checksums import Content, Manifest, manifest_of
from partitioners.terasort.partition_file import PARTITION_FILE_NAME, encode_partition_file, read_partition_file

if TYPE_CHECKING:
    from partitioners.spark.session import Session


def terasort(
    session: Session,
    source: Location,
    target: Target,
    partitions: int | None = None,
    range_map: Location | None = None,
    seed: int = DEFAULT_SEED,
    split_nbytes: int | None = None,
) -> dict[str, Any]:
    """Stable. With `range_map` a key equal to boundary i is in part i; without, a heavy key may span parts."""
    files = list_files(source)
    options = SortOptions(partitions, read_partition_file(range_map) if range_map else None, False, seed, split_nbytes)
    generated = manifest_of(files)
    inputs = [source, *(file.location for file in files), *filter(None, [range_map])]
    with publishing(target, inputs) as stage:
        done = sort_files(session, FixedFormat(), files, stage, options)
        (stage.output / PARTITION_FILE_NAME).write_bytes(encode_partition_file(done.partitioner))
        if generated:
            parts = tuple(map(part_name, range(done.partitioner.num_partitions)))
            Manifest(generated.format, [Content(parts, generated.rows, generated.checksum)]).write(stage.output)
    return done.result | {"output": str(target.location)}
