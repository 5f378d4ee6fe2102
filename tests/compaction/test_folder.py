"""Compaction of Hive-style folders, with no JVM."""

import json
import os
from datetime import datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import partitioners as P
from tests.compaction.tables import (
    SIZE,
    are_sized,
    content,
    data_files,
    everything_in,
    is_in_order,
    make_table,
    some_rows,
    write,
)
from tests.support import run


@pytest.fixture
def compact(process):
    return partial(P.compact, file_size=SIZE, runner=process)


def test_partitions_become_ordered_files_of_the_size_and_a_second_run_rewrites_nothing(tmp_path, compact):
    table = make_table(tmp_path, {"2024-01-01": 25, "a%2Fb": 2, "__HIVE_DEFAULT_PARTITION__": 12})
    (table / "day=a%2Fb/.in-0.parquet.crc").write_bytes(b"stale")
    before, untouched = content(table), everything_in(table)
    plan = compact(table, "k", plan=True)
    assert everything_in(table) == untouched
    result = compact(table, "k")
    assert content(table) == before
    assert all(map(is_in_order, table.iterdir())) and are_sized(table / "day=2024-01-01")
    assert {path for path in table.rglob("*") if path.is_file()} == set(data_files(table))
    assert (result.files_before, result.rewritten_files, result.batches) == (39, 39, 1)
    assert (result.files_after, result.rows) == (len(data_files(table)), len(before))
    assert (plan.rewritten_files, plan.rewritten_bytes) == (39, result.rewritten_bytes)
    shares = result.point_query_share["k"]
    assert shares["before"] > 0.95 and shares["after"] == pytest.approx(3 / result.files_after, abs=0.01)
    assert plan.point_query_share["k"] == pytest.approx(shares, abs=0.06)
    compacted = everything_in(table)
    assert compact(table, "k").rewritten_files == 0 and everything_in(table) == compacted
    assert compact(table, "k", all=True).rewritten_files == result.files_after
    assert compact(table, "x").rewritten_files > 0 and is_in_order(table / "day=2024-01-01", "x")


@pytest.mark.parametrize("keys", [(5 * 10**8, 5 * 10**8 + 1000), (10**9, 2 * 10**9)])
def test_a_narrow_append_rewrites_only_its_neighbours(tmp_path, compact, keys):
    folder = make_table(tmp_path, {1: 10}, rows=10_000) / "day=1"
    compact(tmp_path, "k")
    write(folder, "late", some_rows(2_500, 99, *keys))
    before, result = content(tmp_path), compact(tmp_path, "k")
    assert 1 < result.rewritten_files <= 4 and result.files_before > 12
    assert content(tmp_path) == before and is_in_order(folder) and are_sized(folder)


@pytest.mark.parametrize("cluster", [False, True])
def test_appends_all_over_the_keys_cost_a_few_times_their_size_and_leave_few_layers(tmp_path, compact, cluster):
    folder = make_table(tmp_path, {1: 10}, rows=10_000) / "day=1"
    whole, costs = compact(tmp_path, "k", "x", cluster=cluster).rewritten_bytes, []
    for night in range(16):
        write(folder, f"night-{night}", some_rows(2_000, 100 + night))
        costs.append(compact(tmp_path, "k", "x", cluster=cluster).rewritten_bytes)
        again = compact(tmp_path, "k", "x", cluster=cluster, plan=True)
        assert again.rewritten_files == 0
        assert again.point_query_share["k"]["after"] * again.files_after < (12 if cluster else 3.1)
    assert max(costs[:5]) < whole / 5 and sum(costs) < 3 * whole
    assert len(content(tmp_path)) == 132_000


def test_files_of_the_right_size_that_overlap_are_rewritten_and_those_of_a_sort_are_not(tmp_path, compact, process):
    make_table(tmp_path / "t", {1: 6}, rows=5_200)
    assert are_sized(tmp_path / "t/day=1")
    P.sort_files(tmp_path / "t", tmp_path / "copy", "k", keep_folders=True, file_size=SIZE, runner=process)
    assert compact(tmp_path / "t", "k").rewritten_files == 6
    assert compact(tmp_path / "copy", "k").rewritten_files == 0


def test_clustering_lets_a_filter_on_any_key_skip_files(tmp_path, compact):
    random = np.random.default_rng(0)
    for day in (1, 2):
        for index in range(8):
            skewed = random.lognormal(0, 4, 25_000)
            skewed[:3] = np.nan
            names = pa.array([f"customer-{n}" for n in random.integers(0, 10**7, 25_000)], mask=skewed > 1e5)
            rows = {"name": names, "skewed": skewed, "time": random.integers(0, 86_400, 25_000) + day * 86_400}
            write(tmp_path / f"day={day}", index, pa.table(rows))
    before = hash(repr(content(tmp_path)))
    result = compact(tmp_path, "name", "skewed", "time", cluster=True)
    assert hash(repr(content(tmp_path))) == before
    assert all(share["after"] < 0.45 for share in result.point_query_share.values())
    footers = [pq.read_metadata(path) for path in data_files(tmp_path / "day=1")]
    groups = [footer.row_group(n) for footer in footers for n in range(footer.num_row_groups)]
    for leaf, value in enumerate(["customer-5", 1.0, 100_000]):
        found = [group.column(leaf).statistics for group in groups]
        assert np.mean([not own.has_min_max or own.min <= value <= own.max for own in found]) < 0.55
    assert all(group.column(0).bloom_filter_offset and group.column(1).has_offset_index for group in groups)
    for path in data_files(tmp_path):  # Spark would skip a NaN, which is its greatest number, by a greatest value
        file = pq.ParquetFile(path)
        for number in range(file.num_row_groups):
            has_nan = np.isnan(file.read_row_group(number)["skewed"]).any()
            assert file.metadata.row_group(number).column(1).statistics.has_min_max != has_nan


@pytest.mark.parametrize(
    ("where", "chosen"),
    [
        ("day >= DATE '2024-01-02' AND hour = 7", [1]),
        ("`day` IN ('2024-01-01') OR hour IS NULL", [0, 2]),
        ("day LIKE '2023%'", []),
    ],
)
def test_where_limits_it_to_some_partitions(tmp_path, compact, where, chosen):
    every = ["2024-01-01/hour=07", "2024-01-02/hour=07", "2024-01-02/hour=__HIVE_DEFAULT_PARTITION__"]
    compact(make_table(tmp_path, dict.fromkeys(every, 2), rows=10), "k", where=where)
    assert [place for place, day in enumerate(every) if len(data_files(tmp_path / f"day={day}")) == 1] == chosen


@pytest.mark.parametrize("where", ["k > 1", "day = 2024-01-01", "day > current_date - 1", "day = 1; SELECT 1"])
def test_a_condition_that_cannot_be_met_as_meant_is_refused(tmp_path, compact, where):
    with pytest.raises(P.UsageError, match="--where"):
        compact(make_table(tmp_path, {"2024-01-01": 2}, rows=10), "k", where=where)


def test_no_partition_gets_the_columns_or_types_of_another_and_access_is_kept(tmp_path, compact):
    times = pa.array([datetime(2024, 1, day) for day in (2, 1)])
    for index in range(2):
        write(tmp_path / "day=1", index, pa.table({"k": pa.array([2, 1], pa.int32())}))
        write(tmp_path / "day=2", index, pa.table({"k": [2, 1], **({"added": ["a", "b"]} if index else {})}))
        (tmp_path / "day=3").mkdir(exist_ok=True)
        pq.write_table(pa.table({"k": [1, 1], "t": times}), tmp_path / f"day=3/{index}.parquet", flavor="spark")
        os.chmod(tmp_path / f"day=1/{index}.parquet", 0o640)
    before = content(tmp_path)
    assert compact(tmp_path, "k", "t", "day").batches == 3
    assert content(tmp_path) == before
    one, two, three = data_files(tmp_path)
    assert pq.read_schema(one).types == [pa.int32()] and pq.read_schema(two).names == ["k", "added"]
    assert pq.read_metadata(three).schema.column(1).physical_type == "INT96" and is_in_order(three.parent, "t")
    assert one.stat().st_mode & 0o777 == 0o640
    assert compact(tmp_path / "day=3", "t").point_query_share == {"t": {"before": 1, "after": 1}}


def test_a_key_of_few_strings_is_clustered_as_a_dictionary(tmp_path, compact):
    for index in range(4):
        rows = some_rows(25_000, index)
        cities = [f"city-{k % 100}" if k % 50 else None for k in rows["k"].to_pylist()]
        write(tmp_path, index, rows.append_column("city", [cities]))
    before, result = content(tmp_path), compact(tmp_path, "city", "x", cluster=True)
    assert content(tmp_path) == before and all(each["after"] < 0.42 for each in result.point_query_share.values())


def test_the_program_compacts_orc_and_writes_a_report(tmp_path):
    for day, names in ((1, ["k", "x", "seed"]), (2, ["_col0", "_col1", "_col2"])):
        (tmp_path / f"t/day={day}").mkdir(parents=True)
        for index in range(12):
            rows = some_rows(4_000, index, -(10**9))
            orc.write_table(rows.rename_columns(names) if index else rows, tmp_path / f"t/day={day}/{index}")
    words = ["tera", "compact", "t", "--key", "k", "--file-size", "100kB"]
    done = run(*words, "--json", "--report", "r.html", cwd=tmp_path)
    result, parts = json.loads(done.stdout), sorted((tmp_path / "t/day=1").iterdir())
    assert (result["runner"], result["files_before"], result["rewritten_files"]) == ("process", 24, 12)
    assert "Left day=2" in done.stderr and result["files_after"] == 12 + len(parts)
    wanted = sorted(k for index in range(12) for k in some_rows(4_000, index, -(10**9))["k"].to_pylist())
    assert [k for part in parts for k in orc.read_table(part)["k"].to_pylist()] == wanted
    assert result["point_query_share"]["k"]["after"] == pytest.approx(13 / result["files_after"], abs=0.01)
    assert "Files read for one <code>k</code>" in (tmp_path / "r.html").read_text()
    assert run(*words, cwd=tmp_path).stdout.startswith("Nothing to rewrite")


def test_an_unfinished_file_is_left_alone(tmp_path, compact):
    make_table(tmp_path, {1: 3})
    (tmp_path / "day=1/arriving.parquet").write_bytes(b"PAR1 and no footer yet")
    result = compact(tmp_path, "k")
    assert result.rewritten_files == 3 and "arriving.parquet" in result.notes[0]
    assert (tmp_path / "day=1/arriving.parquet").read_bytes() == b"PAR1 and no footer yet"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("day=1/delta_0000001_0000001/bucket_00000", "transactional Hive table"),
        ("_spark_metadata/0", "output of a stream"),
        (".hoodie/x", "Hudi"),
        ("metadata/v1.metadata.json", "name in the catalog"),
        ("day=1/_delta_log/0.json", "Delta table"),
        ("day=1/part-00000-0d8f1a3c-1111-2222-3333-444455556666_00002.c000.snappy.parquet", "bucketed"),
        ("day=1/000001_0", "--not-bucketed"),
        ("_metadata", "describes the files"),
        ("other/a.parquet", "no partition folder"),
    ],
)
def test_a_folder_with_rules_of_its_own_is_refused_unchanged(tmp_path, compact, name, message):
    make_table(tmp_path, {1: 2}, rows=10)
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes((tmp_path / "day=1/in-0.parquet").read_bytes())
    before = everything_in(tmp_path)
    with pytest.raises(P.PartitionersError, match=message):
        compact(tmp_path, "k")
    assert everything_in(tmp_path) == before


@pytest.mark.parametrize(("keys", "message"), [((), "--key"), (("day",), "partition columns"), (("z",), "k, seed, x")])
def test_wrong_keys_are_refused(tmp_path, compact, keys, message):
    with pytest.raises(P.PartitionersError, match=message):
        compact(make_table(tmp_path, {1: 2}, rows=10), *keys)
