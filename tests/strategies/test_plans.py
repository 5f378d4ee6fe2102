import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import partitioners as P
from partitioners.spark.internals import plans as spark_plans
from partitioners.strategies.frames.plans import Order, read_plan

STEPS = {
    "filter": (
        lambda frame: frame.where("id > 1").alias("a").withColumn("x", F.explode(F.array("id"))),
        Order.REPEATABLE,
    ),
    "union": (lambda frame: frame.union(frame.where("id > 1")).coalesce(1), Order.REPEATABLE),
    "link sort": (lambda frame: P.link_sort(frame.distinct(), "id").union(frame), Order.REPEATABLE),
    "union with a shuffle": (lambda frame: frame.union(frame.distinct()), Order.LOST),
    "repartition": (lambda frame: frame.repartition(2), Order.LOST),
    "join": (lambda frame: frame.join(frame, "id"), Order.LOST),
    "lookup": (lambda frame: P.lookup(frame, frame.distinct(), "id").rows.union(frame), Order.REPEATABLE),
    "lookup after a shuffle": (lambda frame: P.lookup(frame.distinct(), frame, "id").rows, Order.LOST),
    "line end": (lambda frame: frame.withColumn("x", F.lit("a\nb")), Order.REPEATABLE),
    "limit": (lambda frame: frame.limit(3), Order.LOST),
    "window": (lambda frame: frame.select(F.count("*").over(Window.partitionBy("id"))), Order.LOST),
    "subquery": (lambda frame: frame.where("id IN (SELECT id FROM range(3))"), Order.LOST),
    "a name like a plan": (lambda frame: frame.toDF("x\n+- Range (0)").distinct(), Order.LOST),
    "sort": (lambda frame: frame.orderBy("id"), Order.SORTED),
    "sort and limit": (lambda frame: frame.orderBy("id").limit(3), Order.SORTED),
}


@pytest.mark.parametrize("name", STEPS)
def test_order_after_each_step(frames, name):
    step, expected = STEPS[name]
    assert read_plan(step(frames.numbers(5))).order is expected


@pytest.mark.parametrize("kind", ["parquet", "orc", "csv", "json", "text"])
def test_files_are_read_in_a_repeatable_order(frames, tmp_path, kind):
    frames.numbers(2, 1).selectExpr("string(id)").write.format(kind).save(str(tmp_path / "data"))
    assert read_plan(frames.spark.read.format(kind).load(str(tmp_path / "data"))).order is Order.REPEATABLE


def test_an_rdds_lineage_is_followed(spark, sc):
    rdd = sc.parallelize([(1,), (2,)])
    ours = P.Hash(2)(P.RoundRobin(3)(rdd).map(tuple))
    cases = {rdd: True, ours: True, rdd.distinct(): False, P.Hash(2)(rdd.distinct()): False, ours.distinct(): False}
    for data, expected in cases.items():
        assert spark_plans.rdd_keeps_order(data) is expected
        assert (read_plan(spark.createDataFrame(data, "id int")).order is Order.REPEATABLE) is expected
