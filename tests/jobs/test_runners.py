"""`tera` needs no JVM for local files, and writes what Spark would."""

import json
import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import partitioners as P
from partitioners.engine.process_runner import ProcessRunner
from tests.files.own_files import parts
from tests.support import run

WITHOUT_JAVA = {"JAVA_HOME": "/nowhere"}
WRITERS = {"parquet": pq.write_table, "orc": pyarrow.orc.write_table, "csv": pyarrow.csv.write_csv}


def tera(folder, *words, status=0, **variables):
    return run("tera", *words, cwd=folder, status=status, env=os.environ | variables)


@pytest.mark.parametrize(("kind", "rows"), [("parquet", 1000), ("orc", 1000), ("csv", 1_600_000)])
def test_the_bytes_are_those_that_spark_writes(spark, tmp_path, kind, rows):
    numbers = np.random.default_rng(0)
    WRITERS[kind](pa.table({"k": numbers.integers(0, 99, rows), "v": numbers.random(rows)}), tmp_path / f"in.{kind}")
    key = "k:int" if kind == "csv" else "k"
    done = tera(tmp_path, "sort", f"in.{kind}", "here", "--key", key, "--partitions", 3, "--json", **WITHOUT_JAVA)
    on_spark = P.sort_files(tmp_path / f"in.{kind}", tmp_path / "there", key, partitions=3)
    assert (json.loads(done.stdout)["runner"], on_spark.runner, on_spark.rows) == ("process", "spark", rows)
    assert "arning" not in done.stderr
    here, there = ({part.name: part.read_bytes() for part in parts(tmp_path / name)} for name in ("here", "there"))
    assert here == there and len(here) == 3


def test_every_job_but_the_benchmark_runs_without_java(tmp_path):
    (tmp_path / "in.csv").write_text("k,v\nb,1\na,2\n")
    for words in (
        "teragen 100 data",
        "sample data map --partitions 2",
        "terasort data sorted --range-map map",
        "teravalidate sorted",
        "inspect sorted",
        "sample in.csv k.map --key k",
        "repartition in.csv set --by hash(k)",
        "repartition in.csv auto --by auto(join,k)",
    ):
        assert tera(tmp_path, *words.split(), **WITHOUT_JAVA).stdout
    assert "needs Java 25" in tera(tmp_path, "benchmark", "1MB", status=1, **WITHOUT_JAVA).stderr


@pytest.mark.parametrize(
    ("words", "variables"),
    [(["--master", "local[1]"], {}), (["--conf", "spark.a=b"], {}), ([], {"HADOOP_CONF_DIR": "/somewhere"})],
)
def test_spark_runs_whatever_is_asked_of_it_or_may_be_on_a_cluster(tmp_path, words, variables):
    assert "needs Java" in tera(tmp_path, "teragen", 1, "out", *words, status=1, **WITHOUT_JAVA, **variables).stderr
    assert not (tmp_path / "out").exists()


def test_a_job_that_needs_spark_starts_it_with_the_sites_settings(tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/spark-defaults.conf").write_text("spark.sql.parquet.compression.codec gzip\n")
    pq.write_table(pa.table({"k": [[2], [1]]}), tmp_path / "in.parquet", compression="gzip")
    done = tera(tmp_path, "sort", "in.parquet", "out", "--key", "k", "--json", SPARK_CONF_DIR=str(tmp_path / "conf"))
    assert {"runner": "spark", "route": "spark"}.items() <= json.loads(done.stdout).items()
    assert pq.read_table(tmp_path / "out")["k"].to_pylist() == [[1], [2]]
    assert pq.read_metadata(parts(tmp_path / "out")[0]).row_group(0).column(0).compression == "GZIP"
    assert "arning" not in done.stderr and "WARN" not in done.stderr


def test_a_worker_that_dies_fails_the_job():
    with ProcessRunner() as runner:
        runner.expect(0, may_crash=True)
        with pytest.raises(P.PartitionersError, match="crashed or was killed"):
            runner.map("die", os._exit, [1])


def test_the_version_is_printed():
    assert run(sys.executable, "-c", "from partitioners.cli.tera import main; main(['--version'])").stdout.startswith(
        "tera 0."
    )
