"""Sorts an RDD's partitions, and compares each element with the one beside it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, groupby, pairwise, repeat
from operator import itemgetter, ne
from typing import Any

from pyspark import RDD

from partitioners.datastage.sorting import Sorting, gathering, no_order, unsettled_tie
from partitioners.errors import DataError, UsageError
from partitioners.order.key_spec import Key
from partitioners.strategies.base import Strategy
from partitioners.strategies.facts import Facts, Order, Ties, follows_ranges, settle
from partitioners.strategies.keyless import Same
from partitioners.strategies.rdds import batches
from partitioners.strategies.rdds.knowledge import rdd_facts, stated
from partitioners.strategies.rdds.value_order import order_of, sorted_rows
from partitioners.strategies.rdds.values import canonical, element, identities, rdd_keys, shown, values_of
from partitioners.units import MIB

_BATCH_NBYTES = MIB // 4


def sort_rdd(rdd: RDD[Any], sorting: Sorting, strategy: Strategy | None) -> RDD[Any]:
    keys, ties, facts = rdd_keys(sorting.keys), rdd_keys(sorting.ties) if sorting.ties else (), rdd_facts(rdd)
    if sorting.keep and facts.is_unique_in(keys) and not sorting.flag:
        return sort_rdd(rdd, replace(sorting, keep=None), strategy)
    if sorting.keep and strategy and strategy != Same() and not strategy.rdd_placement.keeps_together(keys):
        # The strategy would part a key's rows, so the one to keep is picked before it.
        picked = sort_rdd(rdd, replace(sorting, flag=None), None)
        return sort_rdd(picked, replace(sorting, keep=None), strategy)
    ranking = tuple(dict.fromkeys([*keys, *ties, *facts.order.keys]))
    is_settled = not facts.order.ties or facts.is_unique_in(ranking) or settle(ranking, [Key(element)])
    if sorting.groups and sorting.stable and not is_settled:
        has_no_order = settle(keys, ranking) if sorting.keep else facts.order.ties is Ties.ALL and not ties
        if has_no_order:
            raise UsageError(no_order(sorting))
    if strategy is None and sorting.groups:
        strategy = gathering(facts, keys, keys, max(1, rdd.getNumPartitions()))
    placed = (strategy or Same())(rdd)
    is_sorted = placed is rdd and facts.order.keys[: len(ranking)] == ranking

    def sort_partition(rows: Iterable[Any]) -> Iterator[Any]:
        rows = iter(rows) if is_sorted else sorted_rows(ranking, rows)
        if sorting.keep and sorting.stable and not is_settled:
            rows = _clear_winners(keys, ranking, sorting, rows)
        elif sorting.keep:
            rows = one_of_each_run(keys, sorting.keep, rows)
        return flagged(keys, rows) if sorting.flag else rows

    def known() -> Facts:
        placement = rdd_facts(placed).placement
        is_one_a_key = bool(sorting.keep) and (strategy != Same() or placement.keeps_together(keys))
        has_no_ties = is_settled or is_one_a_key
        stays_total = placed is rdd and facts.order.is_total and facts.order.keys[: len(keys)] == keys
        is_total = follows_ranges(placement, ranking) or stays_total
        order = Order(
            Ties.NONE if has_no_ties else Ties.SOME, ranking, is_total, has_no_ties or facts.order.is_in_place
        )
        if sorting.flag:  # the elements are now pairs, which have other keys
            return Facts(replace(placement, keys=()), replace(order, keys=(), is_total=False))
        return Facts(placement, order, keys if is_one_a_key else rdd_facts(placed).unique)

    return stated(placed.mapPartitions(sort_partition, preservesPartitioning=not sorting.flag), known)


def one_of_each_run(keys: Sequence[Key], keep: str, rows: Iterable[Any]) -> Iterator[Any]:
    if keep == "first":
        return chain.from_iterable(compress(batch, changes) for batch, changes in _changes(keys, rows))
    marked = chain(flagged(keys, rows), repeat((None, 1), 1))
    return (row for (row, _), (_, next_differs) in pairwise(marked) if next_differs)


def flagged(keys: Sequence[Key], rows: Iterable[Any]) -> Iterator[tuple[Any, int]]:
    return chain.from_iterable(zip(batch, map(int, changes), strict=True) for batch, changes in _changes(keys, rows))


def checked_order(keys: Sequence[Key], rows: Iterable[Any]) -> Iterator[Any]:
    before: list[Any] = []
    for batch in batches.cut(rows, _BATCH_NBYTES):
        run = before + batch
        if order_of(keys, [values_of(key, run) for key in keys]) != list(range(len(run))):
            pairs = (list(pair) for pair in pairwise(run))
            first, second = next(pair for pair in pairs if order_of(keys, [values_of(key, pair) for key in keys])[0])
            raise DataError(broken_order(keys).format(shown(keys, second), shown(keys, first)))
        yield from batch
        before = batch[-1:]


def broken_order(keys: Sequence[Key]) -> str:
    """With a place for a row's keys, and one for those before them."""
    names = ", ".join(map(str, keys)).replace("{", "(").replace("}", ")")
    return f"The rows are declared to be sorted by {names}, but {{}} comes after {{}}. Sort them, with link_sort."


def _changes(keys: Sequence[Key], rows: Iterable[Any]) -> Iterator[tuple[list[Any], Iterable[bool]]]:
    previous: object = None
    for batch in batches.cut(rows, _BATCH_NBYTES):
        found = identities(keys, batch)
        yield batch, map(ne, found, [previous, *found], strict=False)
        previous = found[-1]


def _clear_winners(keys: Sequence[Key], ranking: Sequence[Key], sorting: Sorting, rows: Iterable[Any]) -> Iterator[Any]:
    """For rows whose ties stand in no real order."""
    ranked = (
        zip(identities(keys, batch), identities(ranking, batch), batch, strict=True)
        for batch in batches.cut(rows, _BATCH_NBYTES)
    )
    for _, group in groupby(chain.from_iterable(ranked), itemgetter(0)):
        for _, tied in groupby(group, itemgetter(1)):
            winner = next(tied)[2]
            is_clear = all(canonical(row) == canonical(winner) for _, _, row in tied)  # noqa: B031
            if sorting.keep == "first":
                break
        if not is_clear:
            raise DataError(f"The key {shown(keys, winner)}{unsettled_tie(sorting)}")
        yield winner
