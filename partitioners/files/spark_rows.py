"""Moves rows that only Spark can read: in the engine where it can take them, and else in Spark SQL."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from partitioners.files.arrow_route import SparkRows, engine_orders, is_carried, move_batches, plan_like
from partitioners.files.job import Job
from partitioners.files.layout import Layout, Moved
from partitioners.files.source import Source
from partitioners.files.spark_losses import has_timestamps, refuse_lost_index, refuse_lost_nanoseconds
from partitioners.files.spark_reading import INPUT_ORDER, with_input_order
from partitioners.files.sql_route import move_with_sql, read_frame
from partitioners.files.sql_writing import write_by_engine, write_by_spark
from partitioners.formats.columnar.batches import BatchFormat
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.spark import internals
from partitioners.spark.runner import SparkRunner
from partitioners.storage.base import Location, in_parallel
from partitioners.storage.listing import InputFile
from partitioners.storage.publish import Stage
from partitioners.strategies.facts import Ties
from partitioners.strategies.frames.columns import helper
from partitioners.strategies.frames.knowledge import facts_of
from partitioners.strategies.frames.real_order import with_tie_break

_MOST_EXAMPLES = 16


def move_spark_rows(
    source: Source,
    read: Sequence[Location],
    reason: NeedsSpark,
    layout: Layout,
    stage: Stage,
    job: Job,
    runner: SparkRunner,
) -> Moved:
    """`read` are the files behind a table."""
    keys = [*source.description.keys, *layout.tie_break]
    if source.kind == "parquet":
        refuse_lost_index(source.files, reason)
    frame = read_frame(runner, source.with_keys(keys)) if source.frame is None else source.frame
    if source.kind in ("parquet", "orc", "table") and has_timestamps(frame.schema):
        refuse_lost_nanoseconds(runner, source.files or _stated(read), reason)
    like = _stated(read[:: max(1, len(read) // _MOST_EXAMPLES)]) if source.table else source.files
    output = partial(plan_like, like, source, layout, job)
    # Only Spark's own writer encrypts Parquet.
    encrypts = internals.hadoop_configuration(runner.context).get("parquet.crypto.factory.class") is not None
    if runner.reaches(stage.attempts) and not encrypts and source.kind != "json" and is_carried(frame.schema):
        with suppress(NeedsSpark):  # ORC's writer leaves some old dates to Spark's
            if (layout.output_format or source.written_kind) == "orc":  # it may refuse the types before any row is read
                stored = frame.drop(*INPUT_ORDER).schema
                output(BatchFormat(internals.arrow_schema(stored), (), None, False), stored)
            if not (layout.keeps_files or layout.counts_in_files):
                rows = SparkRows(frame, True) if source.frame is None else _in_order(frame, layout.unique)
                if rows and engine_orders(rows.frame, [*keys, *rows.order]):
                    with suppress(NeedsSpark):  # and it does not know Spark's hash of every type
                        return move_batches(rows, source, layout, stage, job, runner, output)
            if like:
                return move_with_sql(frame, source, layout, stage, runner, partial(write_by_engine, runner, output))
    return move_with_sql(frame, source, layout, stage, runner, partial(write_by_spark, like, source, layout, job))


def _stated(files: Sequence[Location]) -> list[InputFile]:
    entries = zip(files, in_parallel(Location.stat, files), strict=True)
    return [InputFile(file, entry.size, entry.modified_ns) for file, entry in entries if entry]


def _in_order(frame: DataFrame, picks_first: bool) -> SparkRows | None:
    """None where a row must be picked and the frame's order may leave that open, which `sort` checks."""
    facts = facts_of(frame)
    if facts.placement.method == "files" and not facts.order.keys:
        return SparkRows(with_input_order(frame), has_positions=True)
    if not picks_first:
        return SparkRows(frame)
    if facts.order.ties is not Ties.NONE:
        return None
    ordered, keys, helpers = with_tie_break(frame)
    copies = {helper(): key for key in keys}
    ordered = ordered.select("*", *(F.col(str(key.column)).alias(name) for name, key in copies.items()))
    return SparkRows(ordered.drop(*helpers), order=[replace(key, column=name) for name, key in copies.items()])
