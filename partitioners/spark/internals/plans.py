"""A DataFrame's plan as `Node`s, and the marks that our steps leave on it. Spark Connect has no JVM to ask."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.udf import _create_udf
from pyspark.util import PythonEvalType

from partitioners.spark.internals import calls, classic_nodes
from partitioners.spark.internals.calls import has_jvm, static
from partitioners.spark.internals.nodes import Hiding, Node

_NODE = "_partitioners_node"


def plan_of(frame: DataFrame) -> Node:
    """Kept with the frame, so that what was read once is not read again."""
    if _NODE not in vars(frame):
        vars(frame)[_NODE] = _top_node(frame)
    return vars(frame)[_NODE]


def _top_node(frame: DataFrame) -> Any:
    if has_jvm(frame):
        return classic_nodes.ClassicNode(frame.sparkSession, frame=frame)
    from partitioners.spark.internals.connect_nodes import ConnectNode  # needs gRPC

    return ConnectNode(frame)


def marked(frame: DataFrame, mark: object) -> DataFrame:
    """Leaves a value on the frame's last step, where any plan that is built on the frame shows it."""
    node = vars(frame)[_NODE] = _top_node(frame)
    node.set_mark(mark)
    return frame


def hiding(frame: DataFrame, helpers: Sequence[str]) -> DataFrame:
    if not helpers:
        return frame
    result = calls.dropped(frame, *helpers)
    vars(result)[_NODE] = Hiding(result, plan_of(frame), helpers)
    return result


def frame_partition_count(frame: Any) -> int | None:
    """In this one evaluation. With adaptive execution, this runs the shuffles that the frame holds."""
    return frame._jdf.queryExecution().toRdd().getNumPartitions() if has_jvm(frame) else None


def reusing_shuffles(frame: Any) -> DataFrame:
    """The same rows and columns on one RDD, so that all queries on it share its shuffles' files. May run those."""
    if not has_jvm(frame):
        return frame
    dataset, plans = frame._jdf, static("org.apache.spark.sql.execution.LogicalRDD$", "MODULE$")
    plan = plans.fromDataset(dataset.queryExecution().toRdd(), dataset, False, *calls.defaults(plans, "fromDataset"))
    plan.setTagValue(classic_nodes.tag("original"), dataset.logicalPlan())
    return classic_nodes.frame_of(frame.sparkSession, plan)


def collect_arrow(frame: Any) -> list[Any]:
    """The frame's record batches in order, with no need of pandas."""
    return frame._collect_as_arrow() if has_jvm(frame) else frame._to_table()[0].to_batches()


def texts_of_batches(frame: DataFrame, function: Callable[[Iterator[Any]], Iterator[Any]]) -> list[str]:
    """Collects what `mapInArrow` gives in one column of strings. That call itself insists on pandas."""
    # PySpark would take a dot in a name for a field.
    numbered: Any = frame.toDF(*(f"c{index}" for index in range(len(frame.schema))))
    call: Any = _create_udf(function, "written string", PythonEvalType.SQL_MAP_ARROW_ITER_UDF)
    mapped = numbered._jdf.mapInArrow(call(*numbered.columns)._jc, False, None)
    return [text for (text,) in DataFrame(mapped, frame.sparkSession).collect()]
