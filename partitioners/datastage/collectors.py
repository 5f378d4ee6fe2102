"""DataStage's collectors, which turn all partitions into one stream of rows on the driver.

Each is an iterator that runs Spark jobs as it is read. The driver holds one partition at a time: of the data itself
for `ordered` and `auto`, and of a sort that Spark does for the other two.
"""

from collections.abc import Iterator
from itertools import count, repeat
from operator import itemgetter
from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame

from partitioners.datastage.link_sort import sort
from partitioners.order.key_spec import KeyLike, to_keys
from partitioners.strategies.base import check_data
from partitioners.strategies.frames.columns import resolve
from partitioners.strategies.frames.frame_order import in_own_order, with_position
from partitioners.strategies.frames.plans import POSITION
from partitioners.strategies.rdds.rdd_shuffle import safe_to_count

_TURN = f"{POSITION}_in_partition"


def collect_ordered[Data: (DataFrame, RDD[Any])](data: Data) -> Iterator[Any]:
    """All of partition 0, then all of partition 1, and so on."""
    check_data(data)
    return iter(data.toLocalIterator())


def collect_auto[Data: (DataFrame, RDD[Any])](data: Data) -> Iterator[Any]:
    """In no promised order. It works on the next partition while this one is read, so the driver holds two."""
    check_data(data)
    return iter(data.toLocalIterator(prefetchPartitions=True))


def collect_round_robin[Data: (DataFrame, RDD[Any])](data: Data) -> Iterator[Any]:
    """One row from each partition in turn, skipping those that have run out."""
    check_data(data)
    if isinstance(data, RDD):
        turns = safe_to_count(data).mapPartitionsWithIndex(lambda index, rows: zip(rows, count(), repeat(index)))
        return iter(sort(turns, itemgetter(1), itemgetter(2)).map(itemgetter(0)).toLocalIterator())
    numbered = with_position(in_own_order(data)).selectExpr("*", f"{POSITION} & {2**33 - 1} AS {_TURN}")
    return iter(numbered.orderBy(_TURN, POSITION).drop(_TURN, POSITION).toLocalIterator())


def collect_sort_merge[Data: (DataFrame, RDD[Any])](data: Data, *keys: KeyLike) -> Iterator[Any]:
    """In key order, with ties going to the lower partition. Partitions that are not sorted come out sorted too."""
    check_data(data)
    if isinstance(data, RDD):
        return iter(sort(data, *keys).toLocalIterator())
    order = [column.order for column in resolve(data, to_keys(keys), ordered=True)]
    return iter(with_position(in_own_order(data)).orderBy(*order, POSITION).drop(POSITION).toLocalIterator())
