"""DataStage's Data Set: a folder that gives back the partitions that were written, each in its order."""

import os
from functools import partial
from typing import Literal

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from partitioners.errors import DAMAGE, DataError, UsageError
from partitioners.files.committer import Committer
from partitioners.files.job import Job
from partitioners.files.layout import Layout
from partitioners.files.manifest import NAME, Manifest, data_set_manifest
from partitioners.files.pipeline import run
from partitioners.files.result import Result
from partitioners.files.source import Source
from partitioners.files.spark_reading import INPUT_ORDER, by_file, data_set_files, load
from partitioners.strategies.driver_files import locate_on_driver
from partitioners.strategies.frames.positions import partition_count
from partitioners.strategies.keyless import Same


def write_data_set(
    frame: DataFrame,
    path: str | os.PathLike[str],
    format: Literal["parquet", "orc"] = "parquet",
    overwrite: bool = False,
) -> Result:
    """Writes partition i as file i, empty ones too. The folder appears whole or not at all."""
    source, job = Source.of_frame(frame), Job("write_data_set", {"overwrite": overwrite}, spark=frame.sparkSession)
    if format not in ("parquet", "orc"):
        raise UsageError("write_data_set writes 'parquet' or 'orc'.")
    layout = Layout(
        strategy=Same(),
        sorts=False,
        partitions=max(1, partition_count(frame) or 0),
        output_format=format,
        side_files=partial(data_set_manifest, None),
    )
    return job.finish(run(source, layout, Committer(job.target(path)), job))


def read_data_set(spark: SparkSession, path: str | os.PathLike[str]) -> DataFrame:
    """Reads what `write_data_set` or `tera repartition` wrote. Partition i holds file i, in its order.

    Spark's own reader joins and splits files as it likes, so the rows pass through one shuffle. CSV gives strings.
    """
    folder = locate_on_driver(path)
    manifest = Manifest.read(folder)
    if not (manifest and manifest.files):
        raise DataError(
            f"{folder} is no data set: it has no {NAME} that lists one. Read other folders with spark.read."
        )
    if manifest.format == "records":
        raise DataError(f"{folder} holds a mainframe's records, which Spark cannot read. Use its files one by one.")
    try:
        schema = None if manifest.schema is None else T.StructType.fromJson(manifest.schema)
    except DAMAGE as error:
        raise DataError(f"The schema in {folder / NAME} is damaged. Write the data set again.") from error
    rows = load(spark, data_set_files(folder, manifest), manifest.format, manifest.options, schema)
    return by_file(rows, len(manifest.files)).drop(*INPUT_ORDER)
