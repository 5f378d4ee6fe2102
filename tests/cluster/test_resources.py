"""What jobs ask of a cluster, and how they keep within it."""

import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from partitioners.units import GIB
from tests.cluster.fixtures import content_of
from tests.support import random_keys, records_with, run, stably_sorted, write_files

pytestmark = pytest.mark.cluster

OWN_SESSION = """
import json, os, socket, stat, sys
from pyspark.sql import SparkSession
import partitioners as P
from partitioners.spark.runner import SparkRunner

def delayed(_):
    found = [each for each in map(int, os.listdir("/dev/fd")) if os.path.exists(f"/dev/fd/{each}")]
    sockets = [socket.socket(fileno=os.dup(each)) for each in found if stat.S_ISSOCK(os.fstat(each).st_mode)]
    over_tcp = [each for each in sockets if each.family != socket.AF_UNIX]
    return [not each.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY) for each in over_tcp]

spark = SparkSession.builder.master("yarn").config(map=json.loads(sys.argv[3])).getOrCreate()
rows = P.sort_files(sys.argv[1], sys.argv[2], "id", partitions=2).rows
print(json.dumps([rows, any(map(any, SparkRunner(spark).map("look", delayed, range(4))))]))
"""
LARGEST_SAMPLES = """
import json, re, sys
from pyspark.sql import SparkSession
import partitioners as P

SparkSession.builder.master("yarn").config("spark.executor.memoryOverhead", "1g").getOrCreate()
counts = [P.sample_files(path, f"{path}.map", "id", partitions=4000).rows for path in sys.argv[1:]]
print(json.dumps([counts, int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) * 1024]))
"""


def as_options(settings):
    return [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]


def was_granted(cluster, mebibytes):
    application, log = cluster.last_application()["id"], (cluster.home / "logs/rm.log").read_text()
    return any(application in line and f"memory:{mebibytes}," in line for line in log.splitlines())


def upload_table(location, table):
    location.parent.make_folder()
    with location.create() as stream:
        pq.write_table(table, stream, compression="zstd")


def ids_in(folder):
    parts = [(folder / name).read_bytes() for name in sorted(e.name for e in folder.children()) if name[0] == "p"]
    return np.concatenate([pq.read_table(pa.BufferReader(part))["id"].to_numpy() for part in parts])


def test_a_callers_session_keeps_within_its_cap_on_python_and_its_tasks_do_not_idle(cluster, hdfs_path):
    ids = np.random.default_rng(0).permutation(4_000_000)
    upload_table(cluster.locate(f"{hdfs_path}/in/a.parquet"), pa.table({"id": ids, "a": ids / 3, "b": ids * 7}))
    settings = {"spark.executor.pyspark.memory": "400m", "spark.executor.instances": 1, "spark.executor.cores": 1}
    settings["spark.task.maxFailures"] = 1

    done = cluster.run(sys.executable, "-c", OWN_SESSION, f"{hdfs_path}/in", f"{hdfs_path}/out", json.dumps(settings))

    assert json.loads(done.stdout.splitlines()[-1]) == [len(ids), False]
    assert (ids_in(cluster.locate(f"{hdfs_path}/out")) == np.arange(len(ids))).all()


def test_the_container_holds_the_cap_and_the_jvms_share_for_each_core(cluster, hdfs_path, tmp_path):
    records = records_with(random_keys(1_500_000))
    source = write_files(tmp_path / "in", records)
    sizes = ["--num-executors", 1, "--executor-cores", 4, "--executor-memory", "1g"]
    settings = {"spark.executor.pyspark.memory": "1536m", "spark.task.maxFailures": 1}

    result = cluster.tera(
        "terasort", source.as_uri(), hdfs_path, "--partitions", 2, "--master", "yarn", *sizes, *as_options(settings)
    )

    assert result["spilled_partitions"] == 2 and was_granted(cluster, 1024 + 512 + 1536)
    assert content_of(cluster.locate(hdfs_path)) == stably_sorted(records).tobytes()


@pytest.mark.slow
def test_the_container_follows_the_sites_factor(cluster, hdfs_path):
    sizes = ["--num-executors", 1, "--executor-cores", 1, "--executor-memory", "1g"]
    cluster.tera("teragen", 10, hdfs_path, "--master", "yarn", *sizes, "--conf=spark.executor.memoryOverheadFactor=1")
    assert was_granted(cluster, 1024 + 1024 + 512)


@pytest.mark.slow
def test_the_largest_sample_and_keys_of_5_kb_fit_the_driver(cluster, hdfs_path):
    paths = {f"{hdfs_path}/many.parquet": (5_000_000, 24), f"{hdfs_path}/long.parquet": (100_000, 5000)}
    for path, (rows, width) in paths.items():
        numbers = pa.array(np.random.default_rng(0).permutation(rows)).cast(pa.string())
        upload_table(cluster.locate(path), pa.table({"id": pc.ascii_rpad(numbers, width, "x")}))

    done = cluster.run(sys.executable, "-c", LARGEST_SAMPLES, *paths)

    (many, long), peak_nbytes = json.loads(done.stdout.splitlines()[-1])
    assert many > 4_000_000 and long > 10 * 4000
    assert peak_nbytes < 1.5 * GIB  # what conf/yarn-cluster.properties leaves beside the JVM


def test_a_standalone_master_is_planned_for_its_executors(tmp_path):
    source, master = write_files(tmp_path / "in", records_with(random_keys(10))), "local-cluster[2,3,1024]"
    options = ["--master", master, "--executor-memory", "1g", "--conf", "spark.ui.enabled=false", "--json"]
    options += ["--conf", "spark.executor.defaultJavaOptions=-XX:TieredStopAtLevel=1"]
    plan = json.loads(run("tera", "terasort", source, "--plan", *options).stdout)
    assert plan["slots"] == 6
