"""The plan of a TeraSort that is not run."""

from partitioners.engine.planning import Plan, cut_pieces, make_plan
from partitioners.formats.records.fixed import FixedFormat
from partitioners.spark.resources import Resources
from partitioners.storage.base import Location
from partitioners.storage.listing import list_files
from partitioners.terasort.partition_file import read_partition_file


def plan_terasort(
    source: Location | int, resources: Resources, partitions: int | None = None, range_map: Location | None = None
) -> Plan:
    """`source` is the input, or its size in bytes."""
    form = FixedFormat()
    nbytes = source if isinstance(source, int) else sum(piece.nbytes for piece in cut_pieces(form, list_files(source)))
    partitions = read_partition_file(range_map).num_partitions if range_map else partitions
    return make_plan(nbytes, resources, form.block_nbytes, partitions)
