"""The range strategy, and DataStage's Write Range Map stage."""

import datetime
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame

from partitioners.errors import DataError, UsageError
from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.order.range_map import RangeMap, exact_values
from partitioners.order.sampling import DEFAULT_SEED
from partitioners.spark.internals import plans as spark_plans
from partitioners.storage.publish import Target
from partitioners.strategies.base import (
    Strategy,
    check_data,
    checked_count,
    checked_rows,
    checked_seed,
    text_form,
)
from partitioners.strategies.driver_files import locate_on_driver
from partitioners.strategies.frames.columns import KeyColumn, collation_of, resolve
from partitioners.strategies.frames.literals import arrow_type, storable
from partitioners.strategies.frames.placement import Routed
from partitioners.strategies.frames.plans import read_plan
from partitioners.strategies.frames.range_search import route_by_ranges
from partitioners.strategies.range_sampling import frame_boundaries, rdd_boundaries, sample_rows_for
from partitioners.strategies.rdds.rdd_shuffle import Router
from partitioners.strategies.rdds.value_order import Boundaries
from partitioners.strategies.rdds.values import rdd_keys, values_of


@dataclass(frozen=True, init=False)
class Range(Strategy):
    """Partitions of about equal size that follow each other in key order. Equal keys stay together.

    A key equal to boundary i goes to partition i. With no `range_map`, calling it runs Spark jobs that sample the
    data, and the same data and seed give the same boundaries. With one, the data is read once, data sets line up, and
    the keys may be left out.
    """

    partitions: int
    keys: tuple[Key, ...]
    range_map: RangeMap | None
    seed: int

    def __init__(
        self, partitions: int, *keys: KeyLike, range_map: RangeMap | None = None, seed: int = DEFAULT_SEED
    ) -> None:
        self._set(
            partitions=checked_count(partitions), keys=to_keys(keys), range_map=range_map, seed=checked_seed(seed)
        )
        if range_map is None:
            return
        if not isinstance(range_map, RangeMap):
            raise UsageError(f"range_map is a {type(range_map).__name__}. Load the file first, with read_range_map.")
        if range_map.partitions != self.partitions:
            raise UsageError(
                f"The range map makes {range_map.partitions} partitions, not {self.partitions}. "
                "Ask for as many, or make another map."
            )
        self._set(keys=self.keys or range_map.keys, seed=DEFAULT_SEED)
        range_map.check_keys(self.keys, collations=range_map.collations)

    def __str__(self) -> str:
        return text_form("range", *self.keys, *[f"seed={self.seed}"] * bool(self.seed))

    def route_frame(self, frame: DataFrame) -> Routed:
        columns, range_map = _columns(frame, self.keys), self.range_map
        if range_map is None:
            if read_plan(frame).may_shuffle:
                frame = spark_plans.reusing_shuffles(frame)
            range_map = make_range_map(frame, self.partitions, *self.keys, seed=self.seed)
        range_map.check_keys(self.keys, [arrow_type(column.kind) for column in columns], _collations(columns))
        return route_by_ranges(frame, columns, range_map)

    def route_rdd(self, rdd: RDD[Any]) -> Router:
        keys = rdd_keys(self.keys)
        if self.range_map is None:
            boundaries = Boundaries(
                keys, rdd_boundaries(rdd, keys, self.partitions, sample_rows_for(self.partitions), self.seed)
            )
            return lambda rows, *_: boundaries.partitions_of([values_of(key, rows) for key in keys])
        if any(self.range_map.collations):
            raise UsageError("The range map's keys have a collation, which only Spark SQL knows. Use a DataFrame.")
        boundaries, types = Boundaries(keys, _python_values(self.range_map)), self.range_map.types
        if not boundaries.are_in_order():
            raise DataError("The range map's boundaries are out of order. Make it again.")

        def search(rows: list[Any], *_: int) -> Any:
            values = [_like_map(values_of(key, rows), kind) for key, kind in zip(keys, types, strict=True)]
            return boundaries.partitions_of(values)

        return search


def make_range_map[Data: (DataFrame, RDD[Any])](
    data: Data, partitions: int, *keys: KeyLike, seed: int = DEFAULT_SEED, sample_rows: int | None = None
) -> RangeMap:
    """Runs Spark jobs that sample the data, which may be a sample already, and picks boundaries that cut it evenly."""
    check_data(data)
    partitions, seed, specs = checked_count(partitions), checked_seed(seed), to_keys(keys)
    rows = checked_rows(sample_rows) if sample_rows is not None else sample_rows_for(partitions)
    if not isinstance(data, RDD):
        columns = _columns(data, specs)
        return RangeMap(
            specs, frame_boundaries(data, columns, partitions, rows, seed), partitions, _collations(columns)
        )
    specs = rdd_keys(specs)
    values = rdd_boundaries(data, specs, partitions, rows, seed)
    named = [key if isinstance(key.column, str) else replace(key, column=f"key{i + 1}") for i, key in enumerate(specs)]
    arrays = [_to_arrow(key, column) for key, column in zip(specs, values, strict=True)]
    return RangeMap(tuple(named), pa.table(arrays, names=[str(key.column) for key in named]), partitions)


def write_range_map[Data: (DataFrame, RDD[Any])](
    data: Data,
    path: str | os.PathLike[str],
    partitions: int,
    *keys: KeyLike,
    seed: int = DEFAULT_SEED,
    overwrite: bool = False,
) -> RangeMap:
    """`make_range_map`, saved as a Parquet file. Over Spark Connect, the path is one on the client."""
    range_map = make_range_map(data, partitions, *keys, seed=seed)
    range_map.write(Target(locate_on_driver(path), overwrite))
    return range_map


def read_range_map(path: str | os.PathLike[str]) -> RangeMap:
    return RangeMap.read(locate_on_driver(path))


def _columns(frame: DataFrame, keys: Sequence[Key]) -> list[KeyColumn]:
    return [storable(column) for column in resolve(frame, keys, ordered=True)]


def _collations(columns: Sequence[KeyColumn]) -> tuple[str, ...]:
    return tuple(collation_of(column.kind) for column in columns)


def _to_arrow(key: Key, values: list[Any]) -> pa.Array:
    def with_fields(value: Any) -> Any:
        if isinstance(value, tuple):
            return {f"_{index + 1}": with_fields(inner) for index, inner in enumerate(value)}
        return list(map(with_fields, value)) if isinstance(value, list) else value

    try:
        return pa.array(list(map(with_fields, values)))
    except (pa.ArrowException, OverflowError, ValueError) as error:
        raise DataError(
            f"A range map cannot hold the values of {key} ({error}). Give it values of one plain type."
        ) from error


def _python_values(range_map: RangeMap) -> list[list[Any]]:
    def with_tuples(value: Any) -> Any:
        if isinstance(value, dict):
            return tuple(map(with_tuples, value.values()))
        return list(map(with_tuples, value)) if isinstance(value, list) else value

    return [
        exact_values(column) if _is_instant(column.type) else list(map(with_tuples, column.to_pylist()))
        for column in range_map.boundaries.columns
    ]


def _is_instant(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and kind.tz is not None


def _like_map(values: list[Any], kind: pa.DataType) -> list[Any]:
    """Instants as microseconds. PySpark gives them with no zone, in local time."""
    if not _is_instant(kind):
        return values
    return [
        int(value.replace(microsecond=0).timestamp()) * 10**6 + value.microsecond
        if isinstance(value, datetime.datetime)
        else value
        for value in values
    ]
