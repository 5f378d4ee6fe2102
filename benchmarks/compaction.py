"""Compaction beside Iceberg's sort rewrite, Delta's OPTIMIZE ZORDER and delta-rs's z_order. It needs Spark 4.1.

Each program starts cold on a fresh copy of the table. Its job time leaves out the start of Spark's context.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import tables_data
from benchmarks.harness import TUNED_SPARK_SQL, Timing, run_cases, spark_session, tera, timed, warm
from scripts.devcluster.lake import lake_settings

ROWS = int(os.environ.get("ROWS", 20_000_000))
FILE_NBYTES = 32 * 10**6 * ROWS // 20_000_000
_FEW_VALUES = ["city", "day", "quantity", "part"]
HEADER = ["table", "program", "job, s", "process, s", "files", "read for one city", "read for one amount"]


def _with_spark(folder: Path, *statements: str) -> Timing:
    return timed([sys.executable, "-m", __spec__.name, "--spark", folder, *statements])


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


def _ours(folder: Path, table: object, *words: str) -> Timing:
    settings = [f"--conf={key}={value}" for key, value in (lake_settings(folder) | _SMALL_MACHINE).items()]
    done = tera("compact", table, "--file-size", FILE_NBYTES, *words, *settings)
    print(done.result["route"], done.result["phases"], file=sys.stderr)
    return done


def _run_delta_rs(table: str) -> None:
    from deltalake import DeltaTable

    started = time.monotonic()
    DeltaTable(table).optimize.z_order(["city", "amount"], target_size=FILE_NBYTES)
    print(json.dumps({"seconds": time.monotonic() - started}))


def _content(files: Iterable[Path]) -> object:
    query = "SELECT count(*), sum(hash(id, city, amount, day, quantity, note)) FROM read_parquet(?)"
    return duckdb.execute(query, [list(map(str, files))]).fetchall()


def _skipping(files: Iterable[Path]) -> Iterator[str]:
    """The files whose least and greatest values lie around one of the table's: their mean number, and their share."""
    names = list(map(str, files))
    for column in ("city", "amount"):
        query = f"""
            WITH spans AS (SELECT min({column}) low, max({column}) high FROM read_parquet($1) GROUP BY filename),
            probes AS (SELECT {column} probe FROM read_parquet($1) WHERE probe NOTNULL AND id % 9973 = 0)
            SELECT avg((probe BETWEEN low AND high)::int) FROM spans, probes"""
        share = duckdb.execute(query, [names]).fetchall()[0][0]
        yield f"{share * len(names):.1f} ({share:.0%})"


def _write_partitions(source: Path, table: Path, partitions: int, kind: str) -> None:
    """Four files in each, as Spark would write them for the format, which it would take minutes over."""
    rows = pq.read_table(source)
    step = len(rows) // partitions // 4
    if kind == "iceberg":
        rows = rows.append_column("part", [np.arange(len(rows), dtype=np.int32) // (4 * step)])
        rows = rows.cast(pa.schema(f.with_metadata({"PARQUET:field_id": str(n)}) for n, f in enumerate(rows.schema, 1)))
    for number in range(4 * partitions):
        (folder := table / f"part={number // 4}").mkdir(parents=True, exist_ok=True)
        pq.write_table(rows.slice(number * step, step), folder / f"{number}.parquet", use_dictionary=_FEW_VALUES)


def _make_table(folder: Path, kind: str, partitions: int) -> Path:
    """In `lake`, with a copy in `model`. With no partitions it has 6 files."""
    tables_data.sales(source := folder / "rows", ROWS)
    lake = folder / "lake"
    table, name = (lake / "ice/db/t", "ice.db.t") if kind == "iceberg" else (lake / "t", f"delta.`{lake}/t`")
    snappy = "TBLPROPERTIES ('write.parquet.compression-codec' = 'snappy')"
    if partitions == 1:
        _with_spark(lake, f"CREATE TABLE {name} USING {kind} {snappy} AS SELECT * FROM parquet.`{source}`")
    elif kind == "iceberg":
        _write_partitions(source, table / "data", partitions, kind)
        columns = "id long, city string, amount double, day date, quantity int, note string, part int"
        create = f"CREATE TABLE {name} ({columns}) PARTITIONED BY (part) {snappy}"
        _with_spark(lake, create, f"CALL ice.system.add_files('db.t', '`parquet`.`{table}/data`')")
    else:
        from deltalake import Field, Schema, convert_to_deltalake

        _write_partitions(source, table, partitions, kind)
        convert_to_deltalake(table, partition_by=Schema([Field("part", "integer")]), partition_strategy="hive")
        _with_spark(lake, f"ALTER TABLE {name} SET {snappy}")  # so that the log has Spark's checksum
    shutil.rmtree(source)
    shutil.copytree(lake, folder / "model", copy_function=os.link)
    return table


def _programs(lake: Path, table: Path, kind: str) -> dict[str, Callable[[], Timing]]:
    if kind == "iceberg":
        options = f"map('rewrite-all', 'true', 'target-file-size-bytes', '{FILE_NBYTES}')"
        rewrite = f"CALL ice.system.rewrite_data_files('db.t', 'sort', 'city, amount DESC', {options})"
        return {
            "tera compact": lambda: _ours(lake, "ice.db.t", "--key=city", "--key=amount:desc"),
            "rewrite_data_files": lambda: _with_spark(lake, rewrite),
        }
    size = f"SET spark.databricks.delta.optimize.maxFileSize = {FILE_NBYTES}"
    return {
        "tera compact --cluster": lambda: _ours(lake, table, "--key=city", "--key=amount", "--cluster"),
        "OPTIMIZE": lambda: _with_spark(lake, size, f"OPTIMIZE delta.`{table}` ZORDER BY (city, amount)"),
        "delta-rs": lambda: timed([sys.executable, "-m", __spec__.name, "--delta-rs", table]),
    }


def _data_files(table: Path) -> set[Path]:
    return {path for path in table.rglob("*.parquet") if path.parent.name != "_delta_log"}


def _compare(folder: Path, kind: str, partitions: int) -> Iterator[Sequence[object]]:
    lake, table = folder / "lake", _make_table(folder, kind, partitions)
    content = _content(old := _data_files(table))
    for name, program in _programs(lake, table, kind).items():
        warm(table)
        done, new = program(), _data_files(table) - old
        if _content(new) != content:
            raise SystemExit(f"{name} wrote other rows than the table had.")
        times = done.job_seconds, done.process_seconds
        yield [f"{kind}, {partitions} partitions", name, *times, len(new), *_skipping(new)]
        shutil.rmtree(lake)
        shutil.copytree(folder / "model", lake, copy_function=os.link)


def _case(kind: str, partitions: int) -> Any:
    def case(folder: Path) -> Iterator[Sequence[object]]:
        return _compare(folder, kind, partitions)

    case.__name__ = f"{kind}-{partitions}"
    return case


if __name__ == "__main__":
    if sys.argv[1:2] == ["--spark"]:
        _run_statements(*sys.argv[2:])
    elif sys.argv[1:2] == ["--delta-rs"]:
        _run_delta_rs(sys.argv[2])
    else:
        run_cases(__doc__, HEADER, [_case(kind, count) for kind in ("delta", "iceberg") for count in (1, 500)])
