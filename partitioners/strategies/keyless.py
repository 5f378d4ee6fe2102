"""The strategies that look at no key: round robin, random, same and entire."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, count, repeat
from typing import TYPE_CHECKING, Any

from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from partitioners.strategies.base import Strategy, checked_count, checked_seed, text_form
from partitioners.strategies.frames.columns import HELPER
from partitioners.strategies.frames.frame_order import (
    ROW_INDEX,
    in_any_repeatable_order,
    in_own_order,
    required_partition_count,
)
from partitioners.strategies.frames.placement import Routed
from partitioners.strategies.rdds import batches, rdd_shuffle
from partitioners.strategies.rdds.rdd_shuffle import Router

if TYPE_CHECKING:
    import pyarrow as pa

    from partitioners.order.keys import Indices

_COPY = f"{HELPER}copy"


@dataclass(frozen=True)
class RoundRobin(Strategy):
    """Each source partition deals its rows out in turn. Sizes from one source differ by one row at most.

    Sources start at evenly staggered partitions, or with `datastage` all at partition 0. After a retry every row is
    there once: a shuffled DataFrame is sorted first, and on a shuffled RDD Spark reruns what follows or fails the job.
    """

    partitions: int
    datastage: bool = field(default=False, kw_only=True)
    by_position = True

    def __post_init__(self) -> None:
        self._set(partitions=checked_count(self.partitions))

    def __str__(self) -> str:
        return text_form("roundrobin", *["datastage"] * self.datastage)

    @property
    def _stagger(self) -> int:
        """Steps of the golden ratio spread any number of starts evenly, and coprime ones visit every partition."""
        if self.datastage:
            return 0
        return next(step for step in count(round(self.partitions * 0.618034)) if math.gcd(step, self.partitions) == 1)

    def route_frame(self, frame: DataFrame) -> Routed:
        turn = F.expr(f"INT(({ROW_INDEX} + spark_partition_id() * {self._stagger}L) % {self.partitions})")
        return Routed(in_own_order(frame) if self.datastage else in_any_repeatable_order(frame), turn, self.partitions)

    def route_rdd(self, rdd: RDD[Any]) -> Router:
        partitions, stagger = self.partitions, self._stagger

        def deal(rows: list[Any], source: int, first: int) -> Iterable[int]:
            start = source * stagger + first
            return map(partitions.__rmod__, range(start, start + len(rows)))

        return deal

    def route_arrays(self, keys: Sequence[pa.Array], source: int, first: int, count: int) -> Indices:
        import numpy as np

        return (np.arange(count) + (source * self._stagger + first)) % self.partitions

    def sizes_from(self, source_sizes: Sequence[int]) -> list[int]:
        # Each source adds one to a stretch of partitions, which may wrap around.
        steps, stagger = [0] * (2 * self.partitions + 1), self._stagger
        for source, rows in enumerate(source_sizes):
            start = source * stagger % self.partitions
            steps[start] += 1
            steps[start + rows % self.partitions] -= 1
        extra, each = list(accumulate(steps)), sum(rows // self.partitions for rows in source_sizes)
        return [each + extra[index] + extra[index + self.partitions] for index in range(self.partitions)]


@dataclass(frozen=True)
class Random(Strategy):
    """A row's partition is a hash of the seed and the row's position. Retries are as safe as with `RoundRobin`."""

    partitions: int
    seed: int = 0
    by_position = True

    def __post_init__(self) -> None:
        self._set(partitions=checked_count(self.partitions), seed=checked_seed(self.seed))

    def __str__(self) -> str:
        return text_form("random", *[f"seed={self.seed}"] * bool(self.seed))

    def route_frame(self, frame: DataFrame) -> Routed:
        draw = F.expr(f"INT(pmod(xxhash64({self.seed}L, monotonically_increasing_id()), {self.partitions}))")
        return Routed(in_any_repeatable_order(frame), draw, self.partitions)

    def route_rdd(self, rdd: RDD[Any]) -> Router:
        return lambda rows, source, first: self.route_arrays((), source, first, len(rows)).tolist()

    def route_arrays(self, keys: Sequence[pa.Array], source: int, first: int, count: int) -> Indices:
        import numpy as np

        # One draw a row, so that where batches end does not matter.
        stream = np.random.PCG64([self.seed, source]).advance(first)
        return (stream.random_raw(count) % self.partitions).view(np.int64)

    def sizes_from(self, source_sizes: Sequence[int]) -> list[int]:
        return RoundRobin(self.partitions).sizes_from([sum(source_sizes)])


@dataclass(frozen=True)
class Same(Strategy):
    """Nothing moves."""

    def __str__(self) -> str:
        return "same"

    def on_frame(self, frame: DataFrame) -> DataFrame:
        return frame

    def on_rdd(self, rdd: RDD[Any]) -> RDD[Any]:
        return rdd

    def route_frame(self, frame: DataFrame) -> Routed:
        return Routed(frame, F.spark_partition_id(), required_partition_count(frame))

    def route_arrays(self, keys: Sequence[pa.Array], source: int, first: int, count: int) -> Indices:
        import numpy as np

        return np.full(count, source)

    def sizes_from(self, source_sizes: Sequence[int]) -> list[int]:
        return list(source_sizes)


@dataclass(frozen=True)
class Entire(Strategy):
    """Every partition gets every row. To look rows up, `lookup` is cheaper: it sends one copy to each executor."""

    partitions: int

    def __post_init__(self) -> None:
        self._set(partitions=checked_count(self.partitions))

    def __str__(self) -> str:
        return "entire"

    def route_frame(self, frame: DataFrame) -> Routed:
        copies = frame.selectExpr("*", f"explode(sequence(0, {self.partitions - 1})) AS {_COPY}")
        return Routed(copies, F.col(_COPY), self.partitions, (_COPY,))

    def on_rdd(self, rdd: RDD[Any]) -> RDD[Any]:
        everywhere = range(self.partitions)
        return rdd_shuffle.shuffle(rdd, self.partitions, lambda rows, *_: zip(everywhere, repeat(batches.pack(rows))))

    def sizes_from(self, source_sizes: Sequence[int]) -> list[int]:
        return [sum(source_sizes)] * self.partitions
