"""A lookup on DataFrames: a broadcast join that keeps the stream's partitions and order."""

from collections.abc import Callable, Sequence
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from partitioners.datastage.windows import firsts
from partitioners.order.key_spec import Key, split_name
from partitioners.spark.internals import calls, plans
from partitioners.spark.internals.nodes import Kind, Node
from partitioners.strategies.facts import Ties
from partitioners.strategies.frames.columns import (
    KeyColumn,
    check_new_names,
    common_keys,
    failure_sql,
    helper,
    known_keys,
    resolve,
    text_sql,
)
from partitioners.strategies.frames.knowledge import Passes, builds_on_child, facts_at, facts_of
from partitioners.strategies.frames.positions import ONE_TASK_NBYTES
from partitioners.strategies.frames.real_order import in_real_order
from partitioners.strategies.frames.rows import ROW_ID, Rows, Term

NO_MATCH = ". Add it to the reference, or set no_match to 'continue', 'drop' or 'reject'."
NO_FIRST = (
    " is in the reference more than once, in different rows with no order, so none is the first. "
    "Sort the reference with link_sort and a tie_break, or ask for matches='all'."
)
_UNKNOWN_NBYTES = 2**62


def look_up_in_frame(
    frame: DataFrame, reference: DataFrame, own: Sequence[Key], theirs: Sequence[Key], no_match: str, first: bool
) -> tuple[DataFrame, Callable[[], DataFrame]]:
    """The rows, and a function that gives the rejects."""
    sought, offered = resolve(frame, own), resolve(reference, theirs)
    common_keys([sought, offered])
    paths = [column.path or split_name(str(column.key.column)) for column in offered]
    key_names = [path[0] for path in paths if len(path) == 1]
    added = [name for name in reference.columns if name not in key_names]
    check_new_names(frame, *added)
    reference = _one_copy(plans.plan_of(reference))
    facts = facts_of(reference)
    is_unique = facts.is_unique_in(known_keys(offered))
    table, names, matches = _table(reference, offered, key_names, first, is_unique)

    stream, spare = Rows(frame).adding(*(column.folded for column in sought if not column.sql))
    values = [column.sql or spare.pop(0) for column in sought]
    can_be_null = [_is_nullable(frame, a) and _is_nullable(reference, b) for a, b in zip(sought, offered, strict=True)]
    if all(can_be_null):
        table, (marker,) = table.adding("true")
    else:
        marker = names[can_be_null.index(False)]
    if facts_of(frame).order.needs_its_sort:
        # Spark drops a sort below a join, unless something between them depends on the order.
        stream = stream.on(stream.frame.where(f"{ROW_ID} >= 0")).marked(Passes.LOOKUP)
    is_one_integer = len(sought) == 1 and all(isinstance(each[0].kind, T.IntegralType) for each in (sought, offered))
    condition = " AND ".join(map(partial(_equal, is_one_integer), values, names, can_be_null, strict=True))
    passes = Passes.UNORDERED_LOOKUP if matches and facts.order.ties else Passes.LOOKUP
    joined = calls.broadcast_join(stream.frame, table.frame, condition, "left")
    every = rows = Rows(joined, (*stream.helpers, *table.helpers)).marked(passes)
    if no_match == "fail":
        failure = failure_sql(text_sql("The lookup found no key "), f"struct({', '.join(values)})", text_sql(NO_MATCH))
        rows = rows.on(joined.where(f"{marker} IS NOT NULL OR isnull({failure})")).marked(Passes.LOOKUP)
    elif no_match != "continue":
        rows = rows.on(joined.where(f"{marker} IS NOT NULL"))
    if matches:
        rows = Rows(calls.with_columns(rows.frame, f"inline_outer({matches[0]})"), (*rows.helpers, matches[1]))

    def rejects() -> DataFrame:
        if no_match != "reject":
            return frame.limit(0)
        return joined.where(f"{marker} IS NULL").drop(*every.helpers, *([] if matches else added))

    return rows.finished(), rejects


def _one_copy(node: Node) -> DataFrame:
    """The frame with one of the copies that `Entire` has made of its rows."""
    above = []
    while facts_at(node).placement.method == "union" and builds_on_child(node):
        above.append(node)
        node = node.children[0]
    if facts_at(node).placement.method == "entire":
        return node.frame.where("spark_partition_id() = 0")
    inputs = list(map(_one_copy, node.children)) if node.kind is Kind.UNION else []
    if all(frame is child.frame for frame, child in zip(inputs, node.children if inputs else [], strict=True)):
        return [*above, node][0].frame
    frame = node.over(inputs, ())
    for step in reversed(above):
        frame = frame.drop(*step.hides) if step.hides else step.over([frame], ())
    return frame


def _table(
    reference: DataFrame, keys: Sequence[KeyColumn], key_names: Sequence[str], first: bool, is_unique: bool
) -> tuple[Rows, list[str], tuple[str, str] | None]:
    """One row for each key, and the names of its keys. For all matches, also the column that lists them.

    The last name is that of a field which the list's structs have for their own order.
    """
    ties = facts_of(reference).order.ties
    rows = Rows(reference) if is_unique else in_real_order(reference)
    rows, names = rows.adding(*(column.sql or column.folded for column in keys))
    # The order may be by a key, whose own column goes.
    rows, copies = rows.adding(*(term.sql for term in rows.order if term.column in key_names))
    order = [term._replace(column=copies.pop(0)) if term.column in key_names else term for term in rows.order]
    rows = rows.on(calls.dropped(rows.frame, *key_names))
    if is_unique:
        return rows, names, None
    rows, content = rows.with_content() if ties is not Ties.NONE else (rows, ())
    if (
        nbytes := plans.plan_of(reference).source_nbytes
    ) is not None and not ONE_TASK_NBYTES < nbytes < _UNKNOWN_NBYTES:
        rows = rows.on(rows.frame.coalesce(1))  # one task does without a shuffle
    listed = ", ".join(names)
    ranking = (order or [Term(names[0])]) if first else [*order, *content]
    window = f"PARTITION BY {listed} ORDER BY {', '.join(map(str, ranking))}"
    if first:
        return firsts(rows, window, list(map(Term, names)), content[0] if content else None, NO_FIRST), names, None
    rest, (rank, matches) = ", ".join(rows.helpers), (helper(), helper())
    ranked = calls.with_columns(rows.frame, f"row_number() OVER ({window}) AS {rank}")
    structs = f"array_sort(collect_list(struct(* EXCEPT ({rest}))), (a, b) -> a.{rank} - b.{rank}) AS {matches}"
    return Rows(calls.aggregated(ranked, names, structs), (*names, matches)), names, (matches, rank)


def _is_nullable(frame: DataFrame, column: KeyColumn) -> bool:
    return not column.name or frame.schema[column.name].nullable


def _equal(is_one_integer: bool, own: str, theirs: str, can_be_null: bool) -> str:
    if not can_be_null:
        return f"{own} = {theirs}"
    if not is_one_integer:
        return f"{own} <=> {theirs}"
    # Spark's quickest hash table takes one integer, and `<=>` would add a flag to it.
    return f"coalesce({own}, 0) = coalesce({theirs}, 0) AND INT(isnull({own})) + INT(isnull({theirs})) != 1"
