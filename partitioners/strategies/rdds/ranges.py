"""What the range strategy does to an RDD."""

import datetime
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark import RDD

from partitioners.errors import DataError, UsageError
from partitioners.order.key_spec import Key
from partitioners.order.range_map import RangeMap, exact_values
from partitioners.strategies.range_sampling import rdd_boundaries, sample_rows_for
from partitioners.strategies.ranges import Range
from partitioners.strategies.rdds.rdd_shuffle import Router
from partitioners.strategies.rdds.value_order import Boundaries
from partitioners.strategies.rdds.values import rdd_keys, values_of


def by_range(strategy: Range, rdd: RDD[Any]) -> Router:
    keys = rdd_keys(strategy.keys)
    if strategy.range_map is None:
        boundaries = Boundaries(
            keys, rdd_boundaries(rdd, keys, strategy.partitions, sample_rows_for(strategy.partitions), strategy.seed)
        )
        return lambda rows, *_: boundaries.partitions_of([values_of(key, rows) for key in keys])
    if any(strategy.range_map.collations):
        raise UsageError("The range map's keys have a collation, which only Spark SQL knows. Use a DataFrame.")
    boundaries, types = Boundaries(keys, _python_values(strategy.range_map)), strategy.range_map.types
    if not boundaries.are_in_order():
        raise DataError("The range map's boundaries are out of order. Make it again.")

    def search(rows: list[Any], *_: int) -> Any:
        values = [_like_map(values_of(key, rows), kind) for key, kind in zip(keys, types, strict=True)]
        return boundaries.partitions_of(values)

    return search


def rdd_range_map(rdd: RDD[Any], partitions: int, keys: tuple[Key, ...], rows: int, seed: int) -> RangeMap:
    keys = rdd_keys(keys)
    values = rdd_boundaries(rdd, keys, partitions, rows, seed)
    named = [key if isinstance(key.column, str) else replace(key, column=f"key{i + 1}") for i, key in enumerate(keys)]
    arrays = [_to_arrow(key, column) for key, column in zip(keys, values, strict=True)]
    return RangeMap(tuple(named), pa.table(arrays, names=[str(key.column) for key in named]), partitions)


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
