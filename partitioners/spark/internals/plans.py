"""What the strategies need to know of a plan or a lineage. Over Spark Connect there is no JVM to ask."""

from typing import Any

_IN_SOURCE_ORDER = "partitioners: rows in source order"


def _has_jvm(frame: Any) -> bool:
    return "_jdf" in vars(frame)


def _scala_items(sequence: Any) -> list[Any]:
    return [sequence.apply(index) for index in range(sequence.size())]


def analyzed_plan(frame: Any) -> str:
    """The tree as `explain` prints it."""
    if _has_jvm(frame):
        return frame._jdf.queryExecution().analyzed().treeString()
    section = frame._explain_string(extended=True).rpartition("== Analyzed Logical Plan ==\n")[2]
    schema_lines = 1 + frame.schema.simpleString().count("\n")
    return section.partition("\n== Optimized Logical Plan ==")[0].split("\n", schema_lines)[-1]


def rdds_of_frame_keep_order(frame: Any) -> bool:
    """`rdd_keeps_order` for every RDD that the frame was made from."""
    if not _has_jvm(frame):
        return False
    leaves = _scala_items(frame._jdf.queryExecution().analyzed().collectLeaves())
    return all(_keeps_order(leaf.rdd()) for leaf in leaves if leaf.nodeName() == "LogicalRDD")


def source_nbytes(frame: Any) -> int | None:
    """Spark's estimate of what the frame reads, which is huge where it has none."""
    if not _has_jvm(frame):
        return None
    leaves = _scala_items(frame._jdf.queryExecution().analyzed().collectLeaves())
    return sum(int(str(leaf.stats().sizeInBytes())) for leaf in leaves)


def frame_partition_count(frame: Any) -> int | None:
    """With adaptive execution, this runs the shuffles that the frame holds."""
    return frame._jdf.queryExecution().toRdd().getNumPartitions() if _has_jvm(frame) else None


def reusing_shuffles(frame: Any) -> Any:
    """The same rows and columns on one RDD, so that all queries on it share its shuffles' files. May run those."""
    if not _has_jvm(frame):
        return frame
    dataset, jvm = frame._jdf, frame.sparkSession._jvm
    names = ("org.apache.spark.sql.execution.LogicalRDD", dataset.getClass().getName())
    plans, companion = (getattr(getattr(jvm, f"{name}$"), "MODULE$") for name in names)
    # Later releases add arguments with defaults, which Scala exposes as methods.
    defaults = [getattr(plans, name)() for name in sorted(dir(plans)) if name.startswith("fromDataset$default$")]
    plan = plans.fromDataset(dataset.queryExecution().toRdd(), dataset, False, *defaults)
    return type(frame)(companion.ofRows(dataset.sparkSession(), plan), frame.sparkSession)


def collect_arrow(frame: Any) -> list[Any]:
    """The frame's record batches in order, with no need of pandas."""
    return frame._collect_as_arrow() if _has_jvm(frame) else frame._to_table()[0].to_batches()


def rdd_keeps_order(rdd: Any) -> bool:
    """Whether each partition gives its rows in one order on every run and retry."""
    # Python's own steps keep order, and asking for their JVM side would pickle them.
    return _keeps_order((getattr(rdd, "_prev_jrdd", None) or rdd._jrdd).rdd())


def _keeps_order(java_rdd: Any, shuffle_is_ordered: bool = False) -> bool:
    if java_rdd.outputDeterministicLevel().toString() == "DETERMINATE":
        return True
    shuffle_is_ordered = shuffle_is_ordered or java_rdd.name() == _IN_SOURCE_ORDER
    dependencies = _scala_items(java_rdd.dependencies())
    for dependency in dependencies:
        is_shuffle = dependency.getClass().getSimpleName() == "ShuffleDependency"
        if is_shuffle and not shuffle_is_ordered:
            return False
        if not _keeps_order(dependency.rdd(), shuffle_is_ordered and not is_shuffle):
            return False
    return bool(dependencies)


def declare_source_order(shuffled: Any) -> Any:
    """Tells `rdd_keeps_order` that whoever reads this shuffle puts its blocks back in order."""
    return shuffled.setName(_IN_SOURCE_ORDER)


def order_sensitive(rdd: Any) -> Any:
    """The same RDD, marked so that Spark never joins the output of a rerun task to that of the first run.

    Where the input's order can change, Spark then runs the stages after it again or fails the job. Python has no call
    for this mark, but the JVM's sampler sets it, and over the whole range it keeps every element.
    """
    from pyspark import RDD

    java_rdd = rdd._jrdd
    marked = java_rdd.wrapRDD(java_rdd.rdd().randomSampleWithRange(0.0, 1.0, 0))
    return RDD(marked, rdd.context, rdd._jrdd_deserializer)
