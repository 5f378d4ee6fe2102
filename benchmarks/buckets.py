"""Times `tera repartition --bucketed` beside Spark's own bucketed writer. Usage: python benchmarks/buckets.py FOLDER"""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import TUNED_SPARK_SQL, run_cases, spark_session, tera, timed, warm

ROWS, BUCKETS = 10_000_000, 16


def save_as_table(source: str, output: str, key: str) -> None:
    spark = spark_session(TUNED_SPARK_SQL | {"spark.sql.warehouse.dir": output})
    started = time.monotonic()
    # Without the repartition, each task would write a file for every bucket.
    rows = spark.read.parquet(source).repartition(BUCKETS, key)
    rows.write.bucketBy(BUCKETS, key).sortBy(key).saveAsTable("orders")
    print(json.dumps({"seconds": time.monotonic() - started}))


def orders(folder: Path) -> Iterator[Sequence[object]]:
    import tables_data

    source = warm(tables_data.write_orders(tables_data.orders(ROWS), folder / "in", "parquet", 6))
    for key in ("id", "city"):
        theirs = timed([sys.executable, __file__, "--spark", source, folder / f"spark-{key}", key])
        ours = tera("repartition", source, folder / key, "--by", f"hash({key})", "--partitions", BUCKETS, "--bucketed")
        yield key, theirs.job_seconds, ours.job_seconds, theirs.process_seconds, ours.process_seconds


if __name__ == "__main__":
    if sys.argv[1:2] == ["--spark"]:
        save_as_table(*sys.argv[2:])
    else:
        run_cases(__doc__, ["key", "Spark's job", "our job", "Spark's process", "our process"], [orders])
