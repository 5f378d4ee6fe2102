"""What one run leaves for the next on HDFS and S3: a data set that is appended to, and the state of surrogate keys."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import partitioners as P
from partitioners.storage.base import Location
from partitioners.strategies.driver_files import locate_on_driver
from scripts.devcluster.lake import s3a_jars
from tests.support import ROOT, run

WITH_CONNECTOR = """
import json, sys
from pyspark.sql import SparkSession
from tests.files.test_remote_state import check_appends

check_appends(SparkSession.builder.master("local[2]").config(map=json.loads(sys.argv[2])).getOrCreate(), sys.argv[1])
"""


@pytest.fixture(params=[pytest.param("hdfs", marks=pytest.mark.cluster), pytest.param("s3", marks=pytest.mark.s3)])
def root(request, spark):
    if request.param == "hdfs":
        yield request.getfixturevalue("cluster").hdfs + request.getfixturevalue("hdfs_path")
        return
    conf, settings = spark.sparkContext._jsc.hadoopConfiguration(), request.getfixturevalue("s3_server").hadoop
    for key, value in settings.items():
        conf.set(key, value)
    yield request.getfixturevalue("s3_path")
    for key in settings:
        conf.unset(key)


def check_appends(spark, path):
    def append(start, end):
        rows = P.link_sort(spark.range(start, end), "id", partitioning=P.Modulus(2, "id"))
        return P.write_data_set(rows, path, append=True).rows

    def stored():
        return P.read_data_set(spark, path).rdd.map(lambda row: row.id).glom().collect()

    def dying(self, target, rename=Location.rename):
        if target.name.startswith("_append"):
            raise OSError("The store is gone")
        rename(self, target)

    assert append(4, 8) == 4
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="is gone"):
        patch.setattr(Location, "rename", dying)
        append(100, 104)
    assert stored() == [[4, 6], [5, 7]]
    assert append(1, 2) == 1
    assert stored() == [[4, 6], [1, 5, 7]] and spark.read.parquet(path).count() == 5


@pytest.mark.cluster
def test_an_append_on_hdfs_is_whole_or_absent(spark, cluster, hdfs_path):
    check_appends(spark, cluster.hdfs + hdfs_path)


@pytest.mark.slow
@pytest.mark.s3
def test_an_append_on_s3_is_whole_or_absent(s3_server, s3_path):
    settings = s3_server.spark | {"spark.driver.extraClassPath": ":".join(s3a_jars()), "spark.ui.enabled": "false"}
    environment = os.environ | s3_server.environment
    run(sys.executable, "-c", WITH_CONNECTOR, s3_path, json.dumps(settings), env=environment, cwd=ROOT)


@pytest.mark.s3
@pytest.mark.parametrize("root", ["s3"], indirect=True)
def test_a_data_set_on_s3_asks_for_the_connector(spark, root):
    with pytest.raises(P.UsageError, match="connector"):
        P.write_data_set(spark.range(1), root)
    with pytest.raises(P.UsageError, match="connector"):
        P.read_data_set(spark, root)


def test_surrogate_keys_go_on_from_the_last_run(spark, root):
    def keys(_=None):
        return [row.key for row in P.gapless_key(spark.range(3), "key", 10, f"{root}/keys").collect()]

    assert [keys(), keys()] == [[10, 11, 12], [13, 14, 15]]
    with ThreadPoolExecutor(2) as threads:
        assert sorted(threads.map(keys, range(2))) == [[16, 17, 18], [19, 20, 21]]
    locate_on_driver(f"{root}/notes").write_bytes(b"mine")
    with pytest.raises(P.PartitionersError, match="notes"):
        P.gapless_key(spark.range(3), state_file=f"{root}/notes")
    assert locate_on_driver(f"{root}/notes").read_bytes() == b"mine"
