"""The strategies that work a partition out from a row's key alone: hash and modulus."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.errors import DataError
from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.strategies.base import Strategy, checked_count, text_form
from partitioners.strategies.frames.columns import collation_of, resolve
from partitioners.strategies.frames.placement import Routed, route_by_sql
from partitioners.strategies.rdds.rdd_shuffle import Router
from partitioners.strategies.rdds.values import folded_values, rdd_keys, stable_hashes, types_of, values_of

if TYPE_CHECKING:
    import pyarrow as pa

    from partitioners.order.keys import Indices


def _without_order(keys: Iterable[KeyLike]) -> tuple[Key, ...]:
    """So that strategies which place rows alike are equal."""
    return tuple(Key(key.column, case_sensitive=key.case_sensitive, type=key.type) for key in to_keys(keys))


@dataclass(frozen=True, init=False)
class Hash(Strategy):
    """Equal keys land together. Nulls are equal to each other, and trailing blanks count.

    On a DataFrame the partitions are those of `repartition(partitions, *keys)`, so a key's type matters. On an RDD
    they differ from those, and are the same in every process.
    """

    partitions: int
    keys: tuple[Key, ...]

    def __init__(self, partitions: int, *keys: KeyLike) -> None:
        self._set(partitions=checked_count(partitions), keys=_without_order(keys))

    def __str__(self) -> str:
        return text_form("hash", *self.keys)

    def on_frame(self, frame: DataFrame) -> DataFrame:
        return frame.repartition(self.partitions, *(column.folded for column in resolve(frame, self.keys)))

    def route_frame(self, frame: DataFrame) -> Routed:
        columns = resolve(frame, self.keys)
        if any(collation_of(column.kind) for column in columns):
            # Spark's shuffle hashes by collation, and its `hash` function does not.
            return Routed(self.on_frame(frame), F.spark_partition_id(), self.partitions)
        return Routed(frame, F.pmod(F.hash(*(column.folded for column in columns)), self.partitions), self.partitions)

    def route_rdd(self, rdd: RDD[Any]) -> Router:
        keys, remainder = rdd_keys(self.keys), self.partitions.__rmod__
        return lambda rows, *_: map(remainder, stable_hashes([folded_values(key, rows) for key in keys]))

    def route_arrays(self, keys: Sequence[pa.Array], source: int, first: int, count: int) -> Indices:
        from partitioners.order.spark_hash import hash_keys

        return hash_keys(self.keys, keys) % self.partitions


@dataclass(frozen=True, init=False)
class Modulus(Strategy):
    """A row's partition is its integer key modulo the count, which is never negative. Null goes to partition 0."""

    partitions: int
    keys: tuple[Key, ...]

    def __init__(self, partitions: int, key: KeyLike | None = None) -> None:
        self._set(partitions=checked_count(partitions), keys=_without_order([] if key is None else [key]))

    def __str__(self) -> str:
        return text_form("modulus", *self.keys)

    def route_frame(self, frame: DataFrame) -> Routed:
        (column,) = resolve(frame, self.keys)
        if not isinstance(column.kind, T.IntegralType):
            raise DataError(_not_an_integer(column.key, column.kind.simpleString()))
        count = self.partitions
        return route_by_sql(frame, column, count, lambda key: f"coalesce(INT(pmod({key}, {count})), 0)")

    def route_rdd(self, rdd: RDD[Any]) -> Router:
        (key,), remainder = rdd_keys(self.keys), self.partitions.__rmod__

        def divide(rows: list[Any], *_: int) -> Iterable[int]:
            values = values_of(key, rows)
            if others := types_of(values) - {int}:
                for kind in others - {type(None)}:
                    if kind is bool or not issubclass(kind, Integral):
                        raise DataError(_not_an_integer(key, kind.__name__))
                values = [0 if value is None else int(value) for value in values]
            return map(remainder, values)

        return divide

    def route_arrays(self, keys: Sequence[pa.Array], source: int, first: int, count: int) -> Indices:
        from partitioners.order.arrow_buffers import integers

        if (numbers := integers(keys[0], null=0)) is None:
            raise DataError(_not_an_integer(self.keys[0], str(keys[0].type)))
        return numbers % self.partitions


def _not_an_integer(key: Key, kind: str) -> str:
    return f"Modulus needs an integer key, and {key} is a {kind}. Convert it to an integer, or use hash."
