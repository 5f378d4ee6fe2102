"""Works out the `Facts` of a DataFrame from its plan's objects, and from the marks that our steps leave there.

A step that is not understood has no facts. That may cost a shuffle or a refusal, and never a row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import takewhile

from pyspark.sql import DataFrame

from partitioners.order.key_spec import Key, quote_name, split_name
from partitioners.spark.internals.nodes import Expression, Kind, Node
from partitioners.spark.internals.plans import plan_of
from partitioners.strategies.facts import Facts, Order, Placement, Ties, follows_ranges
from partitioners.strategies.frames.rows import Term

_LISTED = Order(Ties.NONE, is_in_place=True, is_flat=True)
_SOURCES = (Kind.LIST, Kind.FILES, Kind.UNORDERED)


@dataclass(frozen=True)
class Stated:
    """Marks the result of a step that states all its facts. Its helper columns are still there."""

    facts: Facts
    order: tuple[Term, ...]
    route: str | None
    rank: str | None = None  # the column of each row's place in the whole


@dataclass(frozen=True)
class Placed:
    """Marks a shuffle of ours. Unlike Spark's, it keeps the real order for the steps that ask for it."""

    placement: Placement
    route: str | None = None  # SQL for each row's partition
    is_strategy: bool = True  # or else a step has only settled the partitions that it found


@dataclass(frozen=True)
class ByContent:
    """Marks a sort that only makes the rows' sequence repeatable. It ends the real order, as equal rows may swap."""

    placement: Placement


class Passes(Enum):
    """Marks a step that the rows of its first child pass through, with their partitions and their real order."""

    LOOKUP = auto()  # a broadcast join, a check or the like, which gives one row for each
    UNORDERED_LOOKUP = auto()  # the same, where that match is a list with no order
    DETOUR = auto()  # a shuffle or sort that only served to number the rows


def facts_of(frame: DataFrame) -> Facts:
    return facts_at(plan_of(frame))


def facts_at(node: Node) -> Facts:
    # A loop, as a plan may be thousands of steps deep.
    above = []
    while node.facts is None and builds_on_child(node):
        above.append(node)
        node = node.children[0]
    if node.facts is None:
        node.facts = _own_facts(node)
    facts: Facts = node.facts
    for step in reversed(above):
        facts = step.facts = _after(step, facts)
    return facts


def builds_on_child(node: Node) -> bool:
    if not node.hides and node.mark is not None:
        return not isinstance(node.mark, Stated)
    return node.kind not in (Kind.UNKNOWN, Kind.UNION, Kind.GROUPS, *_SOURCES)


def _own_facts(node: Node) -> Facts:
    if isinstance(node.mark, Stated):
        return node.mark.facts
    match node.kind:
        case Kind.LIST | Kind.UNORDERED:
            count = node.partitions
            placement = Placement("source", (), max(1, count), True) if count is not None else Placement()
            return Facts(placement, _LISTED if node.kind is Kind.LIST else Order(), has_shuffles=False)
        case Kind.FILES:
            # Spark cuts and packs files by the number of cores, largest first. One file's pieces stay in order.
            order = Order(Ties.NONE, is_flat=len(node.files) <= 1)
            return Facts(Placement("files", (), max(1, len(node.files))), order, has_shuffles=False)
        case Kind.UNION:
            # Spark joins partitions of inputs that are hashed alike, in those queries that keep the keys.
            parts = [facts_at(child) for child in node.children]
            order = Order(
                max(part.order.ties for part in parts),
                is_shuffled=any(part.order.is_shuffled for part in parts),
                needs_its_sort=any(part.order.needs_its_sort for part in parts),
            )
            return Facts(Placement("union"), order, has_shuffles=any(part.has_shuffles for part in parts))
        case Kind.GROUPS:
            keys = _all_keys(node.expressions)
            return Facts(Placement("hash", keys) if keys else Placement(), unique=keys)
    return Facts(order=Order(needs_its_sort=node.may_hide_a_sort))


def _after(node: Node, facts: Facts) -> Facts:
    placement, order = facts.placement, facts.order
    match node.mark:
        case Placed(placement=placed, is_strategy=is_strategy):
            unique = None if placed.method == "entire" else facts.unique
            return Facts(placed, Order(order.ties, is_shuffled=is_strategy or order.is_shuffled), unique)
        case ByContent(placement=kept):
            return Facts(kept, Order(is_in_place=True, needs_its_sort=True), facts.unique)
        case Passes.DETOUR:
            return replace(facts, order=replace(order, is_flat=False), has_shuffles=True)
        case Passes.LOOKUP:
            return _renamed(node, facts)
        case Passes.UNORDERED_LOOKUP:
            tied = replace(order, ties=max(order.ties, Ties.SOME), is_flat=False)
            return _renamed(node, replace(facts, order=tied))
    match node.kind:
        case Kind.MAP:
            return _renamed(node, facts)
        case Kind.EXPAND:
            return _renamed(node, replace(facts, unique=None))
        case Kind.SORT | Kind.TOTAL_SORT:
            return _sorted(node, facts)
        case Kind.LIMIT:
            return Facts(order=Order(order.ties if order.is_total else Ties.ALL), unique=facts.unique)
        case Kind.COALESCE:
            # Spark groups partitions by where their data is.
            one = Placement("source", (), 1, True) if node.partitions == 1 else Placement()
            kept_order = Order(order.ties, is_shuffled=order.is_shuffled, needs_its_sort=order.needs_its_sort)
            return replace(facts, placement=one, order=kept_order)
        case Kind.SHUFFLE | Kind.RANGE_SHUFFLE:
            expressions, count, by_hash = node.expressions, node.partitions, node.kind is Kind.SHUFFLE
            by_value = by_hash and bool(expressions) and all(each.is_repeatable for each in expressions)
            keys = _all_keys(expressions) or ()
            method = "unknown" if not keys else "hash" if by_hash else "range"
            below = node.children[0].frame
            is_fixed = count == 1 or (by_value and count is not None and not may_skip_hash(below, count))
            placement = Placement(method, keys, count, is_fixed, is_seen_by_spark=is_fixed)
            return Facts(placement, unique=facts.unique)
    return facts


def may_skip_hash(frame: DataFrame, partitions: int) -> bool:
    """Spark leaves out a hash shuffle that repeats one of its own, and may then merge that one's partitions."""
    settings = ("spark.sql.shuffle.partitions", "spark.sql.adaptive.coalescePartitions.initialPartitionNum")
    is_sparks_count = any(frame.sparkSession.conf.get(name) == str(partitions) for name in settings)
    return is_sparks_count and facts_of(frame).has_shuffles


def _sorted(node: Node, facts: Facts) -> Facts:
    keys = _all_keys(list(takewhile(lambda each: each.name, node.expressions))) or ()
    is_total = node.kind is Kind.TOTAL_SORT
    placement = Placement("range", _all_keys(node.expressions) or ()) if is_total else sorted_placement(facts.placement)
    has_no_ties = facts.is_unique_in(keys)
    order = Order(
        Ties.NONE if has_no_ties else min(facts.order.ties, Ties.SOME),
        keys,
        is_total or follows_ranges(placement, keys),
        is_in_place=has_no_ties,
        needs_its_sort=True,
    )
    return Facts(placement, order, facts.unique, facts.has_shuffles or is_total)


def sorted_placement(placement: Placement) -> Placement:
    """A sort mixes the files or inputs that Spark has put in one partition."""
    return Placement() if placement.method in ("files", "union") else placement


def _all_keys(expressions: Sequence[Expression]) -> tuple[Key, ...] | None:
    keys = [Key(quote_name(each.name), each.descending, each.nulls_first) for each in expressions if each.name]
    return tuple(keys) if len(keys) == len(expressions) else None


def _renamed(node: Node, facts: Facts) -> Facts:
    names: dict[str, str | None] = {}

    def surviving(keys: Sequence[Key]) -> tuple[Key, ...]:
        kept = []
        for key in keys:
            name, *fields = split_name(str(key.column))
            if name not in names:
                names[name] = node.renamed(name)
            if (new := names[name]) is None:
                break
            kept.append(replace(key, column=quote_name(new, *fields)))
        return tuple(kept)

    def whole(keys: Sequence[Key]) -> tuple[Key, ...] | None:
        return kept if len(kept := surviving(keys)) == len(keys) else None

    return Facts(
        replace(facts.placement, keys=whole(facts.placement.keys) or ()),
        replace(facts.order, keys=surviving(facts.order.keys)),
        None if facts.unique is None else whole(facts.unique),
        facts.has_shuffles,
    )
