"""The range strategy, and DataStage's Write Range Map stage."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from partitioners.errors import UsageError
from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.order.range_map import RangeMap
from partitioners.order.sampling import DEFAULT_SEED
from partitioners.storage.publish import Target
from partitioners.strategies.base import (
    Strategy,
    check_data,
    checked_count,
    checked_rows,
    checked_seed,
    is_rdd,
    text_form,
)
from partitioners.strategies.driver_files import locate_on_driver

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame

    from partitioners.strategies.frames.placement import Routed
    from partitioners.strategies.rdds.rdd_shuffle import Router


@dataclass(frozen=True, init=False)
class Range(Strategy):
    """Partitions of about equal size that follow each other in key order. Equal keys stay together.

    A key equal to boundary i goes to partition i. With no `range_map`, calling it runs Spark jobs that sample the
    data, and the same data and seed give the same boundaries. With one, the data is read once, data sets line up, and
    the keys may be left out.
    """

    method = "range"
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
        from partitioners.strategies.frames.ranges import by_range

        return by_range(self, frame)

    def route_rdd(self, rdd: RDD[Any]) -> Router:
        from partitioners.strategies.rdds.ranges import by_range

        return by_range(self, rdd)


def make_range_map[Data: (DataFrame, RDD[Any])](
    data: Data, partitions: int, *keys: KeyLike, seed: int = DEFAULT_SEED, sample_rows: int | None = None
) -> RangeMap:
    """Runs Spark jobs that sample the data, which may be a sample already, and picks boundaries that cut it evenly."""
    from partitioners.strategies.frames.ranges import frame_range_map
    from partitioners.strategies.range_sampling import sample_rows_for
    from partitioners.strategies.rdds.ranges import rdd_range_map

    check_data(data)
    partitions, seed, specs = checked_count(partitions), checked_seed(seed), to_keys(keys)
    rows = checked_rows(sample_rows) if sample_rows is not None else sample_rows_for(partitions)
    make: Any = rdd_range_map if is_rdd(data) else frame_range_map
    return make(data, partitions, specs, rows, seed)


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
