"""DataStage's collectors as transforms. Each gives a DataFrame of one partition, and no row passes the driver."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from partitioners.datastage.link_sort import link_sort
from partitioners.datastage.numbering import row_number
from partitioners.errors import UsageError
from partitioners.order.key_spec import KeyLike
from partitioners.strategies.keyless import RoundRobin

_TURN = "_partitioners_turn"


def gather_auto(frame: DataFrame) -> DataFrame:
    """In no promised order. The steps before it still run in parallel, which they do not after `coalesce(1)`."""
    return _checked(frame).repartition(1)


def gather_ordered(frame: DataFrame) -> DataFrame:
    """All of partition 0, then all of partition 1, and so on."""
    return gather_sort_merge(_checked(frame).withColumn(_TURN, F.lit(0)), _TURN).drop(_TURN)


def gather_round_robin(frame: DataFrame) -> DataFrame:
    """One row from each partition in turn, skipping those that have run out."""
    return gather_sort_merge(row_number(_checked(frame), _TURN), _TURN).drop(_TURN)


def gather_sort_merge(frame: DataFrame, *keys: KeyLike) -> DataFrame:
    """In key order, with ties going to the lower partition. Partitions that are not sorted come out sorted too."""
    return link_sort(_checked(frame), *keys, partitioning=RoundRobin(1))


def _checked(frame: DataFrame) -> DataFrame:
    if not isinstance(frame, DataFrame):
        raise UsageError(f"Gathering takes a DataFrame, not a {type(frame).__name__}. For an RDD, use P.collect_*.")
    return frame
