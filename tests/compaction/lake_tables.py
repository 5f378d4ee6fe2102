"""A Delta or Iceberg table in a test, as Spark and readers with no JVM see it."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import partitioners as P
from tests.support import run

both = pytest.mark.parametrize("kind", ["delta", "iceberg"])
MERGE_ON_READ = {"delta": {"delta.enableDeletionVectors": "true"}, "iceberg": {"write.delete.mode": "merge-on-read"}}
USUAL = "xxhash64(id) % 1000000 AS k, id / 7 AS x, element_at(array('a b/c%', NULL), cast(id % 2 AS int) + 1) AS day"
# Compacts, and is killed at the step of a commit that the first argument names.
_KILLED = """
import os, signal, sys, threading
from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
import partitioners as P
from partitioners.cli import tera
from partitioners.compaction import delta, iceberg, log_table
from partitioners.storage import base, s3

def die(*_):
    os.killpg(0, signal.SIGKILL)

def on_call(owner, name, number, before=lambda *_: None, after=lambda: None):
    real, calls = getattr(owner, name), iter(range(1, 10**6))
    def patched(*arguments):
        is_due = next(calls) == number
        is_due and before(*arguments)
        result = real(*arguments)
        is_due and after()
        return result
    setattr(owner, name, patched)

def die_once_the_log_changes(table, *_):
    log = (table.root / ("_delta_log" if table.kind == "delta" else "metadata")).path
    def watch(names=os.listdir(log)):
        while os.listdir(log) == names:
            pass
        die()
    threading.Thread(target=watch).start()

for table in (delta.DeltaTable, iceberg.IcebergTable):
    on_call(table, *{
        "written": ("commit", 1, die),
        "half moved": ("commit", 1, lambda *_: on_call(base.Location, "rename", 1, after=die)),
        "half copied": ("commit", 1, lambda *_: on_call(s3.S3Storage, "complete", 1, die)),
        "moved": ("log", 1, die),
        "in the commit": ("log", 1, die_once_the_log_changes, die),
        "committed": ("log", 1, lambda *_: None, die),
        "next moved": ("log", 2, die),
    }[sys.argv[1]])
if "PYSPARK_GATEWAY_PORT" not in os.environ:
    tera.main(sys.argv[2:])
jvm = (gateway := launch_gateway()).jvm
context = jvm.JavaSparkContext(jvm.org.apache.spark.SparkContext.getOrCreate())
SparkContext(gateway=gateway, jsc=context, conf=SparkConf(_jconf=context.getConf()))
P.compact(sys.argv[3], "k", file_size="20kB", batch_size=1)
"""


@dataclass
class LakeTable:
    spark: object
    kind: str
    name: str

    def sql(self, statement):
        """`{t}` is the table's name."""
        return self.spark.sql(statement.replace("{t}", self.name))

    def append(self, start, end, columns=USUAL, files=2):
        rows = f"SELECT {columns} FROM range({start}, {end}, 1, {files})"
        writer = self.spark.sql(rows).write.option("distribution-mode", "none").option("fanout-enabled", "true")
        writer.insertInto(self.name)
        return self

    def compact(self, *keys, **options):
        return P.compact(self.name, *keys, **options)

    def command(self, settings, *words):
        """The words after `tera` that compact it in a Spark of their own."""
        table = self.location if self.kind == "delta" else self.name
        return ["compact", table, *words, *(f"--conf={key}={value}" for key, value in settings.items())]

    def kill_compaction(self, step, settings=None):
        """With `settings` it has a JVM of its own, which dies too. Otherwise it borrows this one, which is quicker."""
        gateway = self.spark.sparkContext._gateway.gateway_parameters
        borrowed = {"PYSPARK_GATEWAY_PORT": str(gateway.port), "PYSPARK_GATEWAY_SECRET": gateway.auth_token}
        words = self.command(settings or {}, "--key=k", "--file-size=20kB", "--batch-size=1")
        env = os.environ | ({} if settings else borrowed)
        run(sys.executable, "-c", _KILLED, step, *words, status=-9, start_new_session=True, env=env)

    def rows(self, columns="*", rest=""):
        return sorted(map(repr, self.sql(f"SELECT {columns} FROM {{t}} {rest}").toArrow().to_pylist()))

    @property
    def location(self):
        return {row[0]: row[1] for row in self.sql("DESCRIBE EXTENDED {t}").collect()}["Location"]

    @property
    def folder(self):
        return Path(self.location.removeprefix("file:"))

    def files(self):
        if self.kind == "delta":
            return sorted(Path(uri.partition(":")[2]) for uri in self.spark.table(self.name).inputFiles())
        return sorted(
            Path(row[0].removeprefix("file:")) for row in self.sql("SELECT file_path FROM {t}.data_files").collect()
        )

    def history(self):
        """The latest first."""
        if self.kind == "delta":
            return [(row.version, row.operation) for row in self.sql("DESCRIBE HISTORY {t}").collect()]
        return list(map(tuple, self.sql("SELECT snapshot_id, operation FROM {t}.snapshots").collect()))[::-1]

    def rows_without_jvm(self):
        return sorted(map(repr, self._without_jvm().to_pylist()))

    def _without_jvm(self):
        if self.kind == "delta":
            import pyarrow as pa
            from deltalake import DeltaTable, QueryBuilder

            return pa.table(QueryBuilder().register("t", DeltaTable(self.folder)).execute("SELECT * FROM t").read_all())
        from pyiceberg.table import StaticTable

        return StaticTable.from_metadata(str(self.folder)).scan().to_arrow()
