"""DataStage's Data Set: a folder that gives back the partitions that were written, each in its order."""

import os
from typing import Literal

from pyspark import RDD
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from partitioners.errors import DAMAGE, DataError, UsageError
from partitioners.files.manifest import NAME, Manifest
from partitioners.files.spark_reading import INPUT_ORDER, by_file, data_set_files, load
from partitioners.files.spark_writing import write_files
from partitioners.storage.publish import Target, publishing
from partitioners.strategies.base import check_data
from partitioners.strategies.driver_files import locate_on_driver
from partitioners.strategies.frames.frame_order import required_partition_count


def write_data_set(
    frame: DataFrame,
    path: str | os.PathLike[str],
    format: Literal["parquet", "orc"] = "parquet",
    overwrite: bool = False,
) -> None:
    """Writes partition i as file i, empty ones too. The folder appears whole or not at all."""
    check_data(frame)
    if isinstance(frame, RDD) or format not in ("parquet", "orc"):
        raise UsageError("write_data_set takes a DataFrame, and writes 'parquet' or 'orc'.")
    partitions = required_partition_count(frame)
    with publishing(Target(locate_on_driver(path), overwrite)) as stage:
        write_files(frame, stage.output, format, partitions)


def read_data_set(spark: SparkSession, path: str | os.PathLike[str]) -> DataFrame:
    """Reads what `write_data_set` or `tera repartition` wrote. Partition i holds file i, in its order.

    Spark's own reader joins and splits files as it likes, so the rows pass through one shuffle. CSV gives strings.
    """
    folder = locate_on_driver(path)
    manifest = Manifest.read(folder)
    try:
        schema = None if manifest.schema is None else T.StructType.fromJson(manifest.schema)
    except DAMAGE as error:
        raise DataError(f"The schema in {folder / NAME} is damaged. Write the data set again.") from error
    rows = load(spark, data_set_files(folder, manifest), manifest.format, manifest.options, schema)
    return by_file(rows, len(manifest.files)).drop(*INPUT_ORDER)
