"""Compaction beside Iceberg's sort rewrite, Delta's OPTIMIZE ZORDER and delta-rs's z_order. It needs Spark 4.1.

Each program starts cold on a fresh copy of the table. Its seconds leave out the start of Spark's context.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq

from benchmarks import tables_data
from benchmarks.harness import TUNED_SPARK_SQL, run_cases, spark_session, tera, timed, warm
from scripts.devcluster.lake import lake_settings

ROWS = int(os.environ.get("ROWS", 20_000_000))
FILE_NBYTES = 32 * 10**6 * ROWS // 20_000_000
HEADER = ["table", "program", "seconds", "files", "read for one city", "read for one amount"]


def _with_spark(folder: Path, *statements: str) -> float:
    return timed([sys.executable, "-m", __spec__.name, "--spark", folder, *statements]).job_seconds


def _run_statements(folder: str, *statements: str) -> None:
    from pyspark import SparkConf, SparkContext

    settings = TUNED_SPARK_SQL | lake_settings(folder) | _SMALL_MACHINE
    SparkContext("local[*]", conf=SparkConf().setAll(list(settings.items())))
    started = time.monotonic()
    spark = spark_session({})
    for statement in statements:
        spark.sql(statement).collect()
    print(json.dumps({"seconds": time.monotonic() - started}))


_SMALL_MACHINE = {"spark.databricks.delta.snapshotPartitions": "2", "spark.sql.shuffle.partitions": "8"}


def _ours(folder: Path, table: object, *words: str) -> float:
    settings = [
        word for pair in (lake_settings(folder) | _SMALL_MACHINE).items() for word in ("--conf", "=".join(pair))
    ]
    is_plain = isinstance(table, Path) and not (table / "_delta_log").exists()
    done = tera("compact", table, "--file-size", FILE_NBYTES, *words, *([] if is_plain else settings))
    print(done.result["route"], done.result["phases"], file=sys.stderr)
    return done.job_seconds


def _delta_rs(table: Path) -> float:
    from deltalake import DeltaTable

    started = time.monotonic()
    DeltaTable(table).optimize.z_order(["city", "amount"], target_size=FILE_NBYTES)
    return time.monotonic() - started


def _skipping(files: Sequence[Path]) -> list[Any]:
    """The files' number, and the share of them whose least and greatest values lie around one of the table's."""
    names, shares = list(map(str, files)), []
    for column in ("city", "amount"):
        query = f"""
            WITH spans AS (SELECT min({column}) low, max({column}) high FROM read_parquet($1) GROUP BY filename),
            probes AS (FROM (SELECT {column} probe FROM read_parquet($1) WHERE probe NOTNULL) USING SAMPLE 500)
            SELECT avg((probe BETWEEN low AND high)::int) FROM spans, probes"""
        shares.append(f"{duckdb.execute(query, [names]).fetchall()[0][0]:.0%}")
    return [len(files), *shares]


def _write(folder: Path, partitions: int) -> Path:
    """A table with no partitions has 6 files, and each partition of another has 4."""
    tables_data.sales(folder / "rows", ROWS)
    if partitions == 1:
        return folder / "rows"
    rows = pq.read_table(folder / "rows")
    step = len(rows) // partitions // 4
    for number in range(4 * partitions):
        (part := folder / f"parts/part={number // 4}").mkdir(parents=True, exist_ok=True)
        pq.write_table(rows.slice(number * step, step), part / f"{number}.parquet")
    return folder / "parts"


def _compare(folder: Path, kind: str, partitions: int) -> Iterator[Sequence[object]]:
    source, lake, model = _write(folder, partitions), folder / "lake", folder / "model"
    table, keys = lake / "t", ["--key", "city", "--key", "amount"]
    if kind == "iceberg":
        table, by = lake / "ice/db/t", "PARTITIONED BY (part)" * (partitions > 1)
        properties = "'write.parquet.compression-codec' = 'snappy', 'write.distribution-mode' = 'none'"
        rows = f"SELECT * FROM parquet.`{source}`"
        split = "SET spark.sql.files.maxPartitionBytes = 1g", "SET spark.sql.files.minPartitionNum = 1"
        inserts = [f"INSERT INTO ice.db.t {rows} WHERE id % 4 = {quarter}" for quarter in range(4)]
        create = f"CREATE TABLE ice.db.t USING iceberg {by} TBLPROPERTIES ({properties}) AS {rows}"
        _with_spark(lake, *([*split, f"{create} LIMIT 0", *inserts] if by else [create]))
        options = f"map('rewrite-all', 'true', 'target-file-size-bytes', '{FILE_NBYTES}')"
        rewrite = f"CALL ice.system.rewrite_data_files('db.t', 'sort', 'city, amount DESC', {options})"
        programs = {
            "tera compact": lambda: _ours(lake, "ice.db.t", *keys[:3], "amount:desc"),
            "rewrite_data_files": lambda: _with_spark(lake, rewrite),
        }
    else:
        shutil.copytree(source, table)
        programs = {"tera compact --cluster": lambda: _ours(lake, table, *keys, "--cluster")}
    if kind == "hive":
        programs["tera compact"] = lambda: _ours(lake, table, *keys[:3], "amount:desc")
    if kind == "delta":
        from deltalake import Field, Schema, convert_to_deltalake

        by_part = {"partition_by": Schema([Field("part", "integer")]), "partition_strategy": "hive"}
        convert_to_deltalake(table, **by_part if partitions > 1 else {})
        size = f"SET spark.databricks.delta.optimize.maxFileSize = {FILE_NBYTES}"
        programs["OPTIMIZE"] = lambda: _with_spark(lake, size, f"OPTIMIZE delta.`{table}` ZORDER BY (city, amount)")
        programs["delta-rs"] = lambda: _delta_rs(table)
    shutil.copytree(lake, model, copy_function=os.link)
    old = set(table.rglob("*.parquet"))
    for name, program in programs.items():
        warm(table)
        seconds = program()
        yield [f"{kind}, {partitions} partitions", name, seconds, *_skipping(sorted({*table.rglob("*.parquet")} - old))]
        shutil.rmtree(lake)
        shutil.copytree(model, lake, copy_function=os.link)


def _case(kind: str, partitions: int) -> Any:
    def case(folder: Path) -> Iterator[Sequence[object]]:
        return _compare(folder, kind, partitions)

    case.__name__ = f"{kind}-{partitions}"
    return case


if __name__ == "__main__":
    if sys.argv[1:2] == ["--spark"]:
        _run_statements(*sys.argv[2:])
    else:
        run_cases(__doc__, HEADER, [_case(kind, count) for kind in ("hive", "delta", "iceberg") for count in (1, 500)])
