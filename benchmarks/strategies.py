"""Times each strategy beside Spark's nearest built-in, in one Spark application.

python benchmarks/strategies.py FOLDER frames|rdds [--rows N] [--partitions N]... [--only PATTERN]... [--repeats N]
"""

import argparse
import math
import re
import time
from collections.abc import Callable, Iterator
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from harness import TUNED_SPARK_SQL, print_table, spark_session, warm
from pyspark.sql import DataFrame, Observation, SparkSession, Window, WindowSpec
from pyspark.sql import functions as F

import partitioners as P

Step = Callable[[Any], Any]
Case = tuple[str, Step, str, Step]  # ours and the built-in, each with its name
WARM_UP_ROWS = 50_000
SETTINGS = TUNED_SPARK_SQL | {
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    # Otherwise whoever runs first pays for the heap's fresh pages.
    "spark.driver.memory": "5g",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -Xms5g -XX:+AlwaysPreTouch",
    "spark.sql.codegen.cache.maxEntries": "2000",  # a round would push the first step's code out of the default
    "spark.python.unix.domain.socket.enabled": "true",  # over TCP, each small Python task waits for an acknowledgement
    "spark.sql.classic.shuffleDependency.fileCleanup.enabled": "true",
}


def table(spark: SparkSession, folder: Path, rows: int) -> DataFrame:
    path = folder / f"table-{rows}"
    if not path.exists():
        columns = ["id", "xxhash64(id) AS number", "hex(xxhash64(id, 1)) AS string", "id % 9973 / 100 AS amount"]
        columns += ["date_from_unix_date(INT(id % 3650)) AS day", "INT(pmod(hash(id), 32768)) AS map_index"]
        spark.range(0, rows, 1, 1 if rows <= 1000 else 4).selectExpr(*columns).write.parquet(str(path))
    return spark.read.parquet(str(warm(path)))


def frame_cases(frame: DataFrame, count: int) -> Iterator[Case]:
    def by_hash(key: str) -> tuple[str, Step]:
        return f"repartition(n, {key})", lambda data: data.repartition(count, key)

    yield "round robin", P.RoundRobin(count), "repartition(n)", lambda data: data.repartition(count)
    yield "random", P.Random(count), "repartition(n, rand())", lambda data: data.repartition(count, F.rand(0))
    yield "modulus", P.Modulus(count, "number"), *by_hash("number")
    db2 = P.Db2(P.DistributionMap([index % min(count, 1000) for index in range(32768)]), index="map_index")
    if db2.partitions == count:
        yield "Db2", db2, *by_hash("number")
    copies, is_large = frame.sparkSession.range(count).toDF("copy"), frame.count() * count > 10**7

    def few(data: DataFrame) -> DataFrame:
        """Of a large table, so many rows that their copies are as many as it has."""
        return data.where(f"id % {count} = 0") if is_large else data

    yield (
        "entire",
        lambda data: P.Entire(count)(few(data)),
        "crossJoin, repartition",
        lambda data: few(data).crossJoin(F.broadcast(copies)).repartition(count, "copy").drop("copy"),
    )
    for key in ("number", "string"):
        by_range = f"repartitionByRange(n, {key})", lambda data, key=key: data.repartitionByRange(count, key)
        yield f"hash, {key}", P.Hash(count, key), *by_hash(key)
        yield f"range from a map, {key}", P.Range(count, range_map=P.make_range_map(frame, count, key)), *by_range
        yield f"range, {key}", P.Range(count, key), *by_range
        yield (
            f"sort, {key}",
            lambda data, key=key: P.sort(data, key, partitions=count),
            f"repartitionByRange(n, {key}), sortWithinPartitions",
            lambda data, key=key: data.repartitionByRange(count, key).sortWithinPartitions(key),
        )


def frame_stage_cases(frame: DataFrame, count: int) -> Iterator[Case]:
    """The stages around a strategy, beside what one would write by hand."""
    by_key = P.Hash(count, "number")
    names = frame.sparkSession.range(32768).selectExpr("INT(id) AS map_index", "hex(id) AS name")

    def by_hand() -> WindowSpec:
        return Window.partitionBy("number").orderBy("position")

    def numbered(data: DataFrame) -> DataFrame:
        return data.withColumn("position", F.monotonically_increasing_id())

    def shuffled(data: DataFrame) -> DataFrame:
        return numbered(data).repartition(count, "number")

    yield (
        "stable link sort",
        lambda data: P.link_sort(data, "number", partitioning=by_key),
        "sortWithinPartitions by key and position",
        lambda data: shuffled(data).sortWithinPartitions("number", "position").drop("position"),
    )
    first_row = (
        "a window's first row",
        lambda data: shuffled(data).withColumn("rank", F.row_number().over(by_hand())).where("rank = 1"),
    )
    yield "unique link sort", lambda data: P.link_sort(data, "number", partitioning=by_key, unique=True), *first_row
    by_lag = (
        "a window's lag",
        lambda data: shuffled(data).withColumn("change", F.lag("number").over(by_hand()).eqNullSafe(F.col("number"))),
    )
    yield (
        "link sort with key change",
        lambda data: P.link_sort(data, "number", partitioning=by_key, key_change="change"),
        *by_lag,
    )
    yield (
        "link sort, then key change",
        lambda data: P.key_change(P.link_sort(data, "number", partitioning=by_key), "number"),
        *by_lag,
    )
    yield (
        "link sort, then remove duplicates",
        lambda data: P.remove_duplicates(P.link_sort(data, "number", partitioning=by_key), "number"),
        *first_row,
    )
    yield "surrogate key", P.surrogate_key, "monotonically_increasing_id", numbered
    yield (
        "row numbers after orderBy",
        lambda data: P.row_number(data.orderBy("number")),
        "a window's row_number",
        lambda data: numbered(data).withColumn("row", F.row_number().over(Window.orderBy("number", "position"))),
    )
    yield (
        "lookup",
        lambda data: P.lookup(data, names, "map_index").rows,
        "a broadcast join",
        lambda data: data.join(F.broadcast(names.dropDuplicates(["map_index"])), "map_index", "left"),
    )


def time_frame(frame: DataFrame, step: Step) -> tuple[float, object]:
    """The seconds from building the query to its last row, and a check of what came out."""
    seen = Observation()
    started = time.perf_counter()
    result = step(frame).observe(seen, F.expr("count(*)"), F.expr("sum(id)"))
    result.write.format("noop").mode("overwrite").save()
    return time.perf_counter() - started, seen.get


def pairs(spark: SparkSession, rows: int, kind: str) -> Any:
    key = (lambda id: id * 2654435761 % 2**32) if kind == "number" else (lambda id: f"{id * 2654435761 % 2**32:012x}")
    rdd = spark.sparkContext.range(0, rows, 1, 2 if rows <= 1000 else 4).map(lambda id: (key(id), id)).cache()
    rdd.count()
    return rdd


def rdd_cases(kind: str, count: int) -> Iterator[Case]:
    first, by_key = itemgetter(0), (f"partitionBy, {kind}", lambda rdd: rdd.partitionBy(count))
    yield f"hash, {kind}", P.Hash(count, first), *by_key
    if kind == "number":
        yield "modulus", P.Modulus(count, first), *by_key
        yield "round robin", P.RoundRobin(count), "repartition", lambda rdd: rdd.repartition(count)
        yield "random", P.Random(count), *by_key
        yield (
            "link sort",
            lambda rdd: P.link_sort(rdd, first, partitioning=P.Hash(count, first)),
            "repartitionAndSortWithinPartitions",
            lambda rdd: rdd.repartitionAndSortWithinPartitions(count),
        )
        yield (
            "surrogate key",
            lambda rdd: P.surrogate_key(rdd).keys(),
            "zipWithUniqueId",
            lambda rdd: rdd.zipWithUniqueId().keys(),
        )
    yield (
        f"sort, {kind}",
        lambda rdd: P.sort(rdd, first, partitions=count),
        f"sortByKey, {kind}",
        lambda rdd: rdd.sortByKey(numPartitions=count),
    )


def time_rdd(rdd: Any, step: Step) -> tuple[float, object]:
    started = time.perf_counter()
    total = step(rdd).mapPartitions(lambda rows: [sum(map(itemgetter(1), rows))]).sum()
    return time.perf_counter() - started, total


def compare(data: Any, cases: list[Case], timer: Any, repeats: int) -> Iterator[tuple[object, ...]]:
    """A built-in and its steps take turns, so that a slow spell of the machine meets all. The best run counts."""
    for peer_name, peer in {case[2]: case[3] for case in cases}.items():
        steps = {name: step for name, step, other, _ in cases if other == peer_name}
        turns = [*steps.items(), (peer_name, peer)]
        best, checks = dict.fromkeys(dict(turns), math.inf), {}
        for _ in range(repeats):
            turns.reverse()  # going first has a cost
            for name, step in turns:
                seconds, checks[name] = timer(data, step)
                best[name] = min(best[name], seconds)
        if len(set(map(str, checks.values()))) > 1:
            raise RuntimeError(f"The results differ: {checks}")
        for name in steps:
            yield name, f"{best[name]:.3f}", peer_name, f"{best[peer_name]:.3f}", best[peer_name] / best[name]


def measure(spark: SparkSession, args: argparse.Namespace, rows: int, count: int, repeats: int) -> Iterator[Any]:
    def wanted(cases: Iterator[Case]) -> list[Case]:
        return [case for case in cases if any(re.search(text, case[0]) for text in args.only or [""])]

    if args.form == "frames":
        frame = table(spark, args.folder, rows)
        time_frame(frame, lambda data: data.repartition(count, "id"))  # or the first case would pay for compiling
        yield from compare(
            frame, wanted(chain(frame_cases(frame, count), frame_stage_cases(frame, count))), time_frame, repeats
        )
        return
    for kind in ("number", "string"):
        if wanted(rdd_cases(kind, count)):
            rdd = pairs(spark, rows, kind)
            yield from compare(rdd, wanted(rdd_cases(kind, count)), time_rdd, repeats)
            rdd.unpersist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the tables between runs")
    parser.add_argument("form", choices=("frames", "rdds"))
    parser.add_argument("--rows", type=int, action="append", help="(default: 1,000, and 20 million or 5 million pairs)")
    parser.add_argument("--partitions", type=int, action="append", help="(default: 8 and 2,000)")
    parser.add_argument("--only", action="append", help="the cases whose names match this pattern")
    parser.add_argument("--repeats", type=int, help="(default: 25 for 1,000 rows in 8 partitions, else 2)")
    args = parser.parse_args()
    spark = spark_session(SETTINGS)
    spark.sparkContext.setLogLevel("ERROR")
    list(measure(spark, args, WARM_UP_ROWS, 8, 1))
    for rows in args.rows or [1000, 20_000_000 if args.form == "frames" else 5_000_000]:
        for count in args.partitions or [8, 2000]:
            repeats = args.repeats or (25 if rows * count <= 8000 else 2)
            header = [f"{rows:,} rows, {count:,} partitions", "s", "built-in", "s", "times as fast"]
            print_table(header, measure(spark, args, rows, count, repeats))


if __name__ == "__main__":
    main()
