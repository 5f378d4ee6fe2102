"""Reads from an RDD's lineage in the JVM what order its rows have."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from pyspark import RDD

from partitioners.spark.internals.calls import scala_items
from partitioners.storage.listing import natural_order

_IN_SOURCE_ORDER = "partitioners: rows in source order"
_LISTS = ("ParallelCollectionRDD", "EmptyRDD")


def python_steps(rdd: Any) -> Iterator[RDD[Any]]:
    """The RDD, and those that it is mapped from in Python. Asking for their JVM side would pickle them."""
    while rdd is not None:
        yield rdd
        rdd = getattr(rdd, "prev", None)


def java_rdd(rdd: Any) -> Any:
    return rdd._jrdd.rdd()


def is_repeatable(rdd: Any) -> bool:
    """Whether each partition gives its rows in one order on every run and retry."""
    return rdd.outputDeterministicLevel().toString() == "DETERMINATE" or all(
        root is not None and root.outputDeterministicLevel().toString() == "DETERMINATE" for root in _roots(rdd)
    )


def has_real_order(rdd: Any) -> bool:
    """Whether the rows come as in a list, or in files by name. A database's or a checkpoint's do not."""
    return all(root is not None and _is_in_order(root) for root in _roots(rdd))


def _roots(rdd: Any) -> Iterator[Any]:
    """The sources, and None for a shuffle that loses their order."""
    waiting = [rdd]
    while waiting:
        rdd = waiting.pop()
        dependencies = scala_items(rdd.dependencies())
        if not dependencies:
            yield rdd
        for dependency in dependencies:
            is_shuffle = dependency.getClass().getSimpleName() == "ShuffleDependency"
            if is_shuffle and rdd.name() != _IN_SOURCE_ORDER:
                yield None
            waiting.append(dependency.rdd())


def _is_in_order(root: Any) -> bool:
    match root.getClass().getSimpleName():
        case "FileScanRDD":
            pieces = (file for partition in scala_items(root.filePartitions()) for file in partition.files())
            paths = (unquote(piece.urlEncodedPath()) for piece in pieces)
        case "HadoopRDD":
            splits = (partition.inputSplit().value() for partition in root.partitions())
            paths = (split.getPath().toString() for split in splits if "getPath" in dir(split))
        case name:
            return name in _LISTS
    return all(first <= second for first, second in pairwise(map(natural_order, paths)))


def declare_source_order(shuffled: RDD[bytes]) -> RDD[bytes]:
    """Records that whoever reads this shuffle puts its blocks back in order."""
    java_rdd(shuffled).firstParent(None).setName(_IN_SOURCE_ORDER)
    return shuffled


def order_sensitive(rdd: Any) -> RDD[Any]:
    """The same RDD, marked so that Spark never joins the output of a rerun task to that of the first run.

    Where the input's order can change, Spark then runs the stages after it again or fails the job. Python has no call
    for this mark, but the JVM's sampler sets it, and over the whole range it keeps every element.
    """
    marked = rdd._jrdd.wrapRDD(java_rdd(rdd).randomSampleWithRange(0.0, 1.0, 0))
    return RDD(marked, rdd.context, rdd._jrdd_deserializer)
