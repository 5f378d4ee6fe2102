"""Moves rows that only Spark can read: in the engine where it can take them, and else in Spark SQL."""

from contextlib import suppress
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from partitioners.files.arrow_route import SparkRows, engine_takes, move_batches
from partitioners.files.job import Job
from partitioners.files.layout import Layout, Moved
from partitioners.files.source import Source
from partitioners.files.spark_reading import with_input_order
from partitioners.files.sql_route import move_with_sql, read_frame
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.spark import internals
from partitioners.spark.runner import SparkRunner
from partitioners.storage.publish import Stage
from partitioners.strategies.facts import Ties
from partitioners.strategies.frames.columns import helper
from partitioners.strategies.frames.knowledge import facts_of
from partitioners.strategies.frames.real_order import with_tie_break


def move_spark_rows(source: Source, layout: Layout, stage: Stage, job: Job, runner: SparkRunner) -> Moved:
    keys = [*source.description.keys, *layout.tie_break]
    frame = read_frame(runner, source.with_keys(keys)) if source.frame is None else source.frame
    if runner.reaches(stage.attempts) and not _needs_sql(source, layout, runner):
        rows = SparkRows(frame, has_positions=True) if source.frame is None else _in_order(frame, layout.unique)
        if rows and engine_takes(rows.frame, [*keys, *rows.order]):
            with suppress(NeedsSpark):  # ORC's writer leaves some old dates to Spark's
                return move_batches(rows, source, layout, stage, job, runner)
    return move_with_sql(frame, source, layout, stage, runner)


def _needs_sql(source: Source, layout: Layout, runner: SparkRunner) -> bool:
    # Only Spark's own writer encrypts Parquet.
    encrypts = internals.hadoop_configuration(runner.context).get("parquet.crypto.factory.class") is not None
    return encrypts or source.kind == "json" or layout.keeps_files or layout.counts_in_files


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
