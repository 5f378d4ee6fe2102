"""DataStage's sort on a link, and the total sort that is range partitioning followed by it."""

from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame

from partitioners.datastage.frame_sort import sort_frame
from partitioners.datastage.rdd_sort import sort_rdd
from partitioners.datastage.sorting import Sorting, TieBreak, tie_keys
from partitioners.errors import UsageError
from partitioners.order.key_spec import KeyLike, to_keys
from partitioners.order.range_map import RangeMap
from partitioners.order.sampling import DEFAULT_SEED
from partitioners.strategies.base import Strategy, check_data
from partitioners.strategies.frames.columns import resolve
from partitioners.strategies.frames.positions import default_partitions
from partitioners.strategies.ranges import Range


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

    Rows with equal keys follow `tie_break` and then, if `stable`, the real order of `data`. `unique` keeps the first
    row of each key in the whole data, or with `Same()` in each partition. `key_change` names a column that is 1 on
    a key's first row in its partition. With no `partitioning`, those two hash the rows if equal keys may be apart.
    """
    sorting = Sorting(to_keys(keys), tie_keys(tie_break), stable, "first" if unique else None, key_change)
    if key_change and not (stable or sorting.ties):
        raise UsageError(
            "The key change column needs an order for equal keys. Leave the sort stable, or give a `tie_break`."
        )
    return sorted_as(data, sorting, partitioning)


def sorted_as[Data: (DataFrame, RDD[Any])](data: Data, sorting: Sorting, partitioning: Strategy | None) -> Data:
    check_data(data)
    if not isinstance(partitioning, Strategy | None):
        raise UsageError(f"`partitioning` is a strategy such as Hash(8, 'zip'), not a {type(partitioning).__name__}.")
    strategy = partitioning and partitioning.settled(data)
    if sorting.keep and strategy is not partitioning and strategy and strategy.method == "same":
        strategy = None  # only the user's own `Same()` asks for one row in each partition
    return sort_rdd(data, sorting, strategy) if isinstance(data, RDD) else sort_frame(data, sorting, strategy)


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
        partitions = default_partitions(data)
    ranges = Range(partitions, *specs, range_map=range_map, seed=seed)
    return link_sort(data, *specs, partitioning=ranges, stable=stable or unique, unique=unique, tie_break=tie_break)
