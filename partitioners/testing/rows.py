"""Brings rows and keys to the driver in a form that the assertions can compare."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pyspark import RDD
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.strategies.base import check_data
from partitioners.strategies.frames.columns import resolve
from partitioners.strategies.frames.rows import ROW_BITS
from partitioners.strategies.rdds.value_order import sort_keys
from partitioners.strategies.rdds.values import canonical, identities, rdd_keys, values_of


class PlacedKey(NamedTuple):
    partition: int
    row: int
    values: tuple[Any, ...]
    rank: Any  # compares as the key does

    def __str__(self) -> str:
        shown = self.values[0] if len(self.values) == 1 else self.values
        return f"{shown!r:.200} (partition {self.partition}, row {self.row})"


def placed_keys(data: DataFrame | RDD[Any], keys: Sequence[KeyLike], ordered: bool) -> list[PlacedKey]:
    """Each row's key, in the data's own order. Without `ordered`, ranks may only be equal or not."""
    check_data(data)
    if not isinstance(data, RDD):
        return _frame_keys(data, to_keys(keys))
    specs, placed = rdd_keys(to_keys(keys)), []
    for partition, rows in enumerate(data.glom().collect()):
        columns = [values_of(key, rows) for key in specs]
        ranks = sort_keys(specs, columns) if ordered else identities(specs, rows)
        pairs = zip(zip(*columns, strict=True), ranks, strict=True)
        placed += [PlacedKey(partition, row, values, rank) for row, (values, rank) in enumerate(pairs)]
    return placed


def _frame_keys(frame: DataFrame, keys: Sequence[Key]) -> list[PlacedKey]:
    # Spark ranks the keys itself, so that collations and nested types have its order.
    columns = resolve(frame, keys, ordered=True)
    names = [f"key{index}" for index in range(len(keys))]
    narrow = frame.select(F.monotonically_increasing_id(), *(column.value for column in columns)).toDF("place", *names)
    order = [column.named(name).order for column, name in zip(columns, names, strict=True)]
    ranked = narrow.select("*", F.dense_rank().over(Window.orderBy(*order))).collect()
    return [
        PlacedKey(place >> ROW_BITS, place % (1 << ROW_BITS), tuple(values), rank)
        for place, *values, rank in sorted(ranked, key=lambda row: row[0])
    ]


def collected(data: Any) -> Iterable[Any]:
    return data.collect() if isinstance(data, RDD | DataFrame) else data


def columns_of(data: Any) -> str | None:
    return ", ".join(f"{name} {kind}" for name, kind in data.dtypes) if isinstance(data, DataFrame) else None


def identity(value: Any) -> Any:
    """Equal and hashable for equal rows, with maps in any order and NaN equal to NaN."""
    if dataclasses.is_dataclass(value):
        return type(value), identity([getattr(value, field.name) for field in dataclasses.fields(value)])
    if isinstance(value, (dict, set)):
        return frozenset(map(identity, value.items() if isinstance(value, dict) else value))
    return tuple(map(identity, value)) if isinstance(value, (tuple, list)) else canonical(value)
