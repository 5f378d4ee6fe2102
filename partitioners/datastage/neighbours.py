"""The steps that compare each row with the one beside it: remove duplicates, and the key change column."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, pairwise, repeat
from operator import ne
from typing import Any, Literal

from pyspark import RDD
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from partitioners.errors import UsageError
from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.spark.internals import plans as spark_plans
from partitioners.strategies.base import check_data
from partitioners.strategies.frames.columns import HELPER, check_new_names, resolve
from partitioners.strategies.frames.frame_order import in_own_order, order_lost, with_position
from partitioners.strategies.frames.placement import ROUTE
from partitioners.strategies.frames.plans import POSITION
from partitioners.strategies.keyless import Same
from partitioners.strategies.rdds import batches
from partitioners.strategies.rdds.values import identities, rdd_keys
from partitioners.units import MIB

_KEPT = f"{HELPER}kept"


def remove_duplicates[Data: (DataFrame, RDD[Any])](
    data: Data, *keys: KeyLike, keep: Literal["first", "last"] = "first"
) -> Data:
    """Of each run of adjacent rows with equal keys in a partition, keeps one. Nulls are equal, and blanks count.

    The data must have an order, as from `link_sort`. A DataFrame's rows pass through a shuffle but keep their places.
    """
    check_data(data)
    if keep not in ("first", "last"):
        raise UsageError(f"`keep` is 'first' or 'last', not {keep!r}.")
    step = "Removing duplicates"
    if isinstance(data, RDD):
        pick = firsts_of_groups if keep == "first" else _lasts_of_groups
        return _ordered(data, step).mapPartitions(partial(pick, rdd_keys(to_keys(keys))), preservesPartitioning=True)
    placed, differs = _beside(data, to_keys(keys), step, -1 if keep == "first" else 1)
    return _finished(placed.select("*", differs.alias(_KEPT)).where(_KEPT)).drop(_KEPT)


def key_change[Data: (DataFrame, RDD[Any])](data: Data, *keys: KeyLike, name: str = "keyChange") -> Data:
    """Adds a column that is 1 where a row's keys differ from those before it in its partition, and else 0.

    An RDD becomes pairs of an element and that flag. The rest is as with `remove_duplicates`.
    """
    check_data(data)
    step = "The key change column"
    if isinstance(data, RDD):
        return _ordered(data, step).mapPartitions(partial(flagged, rdd_keys(to_keys(keys))))
    check_new_names(data, name)
    placed, differs = _beside(data, to_keys(keys), step, -1)
    return _finished(placed.select("*", differs.cast("int").alias(name)))


def firsts_of_groups(keys: Sequence[Key], rows: Iterable[Any]) -> Iterator[Any]:
    return chain.from_iterable(compress(batch, changes) for batch, changes in _changes(keys, rows))


def _lasts_of_groups(keys: Sequence[Key], rows: Iterable[Any]) -> Iterator[Any]:
    marked = chain(flagged(keys, rows), repeat((None, 1), 1))
    return (row for (row, _), (_, next_differs) in pairwise(marked) if next_differs)


def flagged(keys: Sequence[Key], rows: Iterable[Any]) -> Iterator[tuple[Any, int]]:
    return chain.from_iterable(zip(batch, map(int, changes), strict=True) for batch, changes in _changes(keys, rows))


def _changes(keys: Sequence[Key], rows: Iterable[Any]) -> Iterator[tuple[list[Any], Iterable[bool]]]:
    previous: object = None
    for batch in batches.cut(rows, MIB // 4):
        found = identities(keys, batch)
        yield batch, map(ne, found, [previous, *found], strict=False)
        previous = found[-1]


def _ordered(rdd: RDD[Any], step: str) -> RDD[Any]:
    if not spark_plans.rdd_keeps_order(rdd):
        raise UsageError(order_lost(step))
    return rdd


def _beside(frame: DataFrame, keys: Sequence[Key], step: str, offset: int) -> tuple[DataFrame, Column]:
    """The frame ready for a window, and whether a row's keys differ from those `offset` rows on."""
    key = F.struct(*(column.folded for column in resolve(frame, keys, ordered=True)))
    # Spark has no window over a partition as it stands, so each is sent to itself.
    placed = Same().route_frame(with_position(in_own_order(frame, step))).placed_with_route()
    neighbour = (F.lag if offset < 0 else F.lead)(key).over(Window.partitionBy(ROUTE).orderBy(POSITION))
    return placed, ~key.eqNullSafe(neighbour)


def _finished(frame: DataFrame) -> DataFrame:
    # The window's own sort serves for this one, which tells later steps that the order is repeatable.
    return frame.sortWithinPartitions(ROUTE, POSITION).drop(ROUTE, POSITION)
