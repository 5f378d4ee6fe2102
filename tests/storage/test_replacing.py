"""Which paths a job may write to, and what the new output keeps of the old."""

import os
import stat
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from partitioners import StorageError, UsageError
from partitioners.errors import describe
from partitioners.order.trie import RangePartitioner
from partitioners.report.page import render_page
from partitioners.storage.publish import Target, check_output, publish_file, publishing
from partitioners.terasort.partition_file import encode_partition_file
from tests.storage.trees import ACID_FILE, SPARK_PART, TABLES, contents, make
from tests.support import local


def overwrite(path, content=b"new", one_file=False, **options):
    with publishing(Target(local(path), **{"overwrite": True} | options), one_file=one_file) as stage:
        (stage.attempts / "part-r-00000-1").write_bytes(content)
        stage.accept([("part-r-00000-1", "part-r-00000")])
        (stage.output / "_manifest.json").write_bytes(b"{}")


def assert_refused(root, output, message, one_file=False):
    before = contents(root)
    with pytest.raises(StorageError, match=message):
        check_output(Target(local(root / output), overwrite=True), one_file=one_file)
    with pytest.raises(StorageError, match=message):
        overwrite(root / output, one_file=one_file)
    assert contents(root) == before


@pytest.mark.parametrize(
    "names",
    [
        [],
        ["part-r-00000.csv.gz", "_SUCCESS", "_run-id", "_manifest.json", "_partition.lst"],
        ["part-00000.snappy.parquet", "_data-set.json", "_SUCCESS"],
        ["part-m-00000", ".part-m-00000.crc", "errors-r-00001.bz2", "_logs/history/job", "._SUCCESS.crc"],
        ["part-r-00000/data", "part-r-00000/index"],
        ["part-r-00000.tfrecord", "part-r-00001.tfrecord", "_SUCCESS"],
        ["_temporary/0/task/part-00000"],
        [SPARK_PART, SPARK_PART.replace("-c000", ".c001"), "_common_metadata", "_committed_123"],
        ["_SUCCESS", f"a=1/b=x/{SPARK_PART}", f"a=2/b=y/{SPARK_PART}"],
    ],
)
def test_replaces_the_output_of_a_job(tmp_path, names):
    overwrite(make(tmp_path / "out", *names))
    assert set(contents(tmp_path)) == {"out/_SUCCESS", "out/_manifest.json", "out/part-r-00000"}


@pytest.mark.parametrize(
    "name",
    ["cv.docx", "_notes.txt", ".git/HEAD", "part-00001.pdf", "part-r-00000.bak", "raw/part-00000", "a=1/x", "a.json"],
)
def test_names_and_keeps_anything_else(tmp_path, name):
    make(tmp_path / "out", "_SUCCESS", "part-r-00000", name)
    assert_refused(tmp_path, "out", f"holds {name.split('/')[0]}")


def test_keeps_what_arrives_while_the_job_runs(tmp_path):
    out = make(tmp_path / "out", "part-r-00000")
    with pytest.raises(StorageError, match="holds late"), publishing(Target(local(out), overwrite=True)):
        make(out, "late")
    assert set(contents(tmp_path)) == {"out/late", "out/part-r-00000"}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("output", ["wh", "wh/t", "wh/t/data", "wh/t/new", "wh/t/data/new/deeper", "link/new"])
def test_never_writes_over_or_into_a_table(tmp_path, kind, output):
    make(tmp_path / "wh/t", TABLES[kind], f"data/{SPARK_PART}")
    (tmp_path / "link").symlink_to(tmp_path / "wh/t/data")
    assert_refused(tmp_path, output, "not a job's output" if output == "wh" else kind)


@pytest.mark.parametrize(
    ("names", "output", "message"),
    [
        (["t/_SUCCESS", f"t/day=1/{SPARK_PART}"], "t/day=1", "partition of a table"),
        (["t/_SUCCESS", f"t/day=1/{SPARK_PART}"], "t/sorted", "among the partitions"),
        (["t/day=1/_SUCCESS", "t/day=1/part-r-00000"], "t", "no one job wrote"),
        (["sales.db/t/_SUCCESS", f"sales.db/t/{SPARK_PART}"], "sales.db/t", "warehouse"),
        (["hive/warehouse/t/_SUCCESS", f"hive/warehouse/t/{SPARK_PART}"], "hive/warehouse/t", "warehouse"),
        (["t/_SUCCESS", f"t/{SPARK_PART.replace('-c000', '_00003.c000')}"], "t", "bucketed table"),
        *((["t/_SUCCESS", f"t/{ACID_FILE}"], output, "transactional") for output in ("t", "t/day=1", "t/day=1/new")),
    ],
)
def test_never_breaks_a_hive_style_table(tmp_path, names, output, message):
    assert_refused(make(tmp_path, *names), output, message)


def test_a_job_may_write_a_partition_again(tmp_path):
    make(tmp_path, "_SUCCESS", f"day=1/{SPARK_PART}")
    for content in (b"first", b"second"):
        overwrite(tmp_path / "day=2", content)
    assert (tmp_path / "day=2/part-r-00000").read_bytes() == b"second"


def test_the_remedy_is_in_the_words_of_the_caller(tmp_path):
    with pytest.raises(StorageError, match="overwrite=True") as refusal:
        overwrite(make(tmp_path / "out", "part-r-00000"), overwrite=False)
    assert "--overwrite" not in str(refusal.value) and "Pass --overwrite" in describe(refusal.value)


def test_a_device_is_no_output():
    with pytest.raises(UsageError, match="a device"):
        check_output(Target(local("/dev/null"), overwrite=True), one_file=True)


def test_a_file_replaces_only_a_file_of_a_job(tmp_path):
    page = render_page({"job": "sort"}).encode()
    for content in (b"", b'{"job": "sort"}', page, encode_partition_file(RangePartitioner([b"m"])), b"a letter"):
        publish_file(Target(local(tmp_path / "file"), overwrite=True), content)
    (tmp_path / "page.html").write_text("<!doctype html><title>My page</title>")
    pq.write_table(pa.table({"a": [1]}), tmp_path / "rows.parquet")
    for name in ("file", "page.html", "rows.parquet"):
        assert_refused(tmp_path, name, "never replaced", one_file=True)
        assert_refused(tmp_path, name, "never replaced")


@pytest.mark.parametrize("has_attributes", [True, False])
def test_one_file_is_ours_until_somebody_changes_it(tmp_path, monkeypatch, has_attributes):
    if not has_attributes:
        monkeypatch.delattr(os, "setxattr", raising=False)
    out = tmp_path / "out.csv"
    overwrite(out, b"first", one_file=True, run_id="a")
    out.chmod(0o640)
    overwrite(out, b"retry", one_file=True, run_id="a", overwrite=False)
    with pytest.raises(StorageError, match="overwrite=True"):
        overwrite(out, one_file=True, run_id="b", overwrite=False)
    overwrite(out, b"second", one_file=True)
    assert (out.read_bytes(), stat.S_IMODE(out.stat().st_mode)) == (b"second", 0o640)
    out.write_bytes(b"edited by hand")
    assert_refused(tmp_path, "out.csv", "never replaced", one_file=True)


def test_mode_group_and_acl_hold_from_the_first_byte(tmp_path):
    out = make(tmp_path / "out", "part-r-00000")
    group = 54321 if os.geteuid() == 0 else os.getgroups()[-1]
    os.chown(out, -1, group)
    # user::rwx, user:4242:r-x, group::r-x, mask::r-x, other::---
    entries = [(1, 7, -1), (2, 5, 4242), (4, 5, -1), (16, 5, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        for scope in ("access", "default"):
            os.setxattr(out, f"system.posix_acl_{scope}", acl)
    except OSError, AttributeError:
        pytest.skip("this file system has no ACLs")
    out.chmod(0o2750)

    def protection(path):
        return os.stat(path).st_mode, os.stat(path).st_gid, os.getxattr(path, "system.posix_acl_access")

    (out / "part-r-00001").touch()
    of_folder, of_file = protection(out), protection(out / "part-r-00001")
    with publishing(Target(local(out), overwrite=True)) as stage:
        (stage.attempts / "a").write_bytes(b"secret")
        assert (protection(stage.folder.path), protection(f"{stage.attempts.path}/a")) == (of_folder, of_file)
        stage.accept([("a", "part-r-00000")])
    assert (protection(out), protection(out / "part-r-00000")) == (of_folder, of_file)


def test_syncs_the_new_output_before_the_old_one_goes_and_else_nothing(tmp_path, monkeypatch):
    out, synced = tmp_path / "out", {}

    def fsync(descriptor, fsync=os.fsync):
        old = [path.read_bytes() for path in out.glob("part-*")]
        synced.setdefault(os.fstat(descriptor).st_ino, old)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    overwrite(out, b"old")
    assert not synced
    overwrite(out)
    assert [synced[path.stat().st_ino] for path in out.iterdir()] == [[b"old"]] * 3
    assert {out.stat().st_ino, tmp_path.stat().st_ino} <= set(synced)
