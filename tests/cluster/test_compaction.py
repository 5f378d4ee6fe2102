"""Compaction of tables on a real HDFS."""

import itertools
import json
import sys

import duckdb
import pytest

from scripts.devcluster.lake import HAS_ICEBERG, lake_settings
from tests.compaction.tables import SIZE, are_sized, content, data_files, is_in_order, make_table, some_rows, write
from tests.support import run

pytestmark = pytest.mark.cluster

# Compacts with no JVM, and dies just before its nth rename or delete.
DYING = """
import json, os, sys
import partitioners as P
from partitioners.engine.process_runner import ProcessRunner
from partitioners.storage.base import Location
from partitioners.storage.schemes import locate

steps = iter(range(int(sys.argv[3])))
for name in ("rename", "delete"):
    def step(*arguments, real=getattr(Location, name), **options):
        return os._exit(9) if next(steps, None) is None else real(*arguments, **options)
    setattr(Location, name, step)
ProcessRunner.locate = lambda _, path, *__: locate(path, json.loads(sys.argv[2]))
P.compact(sys.argv[1], "k", file_size=100_000, batch_size=1, runner=ProcessRunner())
"""


def upload(folder, remote):
    for path in data_files(folder):
        (remote / path.parent.name).make_folder()
        (remote / path.parent.name / path.name).write_bytes(path.read_bytes())
    return remote


def download(remote, folder):
    folder.mkdir()
    for entry in remote.children():
        if entry.is_folder:
            download(remote / entry.name, folder / entry.name)
        else:
            (folder / entry.name).write_bytes((remote / entry.name).read_bytes())
    return folder


def test_a_folder_is_compacted_on_yarn_beside_a_file_that_is_being_written(cluster, hdfs_path, tmp_path):
    remote = upload(make_table(tmp_path / "in", {1: 12, 2: 2}), cluster.locate(hdfs_path))
    cluster.run("hdfs", "dfs", "-chmod", "640", f"{hdfs_path}/day=2/*")
    write(tmp_path / "in/day=1", "late", some_rows(200_000, 77))
    late = (tmp_path / "in/day=1/late.parquet").read_bytes()

    with (cluster.locate(hdfs_path, dfs_blocksize="1m") / "day=1/late.parquet").create() as stream:
        stream.write(late[:-100])
        result = cluster.tera("compact", hdfs_path, "--key", "k", "--file-size", SIZE, "--master", "yarn")
        stream.write(late[-100:])

    out = download(remote, tmp_path / "out")
    assert (result["rewritten_files"], content(out)) == (14, content(tmp_path / "in"))
    (out / "day=1/late.parquet").unlink()
    assert len(remote.children()) == 2 and is_in_order(out / "day=1") and are_sized(out / "day=1")
    [written] = cluster.ask_namenode("LISTSTATUS", f"{hdfs_path}/day=2")["FileStatuses"]["FileStatus"]
    assert written["permission"] == "640"


@pytest.mark.slow
def test_a_crash_at_any_step_hides_no_row_and_the_next_run_mends_it(cluster, hdfs_path, tmp_path):
    wanted, settings = content(make_table(tmp_path / "in", {1: 2}, rows=5_000)), json.dumps(cluster.settings())
    for step in itertools.count():
        remote = upload(tmp_path / "in", cluster.locate(f"{hdfs_path}/{step}"))
        command = [sys.executable, "-c", DYING, remote.uri, settings]
        if not (status := cluster.run(*command, step, status=None).returncode):
            break
        assert status == 9 and {*content(download(remote, tmp_path / f"left-{step}"))} == {*wanted}
        run(*command, 1000)
        out = download(remote, tmp_path / f"out-{step}")
        assert content(out) == wanted and is_in_order(out / "day=1")
        assert {path for path in out.rglob("*") if path.is_file()} == set(data_files(out))
    assert step > 7


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["delta", *["iceberg"] * HAS_ICEBERG])
def test_a_table_with_a_log_is_compacted_on_yarn(cluster, hdfs_path, tmp_path, kind):
    remote = cluster.locate(hdfs_path)
    settings = lake_settings(remote.uri) | {"spark.databricks.delta.snapshotPartitions": "1"}
    options = ["--jars", settings.pop("spark.driver.extraClassPath").replace(":", ",")]
    options += [word for setting in settings.items() for word in ("--conf", "=".join(setting))]
    name = "ice.db.t" if kind == "iceberg" else f"delta.`{remote.uri}/t`"
    by_vector = "TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'write.delete.mode' = 'merge-on-read')"
    rows = "SELECT id * 7919 % 1000 AS k, id % 2 AS day FROM range(0, 1000, 1, 3)"
    statements = f"CREATE TABLE {name} USING {kind} PARTITIONED BY (day) {by_vector} AS {rows};"
    statements += f"DELETE FROM {name} WHERE k = 2"
    spark_sql = ["spark-sql", "--master", "local", "--conf", "spark.sql.catalogImplementation=in-memory", *options]
    cluster.run(*spark_sql, "-e", statements, cwd=tmp_path)

    result = cluster.tera("compact", name, "--key", "k", "--master", "yarn", *options)

    assert (result["table_format"], result["files_after"], result["batches"]) == (kind, 2, 2)
    out = download(remote, tmp_path / "out")
    assert duckdb.sql(f"SELECT count(DISTINCT k) FROM '{out}/**/*-by-*.parquet'").fetchall() == [(999,)]
    counted = cluster.run(*spark_sql, "-e", f"SELECT count(*), sum(k) FROM {name}", cwd=tmp_path)
    assert counted.stdout.split()[-2:] == ["999", str(sum(range(1000)) - 2)]
