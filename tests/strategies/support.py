"""Builds data with given partitions, and reads partitions back, alike for DataFrames and RDDs."""

import json
import re
from contextlib import contextmanager

from pyspark import RDD, Row
from pyspark.sql import functions as F

from partitioners.spark.internals import plans as spark_plans


def _names(schema):
    return [field.split()[0] for field in schema.split(", ")]


def _as_tuple(row):
    return row if isinstance(row, tuple) else (row,)


class Frames:
    def __init__(self, spark):
        self.spark = spark

    def of(self, schema, *partitions):
        """Each partition is a list of tuples, or of values where there is one column."""
        content = [[dict(zip(_names(schema), _as_tuple(row), strict=True)) for row in rows] for rows in partitions]
        table = F.from_json(F.lit(json.dumps(content)), f"array<array<struct<{schema}>>>")
        return self.spark.range(0, len(partitions), 1, len(partitions)).select(F.inline(table[F.col("id").cast("int")]))

    def numbers(self, count, partitions=2):
        return self.spark.range(0, count, 1, partitions)


class Rdds:
    def __init__(self, context):
        self.context = context

    def of(self, schema, *partitions):
        make = Row(*_names(schema))
        content = [[make(*_as_tuple(row)) for row in rows] for rows in partitions]
        return self.context.parallelize(content, len(content)).flatMap(iter)

    def numbers(self, count, partitions=2):
        return self.context.range(0, count, 1, partitions).map(lambda number: {"id": number})


def plain(row):
    """A row as a tuple, or as its one value. An RDD's pair of a row and an added value is made flat."""
    if isinstance(row, dict):
        row = tuple(row.values())
    if type(row) is tuple and len(row) == 2 and isinstance(row[0], (Row, dict)):
        row = (*_as_tuple(plain(row[0])), row[1])
    return row if not isinstance(row, tuple) else row[0] if len(row) == 1 else tuple(row)


def layout(data, count=None):
    """The rows of each partition. `count` is checked where Spark can tell it, which is not over Connect."""
    if isinstance(data, RDD):
        assert count in (None, data.getNumPartitions())
        return [list(map(plain, rows)) for rows in data.glom().collect()]
    placed = data.select("*", F.spark_partition_id())
    rows = placed.collect()
    assert count is None or spark_plans.frame_partition_count(placed) in (None, count)
    found = [[] for _ in range(count or max((row[-1] + 1 for row in rows), default=0))]
    for row in rows:
        found[row[-1]].append(plain(row[:-1]))
    return found


def sizes(data, count):
    return list(map(len, layout(data, count)))


def members(data, count):
    return [sorted(rows, key=repr) for rows in layout(data, count)]


def rows_of(data):
    return list(map(plain, data.collect()))


@contextmanager
def settings(spark, chosen):
    before = {name: spark.conf.get(name, None) for name in chosen}
    for name, value in chosen.items():
        spark.conf.set(name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            spark.conf.unset(name) if value is None else spark.conf.set(name, value)


def database(spark, frame, table, order=""):
    """The frame's rows, read back from Derby, which comes with Spark and runs in its JVM."""
    options = {"url": "jdbc:derby:memory:tests;create=true", "driver": "org.apache.derby.jdbc.EmbeddedDriver"}
    texts = ", ".join(f"{name} VARCHAR(50)" for name, kind in frame.dtypes if kind == "string")
    writer = frame.coalesce(1).write.format("jdbc").options(**options, dbtable=table).mode("overwrite")
    (writer.option("createTableColumnTypes", texts) if texts else writer).save()
    return spark.read.format("jdbc").options(**options, query=f"SELECT * FROM {table} {order}").load()


def jobs_run(context, action):
    """How many Spark jobs an action starts."""
    before = context._jsc.sc().dagScheduler().numTotalJobs()
    action()
    return context._jsc.sc().dagScheduler().numTotalJobs() - before


def costs(frame):
    """The numbers of shuffles and of sorts in the plan that Spark would run."""
    plan = frame._jdf.queryExecution().executedPlan().toString()
    return tuple(len(re.findall(rf"(?m)(^|- )(\*\(\d+\) )?{step} ", plan)) for step in ("Exchange", "Sort"))


def shuffles_in(frame):
    return costs(frame)[0]
