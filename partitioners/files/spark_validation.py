"""Validates through Spark SQL what the block engine does not read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from partitioners.errors import UsageError
from partitioners.files.spark_reading import INPUT_ORDER, LINE, OFFSET_BITS, SPLIT
from partitioners.files.spark_route import read_frame
from partitioners.files.validation import Expected, Summary, Verdict
from partitioners.order.key_spec import Key, quote_name
from partitioners.order.range_map import RangeMap
from partitioners.strategies.frames.columns import EXACT_JSON_TIMES, resolve
from partitioners.strategies.ranges import Range

if TYPE_CHECKING:
    from partitioners.files.user_sort import Source
    from partitioners.spark.session import Session


def validate_with_spark(session: Session, output: Source, source: Source | None, range_map: RangeMap | None) -> Verdict:
    if output.location is None:
        raise UsageError("A table's rows have no order. Name the sorted folder, and the table with --input.")
    # JSON that was sorted out of partition folders is written anew, so only its values can be compared.
    frames = [read_frame(session, each) for each in (output, source) if each]
    by_line = all(LINE in frame.columns for frame in frames)
    parts = session.watch("validate", _summaries(frames[0], output.description.keys, range_map, by_line).collect)
    verdict = Verdict(Summary(), ["order within and across files"])
    for before, part in zip([None, *parts], parts, strict=False):
        file = output.files[part.file]
        if before and part.edge < 0:
            verdict.faults.append(f"{file}: its first row sorts before the last of {output.files[before.file]}.")
        if part.unordered:
            verdict.faults.append(
                f"{file}: row {part.first_unordered} (counting from 0) sorts before the one before it."
            )
        if part.misplaced:
            verdict.faults.append(f"{file}: {part.misplaced:,} rows belong to other partitions of the range map.")
        verdict.total.rows += part.rows
        verdict.total.checksum += int(part.checksum)
        verdict.total.duplicates += part.duplicates + bool(before and part.edge == 0)
        verdict.total.unordered += part.unordered + bool(before and part.edge < 0)
    verdict.checks += ["each part inside its boundaries"] * bool(range_map)
    if source:
        rows, checksum = session.watch(
            "read input", frames[1].agg(F.count("*"), F.sum(_hash(frames[1], by_line))).first
        )
        verdict.compare(Expected(rows, int(checksum or 0), "the input"), "row")
    return verdict


def _summaries(frame: DataFrame, keys: Sequence[Key], range_map: RangeMap | None, by_line: bool) -> DataFrame:
    """A row for each file that has any, in order. `edge` compares its first key with the last before it."""
    file, row_hash = F.shiftright(SPLIT, OFFSET_BITS), _hash(frame, by_line)
    key = F.struct(*(column.comparable.alias(f"k{n}") for n, column in enumerate(resolve(frame, keys, ordered=True))))
    home = file
    if range_map:
        routed = Range(range_map.partitions, *keys, range_map=range_map).route_frame(frame)
        frame, home = routed.frame, routed.partition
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
        F.count_if(F.col("home") != F.col("file")).alias("misplaced"),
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
