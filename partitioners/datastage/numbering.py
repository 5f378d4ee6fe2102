"""DataStage's `@PARTITIONNUM` and `@INROWNUM`, and the surrogate key that is made of them."""

from itertools import count, repeat
from numbers import Integral
from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from partitioners.errors import UsageError
from partitioners.strategies.base import check_data
from partitioners.strategies.frames.columns import check_new_names, failure
from partitioners.strategies.frames.frame_order import ROW_INDEX, in_own_order, required_partition_count
from partitioners.strategies.rdds.rdd_shuffle import safe_to_count


def partition_number[Data: (DataFrame, RDD[Any])](data: Data, name: str = "PARTITIONNUM") -> Data:
    """Adds each row's partition, from 0. An RDD becomes pairs of an element and that number."""
    check_data(data)
    if isinstance(data, RDD):
        return data.mapPartitionsWithIndex(lambda partition, rows: zip(rows, repeat(partition)))
    check_new_names(data, name)
    return data.select("*", F.spark_partition_id().alias(name))


def row_number[Data: (DataFrame, RDD[Any])](data: Data, name: str = "INROWNUM") -> Data:
    """Adds each row's place in its partition, from 1. An RDD becomes pairs of an element and that number.

    A shuffled DataFrame is first sorted by its content, so that a row gets the same number on every run.
    """
    check_data(data)
    if isinstance(data, RDD):
        return safe_to_count(data).mapPartitions(lambda rows: zip(rows, count(1)))
    check_new_names(data, name)
    return in_own_order(data).select("*", F.expr(f"{ROW_INDEX} + 1").alias(name))


def surrogate_key[Data: (DataFrame, RDD[Any])](data: Data, name: str = "surrogate_key", offset: int = 0) -> Data:
    """Adds `@PARTITIONNUM + @NUMPARTITIONS * (@INROWNUM - 1) + 1 + offset`, as `row_number` would.

    Keys are unique, and have no gaps only where partitions are as even as round robin from one source leaves them.
    """
    check_data(data)
    if not isinstance(offset, Integral) or abs(offset) >= 2**62:
        raise UsageError(f"The offset is a whole number below 2^62, not {offset!r}. Use 0 for an empty table.")
    first = int(offset) + 1
    if isinstance(data, RDD):
        step = data.getNumPartitions()
        return safe_to_count(data).mapPartitionsWithIndex(lambda index, rows: zip(rows, count(first + index, step)))
    check_new_names(data, name)
    ordered = in_own_order(data)
    partitions = required_partition_count(ordered)
    # Adaptive execution plans each query anew, and more partitions than were counted would repeat keys.
    refusal = failure(f"The frame no longer has {partitions} partitions. Apply a strategy before surrogate_key.")
    partition = F.when(F.spark_partition_id() < partitions, F.spark_partition_id()).otherwise(refusal)
    return ordered.select("*", (F.expr(f"{partitions} * {ROW_INDEX} + {first}L") + partition).alias(name))
