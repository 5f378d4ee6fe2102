"""The steps that compare each row with the one beside it: remove duplicates, key change, and a declared order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pyspark import RDD
from pyspark.sql import DataFrame

from partitioners.datastage.link_sort import sorted_as
from partitioners.datastage.rdd_sort import broken_order, checked_order, flagged, one_of_each_run
from partitioners.datastage.sorting import Sorting, TieBreak, tie_keys
from partitioners.datastage.windows import grouped
from partitioners.errors import UsageError
from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.spark.internals import calls
from partitioners.strategies.base import Strategy, check_data
from partitioners.strategies.facts import Facts, Order, Placement, Ties
from partitioners.strategies.frames.columns import check_new_names, failure_sql, known_keys, resolve, text_sql
from partitioners.strategies.frames.knowledge import Stated, facts_of
from partitioners.strategies.frames.placement import Routed
from partitioners.strategies.frames.positions import with_fixed_partitions
from partitioners.strategies.frames.real_order import in_real_order
from partitioners.strategies.frames.rows import ROW_ID, Rows, Term, distinct_terms
from partitioners.strategies.keyless import Same
from partitioners.strategies.rdds.knowledge import rdd_facts, stated
from partitioners.strategies.rdds.values import rdd_keys

_NO_NEIGHBOURS = (
    "This step compares each row with the one beside it, and these rows have no known order, as after a join, a "
    "shuffle of Spark's or a database query. Sort them first: P.link_sort(data, 'id', tie_break='updated_at'). If "
    "the source is sorted, say so: P.declare_order(data, 'id', 'updated_at')."
)


def remove_duplicates[Data: (DataFrame, RDD[Any])](
    data: Data,
    *keys: KeyLike,
    keep: Literal["first", "last"] = "first",
    partitioning: Strategy | None = None,
    tie_break: TieBreak = (),
) -> Data:
    """Keeps one row of each key in the whole data, and sorts each partition by the keys. Nulls are equal.

    The first and the last go by `tie_break`, and then by the data's real order. Rows are hashed if equal keys may be
    apart. `partitioning=Same()` with no `tie_break` moves and sorts nothing, and drops only adjacent rows.
    """
    check_data(data)
    if keep not in ("first", "last"):
        raise UsageError(f"`keep` is 'first' or 'last', not {keep!r}.")
    specs, ties = to_keys(keys), tie_keys(tie_break)
    leading = _leading(data, specs)
    if partitioning != Same() or ties or leading:
        return sorted_as(data, Sorting(leading or specs, ties, keep=keep), partitioning)
    if isinstance(data, RDD):
        facts = _with_neighbours(rdd_facts(data), Ties.NONE)
        kept = data.mapPartitions(partial(one_of_each_run, rdd_keys(specs), keep), preservesPartitioning=True)
        return stated(kept, lambda: facts)
    _with_neighbours(facts_of(data), Ties.NONE)
    rows, differs, known = _beside(data, specs, "lag" if keep == "first" else "lead")
    rows, (is_kept,) = rows.adding(differs)
    return rows.on(rows.frame.where(is_kept)).marked(known).finished()


def key_change[Data: (DataFrame, RDD[Any])](data: Data, *keys: KeyLike, name: str = "keyChange") -> Data:
    """Adds a column that is 1 where a row's keys differ from those before it in its partition, and else 0.

    Rows keep their order. After a total sort by these keys and more, each key's rows are first moved to one
    partition. An RDD becomes pairs of an element and that flag.
    """
    check_data(data)
    specs = to_keys(keys)
    facts = _with_neighbours(rdd_facts(data) if isinstance(data, RDD) else facts_of(data), Ties.SOME)
    if leading := _leading(data, specs):
        return sorted_as(data, Sorting(leading, flag=name), None if facts.order.is_total else Same())
    if isinstance(data, RDD):
        return data.mapPartitions(partial(flagged, rdd_keys(specs)))
    check_new_names(data, name)
    rows, differs, known = _beside(data, specs, "lag")
    return rows.on(calls.with_column(rows.frame, name, f"INT({differs})")).marked(known).finished()


def declare_order[Data: (DataFrame, RDD[Any])](data: Data, *keys: KeyLike) -> Data:
    """States that each partition arrives sorted by the keys, as from a query with `ORDER BY`, or each file does.

    Later steps follow that order. The job fails at the first row that breaks it. Rows that are equal in all the keys
    have an order only if they had one before, as in a file.
    """
    check_data(data)
    if isinstance(data, RDD):
        specs, facts = rdd_keys(to_keys(keys)), rdd_facts(data)
        order = Order(min(facts.order.ties, Ties.SOME), specs, is_in_place=facts.order.is_in_place)
        checked = data.mapPartitions(partial(checked_order, specs), preservesPartitioning=True)
        return stated(checked, lambda: replace(facts, order=order))
    return _declared(data, to_keys(keys))


def _declared(data: DataFrame, keys: Sequence[Key]) -> DataFrame:
    columns, facts = resolve(data, keys, ordered=True), facts_of(data)
    has_order = facts.order.ties is Ties.NONE
    if has_order:
        data = with_fixed_partitions(data)
    rows = in_real_order(data, wants_route=True) if has_order else Rows(data).then_by(ROW_ID)
    placement = facts_of(data).placement
    if not placement.is_fixed:
        placement = Placement("source", (), 1, True)
        rows = Routed(rows, "0", placement).shuffled()
    rows, terms = rows.terms_for(columns)
    rows, window = grouped(rows, (), rows.order, placement)
    values = f"struct({', '.join(f'{term.sql} AS f{index}' for index, term in enumerate(terms))})"
    rows, (before,) = rows.adding(f"lag({values}) OVER ({window})")
    start, middle, end = map(text_sql, broken_order(keys).split("{}"))
    failure = failure_sql(start, values, middle, before, end)
    rows = rows.on(rows.frame.where(f"IF({_comes_before(terms, before)}, isnull({failure}), true)"))
    order = Order(min(facts.order.ties, Ties.SOME), known_keys(columns), False, has_order, needs_its_sort=True)
    real = distinct_terms([*terms, *rows.order]) if has_order else terms
    return rows.marked(Stated(Facts(placement, order, facts.unique), real, rows.route)).finished()


def _leading(data: DataFrame | RDD[Any], keys: Sequence[Key]) -> tuple[Key, ...]:
    """The keys in the directions that the data is sorted by them, or none."""
    if isinstance(data, RDD):
        return rdd_facts(data).order.leading(rdd_keys(keys))
    known = known_keys(resolve(data, keys, ordered=True))
    return facts_of(data).order.leading(known) if known else ()


def _with_neighbours(facts: Facts, most_ties: Ties) -> Facts:
    if facts.order.ties > most_ties:
        raise UsageError(_NO_NEIGHBOURS)
    return facts


def _beside(frame: DataFrame, keys: Sequence[Key], function: str) -> tuple[Rows, str, Stated]:
    """The rows ready for a window, SQL for whether a row's keys differ from its neighbour's, and the facts after it."""
    columns = resolve(frame, keys, ordered=True)
    before, frame = facts_of(frame), with_fixed_partitions(frame)
    placement = facts_of(frame).placement
    rows, terms = in_real_order(frame, wants_route=True).terms_for(columns)
    rows, content = rows.with_content() if before.order.ties else (rows, ())
    rows, window = grouped(rows, (), [*rows.order, *content], placement)
    values = f"struct({', '.join(term.sql for term in terms)})"
    is_total = before.order.is_total and (placement == before.placement or placement.partitions == 1)
    order = Order(before.order.ties, before.order.keys, is_total, is_in_place=True, needs_its_sort=True)
    known = Stated(Facts(placement, order, before.unique), rows.order, rows.route)
    return rows, f"NOT ({values} <=> {function}({values}) OVER ({window}))", known


def _comes_before(terms: Sequence[Term], other: str) -> str:
    """SQL for whether a row comes before the struct `other`, which is null for a partition's first row."""
    cases = []
    for index, term in enumerate(terms):
        own, theirs = term.sql, f"{other}.f{index}"
        is_before = f"{own} {'>' if term.descending else '<'} {theirs}"
        cases.append(
            f"WHEN NOT ({own} <=> {theirs}) THEN coalesce({is_before}, isnull({own if term.nulls_first else theirs}))"
        )
    return f"CASE WHEN {other} IS NULL THEN false {' '.join(cases)} ELSE false END"
