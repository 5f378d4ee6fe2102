"""What the range strategy does to a DataFrame."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from partitioners.order.key_spec import Key
from partitioners.order.range_map import RangeMap
from partitioners.spark.internals import plans
from partitioners.strategies.frames.columns import KeyColumn, collation_of, known_keys, resolve
from partitioners.strategies.frames.knowledge import facts_of
from partitioners.strategies.frames.literals import arrow_type, storable
from partitioners.strategies.frames.placement import Routed
from partitioners.strategies.frames.range_search import route_by_ranges
from partitioners.strategies.frames.rows import Rows
from partitioners.strategies.range_sampling import frame_boundaries, sample_rows_for
from partitioners.strategies.ranges import Range


def by_range(strategy: Range, frame: DataFrame) -> Routed:
    columns, range_map, count = _columns(frame, strategy.keys), strategy.range_map, strategy.partitions
    if range_map is None:
        if facts_of(frame).has_shuffles:
            frame = plans.reusing_shuffles(frame)
        range_map = frame_range_map(frame, count, strategy.keys, sample_rows_for(count), strategy.seed)
    range_map.check_keys(strategy.keys, [arrow_type(column.kind) for column in columns], _collations(columns))
    return route_by_ranges(Rows(frame), columns, range_map, strategy.placement(known_keys(columns)))


def frame_range_map(frame: DataFrame, partitions: int, keys: tuple[Key, ...], rows: int, seed: int) -> RangeMap:
    columns = _columns(frame, keys)
    return RangeMap(keys, frame_boundaries(frame, columns, partitions, rows, seed), partitions, _collations(columns))


def _columns(frame: DataFrame, keys: Sequence[Key]) -> list[KeyColumn]:
    return [storable(column) for column in resolve(frame, keys, ordered=True)]


def _collations(columns: Sequence[KeyColumn]) -> tuple[str, ...]:
    return tuple(collation_of(column.kind) for column in columns)
