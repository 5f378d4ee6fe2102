"""Chooses splits, partitions and buffer sizes from the input's size, the cores and the memory."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from partitioners.engine.resources import Resources
from partitioners.formats.base import Format, Piece
from partitioners.storage.listing import InputFile, blaming_changes
from partitioners.units import GIB, MIB, MOST_PARTITIONS, check_partitions, format_size

ROW_OVERHEAD_NBYTES = 48  # the sort kernel's arrays
_INTERPRETER_NBYTES = 128 * MIB  # Python, PySpark, NumPy and Arrow before any data
_MOST_RUN_NBYTES = GIB  # keeps every array well under Arrow's and the JVM's 2 GB
_CACHED_BATCH_NBYTES = 8 * MIB  # grouping this much by partition stays in the processor's cache
_CACHED_PARTITION_NBYTES = 64 * MIB
_SMALLEST_TASK_NBYTES = 4 * MIB  # less work than this costs less than its task does
_SMALLEST_BLOCK_NBYTES = 32 * 1024  # rather than go below this, partitions outgrow memory and spill
_USUAL_SPLIT_NBYTES = 128 * MIB  # an HDFS block
_FETCH_NBYTES = 256 * 1024  # what one reducer should get from one map, as a disk seeks once for it
_LARGEST_SPLIT_NBYTES = 8 * GIB
_FILE_NBYTES = 16 * 1024  # opening a file costs about as much as reading this


@dataclass(frozen=True)
class Plan:
    nbytes: int
    partitions: int
    split_nbytes: int  # what one map task reads
    batch_nbytes: int  # what it groups by partition at once
    run_nbytes: int  # what a reduce task sorts at once, with the kernel's arrays
    resources: Resources

    def as_dict(self) -> dict[str, Any]:
        """The figures for an even spread of TeraSort-sized rows."""
        splits = -(-self.nbytes // self.split_nbytes)
        batch_nbytes = min(self.batch_nbytes, self.split_nbytes)
        partition_nbytes = self.nbytes // self.partitions
        spills = partition_nbytes > _usual_rows_nbytes(self.run_nbytes)
        return {
            "bytes": self.nbytes,
            "slots": self.resources.slots,
            "splits": splits,
            "split_bytes": self.split_nbytes,
            "partitions": self.partitions,
            "partition_bytes": partition_nbytes,
            "blocks": splits * -(-self.split_nbytes // batch_nbytes) * self.partitions,
            "block_bytes": batch_nbytes // self.partitions,
            "fetches": splits * self.partitions,
            "fetch_bytes": self.split_nbytes // self.partitions,
            "worker_memory_bytes": self.resources.worker_nbytes,
            "spills": spills,
            "scratch_bytes": self.nbytes + 2 * spills * partition_nbytes * min(self.partitions, self.resources.slots),
        }

    def __str__(self) -> str:
        shown = {
            name: format_size(value) if "bytes" in name else f"{value:,}" for name, value in self.as_dict().items()
        }
        spilling = "; partitions spill sorted runs" if self.as_dict()["spills"] else ""
        return (
            "input       {bytes}, on {slots} cores\n"
            "splits      {splits} of {split_bytes}\n"
            "partitions  {partitions} of {partition_bytes}\n"
            "blocks      {blocks} of {block_bytes}, in {fetches} fetches of {fetch_bytes}\n"
            "memory      {worker_memory_bytes} a Python worker{spilling}\n"
            "scratch     {scratch_bytes} in all"
        ).format(spilling=spilling, **shown)


def task_count(nbytes: int, slots: int, task_nbytes: int) -> int:
    """Whole waves of tasks of at most `task_nbytes`, or fewer tasks than slots where the work is small."""
    waves = -(-nbytes // (slots * task_nbytes))
    return max(
        1, slots * waves if waves > 1 else min(slots, nbytes // _SMALLEST_TASK_NBYTES), -(-nbytes // task_nbytes)
    )


def in_shares[Item](items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """At most so many stretches of about one length, in order."""
    step = max(1, -(-len(items) // most))
    return [items[start : start + step] for start in range(0, len(items), step)]


def neighbours_within(sizes: Sequence[int], most: int) -> Iterator[slice]:
    """Cuts items of these sizes, in order, into groups of one or more that add up to `most` or less."""
    start = used = 0
    for index, size in enumerate(sizes):
        if used + size > most and index > start:
            yield slice(start, index)
            start, used = index, 0
        used += size
    if sizes:
        yield slice(start, len(sizes))


def _usual_rows_nbytes(run_nbytes: int) -> int:
    """The content that fits a run, with room for the kernel's arrays and for the sample's error."""
    return int(run_nbytes * 100 / (100 + ROW_OVERHEAD_NBYTES) / 1.15)


def make_plan(nbytes: int, resources: Resources, block_nbytes: int, partitions: int | None = None) -> Plan:
    # A run is held twice while its blocks are joined. The last third is for keys, the writer and slack.
    run_nbytes = min((resources.worker_nbytes - _INTERPRETER_NBYTES) // 3, _MOST_RUN_NBYTES)
    largest_batch = _usual_rows_nbytes(run_nbytes)
    if partitions is None:
        in_cache = task_count(nbytes, resources.slots, _CACHED_PARTITION_NBYTES)
        in_memory = task_count(nbytes, resources.slots, largest_batch)

        def most_with_blocks_of(least_nbytes: int) -> int:
            return max(1, largest_batch // least_nbytes // resources.slots) * resources.slots

        partitions = max(in_memory, min(in_cache, most_with_blocks_of(block_nbytes)))
        partitions = min(partitions, most_with_blocks_of(_SMALLEST_BLOCK_NBYTES), MOST_PARTITIONS)
    check_partitions(partitions)
    batch_nbytes = min(max(_CACHED_BATCH_NBYTES, partitions * block_nbytes), largest_batch)
    largest_split = min(max(_USUAL_SPLIT_NBYTES, partitions * _FETCH_NBYTES), _LARGEST_SPLIT_NBYTES)
    split_nbytes = max(1, -(-nbytes // task_count(nbytes, resources.slots, largest_split)))
    return Plan(nbytes, partitions, split_nbytes, batch_nbytes, run_nbytes, resources)


def cut_pieces(form: Format[Any], files: Sequence[InputFile], whole: bool = False) -> list[Piece]:
    """The input in order. The cuts depend on it alone, so that a sample is the same on any cluster.

    With `whole`, no file is cut.
    """
    # A power of two lines pieces up with HDFS blocks.
    nbytes = min(max(1 << (sum(file.size for file in files) // 256).bit_length(), 2 * MIB), _USUAL_SPLIT_NBYTES)
    nbytes = 1 << 62 if whole else nbytes

    def cut(some: Sequence[InputFile]) -> list[Piece]:
        return [piece for file in some for piece in form.pieces(file, nbytes)]

    with blaming_changes(files), ThreadPoolExecutor(8) as threads:
        shares = threads.map(cut, in_shares(files, 8))
        return [piece for share in shares for piece in share]


@dataclass(frozen=True)
class Split:
    """The neighbouring pieces that one task reads."""

    first: int  # the first one's place among all pieces
    pieces: Sequence[Piece]


def group_splits(pieces: Sequence[Piece], split_nbytes: int) -> list[Split]:
    """Combines pieces into splits of about even cost."""
    costs = [max(piece.nbytes, _FILE_NBYTES) for piece in pieces]
    total = sum(costs)
    count = max(
        1,
        round(sum(piece.nbytes for piece in pieces) / split_nbytes),
        total // (2 * _USUAL_SPLIT_NBYTES + split_nbytes),
    )
    firsts: dict[int, int] = {}
    before = 0
    for index, cost in enumerate(costs):
        firsts.setdefault((before + cost // 2) * count // total, index)
        before += cost
    edges = [*firsts.values(), len(pieces)]
    return [Split(first, pieces[first:end]) for first, end in pairwise(edges)]
