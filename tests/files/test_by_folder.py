"""`tera sort --keep-folders`."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import partitioners as P
from tests.files.own_files import column, parts


def write_days(folder, rows_by_day):
    random = np.random.default_rng(0)
    for day, rows in rows_by_day.items():
        (folder / f"day={day}").mkdir(parents=True)
        for index in range(3):
            table = pa.table({"k": random.integers(0, 10**9, rows), "v": random.random(rows)})
            pq.write_table(table, folder / f"day={day}" / f"{index}.parquet")


@pytest.mark.parametrize("runner", ["process", "session"])
def test_each_folder_is_sorted_into_files_of_the_size(tmp_path, runner, request):
    days = {"a%2Fb": 30_000, "007": 10, "7": 0, "__HIVE_DEFAULT_PARTITION__": 20_000}
    write_days(tmp_path / "in", days)
    options = {"keep_folders": True, "file_size": 200_000, "runner": request.getfixturevalue(runner)}
    for _ in range(2):
        result = P.sort_files(tmp_path / "in", tmp_path / "out", "k:desc", overwrite=True, **options)
    assert result.rows == 3 * sum(days.values())
    for day, rows in days.items():
        before, after = (tmp_path / side / f"day={day}" for side in ("in", "out"))
        wanted = duckdb.execute("SELECT k FROM read_parquet(?) ORDER BY k DESC", [f"{before}/*"]).fetchall()
        assert column(after, "k") == [k for (k,) in wanted]
        assert all(pq.read_schema(part).names == ["k", "v"] for part in parts(after))
        assert rows < 100 or all(160_000 <= part.stat().st_size <= 240_000 for part in parts(after))


def test_only_a_folder_that_misses_the_size_runs_again_and_a_heavy_key_keeps_its_order(tmp_path, process):
    write_days(tmp_path / "in", {"1": 30_000})
    (tmp_path / "in/day=2").mkdir()
    pq.write_table(pa.table({"k": [5] * 200_000, "v": np.arange(200_000.0)}), tmp_path / "in/day=2/0.parquet")
    P.sort_files(tmp_path / "in", tmp_path / "out", "k", keep_folders=True, file_size=200_000, runner=process)
    assert column(tmp_path / "out/day=2", "v") == list(range(200_000))
    assert all(160_000 <= part.stat().st_size <= 240_000 for part in (tmp_path / "out").glob("*/part-*"))


def test_text_keeps_its_folders_and_unique_counts_within_each(tmp_path, process):
    for day in ("1", "2"):
        (tmp_path / f"in/day={day}").mkdir(parents=True)
        (tmp_path / f"in/day={day}/a.csv").write_text(f"k,v\nb,{day}\na,{day}\nb,9\n")
    P.sort_files(tmp_path / "in", tmp_path / "out", "k", keep_folders=True, unique=True, runner=process)
    for day in ("1", "2"):
        assert [part.read_text() for part in parts(tmp_path / f"out/day={day}")] == [f"k,v\na,{day}\nb,{day}\n"]


def test_a_number_of_partitions_is_refused(tmp_path, process):
    with pytest.raises(P.UsageError, match="goes by --file-size"):
        P.sort_files(tmp_path / "in", tmp_path / "out", "k", keep_folders=True, partitions=2, runner=process)
