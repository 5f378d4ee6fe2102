"""Moves an RDD's elements in blocks, and delivers each partition in source order."""

import struct
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from pyspark import RDD

from partitioners.spark import internals
from partitioners.spark.internals import plans as spark_plans
from partitioners.strategies.rdds import batches
from partitioners.units import MIB

# Takes a batch, its source partition and its first row's index there. Gives each row's partition.
Router = Callable[[list[Any], int, int], Iterable[int]]
# Takes the same. Gives partitions, each with its rows packed.
Splitter = Callable[[list[Any], int, int], Iterable[tuple[int, bytes]]]

_ORIGIN, _ORIGIN_NBYTES = ">IQ", 12  # a block's source partition and first row, which sort in source order
_BLOCK_NBYTES = 8 * 1024
_BATCH_NBYTES = (MIB // 2, 16 * MIB)  # small batches stay in the processor's cache
_HELD_NBYTES = 64 * MIB


def split_by(router: Router) -> Splitter:
    def split(rows: list[Any], source: int, first: int) -> Iterable[tuple[int, bytes]]:
        groups: defaultdict[int, list[Any]] = defaultdict(list)
        deque(map(list.append, map(groups.__getitem__, router(rows, source, first)), rows, strict=False), maxlen=0)
        return zip(groups, map(batches.pack, groups.values()), strict=True)

    return split


def shuffle(rdd: RDD[Any], partitions: int, split: Splitter, by_position: bool = False) -> RDD[Any]:
    """`by_position` says that a row's partition depends on where the row stands, which a retry may change."""
    batch_nbytes = min(max(_BATCH_NBYTES[0], partitions * _BLOCK_NBYTES), _BATCH_NBYTES[1])

    def send(source: int, rows: Iterable[Any]) -> Iterator[tuple[int, bytes]]:
        first = 0
        for batch in batches.cut(rows, batch_nbytes):
            origin = struct.pack(_ORIGIN, source, first)
            for partition, packed in split(batch, source, first):
                yield partition, origin + packed
            first += len(batch)

    if by_position:
        rdd = safe_to_count(rdd)
    blocks = internals.shuffle_bytes(rdd.mapPartitionsWithIndex(send), partitions)
    return spark_plans.declare_source_order(blocks).mapPartitions(
        lambda got: chain.from_iterable(_in_source_order(got))
    )


def safe_to_count(rdd: RDD[Any]) -> RDD[Any]:
    """For a step that goes by rows' positions: after a retry every row is there once, or the job fails."""
    return rdd if spark_plans.rdd_keeps_order(rdd) else spark_plans.order_sensitive(rdd)


def _in_source_order(blocks: Iterable[bytes]) -> Iterator[list[Any]]:
    with batches.Spool(_HELD_NBYTES) as spool:
        places = [(bytes(block[:_ORIGIN_NBYTES]), spool.add(memoryview(block)[_ORIGIN_NBYTES:])) for block in blocks]
        for _, place in sorted(places):
            yield spool.rows(place)
