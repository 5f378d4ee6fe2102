"""Sends each row of a DataFrame to the partition that an expression names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from partitioners.strategies.columns import HELPER, KeyColumn

ROUTE = f"{HELPER}route"
_KEY = f"{HELPER}routed_key"

_MASK = 2**32 - 1
_SPARK_HASH_SEED = 42


@dataclass(frozen=True)
class Routed:
    """A frame, and the `int` from 0 to `partitions - 1` that says where each of its rows goes."""

    frame: DataFrame
    partition: Column
    partitions: int
    helpers: tuple[str, ...] = ()  # columns that were added to work that out

    def placed(self) -> DataFrame:
        moved = self._shuffle(self.frame, self._route(self.partition))
        return moved.drop(*self.helpers) if self.helpers else moved

    def placed_with_route(self) -> DataFrame:
        """With the column `ROUTE`, which is one value a partition. A window over it needs no further shuffle."""
        # The optimizer would replace a constant, and then move all rows to one partition for the window.
        route = self._route(self.partition + F.expr("spark_partition_id() * 0"))
        return self._shuffle(self.frame.select("*", route.alias(ROUTE)).drop(*self.helpers), F.col(ROUTE))

    @property
    def _by_id(self) -> bool:
        frame = self.frame
        return hasattr(type(frame), "repartitionById") and not frame.sparkSession.version.startswith(("3.", "4.0."))

    def _route(self, partition: Column) -> Column:
        if self._by_id:
            return partition
        constants = ",".join(str(number_that_hashes_to(index)) for index in range(self.partitions))
        return F.split(F.lit(constants), ",").cast("array<int>")[partition]

    def _shuffle(self, frame: DataFrame, route: Column) -> DataFrame:
        # With a stated count, adaptive execution leaves the partitions as they are.
        return (frame.repartitionById if self._by_id else frame.repartition)(self.partitions, route)


def route_by_sql(frame: DataFrame, key: KeyColumn, partitions: int, partition_of: Callable[[str], str]) -> Routed:
    """`partition_of` is given the key's name in SQL. Spark takes a text sooner than a `Column`'s many calls."""
    if key.sql:
        return Routed(frame, F.expr(partition_of(key.sql)), partitions)
    return Routed(frame.select("*", key.value.alias(_KEY)), F.expr(partition_of(_KEY)), partitions, (_KEY,))


def number_that_hashes_to(target: int) -> int:
    """The `int` whose hash in Spark is `target`. Murmur3 of four bytes is one to one, so its steps can be undone."""
    state = target ^ (target >> 16)
    state = _divided(state, 0xC2B2AE35)
    state ^= (state >> 13) ^ (state >> 26)
    state = _divided(state, 0x85EBCA6B)
    state ^= state >> 16
    state ^= 4  # the length
    word = _rotated_right(_divided(state - 0xE6546B64, 5), 13) ^ _SPARK_HASH_SEED
    word = _divided(_rotated_right(_divided(word, 0x1B873593), 15), 0xCC9E2D51)
    return word - (word >> 31 << 32)


def _divided(word: int, factor: int) -> int:
    return word * pow(factor, -1, 2**32) & _MASK


def _rotated_right(word: int, bits: int) -> int:
    return (word >> bits | word << (32 - bits)) & _MASK
