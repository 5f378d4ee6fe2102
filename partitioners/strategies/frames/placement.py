"""Sends each row of a DataFrame to the partition that an expression names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from partitioners.spark.internals import calls
from partitioners.strategies.facts import Placement
from partitioners.strategies.frames.columns import KeyColumn, collation_of
from partitioners.strategies.frames.knowledge import Placed
from partitioners.strategies.frames.rows import Rows


@dataclass(frozen=True)
class Routed:
    """Rows, and SQL for the `int` from 0 to `partitions - 1` that says where each goes."""

    rows: Rows
    partition: str
    placement: Placement

    @property
    def partitions(self) -> int:
        return self.placement.partitions or 1

    def shuffled(self, is_strategy: bool = True) -> Rows:
        # With a stated count, adaptive execution leaves the partitions as they are.
        moved = calls.sent_to(self.rows.frame, self.partitions, self.partition)
        return replace(self.rows, frame=moved, route=None).marked(Placed(self.placement, self.partition, is_strategy))

    def placed(self) -> DataFrame:
        return self.shuffled().finished()

    def shuffled_with_route(self) -> Rows:
        """With a column that is one value a partition. A window over it needs no further shuffle."""
        rows, route = route_column(self.rows, self.partition)
        return replace(Routed(rows, route, self.placement).shuffled(), route=route)


def route_column(rows: Rows, partition: str) -> tuple[Rows, str]:
    # The optimizer would replace a constant, and then move all rows to one partition for a window.
    # A position serves better than the task's number, which would keep it from dropping a sort that is redone.
    position = rows.order[-1].column if rows.order else None
    varying = f"hash({position})" if position in rows.helpers else "spark_partition_id()"
    zero = f"shiftright({varying} & 1, 1)"  # the optimizer sees through a product with 0
    rows, (route,) = rows.adding(f"({partition}) + {zero}")
    return rows, route


def route_by_sql(rows: Rows, key: KeyColumn, placement: Placement, partition_of: Callable[[str], str]) -> Routed:
    """`partition_of` is given the key's name in SQL. Spark takes a text sooner than a `Column`'s many calls."""
    rows, added = rows.adding(*[] if key.sql else [key.value])
    return Routed(rows, partition_of(key.sql or added[0]), placement)


def route_by_hash(rows: Rows, keys: Sequence[KeyColumn], placement: Placement) -> Routed:
    """To the partitions of `repartition`, for keys with no collation."""
    rows, added = rows.adding(*(key.folded for key in keys if not key.sql))
    values = ", ".join(key.sql or added.pop(0) for key in keys)
    return Routed(rows, f"pmod(hash({values}), {placement.partitions})", placement)


def hashes_as_it_groups(column: KeyColumn) -> bool:
    """Whether Spark sees that a hash shuffle by the key serves a window over it. It rewrites other keys first."""
    is_plain = isinstance(column.kind, T.AtomicType) and not isinstance(column.kind, (T.FloatType, T.DoubleType))
    return bool(column.name) and is_plain and not collation_of(column.kind)
