"""The strategies that look at no key: round robin, random, same and entire."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, count, repeat
from typing import TYPE_CHECKING, Any

from partitioners.strategies.base import Strategy, checked_count, checked_seed, text_form

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark import RDD
    from pyspark.sql import DataFrame

    from partitioners.order.keys import Indices
    from partitioners.strategies.frames.placement import Routed
    from partitioners.strategies.rdds.rdd_shuffle import Router


@dataclass(frozen=True)
class RoundRobin(Strategy):
    """Each source partition deals its rows out in turn. Sizes from one source differ by one row at most.

    Sources start at evenly staggered partitions, or with `datastage` all at partition 0. Each file is one source.
    After a retry every row is there once: a shuffled DataFrame is sorted first, and on a shuffled RDD Spark reruns
    what follows or fails the job.
    """

    method = "roundrobin"
    partitions: int
    datastage: bool = field(default=False, kw_only=True)
    by_position = True

    def __post_init__(self) -> None:
        self._set(partitions=checked_count(self.partitions))

    def __str__(self) -> str:
        return text_form("roundrobin", *["datastage"] * self.datastage)

    @property
    def stagger(self) -> int:
        """Steps of the golden ratio spread any number of starts evenly, and coprime ones visit every partition."""
        if self.datastage:
            return 0
        return next(step for step in count(round(self.partitions * 0.618034)) if math.gcd(step, self.partitions) == 1)

    def route_frame(self, frame: DataFrame) -> Routed:
        from partitioners.strategies.frames.routing import by_round_robin

        return by_round_robin(self, frame)

    def on_rdd(self, rdd: RDD[Any]) -> RDD[Any]:
        from partitioners.strategies.rdds import batches, rdd_shuffle

        partitions, stagger = self.partitions, self.stagger

        def deal(rows: list[Any], source: int, first: int) -> Iterable[tuple[int, bytes]]:
            for turn in range(min(partitions, len(rows))):
                yield (source * stagger + first + turn) % partitions, batches.pack(rows[turn::partitions])

        return rdd_shuffle.shuffle(rdd, self.placement(), deal, by_position=True)

    def route_arrays(self, keys: Sequence[pa.Array], source: int, first: int, count: int) -> Indices:
        import numpy as np

        return (np.arange(count) + (source * self.stagger + first)) % self.partitions

    def sizes_from(self, source_sizes: Sequence[int]) -> list[int]:
        # Each source adds one to a stretch of partitions, which may wrap around.
        steps, stagger = [0] * (2 * self.partitions + 1), self.stagger
        for source, rows in enumerate(source_sizes):
            start = source * stagger % self.partitions
            steps[start] += 1
            steps[start + rows % self.partitions] -= 1
        extra, each = list(accumulate(steps)), sum(rows // self.partitions for rows in source_sizes)
        return [each + extra[index] + extra[index + self.partitions] for index in range(self.partitions)]


@dataclass(frozen=True)
class Random(Strategy):
    """A row's partition is a hash of the seed and the row's position. Retries are as safe as with `RoundRobin`."""

    method = "random"
    partitions: int
    seed: int = 0
    by_position = True

    def __post_init__(self) -> None:
        self._set(partitions=checked_count(self.partitions), seed=checked_seed(self.seed))

    def __str__(self) -> str:
        return text_form("random", *[f"seed={self.seed}"] * bool(self.seed))

    def route_frame(self, frame: DataFrame) -> Routed:
        from partitioners.strategies.frames.routing import by_random

        return by_random(self, frame)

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

    method = "same"

    def __str__(self) -> str:
        return "same"

    def on_frame(self, frame: DataFrame) -> DataFrame:
        return frame

    def on_rdd(self, rdd: RDD[Any]) -> RDD[Any]:
        return rdd

    def route_frame(self, frame: DataFrame) -> Routed:
        from partitioners.strategies.frames.routing import by_same

        return by_same(frame)

    def route_arrays(self, keys: Sequence[pa.Array], source: int, first: int, count: int) -> Indices:
        import numpy as np

        return np.full(count, source)

    def sizes_from(self, source_sizes: Sequence[int]) -> list[int]:
        return list(source_sizes)


@dataclass(frozen=True)
class Entire(Strategy):
    """Every partition gets every row. To look rows up, `lookup` is cheaper: it sends one copy to each executor."""

    method = "entire"
    partitions: int

    def __post_init__(self) -> None:
        self._set(partitions=checked_count(self.partitions))

    def __str__(self) -> str:
        return "entire"

    def route_frame(self, frame: DataFrame) -> Routed:
        from partitioners.strategies.frames.routing import by_entire

        return by_entire(self, frame)

    def on_rdd(self, rdd: RDD[Any]) -> RDD[Any]:
        from partitioners.strategies.rdds import batches, rdd_shuffle

        everywhere = range(self.partitions)
        return rdd_shuffle.shuffle(rdd, self.placement(), lambda rows, *_: zip(everywhere, repeat(batches.pack(rows))))

    def sizes_from(self, source_sizes: Sequence[int]) -> list[int]:
        return [sum(source_sizes)] * self.partitions
