"""Every use of a private PySpark name, tested on Spark 4.1 and the latest."""

import json
import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyspark
from pyspark import RDD, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.serializers import CloudPickleSerializer, NoOpSerializer, pack_long

from partitioners.errors import PartitionersError


def shuffle_bytes(pairs: RDD[tuple[int, bytes]], partitions: int) -> RDD[bytes]:
    """Sends each `(partition, bytes)` through Spark's shuffle as it is, with no pickling on either side."""

    def frame(items: Iterable[tuple[int, bytes]]) -> Iterator[bytes]:
        for partition, content in items:
            yield pack_long(partition)
            yield content

    framed: Any = pairs.mapPartitions(frame)
    framed._bypass_serializer = True
    jvm: Any = pairs.context._jvm
    # An id of its own keeps Spark from taking this partitioner for another's.
    partitioner = jvm.PythonPartitioner(partitions, uuid.uuid4().int >> 65)
    shuffled = jvm.PairwiseRDD(framed._jrdd.rdd()).asJavaPairRDD().partitionBy(partitioner)
    return RDD(jvm.PythonRDD.valueOfPair(shuffled), pairs.context, NoOpSerializer())


def parallelize_near(context: SparkContext, items: Sequence[Any], hosts: Sequence[Sequence[str]]) -> RDD[Any]:
    """One partition an item, whose task prefers that item's hosts."""
    jvm: Any = context._jvm
    serializer = CloudPickleSerializer()
    # Every call to the JVM is a round trip, so each distinct list of hosts is sent once.
    sent = {names: jvm.PythonUtils.toSeq(list(names)) for names in set(map(tuple, hosts))}
    pair = jvm.scala.Tuple2
    located = [pair(serializer.dumps(item), sent[tuple(names)]) for item, names in zip(items, hosts, strict=True)]
    tag = jvm.scala.reflect.ClassTag.apply(jvm.java.lang.Class.forName("[B"))
    return RDD(context._jsc.sc().makeRDD(jvm.PythonUtils.toSeq(located), tag).toJavaRDD(), context, serializer)


def await_events(context: Any) -> None:
    """Spark's record of jobs and tasks lags behind them."""
    context._jsc.sc().listenerBus().waitUntilEmpty()


def task_records(context: Any, stage: int, attempt: int) -> list[dict[str, Any]]:
    """A stage's tasks as Spark's REST API gives them, though with no web server."""
    tasks = context._jsc.sc().statusStore().taskList(stage, attempt, 2**31 - 1)
    writer = context._jvm.org.apache.spark.status.api.v1.JacksonMessageWriter()
    return json.loads(writer.mapper().writeValueAsString(tasks))


def registered_executors(context: Any) -> list[tuple[int, float]]:
    """The cores of each live one, and when it came, by the driver's clock."""
    if context._jsc.sc().isStopped():
        raise PartitionersError("Spark has stopped the application. Pass --verbose for its log.")
    executors = context._jsc.sc().statusStore().executorList(True).iterator()
    found = (executors.next() for _ in iter(executors.hasNext, False))
    return [(each.totalCores(), each.addTime().getTime() / 1000) for each in found if each.id() != "driver"]


def start_jvm(**popen_options: Any) -> None:
    """Launches the driver's JVM, or joins the one that spark-submit launched."""
    if SparkContext._gateway is None:
        SparkContext._ensure_initialized(gateway=launch_gateway(None, popen_options))


def stop_context(context: Any) -> None:
    """Without the second that PySpark waits for its accumulator server to notice."""
    server, context._accumulatorServer = context._accumulatorServer, None
    context.stop()
    if server:
        threading.Thread(target=server.shutdown, daemon=True).start()


def silence_spark_log() -> None:
    jvm: Any = SparkContext._jvm
    # Spark installs its default log profile on first use, which would undo the level.
    jvm.org.apache.spark.deploy.SparkHadoopUtil.get().log()
    log4j = jvm.org.apache.logging.log4j
    log4j.core.config.Configurator.setAllLevels("", log4j.Level.OFF)


def write_to_jvm_stderr(text: str) -> None:
    jvm: Any = SparkContext._jvm
    content = text.encode(errors="backslashreplace")
    jvm.java.lang.System.err.write(content, 0, len(content))


def java_class(name: str) -> Any:
    return getattr(SparkContext._jvm, name)


def java_session(spark: Any) -> Any:
    return spark._jsparkSession


def spark_home() -> str:
    from pyspark.find_spark_home import _find_spark_home

    return _find_spark_home()


def hadoop_configuration(context: SparkContext) -> Any:
    return context._jsc.hadoopConfiguration()


def running_context() -> SparkContext | None:
    return SparkContext._active_spark_context


def arrow_schema(schema: Any) -> Any:
    """The Arrow types that Spark hands its rows over in, with timestamps in UTC."""
    from pyspark.sql.pandas.types import to_arrow_schema

    # Spark 4.1 needs no zone, and takes none.
    zone: dict[str, Any] = {} if pyspark.__version__.startswith("4.1.") else {"timezone": "UTC"}
    return to_arrow_schema(schema, **zone)


def strings_of(java_map: Any) -> dict[str, str]:
    """Py4J would make several round trips for each entry."""
    join = java_class("java.lang.String").join
    names, values = (join("\0", part).split("\0") for part in (java_map.keySet(), java_map.values()))
    return (
        {} if names == [""] else dict(zip(names, values, strict=True)) if len(names) == len(values) else dict(java_map)
    )


def context_settings(context: Any) -> dict[str, str]:
    pairs = java_class("scala.Predef").genericWrapArray(context._jsc.sc().conf().getAll())
    found = getattr(java_class("scala.collection.immutable.Map"), "from")(pairs)
    return strings_of(java_class("scala.jdk.javaapi.CollectionConverters").asJava(found))


def session_settings(spark: Any) -> dict[str, str]:
    return strings_of(spark.conf._jconf.getAllAsJava())
