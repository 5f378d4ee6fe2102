"""DataStage's sort on a link, and the total sort that is range partitioning followed by it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from partitioners.datastage.neighbours import firsts_of_groups, flagged
from partitioners.errors import UsageError
from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.order.range_map import RangeMap
from partitioners.order.sampling import DEFAULT_SEED
from partitioners.spark.internals import plans as spark_plans
from partitioners.strategies.base import Strategy, check_data
from partitioners.strategies.frames.columns import HELPER, check_new_names, resolve
from partitioners.strategies.frames.frame_order import in_own_order, order_lost, with_position
from partitioners.strategies.frames.placement import ROUTE
from partitioners.strategies.frames.plans import POSITION
from partitioners.strategies.keyless import Same
from partitioners.strategies.ranges import Range
from partitioners.strategies.rdds.value_order import sorted_rows
from partitioners.strategies.rdds.values import rdd_keys

_RANK = f"{HELPER}rank"
_KEEP_FIRST = "Keeping the first row of a key"
_MARK_FIRST = "Marking the first row of a key"

TieBreak = KeyLike | Sequence[KeyLike]


def link_sort[Data: (DataFrame, RDD[Any])](
    data: Data,
    *keys: KeyLike,
    partitioning: Strategy | None = None,
    stable: bool = True,
    unique: bool = False,
    tie_break: TieBreak = (),
    key_change: str | None = None,
) -> Data:
    """Applies `partitioning`, then sorts within each partition. Strings compare as bytes.

    Rows with equal keys follow `tie_break` and then, if `stable`, the order that they have in `data`. `unique` keeps
    the first of them, the same one on every run. Where `data` has no order, as after a join, that needs `tie_break`.
    `key_change` names a column to add as the step of that name does, but with no shuffle of its own.
    """
    check_data(data)
    strategy, ties = partitioning or Same(), tie_keys(tie_break)
    if not isinstance(strategy, Strategy):
        raise UsageError(f"`partitioning` is a strategy such as Hash(8, 'zip'), not a {type(strategy).__name__}.")
    if key_change and not (stable or ties):
        raise UsageError(
            "The key change column needs an order for equal keys. Leave the sort stable, or give a `tie_break`."
        )
    needed_by = _KEEP_FIRST if unique else _MARK_FIRST if key_change else None
    needed_by = needed_by if stable and not ties else None
    if isinstance(data, RDD):
        if needed_by and not spark_plans.rdd_keeps_order(data):
            raise UsageError(order_lost(needed_by))
        return _sort_rdd(strategy(data), rdd_keys(to_keys(keys)), ties, unique, bool(key_change))
    if key_change:
        check_new_names(data, key_change)
    columns = resolve(data, to_keys(keys), ordered=True)
    order = [column.order for column in columns]
    tie_order = [column.order for column in resolve(data, ties, ordered=True)] if ties else []
    # A tie-break that is a position already leaves no ties.
    if stable and not (ties and str(ties[-1].column).startswith(POSITION)):
        data = with_position(in_own_order(data, needed_by))
        tie_order.append(F.col(POSITION))
    if not (unique or key_change):
        return strategy(data).sortWithinPartitions(*order, *tie_order).drop(POSITION)
    # With the route last, Spark sorts by a prefix of the first key, and once only where the keys ascend.
    group = Window.partitionBy(*(column.comparable for column in columns), ROUTE).orderBy(*tie_order or [F.col(ROUTE)])
    ranked = strategy.route_frame(data).placed_with_route().select("*", F.row_number().over(group).alias(_RANK))
    if unique:
        ranked = ranked.where(f"{_RANK} = 1")
    if key_change:
        ranked = ranked.select("*", F.expr(f"INT({_RANK} = 1)").alias(key_change))
    return ranked.sortWithinPartitions(*order, F.col(ROUTE), *tie_order).drop(ROUTE, _RANK, POSITION)


def sort[Data: (DataFrame, RDD[Any])](
    data: Data,
    *keys: KeyLike,
    partitions: int | None = None,
    range_map: RangeMap | None = None,
    stable: bool = False,
    unique: bool = False,
    tie_break: TieBreak = (),
    seed: int = DEFAULT_SEED,
) -> Data:
    """Sorts all the data, in the order of `orderBy` or `sortByKey`. Equal keys stay in one partition.

    `Range` cuts it into exactly `partitions`, which runs jobs to sample unless there is a `range_map`. With neither,
    an RDD keeps its number of partitions and a DataFrame leaves the cuts to Spark. An RDD's sort is always stable.
    `stable`, `unique` and `tie_break` are those of `link_sort`, and `unique` implies `stable`.
    """
    check_data(data)
    specs = to_keys(keys) or (range_map.keys if isinstance(range_map, RangeMap) else ())
    if partitions is None and isinstance(range_map, RangeMap):
        partitions = range_map.partitions
    elif partitions is None and isinstance(data, RDD):
        partitions = max(1, data.getNumPartitions())
    elif partitions is None and not isinstance(data, RDD):
        if not (unique or stable or tie_break or range_map):
            return data.orderBy(*(column.order for column in resolve(data, specs, ordered=True)))
        partitions = int(data.sparkSession.conf.get("spark.sql.shuffle.partitions") or 1)
    ranges = Range(partitions, *specs, range_map=range_map, seed=seed)
    return link_sort(data, *specs, partitioning=ranges, stable=stable or unique, unique=unique, tie_break=tie_break)


def tie_keys(tie_break: TieBreak) -> tuple[Key, ...]:
    return to_keys(tie_break if isinstance(tie_break, (list, tuple)) else [tie_break])  # type: ignore[list-item]


def _sort_rdd(rdd: RDD[Any], keys: tuple[Key, ...], ties: tuple[Key, ...], unique: bool, flags: bool) -> RDD[Any]:
    every_key = keys + rdd_keys(ties) if ties else keys

    def sort_partition(rows: Iterable[Any]) -> Iterator[Any]:
        ordered = sorted_rows(every_key, rows)
        kept = firsts_of_groups(keys, ordered) if unique else ordered
        return flagged(keys, kept) if flags else kept

    return rdd.mapPartitions(sort_partition, preservesPartitioning=not flags)
