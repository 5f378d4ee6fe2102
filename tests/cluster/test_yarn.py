"""The jobs on a real YARN, beside Hadoop's own. Each application takes some 15 s to start, so a test checks a lot."""

import json
import os
import signal
import sys
import tarfile

import pytest

from partitioners.units import MIB
from scripts.devcluster.events import events, logging_events, map_localities
from tests.cluster.fixtures import content_of, wait_for
from tests.support import ROOT, random_keys, records_with, run, stably_sorted, write_files

pytestmark = pytest.mark.cluster

PACKED_PYTHON = "spark.pyspark.python=./environment/bin/python"
ONE_ATTEMPT = ("--conf", "spark.yarn.maxAppAttempts=1")
# Spark puts its own settings in the place of any that have no appender.
ONLY_WARNINGS = """
rootLogger = warn, console
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
"""


def spark_submit(mode, job, *options):
    return [
        "spark-submit",
        "--properties-file",
        ROOT / f"conf/yarn-{mode}.properties",
        *options,
        ROOT / f"jobs/{job}.py",
    ]


def upload(location, records):
    location.make_folder()
    (location / "part-0").write_bytes(records.tobytes())


def test_hadoop_generates_we_sort_from_a_pack_and_hadoop_validates(cluster, hdfs_path, packed, tmp_path):
    source, output, report = (f"{hdfs_path}/{name}" for name in ("in", "out", "report"))
    generated = cluster.run(*cluster.example("teragen", "-Dmapreduce.job.maps=2", 300_000, source))
    options = ["--archives", f"{packed}#environment", "--conf", PACKED_PYTHON]
    options += ["--conf", f"spark.pyspark.driver.python={sys.executable}"]
    hadoop_options = ["-Dmapreduce.job.reduces=5", "-Dmapreduce.terasort.output.replication=1", "-Ddfs.blocksize=2m"]
    hadoop_options += ["-Dmapreduce.job.queuename=batch", "-Dmapreduce.task.io.sort.mb=400"]

    done = cluster.run(*spark_submit("client", "terasort", *options), *hadoop_options, source, output, "--json")

    assert json.loads(done.stdout)["rows"] == 300_000
    assert "mapreduce.task.io.sort.mb has no effect" in done.stderr
    assert cluster.last_application()["queue"] == "root.batch"
    listing = cluster.ask_namenode("LISTSTATUS", output)["FileStatuses"]["FileStatus"]
    parts = [(each["replication"], each["blockSize"]) for each in listing if each["pathSuffix"].startswith("part-r-")]
    assert parts == [(1, 2 * MIB)] * 5
    cluster.run(*cluster.example("teravalidate", output, report))
    checksum = int(generated.stderr.partition("CHECKSUM=")[2].split()[0])
    assert content_of(cluster.locate(report)).decode() == f"checksum\t{checksum:x}\n"
    # This command reads it with Hadoop's SequenceFile.Reader, and prints a line for each key.
    shown = cluster.run("hdfs", "dfs", "-text", f"{output}/_partition.lst", errors="replace").stdout
    assert shown.count("\t(null)\n") == 4


def test_the_pack_stands_alone(packed, tmp_path):
    with tarfile.open(packed) as archive:
        archive.extractall(tmp_path, filter="data")
        assert not [name for name in archive.getnames() if name.startswith(("lib/pyspark", "lib/py4j"))]
    modules = "numpy, pyarrow.parquet, hdfs, hdfs_native, partitioners.jobs, partitioners.storage.schemes"
    probe = f"import sys, {modules}; print(*sys.path, *(m.__file__ for m in ({modules})), sep='\\n')"
    python, bare = tmp_path / "bin/python", {"PATH": "/usr/bin:/bin"}

    places = run(python, "-c", probe, env=bare, cwd=tmp_path).stdout.split("\n")

    assert not [place for place in places if place.startswith((str(ROOT), sys.prefix))]
    assert all(place.startswith(str(tmp_path)) for place in places[-7:-1])
    refusal = run(python, "-V", env=bare | {"PARTITIONERS_PYTHON": "/no/python"}, status=127).stderr
    assert f"has no python3.{sys.version_info.minor}" in refusal


def test_we_generate_in_cluster_mode_hadoop_sorts_and_we_validate(cluster, hdfs_path, packed, tmp_path):
    source, output, result = (f"{hdfs_path}/{name}" for name in ("in", "out", "result.json"))
    on_cluster = ("--master", "yarn", "--deploy-mode", "cluster", "--environment", packed)

    generated = cluster.tera(
        "teragen", "200k", source, *on_cluster, "-Dmapreduce.job.maps=3", "-Dmapreduce.job.queuename=batch"
    )

    assert (generated["partitions"], cluster.last_application()["queue"]) == (3, "root.batch")
    assert cluster.ask_namenode("GETFILESTATUS", f"{source}/part-m-00002")["FileStatus"]["replication"] == 2
    cluster.run(*cluster.example("terasort", "-Dmapreduce.job.reduces=4", source, output), cwd=tmp_path)
    cluster.run(
        *spark_submit("cluster", "teravalidate"), cluster.webhdfs + output, "--input", source, "--result", result
    )
    verdict = json.loads(cluster.locate(result).read_bytes())
    assert (verdict["rows"], verdict["checksum"]) == (200_000, generated["checksum"])
    assert cluster.last_application()["finalStatus"] == "SUCCEEDED"


def test_a_failed_validation_fails_the_application_at_a_site_that_logs_only_warnings(cluster, hdfs_path, tmp_path):
    (tmp_path / "log4j2.properties").write_text(ONLY_WARNINGS)
    upload(cluster.locate(hdfs_path), records_with([b"a", b"c", b"b"]))

    done = cluster.run(
        "tera",
        "teravalidate",
        hdfs_path,
        "--master",
        "yarn",
        "--deploy-mode",
        "cluster",
        *ONE_ATTEMPT,
        "--json",
        status=1,
        env={"SPARK_CONF_DIR": str(tmp_path)},
    )

    assert json.loads(done.stdout)["valid"] is False
    assert "part-0" in done.stderr.splitlines()[-1]
    assert cluster.last_application()["finalStatus"] == "FAILED"


def test_maps_run_beside_their_blocks_and_python_stays_in_a_small_container(cluster, hdfs_path, tmp_path):
    records = records_with(random_keys(3_000_000))
    source = cluster.locate(f"{hdfs_path}/in", dfs_replication="1")
    upload(source, records)
    sizes = ["--executor-memory", "600m", "--memory", "256m", "--conf", "spark.task.maxFailures=1"]

    result = cluster.tera(
        "terasort", source, f"{cluster.webhdfs}{hdfs_path}/out", "--partitions", 1, "--master", "yarn", *sizes,
        *logging_events(tmp_path),
    )  # fmt: skip

    assert result["spilled_partitions"] == 1
    assert content_of(cluster.locate(f"{hdfs_path}/out")) == stably_sorted(records).tobytes()
    assert len(events(tmp_path, "ExecutorAdded")) == 2  # YARN's memory check killed none
    log = (cluster.home / "logs/rm.log").read_text()
    application = cluster.last_application()["id"]
    assert any(application in line and "memory:1280," in line for line in log.splitlines())
    maps = map_localities(tmp_path)
    assert maps["NODE_LOCAL"] >= maps.total() / 2


def test_dynamic_allocation_and_speculation(cluster, hdfs_path, tmp_path):
    records = records_with(random_keys(600_000))
    source = write_files(tmp_path / "in", records)
    settings = {
        "executor.instances": 0,
        "dynamicAllocation.enabled": "true",
        "dynamicAllocation.maxExecutors": 2,
        "dynamicAllocation.executorIdleTimeout": "1s",
        "speculation": "true",
        "speculation.quantile": 0,
        "speculation.multiplier": 0,
        "speculation.minTaskRuntime": "1ms",
        "speculation.efficiency.enabled": "false",
        "speculation.interval": "10ms",
    }
    options = [word for key, value in settings.items() for word in ("--conf", f"spark.{key}={value}")]

    cluster.tera(
        "terasort", source.as_uri(), f"{hdfs_path}/out", "--partitions", 7, "--master", "yarn", *options,
        *logging_events(tmp_path),
    )  # fmt: skip

    assert content_of(cluster.locate(f"{hdfs_path}/out")) == stably_sorted(records).tobytes()
    assert [entry.path for entry in cluster.locate(hdfs_path).children()] == [f"{hdfs_path}/out"]
    assert events(tmp_path, "ExecutorAdded")


def test_refuses_a_local_path_that_executors_cannot_see(cluster, hdfs_path, tmp_path):
    write_files(tmp_path / "in", records_with(random_keys(10)))
    (tmp_path / "link").symlink_to("/proc/self/cwd")  # another place for each process, as a node's own disk is
    elsewhere = f"file://{tmp_path}/link/in"

    done = cluster.run("tera", "terasort", elsewhere, hdfs_path, "--master", "yarn", status=1, cwd=tmp_path)

    assert "cannot see" in done.stderr
    assert cluster.locate(hdfs_path).stat() is None


def test_ctrl_c_kills_a_driver_on_yarn_at_a_site_that_logs_only_warnings(cluster, hdfs_path, tmp_path, monkeypatch):
    (tmp_path / "log4j2.properties").write_text(ONLY_WARNINGS)
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    before = (cluster.last_application() or {}).get("id")
    with cluster.start_job("tera", "teragen", "5GB", hdfs_path, "--master", "yarn", "--deploy-mode", "cluster") as job:
        wait_for(lambda: (cluster.last_application() or {}).get("id") != before)
        os.killpg(job.pid, signal.SIGINT)
        assert (job.wait(120), job.stderr.read().strip()) == (1, "tera teragen: interrupted.")
    assert wait_for(lambda: cluster.last_application()["finalStatus"] == "KILLED")
    assert cluster.locate(hdfs_path).stat() is None
