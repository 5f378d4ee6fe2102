"""Reads with Spark SQL, for validation, what the block engine does not read."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from partitioners.errors import UsageError
from partitioners.files.source import Source
from partitioners.files.spark_reading import INPUT_ORDER, LINE, OFFSET_BITS, SPLIT
from partitioners.files.sql_route import read_frame
from partitioners.files.summaries import Expected, Reading, Summary
from partitioners.order.key_spec import Key, quote_name
from partitioners.order.range_map import RangeMap
from partitioners.spark.runner import SparkRunner
from partitioners.strategies.frames.columns import EXACT_JSON_TIMES, resolve
from partitioners.strategies.ranges import Range


def read_by_sql(
    runner: SparkRunner, parts: Source, given: Source | None, range_map: RangeMap | None
) -> tuple[Reading, Expected | None]:
    if not parts.roots:
        raise UsageError("A table's rows have no order. Name the sorted folder, and the table with --input.")
    # JSON that was sorted out of partition folders is written anew, so only its values can be compared.
    frames = [read_frame(runner, each) for each in (parts, given) if each]
    by_line = all(LINE in frame.columns for frame in frames)
    summaries, rank = [Summary() for _ in parts.files], 2**32
    for part in runner.watch("validate", _summaries(frames[0], parts.description.keys, range_map, by_line).collect):
        # A number that rises and falls as the keys do from file to file stands for them.
        key = (rank := rank + part.edge).to_bytes(8)
        first = (part.first_unordered, key, key) if part.unordered else None
        summaries[part.file] = Summary(
            part.rows, int(part.checksum), part.duplicates, part.unordered, key, key, first, (part.lowest, part.highest)
        )
    found = Reading(
        summaries, _columns(frames[0], by_line), partitions=range_map.partitions if range_map else 0, strays=_strays
    )
    if not given:
        return found, None
    rows, checksum = runner.watch("read input", frames[1].agg(F.count("*"), F.sum(_hash(frames[1], by_line))).first)
    return found, Expected("the input", rows, int(checksum or 0), _columns(frames[1], by_line))


def _columns(frame: DataFrame, by_line: bool) -> list[tuple[str, str]]:
    return [] if by_line else frame.drop(LINE, *INPUT_ORDER).dtypes


def _strays(summary: Summary, part: int) -> list[str]:
    return ["some rows belong to other partitions of the range map."] * any(home != part for home in summary.homes)


def _summaries(frame: DataFrame, keys: Sequence[Key], range_map: RangeMap | None, by_line: bool) -> DataFrame:
    """A row for each file that has any, in order. `edge` compares its first key with the last before it."""
    file, row_hash = F.shiftright(SPLIT, OFFSET_BITS), _hash(frame, by_line)
    key = F.struct(*(column.comparable.alias(f"k{n}") for n, column in enumerate(resolve(frame, keys, ordered=True))))
    home = file
    if range_map:
        routed = Range(range_map.partitions, *keys, range_map=range_map).route_frame(frame)
        frame, home = routed.rows.frame, F.expr(routed.partition)
    rows = frame.select(file.alias("file"), *INPUT_ORDER, key.alias("key"), row_hash.alias("hash"), home.alias("home"))
    in_file = Window.partitionBy("file").orderBy(*INPUT_ORDER)
    rows = rows.select("*", (F.row_number().over(in_file) - 1).alias("row"), F.lag("key").over(in_file).alias("before"))
    sign = F.when(F.col("row") > 0, _compare(keys, F.col("key"), F.col("before")))
    files = rows.groupBy("file").agg(
        F.count("*").alias("rows"),
        F.sum("hash").alias("checksum"),
        F.count_if(sign == 0).alias("duplicates"),
        F.count_if(sign < 0).alias("unordered"),
        F.min(F.when(sign < 0, F.col("row"))).alias("first_unordered"),
        F.min("home").alias("lowest"),
        F.max("home").alias("highest"),
        F.min_by("key", "row").alias("first"),
        F.max_by("key", "row").alias("last"),
    )
    files = files.withColumn("before", F.lag("last").over(Window.orderBy("file")))
    edge = _compare(keys, F.col("first"), F.col("before"))
    return files.withColumn("edge", edge).drop("first", "last", "before").orderBy("file")


def _compare(keys: Sequence[Key], after: Column, before: Column) -> Column:
    """1 where `after` sorts later, 0 where they tie, and else -1."""
    signs = []
    for index, key in enumerate(keys):
        right, left = after[f"k{index}"], before[f"k{index}"]
        is_later = F.when(left.isNull() | right.isNull(), left.isNull() == bool(key.nulls_first))
        is_later = is_later.otherwise(right < left if key.descending else right > left)
        signs.append(F.when(~right.eqNullSafe(left), F.when(is_later, 1).otherwise(-1)))
    return F.coalesce(*signs, F.lit(0))


def _hash(frame: DataFrame, by_line: bool) -> Column:
    """Never negative. Spark's own hash of columns skips nulls and refuses maps."""
    names = map(quote_name, sorted(frame.drop(LINE, *INPUT_ORDER).columns))
    content = F.col(LINE) if by_line else F.to_json(F.struct(*names), EXACT_JSON_TIMES)
    return F.shiftrightunsigned(F.xxhash64(content), 1).cast("decimal(28, 0)")
