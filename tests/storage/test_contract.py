"""What every storage does alike."""

import io
import pickle
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners.spark.file_system import JvmStorage
from partitioners.storage.schemes import locate
from partitioners.storage.whole_reads import read_exactly

CONTENT = np.random.default_rng(0).bytes(700_000)
ON_CLUSTER = [pytest.param(kind, marks=pytest.mark.cluster) for kind in ("hdfs", "webhdfs", "bare", "viewfs", "jvm")]


@pytest.fixture(params=["file", *ON_CLUSTER])
def folder(request, tmp_path):
    if request.param == "file":
        return locate(str(tmp_path), {})
    cluster, path = request.getfixturevalue("cluster"), request.getfixturevalue("hdfs_path")
    if request.param == "jvm":
        location = JvmStorage.locate(request.getfixturevalue("spark").sparkContext, cluster.hdfs + path)
    else:
        hadoop = cluster.settings() | {"dfs.blocksize": "256k", "fs.viewfs.mounttable.all.link./mount": cluster.hdfs}
        prefixes = {"hdfs": cluster.hdfs, "webhdfs": cluster.webhdfs, "bare": "", "viewfs": "viewfs://all/mount"}
        location = locate(prefixes[request.param] + path, hadoop)
    location.make_folder()
    return location


def test_describes_what_is_there(folder):
    (folder / "a/b").make_folder()
    (folder / "a/b").make_folder()
    (folder / "file").write_bytes(b"12345")

    entry = (folder / "file").stat()
    assert (entry.path, entry.size, entry.is_folder) == (f"{folder.path}/file", 5, False)
    assert abs(entry.modified_ns / 1e9 - time.time()) < 60
    assert sorted(folder.children(), key=lambda each: each.path) == [(folder / "a").stat(), entry]
    assert (folder / "a").stat().is_folder
    assert list((folder / "a/b").children()) == []
    assert (folder / "missing").stat() is None
    assert (folder / "file/below").stat() is None


def test_reads_any_range(folder):
    (folder / "file").write_bytes(CONTENT)

    with (folder / "file").open() as stream:

        @settings(max_examples=25)
        @given(st.integers(0, len(CONTENT) + 10), st.integers(0, len(CONTENT)))
        def check(offset, count):
            stream.seek(offset)
            assert stream.read(count) == CONTENT[offset : offset + count]
            assert stream.tell() == offset + len(CONTENT[offset : offset + count])

        check()
        buffer = np.empty(600_000, np.uint8)
        read_exactly(stream, np.int64(77), buffer, "file")
        assert buffer.tobytes() == CONTENT[77:600_077]
        assert stream.seek(-3, io.SEEK_END) == len(CONTENT) - 3
        assert stream.read() == CONTENT[-3:]


def test_writes_any_buffer_that_is_then_changed(folder):
    matrix = np.frombuffer(CONTENT, np.uint8).reshape(-1, 100).copy()
    with (folder / "file").create() as stream:
        for buffer in (b"ab", matrix, matrix[:0], memoryview(b"cd"), np.array([1], "<u4"), pa.py_buffer(b"ef")):
            stream.write(buffer)
        matrix[:] = 0
    assert (folder / "file").read_bytes() == b"ab" + CONTENT + b"cd\1\0\0\0ef"


def test_a_closed_file_is_final(folder):
    (folder / "file").write_bytes(b"longer at first")
    (folder / "file").write_bytes(b"short")
    (folder / "empty").write_bytes(b"")
    before = (folder / "file").stat()
    time.sleep(0.6)  # hdfs-native's own second try at closing
    assert (folder / "file").stat() == before
    assert [(folder / name).read_bytes() for name in ("file", "empty")] == [b"short", b""]


def test_arrow_can_use_the_streams(folder):
    table = pa.table({"n": range(1000)})
    with (folder / "file").create() as stream:
        pq.write_table(table, stream)
    with (folder / "file").open() as stream:
        assert pq.read_table(stream) == table


def test_takes_names_as_they_are(folder):
    names = ["a b", "100%", "%41", "a+b", "a;b", "x=1&y", "what?", "#LATEST", "[a]*", "{a,b}", "é漢", 'say "it"']
    for name in names:
        (folder / "new").write_bytes(name.encode())
        (folder / "new").rename(folder / name)
    assert sorted(entry.path for entry in folder.children()) == sorted((folder / name).path for name in names)
    for name in names:
        assert (folder / name).read_bytes().decode() == name
        (folder / name).write_bytes(b"again")
    assert [entry.size for entry in folder.children()] == [5] * len(names)


def test_rename_never_replaces_or_nests(folder):
    for name in ("source", "empty", "full"):
        (folder / name).make_folder()
    for name in ("source/data", "full/other", "file"):
        (folder / name).write_bytes(name.encode())

    for source in ("source", "source/data"):
        for target in ("empty", "full", "file"):
            with pytest.raises(FileExistsError):
                (folder / source).rename(folder / target)
    for source, target in [("missing", "new"), ("source", "missing/new")]:
        with pytest.raises(FileNotFoundError):
            (folder / source).rename(folder / target)
    (folder / "source").rename(folder / "target")

    assert (folder / "source").stat() is None
    assert (folder / "target/data").read_bytes() == b"source/data"
    assert (folder / "file").read_bytes() == b"file"


def test_deletes(folder):
    (folder / "a/b").make_folder()
    (folder / "a/file").write_bytes(b"x")
    with pytest.raises(OSError, match="empty"):
        (folder / "a").delete(recursive=False)
    (folder / "a/b").delete(recursive=False)
    assert [entry.path for entry in (folder / "a").children()] == [(folder / "a/file").path]
    (folder / "a").delete()
    (folder / "a").delete()
    assert list(folder.children()) == []


def test_what_is_missing_is_not_made(folder):
    for action in ((folder / "missing").open, (folder / "missing").children):
        with pytest.raises(FileNotFoundError, match="missing"):
            action()
    with pytest.raises(FileNotFoundError, match="missing"):
        (folder / "missing/file").write_bytes(b"x")
    assert list(folder.children()) == []


def test_a_folder_is_not_a_file(folder):
    (folder / "a").make_folder()
    (folder / "a/kept").write_bytes(b"x")
    for action in ((folder / "a").read_bytes, (folder / "a/kept").make_folder, lambda: (folder / "a").write_bytes(b"")):
        with pytest.raises(OSError, match=folder.name):
            action()
    assert (folder / "a/kept").read_bytes() == b"x"


def test_works_from_threads(folder):
    def round_trip(name):
        (folder / name).write_bytes(name.encode())
        return (folder / name).read_bytes().decode()

    names = [uuid.uuid4().hex for _ in range(24)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(round_trip, names)) == names


def test_travels_as_a_small_value(folder):
    if isinstance(folder.storage, JvmStorage):
        pytest.skip("it stays on the driver")
    (folder / "file").write_bytes(b"x")
    copy = pickle.loads(pickle.dumps(folder))
    assert (copy, hash(copy), (copy / "file").read_bytes()) == (folder, hash(folder), b"x")
    assert len(pickle.dumps(folder)) < 2000
