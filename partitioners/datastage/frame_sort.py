"""Sorts a DataFrame's partitions, and picks or marks one row of each key on the way."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from partitioners.datastage.sorting import Sorting, gathering, no_order, unsettled_tie
from partitioners.datastage.windows import firsts, grouped
from partitioners.errors import UsageError
from partitioners.order.key_spec import Key, quote_name
from partitioners.spark.internals import calls
from partitioners.strategies.base import Strategy
from partitioners.strategies.facts import Facts, Order, Placement, Ties, follows_ranges, settle
from partitioners.strategies.frames.columns import (
    POSITION,
    KeyColumn,
    check_new_names,
    collation_of,
    known_keys,
    resolve,
)
from partitioners.strategies.frames.knowledge import Stated, facts_of, may_skip_hash, sorted_placement
from partitioners.strategies.frames.placement import hashes_as_it_groups
from partitioners.strategies.frames.positions import default_partitions, with_fixed_partitions
from partitioners.strategies.frames.real_order import in_real_order
from partitioners.strategies.frames.rows import Rows, Term, distinct_terms
from partitioners.strategies.keyed import Hash, Modulus
from partitioners.strategies.keyless import Same
from partitioners.strategies.ranges import Range


def sort_frame(frame: DataFrame, sorting: Sorting, strategy: Strategy | None) -> DataFrame:
    columns = resolve(frame, sorting.keys, ordered=True)
    tie_columns = resolve(frame, sorting.ties, ordered=True) if sorting.ties else []
    if sorting.flag:
        check_new_names(frame, sorting.flag)
    if not (sorting.stable or sorting.groups):
        rows, terms = Rows((strategy or Same())(frame)).terms_for([*columns, *tie_columns])
        return rows.sorted_by(terms).finished()
    keys, facts = known_keys(columns), facts_of(frame)
    if sorting.keep and facts.is_unique_in(keys) and not sorting.flag:
        return sort_frame(frame, replace(sorting, keep=None), strategy)
    if sorting.keep and strategy and strategy != Same() and not _placement_by(strategy, frame).keeps_together(keys):
        # The strategy would part a key's rows, so the one to keep is picked before it.
        picked = sort_frame(frame, replace(sorting, flag=None), None)
        return sort_frame(picked, replace(sorting, keep=None), strategy)
    is_dealt = bool(strategy and strategy.by_position)
    if strategy and is_dealt:
        frame, strategy = strategy(frame), Same()
        facts = facts_of(frame)  # dealing rows that a strategy has shuffled ends their order

    has_position = bool(tie_columns) and str(sorting.ties[-1].column).startswith(POSITION)
    ranking = known_keys([*columns, *tie_columns]) or keys
    ties = Ties.NONE if has_position or facts.is_unique_in(ranking) else facts.order.ties
    are_ties_alike = bool(ties) and _are_all_columns(frame, ranking)
    needs_winner = sorting.stable and bool(ties) and not are_ties_alike
    if needs_winner and sorting.groups and ties is Ties.ALL and not tie_columns:
        raise UsageError(no_order(sorting))

    rows, placement, is_hashed = _placed(frame, columns, sorting, strategy, not has_position, is_dealt)
    rows, terms = rows.terms_for([*columns, *tie_columns])
    groups, order = distinct_terms(terms[: len(columns)]), distinct_terms([*terms, *rows.order])
    within = order[len(groups) :]
    if sorting.keep and needs_winner and not within:
        raise UsageError(no_order(sorting))
    rows, content = rows.with_content() if ties or (sorting.groups and not within) else (rows, ())
    if sorting.groups:
        is_checked = bool(sorting.keep) and needs_winner
        ranked = within if is_checked else (*within, *content)
        ranked = tuple(term.reversed() for term in ranked) if sorting.keep == "last" else ranked
        rows, window = grouped(rows, groups, ranked, placement, is_hashed)
        rows = _picked_and_marked(rows, window, groups, content[0] if is_checked else None, sorting)
    # A window has sorted its groups in ascending order.
    if not sorting.groups or groups != tuple(Term(term.column) for term in groups):
        rows = rows.sorted_by(groups if sorting.keep else [*order, *content])

    is_one_a_key = bool(sorting.keep) and (strategy != Same() or placement.keeps_together(keys))
    earlier = facts.order.keys if len(ranking) == len(terms) and not has_position else ()
    sorted_by = tuple(dict.fromkeys([*ranking, *earlier]))
    stays_total = facts.order.is_total and placement == facts.placement and facts.order.keys[: len(keys)] == keys
    is_total = bool(keys) and (follows_ranges(placement, sorted_by) or stays_total)
    stated = Order(Ties.NONE if is_one_a_key else min(ties, Ties.SOME), sorted_by, is_total, True, needs_its_sort=True)
    unique = keys if is_one_a_key and keys else None if placement.method == "entire" else facts.unique
    has_shuffles = facts.has_shuffles or strategy is not None or sorting.groups
    known = Stated(Facts(placement, stated, unique, has_shuffles), groups if is_one_a_key else order, rows.route)
    return rows.marked(known).finished()


def _picked_and_marked(rows: Rows, window: str, groups: Sequence[Term], content: Term | None, sorting: Sorting) -> Rows:
    if sorting.keep:
        rows = firsts(rows, window, groups, content, unsettled_tie(sorting))
    if not sorting.flag:
        return rows
    # Only a key's first row gets the default. `row_number` would start an aggregate for each key.
    is_first = "1" if sorting.keep else f"lag(0, 1, 1) OVER ({window})"
    return rows.on(calls.with_column(rows.frame, sorting.flag, is_first))


def _placement_by(strategy: Strategy, frame: DataFrame) -> Placement:
    placing = strategy.placing_keys
    return strategy.placement(known_keys(resolve(frame, placing)) if placing else ())


def _are_all_columns(frame: DataFrame, keys: Sequence[Key]) -> bool:
    """Rows that are equal in them are then the same row, so none needs to come first."""
    return settle(keys, [Key(quote_name(name)) for name in frame.columns]) and not collation_of(frame.schema)


def _placed(
    frame: DataFrame,
    columns: Sequence[KeyColumn],
    sorting: Sorting,
    strategy: Strategy | None,
    follows_order: bool,
    is_dealt: bool,
) -> tuple[Rows, Placement, bool]:
    """The rows in their partitions, and whether a hash shuffle that Spark understands has just put them there."""
    facts, keys = facts_of(frame), known_keys(columns)
    by_spark_ranges = False
    if strategy is None and sorting.groups:
        count = facts.placement.partitions if facts.placement.is_fixed else None
        strategy = gathering(facts, keys, sorting.keys, count or default_partitions(frame))
        # After `orderBy` the cuts are Spark's anyway, and leaving them to it runs no job now.
        by_spark_ranges = isinstance(strategy, Range) and not count and all(map(hashes_as_it_groups, columns))
    elif isinstance(strategy, (Hash, Modulus)) and _placement_by(strategy, frame) == facts.placement:
        strategy = Same() if facts.placement.keys else strategy
    elif strategy == Same() and sorting.groups:
        frame = with_fixed_partitions(frame)
    stays = strategy in (None, Same())
    placement = facts_of(frame).placement
    wants_route = stays and (sorting.groups or is_dealt) and not _hash_serves(placement, columns)
    rows = in_real_order(frame, wants_route) if follows_order else Rows(frame)
    if strategy is None or stays:
        return rows, sorted_placement(placement), False
    rows = replace(rows, route=None)
    if by_spark_ranges:
        moved = rows.frame.repartitionByRange(*(column.order for column in columns))
        return rows.on(moved), Placement("range", keys), True
    if isinstance(strategy, Hash) and not may_skip_hash(frame, strategy.partitions):
        hashing = resolve(frame, strategy.keys)
        placement = replace(strategy.placement(known_keys(hashing)), is_seen_by_spark=True)
        if _hash_serves(placement, columns) if sorting.groups else all(map(hashes_as_it_groups, hashing)):
            return (
                rows.on(calls.hashed(rows.frame, strategy.partitions, *(str(key.sql) for key in hashing))),
                placement,
                True,
            )
    routed = strategy.route_frame(rows.frame)
    own = replace(rows, frame=routed.rows.frame, helpers=(*rows.helpers, *routed.rows.helpers))
    return replace(routed, rows=own).shuffled_with_route(), routed.placement, False


def _hash_serves(placement: Placement, columns: Sequence[KeyColumn]) -> bool:
    """Whether hashing by the placement's keys gives a window over these columns what it needs."""
    plain = {Key(quote_name(str(column.name))) for column in columns if hashes_as_it_groups(column)}
    return placement.is_seen_by_spark and bool(placement.keys) and plain.issuperset(placement.keys)
