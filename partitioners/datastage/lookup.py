"""DataStage's Lookup stage, with the reference broadcast where DataStage would copy it to every partition."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from pyspark import RDD
from pyspark.sql import DataFrame

from partitioners.datastage.frame_lookup import NO_FIRST, NO_MATCH, look_up_in_frame
from partitioners.errors import DataError, UsageError
from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.strategies.base import check_data
from partitioners.strategies.facts import Ties
from partitioners.strategies.rdds import batches
from partitioners.strategies.rdds.knowledge import rdd_facts, stated
from partitioners.strategies.rdds.value_order import order_of
from partitioners.strategies.rdds.values import canonical, identities, rdd_keys, shown, values_of
from partitioners.units import MIB


@dataclass(frozen=True)
class Lookup[Data: (DataFrame, RDD[Any])]:
    rows: Data
    _rejects: Callable[[], Data] = field(repr=False)

    @cached_property
    def rejects(self) -> Data:
        """The rows with no match, as they came in. It is empty unless `no_match` is "reject"."""
        return self._rejects()


def lookup[Data: (DataFrame, RDD[Any])](
    data: Data,
    reference: Data,
    *keys: KeyLike,
    reference_keys: Sequence[KeyLike] | None = None,
    no_match: Literal["fail", "continue", "drop", "reject"] = "fail",
    matches: Literal["first", "all"] = "first",
) -> Lookup[Data]:
    """Adds to each row the other columns of the reference's row with the same keys.

    Rows keep their partitions and order, and matches follow the reference's real order. Null matches null, and
    trailing blanks count. With "continue" the added columns are null. An RDD becomes pairs of an element and its
    match or None, and calling this collects its reference.
    """
    check_data(data)
    check_data(reference)
    if no_match not in ("fail", "continue", "drop", "reject") or matches not in ("first", "all"):
        raise UsageError("`no_match` is 'fail', 'continue', 'drop' or 'reject', and `matches` is 'first' or 'all'.")
    if isinstance(data, RDD) != isinstance(reference, RDD):
        raise UsageError("A lookup takes two DataFrames or two RDDs. Convert one of them.")
    own = to_keys(keys)
    theirs = (
        own
        if reference_keys is None
        else to_keys([reference_keys] if isinstance(reference_keys, str) else reference_keys)
    )
    if len(own) != len(theirs):
        raise UsageError(f"There are {len(own)} keys and {len(theirs)} reference keys. Give as many of each.")
    # Case is ignored on both sides or on neither.
    cases = [mine.case_sensitive and other.case_sensitive for mine, other in zip(own, theirs, strict=True)]
    own, theirs = (
        tuple(Key(key.column, case_sensitive=case, type=key.type) for key, case in zip(side, cases, strict=True))
        for side in (own, theirs)
    )
    if isinstance(data, RDD):
        return _in_rdd(data, reference, rdd_keys(own), rdd_keys(theirs), no_match, matches == "first")
    return Lookup(*look_up_in_frame(data, reference, own, theirs, no_match, matches == "first"))


def _table(reference: RDD[Any], keys: Sequence[Key], first: bool) -> dict[Any, list[Any]]:
    facts = rdd_facts(reference)
    is_entire, sorted_by = facts.placement.method == "entire", facts.order.keys
    rows = reference.context.runJob(reference, list, [0]) if is_entire else reference.collect()
    if sorted_by and rows:
        rows = [rows[index] for index in order_of(sorted_by, [values_of(key, rows) for key in sorted_by])]
    table: dict[Any, list[Any]] = {}
    for identity, row in zip(identities(keys, rows), rows, strict=True):
        found = table.setdefault(identity, [])
        if not (first and found):
            found.append(row)
        elif facts.order.ties and canonical(row) != canonical(found[0]) and _tie(sorted_by, row, found[0]):
            raise DataError(f"The key {shown(keys, row)}{NO_FIRST}")
    return table


def _tie(keys: Sequence[Key], *rows: Any) -> bool:
    return len(set(identities(keys, list(rows)))) <= 1


def _in_rdd(
    rdd: RDD[Any], reference: RDD[Any], own: Sequence[Key], theirs: Sequence[Key], no_match: str, first: bool
) -> Lookup[RDD[Any]]:
    table = _table(reference, theirs, first)
    shared = rdd.context.broadcast(table)

    def matched(elements: Iterable[Any]) -> Iterator[tuple[Any, list[Any] | None]]:
        for batch in batches.cut(elements, MIB // 4):
            yield from zip(batch, map(shared.value.get, identities(own, batch)), strict=True)

    def joined(elements: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        missing = [None] if no_match == "continue" else []
        for row, found in matched(elements):
            if found is None and no_match == "fail":
                raise DataError(f"The lookup found no key {shown(own, row)}{NO_MATCH}")
            for match in found or missing:
                yield row, match

    def rejects() -> RDD[Any]:
        if no_match != "reject":
            return rdd.context.emptyRDD()
        missed = rdd.mapPartitions(lambda elements: (row for row, found in matched(elements) if found is None))
        return stated(missed, lambda: rdd_facts(rdd))

    rows = rdd.mapPartitions(joined)
    if not first and rdd_facts(reference).order.ties and any(len(found) > 1 for found in table.values()):
        before = rdd_facts(rows)
        rows = stated(rows, lambda: replace(before, order=replace(before.order, ties=Ties.ALL)))
    return Lookup(rows, rejects)
