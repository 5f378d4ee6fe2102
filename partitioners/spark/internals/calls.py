"""DataFrame calls that take SQL text, in few round trips to the JVM.

PySpark spends about a millisecond on each `Column`, which shows on a small frame. Over Spark Connect, building a plan
makes no round trip, so there these are the public calls.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

from pyspark import SparkContext
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.internal import InternalFunction

from partitioners.order.key_spec import quote_name


def has_jvm(frame: DataFrame) -> bool:
    return "_jdf" in vars(frame)


def scala_items(sequence: Any) -> list[Any]:
    return [sequence.apply(index) for index in range(sequence.size())]


def static(name: str, member: str) -> Any:
    """A static method or field, which Py4J would look up on each use."""
    return _static(SparkContext._jvm, name, member)


@cache
def _static(jvm: Any, name: str, member: str) -> Any:
    return getattr(getattr(jvm, name), member)


def defaults(owner: Any, method: str) -> list[Any]:
    """Of a method's arguments, which later releases add to. Scala exposes them as methods."""
    return [getattr(owner, name)() for name in sorted(dir(owner)) if name.startswith(f"{method}$default$")]


def scala_list(items: Sequence[Any]) -> Any:
    built = static("scala.collection.immutable.Nil$", "MODULE$")
    for item in reversed(items):
        built = getattr(built, "$colon$colon")(item)
    return built


def with_columns(frame: DataFrame, *expressions: str) -> DataFrame:
    return selected(frame, "*", *expressions) if expressions else frame


def with_column(frame: DataFrame, name: str, expression: str) -> DataFrame:
    """The name is the user's. Spark's parser would substitute `${...}` in it."""
    if "${" in name:
        return frame.select("*", F.expr(expression).alias(name))
    return with_columns(frame, f"{expression} AS {quote_name(name)}")


def selected(frame: Any, *expressions: str) -> DataFrame:
    if not has_jvm(frame):
        return frame.selectExpr(*expressions)
    return _like(frame, frame._jdf.selectExpr(scala_list(expressions)))


def dropped(frame: Any, *names: str) -> DataFrame:
    return _like(frame, frame._jdf.drop(scala_list(names))) if has_jvm(frame) else frame.drop(*names)


def hashed(frame: Any, partitions: int, *expressions: str) -> DataFrame:
    if not has_jvm(frame):
        return frame.repartition(partitions, *map(F.expr, expressions))
    return _like(frame, frame._jdf.repartition(partitions, scala_list(list(map(_expression, expressions)))))


def sent_to(frame: Any, partitions: int, partition: str) -> DataFrame:
    if not has_jvm(frame):
        return frame.repartitionById(partitions, F.expr(partition))
    return _like(frame, frame._jdf.repartitionById(partitions, _expression(partition)))


def sorted_by(frame: Any, order: Sequence[tuple[str, str]], is_total: bool) -> DataFrame:
    """Each expression comes with the name of the method of `Column` that directs it."""
    sort = "sort" if is_total else "sortWithinPartitions"
    if not has_jvm(frame):
        return getattr(frame, sort)(*(getattr(F.expr(text), way)() for text, way in order))
    columns = [getattr(_expression(text), way)() for text, way in order]
    return _like(frame, getattr(frame._jdf, sort)(scala_list(columns)))


def place_in_whole() -> Column:
    """Counts from 0 through one partition after another. The query first runs a job for their sizes."""
    return InternalFunction.distributed_sequence_id()


def aggregated(frame: DataFrame, keys: Sequence[str], expression: str) -> DataFrame:
    return frame.groupBy(*keys).agg(F.expr(expression))


def broadcast_join(frame: Any, small: Any, condition: str, how: str) -> DataFrame:
    if not has_jvm(frame):
        return frame.join(F.broadcast(small), F.expr(condition), how)
    hinted = static("org.apache.spark.sql.functions", "broadcast")(small._jdf)
    return _like(frame, frame._jdf.join(hinted, _expression(condition), how))


def _expression(text: str) -> Any:
    return static("org.apache.spark.sql.functions", "expr")(text)


def _like(frame: Any, dataset: Any) -> DataFrame:
    return type(frame)(dataset, frame.sparkSession)
