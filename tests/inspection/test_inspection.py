import json
import os
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from partitioners import DataError, Key, RangeMap, RangePartitioner, UsageError
from partitioners.files.manifest import NAME, Manifest
from partitioners.files.sort import sort_files
from partitioners.inspection.outputs import inspect_path
from partitioners.storage.schemes import locate
from partitioners.terasort.generate import teragen
from partitioners.terasort.partition_file import encode_partition_file
from partitioners.terasort.sort import terasort


@pytest.fixture
def here(tmp_path):
    return locate(str(tmp_path), {})


def save_map(here, keys, columns):
    table = pa.table(columns, names=[str(index) for index in range(len(keys))])
    (here / "map").write_bytes(RangeMap(tuple(map(Key.parse, keys)), table, table.num_rows + 1).to_bytes())
    return here / "map"


def save_partition_file(here, boundaries):
    (here / "_partition.lst").write_bytes(encode_partition_file(RangePartitioner(boundaries)))
    return here / "_partition.lst"


def test_a_terasort_output_and_where_its_keys_are(process, here):
    generated = teragen(1000, f"{here}/in", runner=process).as_dict()
    done = terasort(f"{here}/in", f"{here}/out", partitions=4, runner=process).as_dict()
    result, lines = inspect_path(here / "out")
    assert (result["rows"], result["complete"], result["partitions"]) == (1000, True, 4)
    assert result["file_rows"] == done["partition_rows"]
    assert result["manifest"]["checksum"] == generated["checksum"]
    assert lines[0] == f"{here}/out: 1,000 rows, 100 kB in 4 files."
    for part in range(4):
        content = (here / "out" / f"part-r-{part:05d}").read_bytes()
        for key in (content[:10], content[-100:-90]):
            assert inspect_path(here / "out", [key.hex()], in_hex=True)[0]["trace"]["partition"] == part


def test_a_sorted_table(process, here):
    pq.write_table(pa.table({"day": range(90)}), f"{here}/in.parquet")
    done = sort_files(f"{here}/in.parquet", f"{here}/out", "day:desc", partitions=3, runner=process).as_dict()
    result, _ = inspect_path(here / "out")
    assert (result["sorted_by"], result["file_rows"]) == (["day:desc"], done["partition_rows"])


def test_a_data_set_names_its_strategy(here):
    (here / NAME).write_bytes(Manifest("csv", [("part-00000.csv", 0)], strategy="hash(zip)").as_side_file()[NAME])
    assert "It is a data set partitioned by hash(zip)." in inspect_path(here)[1]


def test_files_whose_rows_only_reading_would_count(here):
    (here / "a.csv").write_bytes(b"x\n1\n")
    result, lines = inspect_path(here)
    assert (result["rows"], result["file_bytes"], result["complete"]) == (None, [4], False)
    assert "It has no _SUCCESS, so it may be unfinished." in lines


@pytest.mark.parametrize(
    ("values", "partition"),
    [
        ([r"\N", "1"], 0),
        (["2024-01-31", "9.5"], 0),
        (["2024-01-31", "9.49"], 1),
        (["2024-02-01", "-3"], 1),
        (["2024-03-01", r"\N"], 2),
    ],
)
def test_tracing_typed_keys(here, values, partition):
    amounts = pa.array([Decimal("9.50"), Decimal("0.00")], pa.decimal128(10, 2))
    saved = save_map(here, ["day", "amount:desc"], [[date(2024, 1, 31), date(2024, 3, 1)], amounts])
    assert inspect_path(saved, values)[0]["trace"]["partition"] == partition


@pytest.mark.parametrize(
    ("key", "boundary", "at_or_before", "after"),
    [
        ("k:nocase", "Mo", "MO", "mP"),
        ("k:ebcdic", "A", "z", "0"),
        ("k", 1.5, "-inf", "nan"),
        ("k", False, "false", "true"),
        ("k", datetime(2024, 1, 1, 12, tzinfo=UTC), "2024-01-01 13:00:00+01:00", "2024-01-01 12:00:01"),
    ],
)
def test_tracing_follows_the_keys_order(here, key, boundary, at_or_before, after):
    saved = save_map(here, [key], [[boundary]])
    assert [inspect_path(saved, [value])[0]["trace"]["partition"] for value in (at_or_before, after)] == [0, 1]


def test_a_range_map_lists_its_keys_and_boundaries(here):
    result, lines = inspect_path(save_map(here, ["city"], [["\x1b[2J", "Oslo"]]))
    assert result["keys"] == [{"key": "city", "type": "string"}]
    assert lines[2:6] == ["The last key of each partition:", r"0  '\x1b[2J'", "1  'Oslo'", "2  (the rest)"]


def test_nested_keys_have_no_trie(here):
    saved = save_map(here, ["path"], [[[1, 2]]])
    assert "0  [1, 2]" in inspect_path(saved)[1]
    with pytest.raises(UsageError, match="Only Spark can compare"):
        inspect_path(saved, ["1"])


def test_a_map_of_no_data(here):
    (here / "map").write_bytes(RangeMap((Key("k"),), pa.table({"k": pa.array([], pa.int64())}), 8).to_bytes())
    assert inspect_path(here / "map")[0]["partitions"] == 8
    assert inspect_path(here / "map", ["5"])[0]["trace"]["partition"] == 0


def test_a_large_map_is_cut_short_unless_asked(here):
    saved = save_partition_file(here, [index.to_bytes(2, "big") for index in range(0, 65536, 16)])
    assert len(inspect_path(saved)[1]) < 110
    assert len(inspect_path(saved, whole=True)[1]) > 3 * 4096


def test_wrong_input(here):
    with pytest.raises(DataError, match="does not exist"):
        inspect_path(here / "nothing")
    with pytest.raises(UsageError, match="keeps no boundaries"):
        inspect_path(here, ["a"])
    (here / "notes.txt").write_bytes(b"some text")
    with pytest.raises(DataError, match="no partition file"):
        inspect_path(here / "notes.txt")
    with pytest.raises(UsageError, match="is not hex"):
        inspect_path(save_partition_file(here, [b"a"]), ["xyz"], in_hex=True)
    saved = save_map(here, ["a", "b"], [[1], [2]])
    with pytest.raises(UsageError, match="The key is a, b"):
        inspect_path(saved, ["1"])
    with pytest.raises(UsageError, match="not a value of the type int64"):
        inspect_path(saved, ["1", "two"])


def test_the_command_needs_no_java_for_a_local_path(here):
    command = ["tera", "inspect", str(save_partition_file(here, [b"AB", b"ACD"])), "--trace", "ACD", "--json"]
    printed = subprocess.check_output(command, env={"PATH": os.path.dirname(sys.executable)})
    assert json.loads(printed)["trace"]["partition"] == 1


@pytest.mark.cluster
@pytest.mark.slow
def test_a_bare_path_is_on_the_clusters_file_system(cluster, hdfs_path):
    folder = locate(hdfs_path, cluster.settings())
    folder.make_folder()
    save_partition_file(folder, [b"AB", b"ACD"])
    result = json.loads(cluster.run("tera", "inspect", hdfs_path, "--json").stdout)
    assert (result["path"], result["partitions"]) == (cluster.hdfs + hdfs_path, 3)


def test_a_reader_that_stops_early_is_no_failure(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(["tera", "inspect", tmp_path.as_uri()], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")
