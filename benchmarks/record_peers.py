"""The programs that TeraSort is measured beside. Each prints its own job time as JSON."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import TUNED_SPARK_SQL, spark_session

Sort = Callable[[], object]


def parts(folder: str) -> list[Path]:
    return sorted(Path(folder).glob("part-*"))


def spark_sql(source: str, output: str, partitions: str) -> Sort:
    # Random bytes gain nothing from a dictionary.
    spark = spark_session(TUNED_SPARK_SQL | {"spark.hadoop.parquet.enable.dictionary": "false"})

    def sort() -> None:
        ordered = spark.read.parquet(source).repartitionByRange(int(partitions), "key").sortWithinPartitions("key")
        ordered.write.parquet(output, compression="none")

    return sort


def sort_by_key(source: str, output: str, partitions: str) -> Sort:
    context = spark_session(TUNED_SPARK_SQL | {"spark.python.worker.memory": "2g"}).sparkContext

    def write(index, pairs):
        with open(f"{output}/part-{index:05d}", "wb") as file:
            file.writelines(key + value for key, value in pairs)
        return []

    def sort() -> None:
        os.mkdir(output)
        pairs = context.binaryRecords(source, 100).map(lambda record: (record[:10], record[10:]))
        pairs.sortByKey(numPartitions=int(partitions)).mapPartitionsWithIndex(write).count()

    return sort


def duckdb(source: str, output: str) -> Sort:
    import duckdb

    connection = duckdb.connect(config={"memory_limit": "12GB"})
    os.mkdir(output)
    ordered = connection.read_parquet(f"{source}/*.parquet").order("key")
    return lambda: ordered.write_parquet(f"{output}/part-0.parquet", compression="uncompressed")


def copy(source: str, output: str) -> Sort:
    os.mkdir(output)
    return lambda: list(ThreadPoolExecutor(os.cpu_count()).map(lambda file: shutil.copy(file, output), parts(source)))


if __name__ == "__main__":
    run = {peer.__name__: peer for peer in (spark_sql, sort_by_key, duckdb, copy)}[sys.argv[1]](*sys.argv[2:])
    started = time.monotonic()
    run()
    print(json.dumps({"seconds": time.monotonic() - started}))
