"""Outputs and inputs on real HDFS, through each client. Hadoop's own client sets the scene and is the judge."""

import time
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests

from partitioners import DataError, StorageError, sort_files
from partitioners.spark.file_system import JvmStorage, file_system, java_path
from partitioners.spark.hadoop import locate_for_tasks
from partitioners.storage.base import Location
from partitioners.storage.listing import list_files
from partitioners.storage.publish import Target, check_output, publishing
from partitioners.storage.remote import Login
from partitioners.storage.schemes import locate
from partitioners.storage.whole_reads import read_range
from partitioners.units import MIB
from scripts.devcluster.layout import Layout
from tests.cluster.fixtures import running_cluster, wait_for

pytestmark = pytest.mark.cluster

OBSERVER_READS = "org.apache.hadoop.hdfs.server.namenode.ha.ObserverReadProxyProvider"


class Hadoop:
    def __init__(self, spark, cluster):
        self.system = file_system(spark.sparkContext, cluster.hdfs)
        self.permissions = spark.sparkContext._jvm.org.apache.hadoop.fs.permission

    def __getattr__(self, method):
        return lambda location, *arguments: getattr(self.system, method)(java_path(location.path), *arguments)

    def add_acl(self, location, entries):
        self.modifyAclEntries(location, self.permissions.AclEntry.parseAclSpec(entries, True))

    def access(self, location):
        acl = self.getAclStatus(location)
        return acl.toString(), acl.getPermission().toString()

    def protection(self, location):
        coding = self.getErasureCodingPolicy(location)
        return self.access(location), coding and coding.getName(), self.getStoragePolicy(location).getName()


@pytest.fixture
def hadoop(spark, cluster):
    return Hadoop(spark, cluster)


@pytest.fixture(params=["hdfs", "webhdfs", "jvm", "hdfs beside a jvm"])
def folder(request, cluster, hdfs_path, spark, monkeypatch):
    monkeypatch.setattr("partitioners.storage.hdfs.JVM_CLIENTS", clients := {})
    monkeypatch.setattr("partitioners.spark.hadoop.JVM_CLIENTS", clients)
    if "jvm" in request.param:
        finder = JvmStorage.locate if request.param == "jvm" else locate_for_tasks
        location = finder(spark.sparkContext, cluster.hdfs + hdfs_path)
    else:
        location = cluster.locate(getattr(cluster, request.param) + hdfs_path)
    location.make_folder()
    return location


def overwrite(location, content=b"new", one_file=False):
    with publishing(Target(location, overwrite=True), one_file=one_file) as stage:
        (stage.output / "part-r-00000").write_bytes(content)
    return location


def test_what_protected_the_old_folder_protects_the_new_rows(folder, hadoop):
    out = overwrite(folder / "out")
    hadoop.setOwner(out, "owner", "analysts")
    hadoop.setPermission(out, hadoop.permissions.FsPermission("700"))
    hadoop.add_acl(out, "user:hive:r-x,default:user:hive:r-x")
    hadoop.setQuota(out, 50, 1 << 40)
    hadoop.setStoragePolicy(out, "ONE_SSD")
    hadoop.system.enableErasureCodingPolicy("XOR-2-1-1024k")
    hadoop.setErasureCodingPolicy(out, "XOR-2-1-1024k")
    hadoop.create(out / "part-r-00001").close()
    of_folder, of_file = hadoop.protection(out), hadoop.protection(out / "part-r-00001")

    with publishing(Target(out, overwrite=True)) as stage:
        (stage.attempts / "a").write_bytes(b"")  # two DataNodes are too few for coded bytes
        assert (hadoop.access(stage.folder)[1], hadoop.protection(stage.attempts / "a")) == ("rwx------", of_file)
        stage.accept([("a", "part-r-00000")])

    assert (hadoop.protection(out), hadoop.protection(out / "part-r-00000")) == (of_folder, of_file)
    assert (hadoop.getQuotaUsage(out).getQuota(), hadoop.getQuotaUsage(out).getSpaceQuota()) == (50, 1 << 40)
    assert [entry.name for entry in [*folder.children(), *out.children()]] == ["out", "_SUCCESS", "part-r-00000"]


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_an_ordinary_user_keeps_a_quota_and_a_group_that_they_could_not_set(
    cluster, hdfs_path, hadoop, scheme, monkeypatch
):
    monkeypatch.setenv("HADOOP_USER_NAME", cluster.user)
    out = locate(f"{getattr(cluster, scheme)}{hdfs_path}/out", cluster.settings(), lambda _: Login("guest"))
    hadoop.mkdirs(out)
    hadoop.setOwner(out.parent, "guest", None)
    hadoop.setOwner(out, "guest", "analysts")
    hadoop.setQuota(out, 50, 1000)
    overwrite(out, bytes(400))
    overwrite(out, bytes(450))
    with pytest.raises(StorageError, match="over the quota"):
        overwrite(out, bytes(600))
    part = hadoop.getFileStatus(out / "part-r-00000")
    assert (part.getLen(), part.getGroup(), hadoop.getQuotaUsage(out).getSpaceQuota()) == (450, "analysts", 1000)

    hadoop.setPermission(out, hadoop.permissions.FsPermission("100"))
    with pytest.raises(DataError, match="cannot be listed whole"):
        list_files(out.parent)


def test_one_file_keeps_its_access(folder, hadoop):
    out = overwrite(folder / "out.csv", b"old", one_file=True)
    hadoop.setOwner(out, None, "analysts")
    hadoop.setPermission(out, hadoop.permissions.FsPermission("600"))
    hadoop.add_acl(out, "user:hive:r--")
    before = hadoop.access(out)
    overwrite(out, one_file=True)
    assert (hadoop.access(out), out.read_bytes()) == (before, b"new")


def test_snapshots_are_refused_at_the_start(folder, hadoop):
    out = overwrite(folder / "out")
    hadoop.allowSnapshot(out)
    overwrite(out)
    hadoop.createSnapshot(out)
    with pytest.raises(StorageError, match="has snapshots"):
        check_output(Target(out, overwrite=True))


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_a_default_acl_overrules_the_umask_as_for_spark(cluster, hdfs_path, hadoop, scheme):
    folder = locate(getattr(cluster, scheme) + hdfs_path, cluster.settings() | {"fs.permissions.umask-mode": "077"})
    hadoop.mkdirs(folder)
    hadoop.add_acl(folder, "default:user:hive:r-x")
    hadoop.create(folder / "theirs/file").close()
    hadoop.mkdirs(folder / "folder")
    out = overwrite(folder / "ours")
    assert hadoop.access(out) == hadoop.access(folder / "folder")
    assert hadoop.access(out / "part-r-00000") == hadoop.access(folder / "theirs/file")


@pytest.mark.parametrize("source", ["", "*", "log"])
def test_a_file_that_is_open_for_writing_is_refused(cluster, folder, hadoop, source):
    for number in range(9):
        hadoop.create(folder / str(number)).close()
    cluster.locate(f"{folder.path}/log").write_bytes(b"")
    for _ in range(2):  # in a new block, and then in the same one
        stream = hadoop.append(folder / "log")
        stream.write(b"a row\n")
        stream.hflush()
        with pytest.raises(DataError, match="log is still open"):
            list_files(folder / source if source else folder)
        stream.close()
    assert sum(file.size for file in list_files(folder)) == 12


def test_parity_is_not_taken_for_an_open_block(folder, hadoop):
    hadoop.system.enableErasureCodingPolicy("XOR-2-1-1024k")
    hadoop.setErasureCodingPolicy(folder, "XOR-2-1-1024k")
    for nbytes in (10, MIB, 3 * MIB + 5):
        stream = hadoop.create(folder / str(nbytes), True, 4096, 1, MIB)
        stream.write(bytes(nbytes))
        if nbytes > MIB:
            with pytest.raises(DataError, match=f"{nbytes} is still open"):
                wait_for(lambda: not list_files(folder), 10)
        stream.close()
    assert len(list_files(folder)) == len(list_files(folder / "*")) == 3


def counted_by_datanodes(cluster, counter):
    where = [(host, cluster.ports[f"dn{number}-http"]) for number, host in enumerate(cluster.layout.hosts, 1)]
    urls = [f"http://{host}:{port}/jmx?qry=Hadoop:service=DataNode,name=DataNodeActivity*" for host, port in where]
    return sum(requests.get(url, timeout=30).json()["beans"][0][counter] for url in urls)


def bytes_sent(cluster):
    return counted_by_datanodes(cluster, "BytesRead")


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_every_block_is_synced_unless_the_output_replaces_nothing(cluster, hdfs_path, hadoop, scheme):
    def syncs():
        time.sleep(11)  # the figures are renewed every ten seconds
        return counted_by_datanodes(cluster, "FsyncCount")

    settings = cluster.settings() | {"dfs.blocksize": "1m", "dfs.replication": "1"}
    folder, content = locate(getattr(cluster, scheme) + hdfs_path, settings), np.random.default_rng(0).bytes(5 * MIB)
    for blocks in (0, 1 + 4 + 5):
        with publishing(Target(folder / "out", overwrite=True)) as stage:
            (stage.output / "part-r-00000").write_bytes(b"x")
        before = syncs()
        for nbytes in (5, 4 * MIB, 4 * MIB + 5):
            (file := Location(stage.folder.storage, f"{hdfs_path}/{nbytes}")).write_bytes(content[:nbytes])
            assert hadoop.open(file).readAllBytes() == content[:nbytes]
        assert syncs() - before == blocks


def write_coded(hadoop, file, content):
    file.parent.make_folder()
    hadoop.system.enableErasureCodingPolicy("XOR-2-1-1024k")
    hadoop.setErasureCodingPolicy(file.parent, "XOR-2-1-1024k")
    stream = hadoop.create(file)
    stream.write(content)
    stream.close()


def test_a_file_is_written_under_erasure_coding_which_has_no_sync(cluster, hdfs_path, hadoop):
    write_coded(hadoop, cluster.locate(f"{hdfs_path}/theirs"), b"x")
    file, content = cluster.locate(f"{hdfs_path}/ours"), np.random.default_rng(0).bytes(3 * MIB)
    Location(replace(file.storage, detour=None), file.path).write_bytes(content)
    assert hadoop.open(file).readAllBytes() == content


def test_scattered_reads_under_erasure_coding_fetch_the_file_about_once(cluster, hdfs_path, hadoop):
    file, content = cluster.locate(f"{hdfs_path}/file"), np.random.default_rng(0).bytes(25 * MIB)
    write_coded(hadoop, file, content)
    before = bytes_sent(cluster)
    with file.open() as stream:
        for offset in np.random.default_rng(0).integers(0, len(content), 200):
            assert read_range(stream, offset, 100_000) == content[offset : offset + 100_000]
    wait_for(lambda: bytes_sent(cluster) - before >= len(content), 30)  # the figures are renewed every ten seconds
    assert bytes_sent(cluster) - before < 1.5 * len(content)


@pytest.mark.slow
def test_a_sort_of_100_coded_columns_fetches_them_once_after_its_plan(cluster, hdfs_path, hadoop, tmp_path):
    columns = {f"c{n}": values for n, values in enumerate(np.random.default_rng(0).random((100, 60_000)))}
    pq.write_table(pa.table(columns), content := pa.BufferOutputStream(), use_dictionary=False)
    write_coded(hadoop, file := cluster.locate(f"{hdfs_path}/a.parquet"), content := content.getvalue().to_pybytes())
    time.sleep(11)
    before = bytes_sent(cluster)
    assert sort_files(file.uri, tmp_path / "out", "c50", partitions=2).rows == 60_000
    time.sleep(11)
    # The plan looks at the first rows of one file, which here lie in every stripe. Footers and the sample add a little.
    assert 1 <= (bytes_sent(cluster) - before) / len(content) < 2.6


def test_small_files_get_past_a_dead_datanode(cluster, hdfs_path, spark):
    folders = [cluster.locate(f"{root}{hdfs_path}/{root[0]}") for root in (cluster.hdfs, cluster.webhdfs)]
    folders.append(locate_for_tasks(spark.sparkContext, f"{cluster.hdfs}{hdfs_path}/no-web"))
    assert folders[-1].storage.detour is None
    cluster.kill("dn2")
    try:
        for folder in folders:
            for number in range(5):
                assert (overwrite(folder, b"%d" % number) / "part-r-00000").read_bytes() == b"%d" % number
    finally:
        cluster.launch("dn2")


@pytest.mark.slow
def test_the_root_of_an_encryption_zone_is_refused_at_the_start(spark):
    with running_cluster(Layout(kms=True, yarn=False)) as cluster:
        cluster.run("hadoop", "key", "create", "key")
        cluster.locate("/zone").make_folder()
        cluster.administer("hdfs", "crypto", "-createZone", "-keyName", "key", "-path", "/zone")
        zones = [cluster.locate(f"{root}/zone") for root in (cluster.hdfs, cluster.webhdfs)]
        with pytest.raises(StorageError, match="root of an encryption zone"):
            check_output(Target(zones[0], overwrite=True))
        (zones[0] / ".Trash").delete()
        for zone in [*zones, JvmStorage.locate(spark.sparkContext, f"{cluster.hdfs}/zone")]:
            with pytest.raises(StorageError, match="root of an encryption zone"):
                check_output(Target(zone, overwrite=True))
            assert ([entry.name for entry in zone.parent.children() if "zone" in entry.name], zone.children()) == (
                ["zone"],
                [],
            )
        locate_for_tasks(spark.sparkContext, cluster.hdfs)  # as a job does; the JVM then tells the policies
        for content in (b"top secret", b"still secret"):
            overwrite(zones[0] / "out", content)
        assert (zones[0] / "out/part-r-00000").read_bytes() == b"still secret"
        assert b"secret" not in cluster.locate("/.reserved/raw/zone/out/part-r-00000").read_bytes()


@pytest.mark.slow
def test_a_lagging_observer_hides_no_file():
    settings = {
        "dfs.client.failover.proxy.provider.pair": OBSERVER_READS,
        "dfs.ha.namenodes.pair": "nn2,nn1",
        "dfs.namenode.state.context.enabled": "true",
        "dfs.ha.tail-edits.period": "1h",
        "dfs.namenode.safemode.threshold-pct": "0",
    }
    with running_cluster(Layout(failover=True, yarn=False), settings) as pair:
        pair.administer("hdfs", "haadmin", "-transitionToObserver", "nn2")
        pair.locate("/in").make_folder()
        pair.locate("/in/file").write_bytes(b"x")
        with pytest.raises(DataError, match="does not exist"):  # it does lag
            list_files(pair.locate(f"webhdfs://localhost:{pair.ports['nn2-http']}/in"))
        for root in (pair.hdfs, pair.webhdfs):
            # A client that has written nothing has no state of its own to wait for.
            assert len(list_files(pair.locate(f"{root}/in", **{"dfs.client.socket-timeout": "9000"}))) == 1
