"""DataStage's Lookup stage, with the reference broadcast where DataStage would copy it to every partition."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any, Literal

from pyspark import RDD
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.errors import DataError, UsageError
from partitioners.order.key_spec import Key, KeyLike, split_name, to_keys
from partitioners.spark.internals import plans as spark_plans
from partitioners.strategies.base import check_data
from partitioners.strategies.frames.columns import HELPER, KeyColumn, check_new_names, common_keys, failure, resolve
from partitioners.strategies.frames.frame_order import in_own_order, with_position
from partitioners.strategies.frames.plans import ONE_MATCH, POSITION, Order, read_plan
from partitioners.strategies.rdds import batches
from partitioners.strategies.rdds.values import identities, rdd_keys, values_of
from partitioners.units import MIB

_MATCHED, _RANK = f"{HELPER}matched", f"{HELPER}rank"
_NO_MATCH = ". Add it to the reference, or set no_match to 'continue', 'drop' or 'reject'."
_NO_FIRST = (
    " more than once and no order, as after a shuffle, so none is the first. "
    "Sort it with link_sort and a tie_break, or ask for matches='all'."
)


@dataclass(frozen=True)
class Lookup[Data: (DataFrame, RDD[Any])]:
    rows: Data
    rejects: Data  # the rows with no match, as they came in; empty unless `no_match` is "reject"


def lookup[Data: (DataFrame, RDD[Any])](
    data: Data,
    reference: Data,
    *keys: KeyLike,
    reference_keys: Sequence[KeyLike] | None = None,
    no_match: Literal["fail", "continue", "drop", "reject"] = "fail",
    matches: Literal["first", "all"] = "first",
) -> Lookup[Data]:
    """Adds to each row the other columns of the reference's row with the same keys. `data` is not shuffled.

    Null matches null, and trailing blanks count. With "continue" the added columns are null. An RDD becomes pairs of
    an element and its match or None, and calling this collects its reference.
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
    return _in_frame(data, reference, own, theirs, no_match, matches == "first")


def _in_frame(
    frame: DataFrame, reference: DataFrame, own: Sequence[Key], theirs: Sequence[Key], no_match: str, first: bool
) -> Lookup[DataFrame]:
    common_keys([resolve(frame, own), resolve(reference, theirs)])
    names = [f"{ONE_MATCH if first else HELPER}_key{index}" for index in range(len(theirs))]
    values = [column.folded.alias(name) for column, name in zip(resolve(reference, theirs), names, strict=True)]
    key_names = [parts[0] for parts in (split_name(str(key.column)) for key in theirs) if len(parts) == 1]
    has_order = read_plan(reference).order is not Order.LOST
    table = with_position(in_own_order(reference)) if first and has_order else reference
    table = table.select("*", *values, F.lit(True).alias(_MATCHED)).drop(*key_names)
    if first and has_order:
        rank = F.row_number().over(Window.partitionBy(*names).orderBy(POSITION))
        table = table.select("*", rank.alias(_RANK)).where(f"{_RANK} = 1").drop(_RANK, POSITION)
    elif first:
        table = table.select("*", F.count("*").over(Window.partitionBy(*names)).alias(_RANK))
        refusal = failure("The reference has the key ", F.struct(*names), _NO_FIRST)
        table = table.where(F.when(F.col(_RANK) == 1, True).otherwise(refusal.isNull())).drop(_RANK)
    check_new_names(frame, *table.columns)

    sought = resolve(frame, own)
    is_match = _null_safe_match(sought, names)
    joined = frame.join(F.broadcast(table), is_match, "inner" if no_match in ("drop", "reject") else "left")
    if no_match == "fail":
        refusal = failure("The lookup found no key ", F.struct(*(column.value for column in sought)), _NO_MATCH)
        joined = joined.where(F.coalesce(F.col(_MATCHED), refusal.isNull()))
    rejects = frame.join(F.broadcast(table), is_match, "anti") if no_match == "reject" else frame.limit(0)
    return Lookup(joined.drop(_MATCHED, *names), rejects)


def _null_safe_match(sought: Sequence[KeyColumn], names: Sequence[str]) -> Column:
    pairs = [(column.folded, F.col(name)) for column, name in zip(sought, names, strict=True)]
    if len(sought) > 1 or not isinstance(sought[0].kind, T.IntegralType):
        return reduce(and_, (mine.eqNullSafe(theirs) for mine, theirs in pairs))
    # Spark's quickest hash table takes one integer, and `<=>` would add a flag to it.
    mine, theirs = pairs[0]
    nulls = mine.isNull().cast("int") + theirs.isNull().cast("int")
    return (F.coalesce(mine, F.lit(0)) == F.coalesce(theirs, F.lit(0))) & (nulls != 1)


def _in_rdd(
    rdd: RDD[Any], reference: RDD[Any], own: Sequence[Key], theirs: Sequence[Key], no_match: str, first: bool
) -> Lookup[RDD[Any]]:
    rows, has_order = reference.collect(), spark_plans.rdd_keeps_order(reference)
    table: dict[Any, list[Any]] = {}
    for identity, row in zip(identities(theirs, rows), rows, strict=True):
        found = table.setdefault(identity, [])
        if first and found and not has_order:
            raise DataError(f"The reference has the key {_shown(theirs, row)}{_NO_FIRST}")
        if not (first and found):
            found.append(row)
    shared = rdd.context.broadcast(table)

    def matched(elements: Iterable[Any]) -> Iterator[tuple[Any, list[Any] | None]]:
        for batch in batches.cut(elements, MIB // 4):
            yield from zip(batch, map(shared.value.get, identities(own, batch)), strict=True)

    def joined(elements: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        missing = [None] if no_match == "continue" else []
        for row, found in matched(elements):
            if found is None and no_match == "fail":
                raise DataError(f"The lookup found no key {_shown(own, row)}{_NO_MATCH}")
            for match in found or missing:
                yield row, match

    rejects = rdd.mapPartitions(lambda elements: (row for row, found in matched(elements) if found is None))
    return Lookup(rdd.mapPartitions(joined), rejects if no_match == "reject" else rdd.context.emptyRDD())


def _shown(keys: Sequence[Key], row: Any) -> str:
    return ", ".join(f"{values_of(key, [row])[0]!r:.200}" for key in keys)
