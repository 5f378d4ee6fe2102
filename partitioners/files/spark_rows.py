"""Moves rows that only Spark can read."""

from partitioners.files.job import Job
from partitioners.files.layout import Layout, Moved
from partitioners.files.source import Source
from partitioners.files.sql_route import move_with_sql, read_frame
from partitioners.spark.runner import SparkRunner
from partitioners.storage.publish import Stage


def move_spark_rows(source: Source, layout: Layout, stage: Stage, job: Job, runner: SparkRunner) -> Moved:
    return move_with_sql(
        read_frame(runner, source.with_keys([*source.description.keys, *layout.tie_break])),
        source,
        layout,
        stage,
        runner,
    )
