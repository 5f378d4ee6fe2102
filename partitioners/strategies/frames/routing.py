"""What each strategy does to a DataFrame."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.errors import DataError
from partitioners.order.key_spec import Key
from partitioners.spark.internals import calls, plans
from partitioners.strategies.base import whole
from partitioners.strategies.db2 import Db2
from partitioners.strategies.facts import Placement
from partitioners.strategies.frames.columns import KeyColumn, collation_of, known_keys, resolve
from partitioners.strategies.frames.knowledge import Placed, facts_of, may_skip_hash
from partitioners.strategies.frames.placement import Routed, route_by_hash, route_by_sql
from partitioners.strategies.frames.positions import Numbered, numbered, with_fixed_partitions
from partitioners.strategies.frames.rows import Rows
from partitioners.strategies.keyed import Hash, Modulus, not_an_integer
from partitioners.strategies.keyless import Entire, Random, RoundRobin


def hashed(strategy: Hash, frame: DataFrame) -> DataFrame:
    if may_skip_hash(frame, strategy.partitions):
        return by_hash(strategy, frame).placed()
    return _by_sparks_hash(strategy, frame)


def _by_sparks_hash(strategy: Hash, frame: DataFrame) -> DataFrame:
    columns = resolve(frame, strategy.keys)
    if all(column.sql for column in columns):
        moved = calls.hashed(frame, strategy.partitions, *(str(column.sql) for column in columns))
    else:
        moved = frame.repartition(strategy.partitions, *(column.folded for column in columns))
    return plans.marked(moved, Placed(replace(strategy.placement(known_keys(columns)), is_seen_by_spark=True)))


def by_hash(strategy: Hash, frame: DataFrame) -> Routed:
    columns = resolve(frame, strategy.keys)
    placement = strategy.placement(known_keys(columns))
    if any(collation_of(column.kind) for column in columns):
        # Spark's shuffle hashes by collation, and its `hash` function does not.
        rows, (partition,) = Rows(_by_sparks_hash(strategy, frame)).adding("spark_partition_id()")
        return Routed(rows, partition, placement)
    return route_by_hash(Rows(frame), columns, placement)


def by_modulus(strategy: Modulus, frame: DataFrame) -> Routed:
    (column,) = resolve(frame, strategy.keys)
    if not _is_whole(column.kind):
        raise DataError(not_an_integer(column.key, column.kind.simpleString()))
    placement, count = strategy.placement(known_keys([column])), strategy.partitions
    return route_by_sql(Rows(frame), column, placement, lambda key: f"coalesce(CAST(pmod({key}, {count}) AS INT), 0)")


def by_db2(strategy: Db2, frame: DataFrame) -> Routed:
    columns: Sequence[KeyColumn]
    if isinstance(strategy.index, str):
        columns = resolve(frame, [Key(strategy.index)])
        is_text = isinstance(columns[0].kind, T.StringType)
        (column,) = resolve(frame, [Key(strategy.index, type="int")]) if is_text else columns
        if not _is_whole(column.kind):
            raise DataError(f"The map index {strategy.index} is a {column.kind.simpleString()}. Cast it to an integer.")
    else:
        function, columns = strategy.index, resolve(frame, strategy.keys)
        as_int = F.udf(lambda *values: whole(function(*values)), "long", useArrow=False)
        column = KeyColumn(Key(function), as_int(*(column.value for column in columns)), T.LongType())
    places, placement = strategy.distribution_map.spark_partitions, strategy.placement(known_keys(columns))
    if len(places) == 1:
        return Routed(Rows(frame), "0", placement)
    # A map is filled round robin until someone changes it, and then one round of it is enough.
    count = strategy.partitions
    period = count if places[count:] == places[:-count] else len(places)
    table = f"CAST(split('{','.join(map(str, places[:period]))}', ',') AS ARRAY<INT>)"
    is_identity = list(places[:period]) == list(range(period))

    def look_up(index: str) -> str:
        refusal = f"raise_error(format_string('A row has the map index %s{strategy.valid_indices}', {index}))"
        place = f"CAST({index} AS INT) % {period}"
        found = place if is_identity else f"{table}[{place}]"
        return f"CASE WHEN {index} >= 0 AND {index} < {len(places)} THEN {found} ELSE CAST({refusal} AS INT) END"

    return route_by_sql(Rows(frame), column, placement, look_up)


def dealt_from(strategy: RoundRobin | Random, frame: DataFrame) -> Numbered:
    """The source partitions. Only DataStage's own round robin promises to follow their order."""
    return numbered(frame, None if getattr(strategy, "datastage", False) else strategy.partitions)


def by_round_robin(strategy: RoundRobin, frame: DataFrame) -> Routed:
    found = dealt_from(strategy, frame)
    turn = f"CAST({found.index_plus(strategy.stagger)} % {strategy.partitions}L AS INT)"
    return _by_position(found, turn, strategy.placement())


def by_random(strategy: Random, frame: DataFrame) -> Routed:
    found = dealt_from(strategy, frame)
    draw = f"CAST(pmod(xxhash64({strategy.seed}L, {found.place}), {strategy.partitions}L) AS INT)"
    return _by_position(found, draw, strategy.placement())


def by_same(frame: DataFrame) -> Routed:
    frame = with_fixed_partitions(frame)
    return _by_position(Numbered(Rows(frame), 0), "spark_partition_id()", facts_of(frame).placement)


def by_entire(strategy: Entire, frame: DataFrame) -> Routed:
    rows, (copy,) = Rows(frame).adding(f"explode(sequence(0, {strategy.partitions - 1}))")
    return Routed(rows, copy, strategy.placement())


def _by_position(found: Numbered, partition: str, placement: Placement) -> Routed:
    rows, (name,) = found.rows.adding(partition)
    return Routed(Rows(rows.frame, rows.helpers), name, placement)


def _is_whole(kind: T.DataType) -> bool:
    return isinstance(kind, T.IntegralType) or (isinstance(kind, T.DecimalType) and kind.scale == 0)
