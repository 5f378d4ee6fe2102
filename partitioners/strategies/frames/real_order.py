"""Brings out a DataFrame's real order as columns, so that no step depends on how Spark happens to deliver rows.

The columns are made where the order arises, at a source or a sort. The steps above that are then built again to carry
them. Those that no later step uses cost nothing, as Spark prunes them.
"""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from partitioners.errors import UsageError
from partitioners.order.key_spec import Key
from partitioners.spark.internals import calls
from partitioners.spark.internals.nodes import Kind, Node
from partitioners.spark.internals.plans import plan_of
from partitioners.strategies.facts import Ties
from partitioners.strategies.frames.columns import HELPER, helper, resolve
from partitioners.strategies.frames.file_order import in_file_order
from partitioners.strategies.frames.knowledge import Passes, Placed, Stated, builds_on_child, facts_at
from partitioners.strategies.frames.placement import Routed, route_column
from partitioners.strategies.frames.rows import ROW_ID, Rows, Term, distinct_terms

_MOVING = (Kind.TOTAL_SORT, Kind.LIMIT, Kind.COALESCE)


def in_real_order(frame: DataFrame, wants_route: bool = False) -> Rows:
    """The frame with columns that sort its rows into their real order. There are none if it has no such order.

    With `wants_route`, the rows also get the column that a strategy placed them by, where that takes no shuffle.
    """
    return _ordered(plan_of(frame), wants_route)


def with_tie_break(frame: DataFrame) -> tuple[DataFrame, tuple[Key, ...], tuple[str, ...]]:
    """The frame with its real order as keys, which are none if it has no such order, and the columns to drop after."""
    rows = in_real_order(frame)
    return rows.frame, tuple(Key(term.sql, term.descending, term.nulls_first) for term in rows.order), rows.helpers


def _ordered(node: Node, wants_route: bool = False) -> Rows:
    above: list[Node] = []
    while (rows := _as_it_stands(node, wants_route and not any(isinstance(n.mark, Placed) for n in above))) is None:
        above.append(node)
        node = node.children[0]
    last_shuffle = next((step for step in above if isinstance(step.mark, Placed)), None)
    for step in reversed(above):
        route = step.mark.route if wants_route and step is last_shuffle else None
        if route and route.startswith(HELPER) and route.isidentifier():
            rows = replace(_ordered_after(step, rows), route=route)
        elif route:
            # The old shuffle stays for the columns that name it. Spark drops the first of two in a row.
            rows, route = route_column(rows, route)
            rows = replace(Routed(_ordered_after(step, rows), route, step.mark.placement).shuffled(), route=route)
        else:
            rows = _ordered_after(step, rows)
    return rows


def _as_it_stands(node: Node, wants_route: bool) -> Rows | None:
    """None where the order has to come from the node's child."""
    facts = facts_at(node)
    order = facts.order
    if isinstance(node.mark, Stated):
        return Rows(node.frame, (), node.mark.order, node.mark.route)
    if order.is_flat:
        return Rows(node.frame).then_by(ROW_ID)
    if order.ties is Ties.ALL:
        may_have_route = wants_route and facts.placement.is_fixed and _keeps_partitions(node) and not node.is_cached
        return None if may_have_route else Rows(node.frame)
    ties_are_in_place = order.is_in_place and not order.is_shuffled and facts.placement.keeps_together(order.keys)
    if ties_are_in_place and order.ties is Ties.NONE and node.is_cached:
        rows, terms = Rows(node.frame).terms_for(resolve(node.frame, order.keys) if order.keys else [])
        return replace(rows, order=terms).then_by(ROW_ID)
    if builds_on_child(node):
        return None
    return in_file_order(node) if node.kind is Kind.FILES else _of_union(node)


def _keeps_partitions(node: Node) -> bool:
    return builds_on_child(node) and (node.mark is not None or node.kind in (Kind.MAP, Kind.FILTER, Kind.EXPAND))


def _ordered_after(step: Node, rows: Rows) -> Rows:
    if step.mark is None and step.kind in (Kind.SORT, Kind.TOTAL_SORT):
        rows = _with_sort_terms(step, rows)
    if rows.route and (step.kind in _MOVING or isinstance(step.mark, Placed) or step.mark is Passes.DETOUR):
        rows = replace(rows, route=None)
    rows = carried_through(step, rows)
    # Right after the step, the rows that it made of one row stand together and in their order.
    is_expanded = step.kind is Kind.EXPAND and facts_at(step).order.ties is Ties.NONE
    return rows.then_by(ROW_ID) if is_expanded else rows


def _with_sort_terms(sort: Node, rows: Rows) -> Rows:
    names = [each.name if each.name and "${" not in each.name else None for each in sort.expressions]
    try:
        rows, added = rows.adding(
            *(each.column for each, name in zip(sort.expressions, names, strict=True) if not name)
        )
        rows.frame.schema  # noqa: B018
    except AnalysisException:
        raise UsageError(
            "This step follows the frame's sort, which is by a column that the frame no longer had. "
            "Sort first, and drop the column afterwards."
        ) from None
    spare = iter(added)
    terms = [
        Term(name or next(spare), each.descending, each.nulls_first)
        for each, name in zip(sort.expressions, names, strict=True)
    ]
    return replace(rows, order=distinct_terms([*terms, *rows.order]))


def carried_through(step: Node, rows: Rows) -> Rows:
    """The step, built again on `rows`, which stand for its first child."""
    if step.hides:
        return replace(rows, helpers=(*rows.helpers, *step.hides))
    if rows.route and not step.shows_partitioning:
        rows = replace(rows, route=None)
    needed = dict.fromkeys([*(term.column for term in rows.order), *filter(None, [rows.route])])
    names = {name: name if name in rows.helpers else step.renamed(name) for name in needed}
    lost = [name for name, new in names.items() if new is None or "${" in new]
    rows, copies = rows.adding(*(Term(name).sql for name in lost))
    kept = {name: str(new) for name, new in names.items()} | dict(zip(lost, copies, strict=True))
    order = tuple(term._replace(column=kept[term.column]) for term in rows.order)
    return Rows(step.over([rows.frame], rows.helpers), rows.helpers, order, rows.route and kept[rows.route])


def _of_union(union: Node) -> Rows:
    """The first input's rows come first. Inputs share a column where their terms are alike, and else hold nulls."""
    inputs = [_ordered(child) for child in union.children]
    slots = [
        {
            (place, *term[1:], rows.frame.schema[term.column].dataType.json()): term
            for place, term in enumerate(rows.order)
        }
        for rows in inputs
    ]
    shared = sorted({slot for each in slots for slot in each})
    values = [
        [str(number), *(own[slot].sql if slot in own else "NULL" for slot in shared)]
        for number, own in enumerate(slots)
    ]
    rows = united(union, inputs, values)
    terms = (Term(name, slot[1], slot[2]) for name, slot in zip(rows.helpers[1:], shared, strict=True))
    return replace(rows, order=(Term(rows.helpers[0]), *terms))


def united(union: Node, inputs: Sequence[Rows], values: Sequence[Sequence[str]]) -> Rows:
    """The union of `inputs`, whose helpers are then the SQL `values` of each."""
    names = tuple(helper() for _ in values[0])
    frames = [
        rows.on(calls.with_columns(rows.frame, *map("{} AS {}".format, own, names, strict=True))).finished()
        for rows, own in zip(inputs, values, strict=True)
    ]
    return Rows(union.over(frames, names), names)
