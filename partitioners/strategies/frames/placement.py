"""Sends each row of a DataFrame to the partition that an expression names."""

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from partitioners.strategies.frames.columns import HELPER, KeyColumn

ROUTE = f"{HELPER}route"
_KEY = f"{HELPER}routed_key"


@dataclass(frozen=True)
class Routed:
    """A frame, and the `int` from 0 to `partitions - 1` that says where each of its rows goes."""

    frame: DataFrame
    partition: Column
    partitions: int
    helpers: tuple[str, ...] = ()  # columns that were added to work that out

    def placed(self) -> DataFrame:
        moved = self._shuffle(self.frame, self.partition)
        return moved.drop(*self.helpers) if self.helpers else moved

    def placed_with_route(self) -> DataFrame:
        """With the column `ROUTE`, which is one value a partition. A window over it needs no further shuffle."""
        # The optimizer would replace a constant, and then move all rows to one partition for the window.
        route = self.partition + F.expr("spark_partition_id() * 0")
        return self._shuffle(self.frame.select("*", route.alias(ROUTE)).drop(*self.helpers), F.col(ROUTE))

    def _shuffle(self, frame: DataFrame, route: Column) -> DataFrame:
        # With a stated count, adaptive execution leaves the partitions as they are.
        return frame.repartitionById(self.partitions, route)


def route_by_sql(frame: DataFrame, key: KeyColumn, partitions: int, partition_of: Callable[[str], str]) -> Routed:
    """`partition_of` is given the key's name in SQL. Spark takes a text sooner than a `Column`'s many calls."""
    if key.sql:
        return Routed(frame, F.expr(partition_of(key.sql)), partitions)
    return Routed(frame.select("*", key.value.alias(_KEY)), F.expr(partition_of(_KEY)), partitions, (_KEY,))
