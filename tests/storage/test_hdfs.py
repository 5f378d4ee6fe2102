"""What HDFS has beyond the contract, on real daemons."""

import os
import signal
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from partitioners.errors import UsageError
from partitioners.formats.base import Piece
from partitioners.spark.file_system import JvmStorage
from partitioners.spark.hadoop import locate_for_spark, locate_for_tasks
from partitioners.spark.locality import preferred_hosts
from partitioners.storage.listing import list_files
from partitioners.storage.remote import Login
from partitioners.storage.schemes import locate
from partitioners.units import MIB
from scripts.devcluster.layout import Layout
from tests.cluster.fixtures import running_cluster

pytestmark = pytest.mark.cluster
both_schemes = pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])

CONTENT = np.random.default_rng(0).bytes(64 * MIB)


def folder_on(cluster, scheme, path, settings=None, **options):
    folder = locate(getattr(cluster, scheme) + path, cluster.settings() | (settings or {}), **options)
    folder.make_folder()
    return folder


def write_with_a_break(location, interrupt, at):
    with location.create() as stream:
        stream.write(CONTENT[:at])
        interrupt()
        stream.write(CONTENT[at:])


@contextmanager
def frozen(cluster, daemon):
    os.kill(cluster.pid(daemon), signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(cluster.pid(daemon), signal.SIGCONT)


@both_schemes
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"dfs.replication": ""}, (2, 128 * MIB, "644")),
        ({"dfs.replication": "1", "dfs.blocksize": "1m", "fs.permissions.umask-mode": "077"}, (1, MIB, "600")),
        ({"fs.permissions.umask-mode": "002"}, (2, 128 * MIB, "664")),
    ],
)
def test_new_files_follow_the_settings(cluster, hdfs_path, scheme, settings, expected):
    file = folder_on(cluster, scheme, hdfs_path, settings) / "file"
    file.write_bytes(b"x")
    status = cluster.ask_namenode("GETFILESTATUS", file.path)["FileStatus"]
    assert (status["replication"], status["blockSize"], status["permission"]) == expected


@both_schemes
def test_acts_as_the_user_of_the_job(cluster, hdfs_path, scheme, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", cluster.user)
    folder_on(cluster, scheme, hdfs_path)
    with pytest.raises(PermissionError, match="user=guest") as refusal:
        folder_on(cluster, scheme, f"{hdfs_path}/mine", login=lambda _: Login("guest"))
    assert "\tat org." not in str(refusal.value)


def test_the_jvm_leaves_replication_to_a_cluster_that_it_has_no_files_for(cluster, hdfs_path, spark):
    file = locate_for_tasks(spark.sparkContext, f"{cluster.hdfs}{hdfs_path}/file")
    file.parent.make_folder()
    file.write_bytes(b"x")
    assert cluster.ask_namenode("GETFILESTATUS", file.path)["FileStatus"]["replication"] == 2


def test_spark_takes_schemes_that_our_reader_does_not(spark, tmp_path):
    conf = spark.sparkContext._jsc.hadoopConfiguration()
    conf.set("fs.viewfs.mounttable.shelf.link./a/b", tmp_path.as_uri())
    location = locate_for_spark(spark.sparkContext, "viewfs://shelf/a")
    (tmp_path / "file").write_text("x")
    assert isinstance(location.storage, JvmStorage)
    assert (location / "b/file").read_bytes() == b"x"
    with pytest.raises(UsageError, match="connector"):
        locate_for_spark(spark.sparkContext, "nosuch://bucket/a")


def test_finds_the_hosts_of_each_block(cluster, hdfs_path, spark, tmp_path):
    folder = folder_on(cluster, "hdfs", hdfs_path, {"dfs.replication": "1", "dfs.blocksize": "256k"})
    (folder / "large").write_bytes(CONTENT[: 6 * MIB])
    (folder / "small").write_bytes(b"x")
    large, small = list_files(folder)
    local = replace(large, location=locate(str(tmp_path), {}))
    blocks = cluster.ask_namenode("GETFILEBLOCKLOCATIONS", large.location.path)["BlockLocations"]["BlockLocation"]
    pieces = [Piece(large, 0, 0, 0, block["offset"] + edge) for block in blocks for edge in (0, block["length"] - 1)]

    hosts = preferred_hosts(spark.sparkContext, [*pieces, Piece(small, 0, 1, 1, 0), Piece(local, 0, 1, 1, 0)])

    assert hosts == [block["hosts"] for block in blocks for _ in range(2)] + [[], []]
    assert {host for some in hosts for host in some} == set(cluster.layout.hosts)


@pytest.mark.parametrize(("scheme", "at"), [("hdfs", 0), ("hdfs", 44 * MIB), ("webhdfs", 0)])
def test_goes_on_without_a_datanode(cluster, hdfs_path, scheme, at):
    folder = folder_on(cluster, scheme, hdfs_path, {"dfs.blocksize": "16m"})
    (folder / "before").write_bytes(CONTENT)
    try:
        write_with_a_break(folder / "during", lambda: cluster.kill("dn2"), at)
        assert (folder / "before").read_bytes() == CONTENT
        assert (folder / "during").read_bytes() == CONTENT
    finally:
        folder.delete()
        cluster.launch("dn2")


@both_schemes
def test_gives_up_on_a_silent_namenode_and_works_once_it_is_back(cluster, hdfs_path, scheme):
    folder = folder_on(cluster, scheme, hdfs_path, {"dfs.client.socket-timeout": "500"})
    with frozen(cluster, "nn1"), pytest.raises((TimeoutError, ConnectionError), match="No answer"):
        folder.stat()
    assert folder.stat().is_folder


@pytest.mark.slow
@both_schemes
def test_goes_on_when_the_namenode_fails_over(scheme):
    with running_cluster(Layout(failover=True, yarn=False), {"dfs.namenode.safemode.threshold-pct": "0"}) as pair:
        folder = folder_on(pair, scheme, "/data", {"dfs.blocksize": "8m"})
        write_with_a_break(folder / "file", lambda: (pair.kill("nn1"), pair.activate("nn2")), 44 * MIB)
        assert (folder / "file").read_bytes() == CONTENT

        folder = folder_on(pair, scheme, "/data", {"dfs.client.socket-timeout": "3000"})
        pair.launch("nn1")
        pair.administer("hdfs", "haadmin", "-failover", "nn2", "nn1")
        with frozen(pair, "nn2"):  # the one that the client last spoke to
            (folder / "file").rename(folder / "moved")
            assert (folder / "moved").stat().size == len(CONTENT)


@pytest.mark.slow
def test_closes_a_file_whose_datanode_reports_late():
    with running_cluster(Layout(yarn=False), {"dfs.blockreport.incremental.intervalMsec": "2000"}) as slow:
        folder = folder_on(slow, "hdfs", "/data")
        for name in "abc":
            (folder / name).write_bytes(CONTENT[:1000])
            assert (folder / name).read_bytes() == CONTENT[:1000]
        assert "OPENFORWRITE" not in slow.run("hdfs", "fsck", "/data", "-files", "-openforwrite").stdout
