"""Moves rows that only Spark can read: in the engine where it can take them, and else in Spark SQL."""

from contextlib import suppress

from pyspark.sql import DataFrame

from partitioners.files.arrow_route import SparkRows, engine_takes, move_batches
from partitioners.files.job import Job
from partitioners.files.layout import Layout, Moved
from partitioners.files.source import Source
from partitioners.files.spark_reading import INPUT_ORDER
from partitioners.files.sql_route import move_with_sql, read_frame
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.spark import internals
from partitioners.spark.runner import SparkRunner
from partitioners.storage.publish import Stage


def move_spark_rows(source: Source, layout: Layout, stage: Stage, job: Job, runner: SparkRunner) -> Moved:
    keyed = source.with_keys([*source.description.keys, *layout.tie_break])
    frame = read_frame(runner, keyed) if source.frame is None else source.frame
    if runner.reaches(stage.attempts) and not _needs_sql(frame, keyed, layout, runner):
        with suppress(NeedsSpark):  # ORC's writer leaves some old dates to Spark's
            return move_batches(
                SparkRows(frame, has_positions=source.frame is None), source, layout, stage, job, runner
            )
    return move_with_sql(frame, source, layout, stage, runner)


def _needs_sql(frame: DataFrame, source: Source, layout: Layout, runner: SparkRunner) -> bool:
    return (
        source.kind == "json"
        or layout.keeps_files
        or layout.counts_in_files
        # Only Spark's own writer encrypts Parquet.
        or internals.hadoop_configuration(runner.context).get("parquet.crypto.factory.class") is not None
        or not engine_takes(frame.drop(*INPUT_ORDER), source.description.keys)
    )
