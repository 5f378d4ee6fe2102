"""DataStage's `@PARTITIONNUM` and `@INROWNUM`, and the surrogate key that is made of them."""

from decimal import Decimal
from itertools import count, repeat
from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame

from partitioners.errors import UsageError
from partitioners.strategies.base import check_data, whole
from partitioners.strategies.frames.columns import check_new_names
from partitioners.strategies.frames.positions import located, numbered
from partitioners.strategies.rdds.knowledge import safe_to_count


def partition_number[Data: (DataFrame, RDD[Any])](data: Data, name: str = "PARTITIONNUM") -> Data:
    """Adds each row's partition, from 0. An RDD becomes pairs of an element and that number.

    It is the same on any cluster: each file counts as one partition, and partitions that Spark is free to choose
    are settled first.
    """
    check_data(data)
    if isinstance(data, RDD):
        return data.mapPartitionsWithIndex(lambda partition, rows: zip(rows, repeat(partition)))
    check_new_names(data, name)
    found = located(data)
    return found.adding(name, found.partition)


def row_number[Data: (DataFrame, RDD[Any])](data: Data, name: str = "INROWNUM") -> Data:
    """Adds each row's place in the partition that `partition_number` gives, from 1. An RDD becomes pairs.

    A shuffled DataFrame is first sorted by its content, so that a row gets the same number on every run.
    """
    check_data(data)
    if isinstance(data, RDD):
        return safe_to_count(data).mapPartitions(lambda rows: zip(rows, count(1)))
    check_new_names(data, name)
    found = numbered(data)
    return found.adding(name, f"{found.index} + 1L")


def surrogate_key[Data: (DataFrame, RDD[Any])](
    data: Data, name: str = "surrogate_key", offset: int | Decimal = 0
) -> Data:
    """Adds `@PARTITIONNUM + @NUMPARTITIONS * (@INROWNUM - 1) + 1 + offset`, as `row_number` would.

    Keys are unique, and have no gaps only where partitions are as even as round robin from one source leaves them.
    """
    check_data(data)
    last = whole(offset)
    if last is None or abs(last) >= 2**62:
        raise UsageError(f"The offset is a whole number below 2^62, not {offset!r}. Use 0 for an empty table.")
    first = last + 1
    if isinstance(data, RDD):
        step = data.getNumPartitions()
        return safe_to_count(data).mapPartitionsWithIndex(lambda index, rows: zip(rows, count(first + index, step)))
    check_new_names(data, name)
    found = numbered(data)
    place = found.index if found.partitions == 1 else f"{found.partitions}L * {found.index} + {found.partition}"
    return found.adding(name, f"{place} + {first}L")
