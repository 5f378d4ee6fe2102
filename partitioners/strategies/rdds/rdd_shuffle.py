"""Moves an RDD's elements in blocks, and delivers each partition in source order."""

import struct
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from pyspark import RDD

from partitioners.spark import internals
from partitioners.spark.internals import lineage
from partitioners.spark.tasks import answer_at_once
from partitioners.strategies.facts import Facts, Order, Placement, Ties
from partitioners.strategies.rdds import batches
from partitioners.strategies.rdds.knowledge import rdd_facts, safe_to_count, stated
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


def shuffle(rdd: RDD[Any], placement: Placement, split: Splitter, by_position: bool = False) -> RDD[Any]:
    """`by_position` says that a row's partition depends on where the row stands, which a retry may change."""
    partitions = placement.partitions or 1
    batch_nbytes = min(max(_BATCH_NBYTES[0], partitions * _BLOCK_NBYTES), _BATCH_NBYTES[1])

    def send(source: int, rows: Iterable[Any]) -> Iterator[tuple[int, bytes]]:
        answer_at_once()
        first = 0
        for batch in batches.cut(rows, batch_nbytes):
            origin = struct.pack(_ORIGIN, source, first)
            for partition, packed in split(batch, source, first):
                yield partition, origin + packed
            first += len(batch)

    def known() -> Facts:
        before = rdd_facts(rdd)
        order = Order(Ties.ALL if before.order.ties else Ties.NONE, is_in_place=before.order.is_in_place)
        return Facts(placement, order, None if placement.method == "entire" else before.unique)

    sent = (safe_to_count(rdd) if by_position else rdd).mapPartitionsWithIndex(send)
    blocks = lineage.declare_source_order(internals.shuffle_bytes(sent, partitions))
    return stated(blocks.mapPartitions(lambda got: chain.from_iterable(_in_source_order(got))), known)


def _in_source_order(blocks: Iterable[bytes]) -> Iterator[list[Any]]:
    answer_at_once()
    with batches.Spool(_HELD_NBYTES) as spool:
        places = [(bytes(block[:_ORIGIN_NBYTES]), spool.add(memoryview(block)[_ORIGIN_NBYTES:])) for block in blocks]
        for _, place in sorted(places):
            yield spool.rows(place)
