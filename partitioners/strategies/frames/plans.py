"""Reads from a DataFrame's plan what Spark has no call for: whether its rows come in a repeatable order.

It reads the text that `explain` prints, since that is there over Spark Connect too. Whatever it does not know counts
as a shuffle, which costs a sort and never a row.
"""

import re
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise

from pyspark.sql import DataFrame

from partitioners.order.key_spec import Key, quote_name
from partitioners.spark.internals import plans as spark_plans
from partitioners.strategies.frames.columns import HELPER

POSITION = f"{HELPER}position"  # a sort that ends in a column with this prefix leaves no ties
ONE_MATCH = f"{HELPER}one_match"  # a join on a column with this prefix is a broadcast, with one match a row at most

_LINE = re.compile(r"(?P<indent>(?:[: ]  )*(?:[+:]- )?)(?P<node>.*)")
_KEEPS_PARTITIONS = re.compile(
    rf"(Project|Filter|SubqueryAlias|View|ResolvedHint|Generate|Sample|CollectMetrics)\b"
    rf"|Window .*{HELPER}|Join .*{ONE_MATCH}"
)
_KEEPS_ORDER = re.compile(rf"{_KEEPS_PARTITIONS.pattern}|Union\b|Repartition \d+, false$|(Batch|Arrow)EvalPython\b")
_ORDERED_SOURCE = re.compile(
    r"(Range|LocalRelation|OneRowRelation|HiveTableRelation|LogicalRDD)\b"
    r"|Relation .*\] (?i:parquet|orc|csv|json|text|avro|xml|binaryFile)$"
)
_SORT = re.compile(r"Sort \[(?P<keys>.*)\], (?P<whole>true|false)")
_SORT_KEY = re.compile(r"(?P<attribute>(?P<name>[^#(]+)#\d+L?) (?P<way>ASC|DESC) NULLS (?P<nulls>FIRST|LAST)(, |$)")
_COUNTED = re.compile(r"RepartitionByExpression \[(?!.* NULLS ).*\], (\d+)$|Repartition (\d+), true$")


class Order(Enum):
    REPEATABLE = "the same on every run and retry"
    SORTED = "sorted by the user, who may have left ties"
    LOST = "as a shuffle or a database happened to deliver it"


@dataclass(frozen=True)
class Plan:
    order: Order
    sort_keys: tuple[Key, ...]  # where sorted by columns that are still there
    partitions: int | None  # where a step states it
    may_shuffle: bool


def read_plan(frame: DataFrame) -> Plan:
    # A line end that no branch follows is part of a name or a literal.
    text = re.sub(r"\n(?!(?:[: ]  )*[+:]- )", " ", spark_plans.analyzed_plan(frame).strip())
    lines = [_LINE.fullmatch(line) for line in text.split("\n")]
    nodes = _without_broadcast_sides([(len(line["indent"]) // 3, line["node"]) for line in lines if line])
    # A subquery, which may become a join, is printed two levels below its parent.
    nodes = [
        (depth, "Subquery" if index + 1 < len(nodes) and nodes[index + 1][0] > depth + 1 else node)
        for index, (depth, node) in enumerate(nodes)
    ]
    steps = [node for _, node in nodes]
    may_shuffle = any(below > depth and not _KEEPS_ORDER.match(node) for (depth, node), (below, _) in pairwise(nodes))
    top = next((index for index, step in enumerate(steps) if not _KEEPS_PARTITIONS.match(step)), 0)
    sort = _SORT.fullmatch(steps[top])
    if _is_repeatable(frame, nodes):
        return Plan(Order.REPEATABLE, (), _partitions(steps), may_shuffle)
    if any(_SORT.fullmatch(step) for step in _first_changes(steps)):
        return Plan(Order.SORTED, _sort_keys(sort["keys"], steps[:top]) if sort else (), _partitions(steps), True)
    return Plan(Order.LOST, (), _partitions(steps), may_shuffle)


def _without_broadcast_sides(nodes: list[tuple[int, str]]) -> list[tuple[int, str]]:
    kept: list[tuple[int, str]] = []
    last_at: dict[int, str] = {}
    skipped_depth: int | None = None
    for depth, node in nodes:
        if skipped_depth is not None and depth > skipped_depth:
            continue
        is_second_child = bool(kept) and kept[-1][0] >= depth
        parent = last_at.get(depth - 1, "")
        skipped_depth = depth if is_second_child and parent.startswith("Join") and ONE_MATCH in parent else None
        if skipped_depth is None:
            kept.append((depth, node))
            last_at[depth] = node
    return kept


def _first_changes(steps: list[str]) -> list[str]:
    """The step that last decided the order. A limit keeps that of the sort below it."""
    return [step for step in steps if not _KEEPS_ORDER.match(step) and not re.match("(Global|Local)Limit", step)][:1]


def _is_repeatable(frame: DataFrame, nodes: list[tuple[int, str]]) -> bool:
    settled_below: int | None = None
    has_rdds = False
    for depth, node in nodes:
        if settled_below is not None and depth > settled_below:
            continue
        sort = _SORT.fullmatch(node)
        settled_below = depth if sort and sort["keys"].rpartition(", ")[2].startswith(POSITION) else None
        if settled_below is None and not (_KEEPS_ORDER.match(node) or _ORDERED_SOURCE.match(node)):
            return False
        has_rdds |= node.startswith("LogicalRDD")
    return not has_rdds or spark_plans.rdds_of_frame_keep_order(frame)


def _sort_keys(text: str, steps_above: list[str]) -> tuple[Key, ...]:
    found = list(_SORT_KEY.finditer(text))
    if "".join(key[0] for key in found) != text:
        return ()
    for key in found:
        kept = re.compile(rf"(^Project \[|, ){re.escape(key['attribute'])}(, |\]$)")
        if any(step.startswith("Project") and not kept.search(step) for step in steps_above):
            return ()
    return tuple(Key(quote_name(key["name"]), key["way"] == "DESC", key["nulls"] == "FIRST") for key in found)


def _partitions(steps: list[str]) -> int | None:
    for step in steps:
        if counted := _COUNTED.match(step):
            return int(counted[1] or counted[2])
        sort = _SORT.fullmatch(step)
        if not (_KEEPS_PARTITIONS.match(step) or (sort and sort["whole"] == "false")):
            return None
    return None
