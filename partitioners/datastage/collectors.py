"""DataStage's collectors, which turn all partitions into one stream of rows on the driver.

Each is an iterator that runs Spark jobs as it is read. The driver holds one partition at a time: of the data itself
for `ordered` and `auto`, and of a sort that Spark does for the other two.
"""

from collections.abc import Iterator, Sequence
from itertools import count, repeat
from operator import itemgetter
from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame

from partitioners.datastage.link_sort import sort
from partitioners.order.key_spec import KeyLike, to_keys
from partitioners.strategies.base import check_data
from partitioners.strategies.facts import Ties
from partitioners.strategies.frames.columns import KeyColumn, resolve
from partitioners.strategies.frames.knowledge import facts_of
from partitioners.strategies.frames.positions import in_place, numbered
from partitioners.strategies.frames.real_order import in_real_order
from partitioners.strategies.frames.rows import Rows, Term
from partitioners.strategies.rdds.knowledge import safe_to_count


def collect_ordered[Data: (DataFrame, RDD[Any])](data: Data) -> Iterator[Any]:
    """All of partition 0, then all of partition 1, and so on. Files come by name."""
    check_data(data)
    if isinstance(data, RDD):
        return iter(data.toLocalIterator())
    facts = facts_of(data)
    if facts.placement.is_fixed:
        return iter(in_place(data).finished().toLocalIterator())
    if facts.order.is_flat or (facts.order.ties is Ties.ALL and facts.placement.method != "union"):
        return iter(data.toLocalIterator())
    return _in_order(*in_sequence(data))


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
    found = numbered(data)
    rows, names = found.rows.adding(found.index, found.partition)
    return _in_order(rows, list(map(Term, names)))


def collect_sort_merge[Data: (DataFrame, RDD[Any])](data: Data, *keys: KeyLike) -> Iterator[Any]:
    """In key order, with ties going to the lower partition. Partitions that are not sorted come out sorted too."""
    check_data(data)
    if isinstance(data, RDD):
        return iter(sort(data.mapPartitions(iter), *keys).toLocalIterator())  # which forgets an earlier sort's keys
    return _merged(data, resolve(data, to_keys(keys), ordered=True))


def _merged(frame: DataFrame, columns: Sequence[KeyColumn]) -> Iterator[Any]:
    rows, sequence = in_sequence(frame)
    rows, terms = rows.terms_for(columns)
    return _in_order(rows, [*terms, *sequence])


def in_sequence(frame: DataFrame) -> tuple[Rows, Sequence[Term]]:
    """With terms that put one partition after another. Where those are Spark's to choose, the real order stands in."""
    facts = facts_of(frame)
    if facts.placement.is_fixed or facts.placement.method == "union":
        found = numbered(frame)
        rows, names = found.rows.adding(found.partition, found.index)
        return rows, list(map(Term, names))
    rows = in_real_order(frame)
    rows, content = rows.with_content() if facts.order.ties else (rows, ())
    return rows, [*rows.order, *content]


def _in_order(rows: Rows, terms: Sequence[Term]) -> Iterator[Any]:
    return iter(rows.sorted_by(terms, is_total=True).finished().toLocalIterator())
