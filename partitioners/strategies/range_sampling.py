"""Samples a DataFrame or an RDD, and picks a range strategy's boundaries from the sample."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from partitioners.order import sampling
from partitioners.order.key_spec import Key
from partitioners.spark.internals import calls, plans
from partitioners.spark.internals.nodes import Kind
from partitioners.strategies.base import check_data, checked_rows, checked_seed
from partitioners.strategies.frames.columns import KeyColumn
from partitioners.strategies.frames.literals import arrow_type
from partitioners.strategies.frames.positions import default_partitions, numbered
from partitioners.strategies.rdds.knowledge import rdd_facts
from partitioners.strategies.rdds.value_order import order_of, sorted_rows
from partitioners.strategies.rdds.values import values_of
from partitioners.units import MIB

# A file sort reads just the keys it samples. Here each is sorted by Spark or in Python, so fewer pay.
_KEYS_PER_PARTITION = 400
_KEYS_PER_PARTITION_ON_DRIVER = 50
_SMALL_NBYTES = MIB
_FEW_FILES = 16
_READ_ALIKE = (T.ByteType(), T.ShortType(), T.IntegerType(), T.LongType(), T.StringType())
_BATCH_ROWS = 8192


def sample_rows_for(partitions: int) -> int:
    return min(sampling.sample_size(partitions), max(sampling.FEWEST_SAMPLE_KEYS, _KEYS_PER_PARTITION * partitions))


def sample[Data: (DataFrame, RDD[Any])](
    data: Data, rows: int = sampling.FEWEST_SAMPLE_KEYS, seed: int = sampling.DEFAULT_SEED
) -> Data:
    """DataStage's Sample stage: about `rows` rows from all over the data, or all of it. Runs a job to count them."""
    check_data(data)
    rows, seed, total = checked_rows(rows), checked_seed(seed), data.count()
    if total <= rows:
        return data
    if isinstance(data, RDD):
        return data.sample(False, rows / total, seed)
    return frame_sample(data, rows, total, seed)


def frame_sample(frame: DataFrame, rows: int, total: int, seed: int) -> DataFrame:
    # The constant keeps this draw apart from that of `Random` with the same seed.
    found = numbered(frame, any_order_in=default_partitions(frame))
    draw = f"pmod(xxhash64('sample', {seed}L, {found.place}), {total}L)"
    return found.rows.on(found.rows.frame.where(f"{draw} < {rows}")).finished()


def frame_boundaries(frame: DataFrame, columns: Sequence[KeyColumn], partitions: int, rows: int, seed: int) -> pa.Table:
    """Spark sorts the sample, so that the order is its own for every type and collation."""
    names = [f"key{index}" for index in range(len(columns))]
    schema = pa.schema([(name, arrow_type(column.kind)) for name, column in zip(names, columns, strict=True)])
    if partitions == 1:
        return schema.empty_table()
    nbytes = plans.plan_of(frame).source_nbytes
    is_small = nbytes is not None and nbytes < _SMALL_NBYTES
    if is_small and (table := _read_on_driver(frame, columns, schema)) is not None and len(table) <= rows:
        return table.take(sampling.boundary_indices(np.ones(len(table)), partitions))
    pairs = list(zip(names, columns, strict=True))
    if all(column.sql for column in columns):
        keys = calls.selected(frame, *(f"{column.sql} AS {name}" for name, column in pairs))
    else:
        keys = frame.select(*(column.value.alias(name) for name, column in pairs))
    order = [column.named(name).order for name, column in pairs]

    def collected(ordered: DataFrame) -> pa.Table:
        return pa.Table.from_batches([batch.cast(schema) for batch in plans.collect_arrow(ordered)], schema)

    total = None if is_small else keys.count()
    table = collected(keys.orderBy(*order).limit(rows + 1)) if total is None or total <= rows else None
    if table is None or len(table) > rows:
        ordered = frame_sample(keys, rows, total or keys.count(), seed).repartition(1).sortWithinPartitions(*order)
        step = max(1, rows // max(sampling.FEWEST_SAMPLE_KEYS // 10, _KEYS_PER_PARTITION_ON_DRIVER * partitions))
        table = collected(ordered.where(f"monotonically_increasing_id() % {step} = {step - 1}"))
    return table.take(sampling.boundary_indices(np.ones(len(table)), partitions))


def _read_on_driver(frame: DataFrame, columns: Sequence[KeyColumn], schema: pa.Schema) -> pa.Table | None:
    """The sorted keys of a few local Parquet files, where Arrow reads them as Spark does. That spares a query."""
    scan = plans.plan_of(frame)
    are_plain = all(column.name and column.kind in _READ_ALIKE for column in columns)
    if not (are_plain and scan.kind is Kind.FILES and scan.has_row_index and 0 < len(scan.files) <= _FEW_FILES):
        return None
    names = [str(column.name) for column in columns]
    try:
        files = [pq.ParquetFile(Path.from_uri(uri)).read(names, use_threads=False).select(names) for uri in scan.files]
        table = pa.concat_tables(files).rename_columns(schema.names)
        if table.schema.types != schema.types:
            return None
        order = order_of([column.key for column in columns], [values.to_pylist() for values in table.columns])
    except OSError, KeyError, ValueError, pa.ArrowException:
        return None  # such as a file that is not local or lacks a key, which Spark has its rules for
    return table.take(np.array(order, np.int64)).cast(schema)


def rdd_boundaries(rdd: RDD[Any], keys: Sequence[Key], partitions: int, rows: int, seed: int) -> list[list[Any]]:
    """A list of values for each key."""
    if partitions == 1:
        return [[] for _ in keys]
    columns, weights = rdd_key_sample(rdd, keys, rows, seed)
    order = np.array(order_of(keys, columns), np.int64)
    chosen = order[sampling.boundary_indices(np.array(weights)[order], partitions)].tolist()
    return [[column[index] for index in chosen] for column in columns]


def rdd_key_sample(rdd: RDD[Any], keys: Sequence[Key], rows: int, seed: int) -> tuple[list[list[Any]], list[float]]:
    """Sampled values for each key, and how many rows each stands for."""
    if not rdd_facts(rdd).order.is_in_place:
        rdd = rdd.mapPartitions(partial(sorted_rows, keys))

    def draw(quotas: dict[int, int], source: int, elements: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        if source in quotas:
            count, kept = _thinned(elements, keys, quotas[source], np.random.default_rng([seed, source]))
            yield source, (count, [[values[index] for values in kept] for index in range(len(keys))])

    def drawn(quotas: dict[int, int]) -> dict[int, tuple[int, list[list[Any]]]]:
        return dict(rdd.mapPartitionsWithIndex(partial(draw, quotas)).collect())

    sources = rdd.getNumPartitions()
    found = drawn(dict.fromkeys(range(sources), math.ceil(rows / max(sources, 1))))
    # A partition that is far larger than the others gets its fair share in a second pass.
    rate = min(1.0, rows / max(1, sum(count for count, _ in found.values())))
    large = {source: int(count * rate) for source, (count, kept) in found.items() if count * rate > 4 * len(kept[0])}
    found |= drawn(large) if large else {}
    columns = [[value for _, kept in found.values() for value in kept[index]] for index in range(len(keys))]
    return columns, [count / len(kept[0]) for count, kept in found.values() for _ in kept[0]]


def _thinned(
    elements: Iterable[Any], keys: Sequence[Key], quota: int, random: np.random.Generator
) -> tuple[int, list[tuple[Any, ...]]]:
    """How many elements there are, and the keys of `quota` to twice as many of them, evenly spread. One pass."""
    count, stride, rest = 0, 1, iter(elements)
    kept: list[tuple[Any, ...]] = []
    while batch := list(islice(rest, _BATCH_ROWS)):
        count += len(batch)
        wanted = (len(batch) + int(random.integers(stride))) // stride
        chosen = [batch[index] for index in sampling.spread_indices(len(batch), wanted, random).tolist()]
        kept += zip(*(values_of(key, chosen) for key in keys), strict=True)
        while len(kept) > 2 * quota:
            kept = [kept[index] for index in sampling.spread_indices(len(kept), len(kept) // 2, random).tolist()]
            stride *= 2
    return count, kept
