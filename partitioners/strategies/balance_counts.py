"""Measures the balance of a DataFrame or an RDD, or predicts it for a strategy."""

import heapq
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from partitioners.errors import UsageError
from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.order.sampling import DEFAULT_SEED, FEWEST_SAMPLE_KEYS
from partitioners.report.balance import Balance, HeavyKey, scaled_keys
from partitioners.strategies.base import Strategy, check_data, checked_seed
from partitioners.strategies.frames.columns import resolve
from partitioners.strategies.frames.positions import partition_count
from partitioners.strategies.frames.routing import dealt_from
from partitioners.strategies.keyed import Hash
from partitioners.strategies.keyless import RoundRobin
from partitioners.strategies.range_sampling import frame_sample, sample_rows_for
from partitioners.strategies.rdds import batches
from partitioners.strategies.rdds.values import canonical, folded_values, rdd_keys
from partitioners.units import MIB

HEAVIEST = 10

_log = logging.getLogger("partitioners")


def balance[Data: (DataFrame, RDD[Any])](data: Data, *keys: KeyLike, heaviest: int = HEAVIEST) -> Balance:
    """Counts the rows in each partition, in one job. With keys, a second job finds those with the most rows."""
    check_data(data)
    specs = to_keys(keys)
    found = heaviest_keys(data, specs, heaviest) if specs else ()
    return Balance(tuple(_partition_rows(data)), tuple(map(str, specs)), found)


def predict_balance[Data: (DataFrame, RDD[Any])](
    data: Data, strategy: Strategy, *, heaviest: int = HEAVIEST, seed: int = DEFAULT_SEED
) -> Balance:
    """The balance that a strategy would give, from a count and a sample. The data is not shuffled.

    Its warnings, of a key with too few values or of a heavy one, are logged too.
    """
    check_data(data)
    if not isinstance(strategy, Strategy):
        raise UsageError(f"predict_balance takes a strategy such as Hash(8, 'zip'), not a {type(strategy).__name__}.")
    strategy = strategy.settled(data)
    if strategy.keys and not isinstance(data, RDD):
        resolve(data, strategy.keys)
    if isinstance(strategy, RoundRobin) and not isinstance(data, RDD):
        found = dealt_from(strategy, data)
        source_sizes = _counted(found.rows.frame, found.partition, found.partitions)
    else:
        source_sizes = _partition_rows(data)
    if (sizes := strategy.sizes_from(source_sizes)) is not None:
        return Balance(tuple(sizes), strategy=str(strategy), is_prediction=True)
    total, partitions = sum(source_sizes), vars(strategy)["partitions"]
    # Another seed than that of `Range`, whose own sample would always look even.
    wanted, seed = sample_rows_for(partitions), checked_seed(seed) ^ 0x5EED
    if isinstance(data, RDD):
        keys = rdd_keys(strategy.keys)
        route, sampled = strategy.route_rdd(data), data.sample(False, min(1.0, wanted / max(total, 1)), seed)

        def routed(rows: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
            for batch in batches.cut(rows, MIB):
                yield from zip(route(batch, 0, 0), *(folded_values(key, batch) for key in keys), strict=True)

        rows = sampled.mapPartitions(routed).collect()
    else:
        keys, plan = strategy.keys, strategy.route_frame(data)
        values = [column.folded for column in resolve(data, keys)] if keys else []
        narrow = plan.rows.frame.select(F.expr(plan.partition), *values).toDF(
            *(f"c{index}" for index in range(len(keys) + 1))
        )
        rows = (frame_sample(narrow, wanted, total, seed) if total > wanted else narrow).collect()
    scale = total / max(1, len(rows))
    counts = Counter(map(itemgetter(0), rows))
    groups = _grouped((tuple(row[1:]), 1) for row in rows) if keys else []
    prediction = Balance(
        _scaled([counts[index] for index in range(partitions)], total),
        tuple(map(str, keys)),
        scaled_keys((HeavyKey(*pair) for pair in _top(heaviest, groups)), scale),
        len(groups) or None,
        str(strategy),
        is_prediction=True,
        keys_are_sampled=scale > 1,
    )
    for warning in prediction.warnings:
        _log.warning("%s: %s", strategy, warning)
    return prediction


def heaviest_keys[Data: (DataFrame, RDD[Any])](
    data: Data, keys: Sequence[Key], count: int = HEAVIEST
) -> tuple[HeavyKey, ...]:
    """Exact. Keys that ignore case are shown in lower case."""
    if isinstance(data, RDD):
        specs = rdd_keys(keys)

        def counted(rows: Iterable[Any]) -> Iterator[tuple[Any, int]]:
            for batch in batches.cut(rows, 4 * MIB):
                values = zip(*(folded_values(key, batch) for key in specs), strict=True)
                yield from _grouped((each, 1) for each in values)

        together = Hash(max(1, data.getNumPartitions()), itemgetter(0))(data.mapPartitions(counted))
        tops = together.mapPartitions(lambda pairs: _top(count, _grouped(pairs))).collect()
        return tuple(HeavyKey(*pair) for pair in _top(count, tops))
    names = [f"key{index}" for index in range(len(keys))]
    values = data.select(*(column.folded.alias(name) for column, name in zip(resolve(data, keys), names, strict=True)))
    rows = values.groupBy(*names).count().orderBy(F.desc("count"), *names).limit(count).collect()
    return tuple(HeavyKey(tuple(row[:-1]), row[-1]) for row in rows)


def sampled_heaviest_keys(frame: DataFrame, keys: Sequence[Key], total: int) -> tuple[tuple[HeavyKey, ...], bool]:
    """Those of a frame of `total` rows, and whether they are estimates from a sample."""
    if not keys or total <= FEWEST_SAMPLE_KEYS:
        return heaviest_keys(frame, keys) if keys else (), False
    found = heaviest_keys(frame_sample(frame, FEWEST_SAMPLE_KEYS, total, DEFAULT_SEED), keys)
    return scaled_keys(found, total / FEWEST_SAMPLE_KEYS), True


def _partition_rows(data: DataFrame | RDD[Any]) -> list[int]:
    if isinstance(data, RDD):
        return data.mapPartitions(lambda rows: [sum(1 for _ in rows)]).collect()
    return _counted(data, "spark_partition_id()", partition_count(data) or 0)


def _counted(frame: DataFrame, partition: str, partitions: int) -> list[int]:
    counts = dict(map(tuple, frame.selectExpr(f"{partition} AS part").groupBy("part").count().collect()))
    return [counts.get(index, 0) for index in range(max(partitions, max(counts, default=-1) + 1))]


def _grouped(pairs: Iterable[tuple[Any, int]]) -> list[tuple[Any, int]]:
    groups: dict[Any, list[Any]] = {}
    for values, rows in pairs:
        groups.setdefault(canonical(values), [values, 0])[1] += rows
    return [(values, rows) for values, rows in groups.values()]


def _top(count: int, pairs: Iterable[tuple[Any, int]]) -> list[tuple[Any, int]]:
    return heapq.nlargest(count, pairs, key=itemgetter(1))


def _scaled(counts: Sequence[int], total: int) -> tuple[int, ...]:
    """In the same proportions, with the sum `total`."""
    whole = max(1, sum(counts))
    return tuple(b - a for a, b in pairwise(running * total // whole for running in accumulate(counts, initial=0)))
