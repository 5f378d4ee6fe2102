"""Several inputs, ties, one file, and files of a stated size."""

import random

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import partitioners as P
from tests.files.own_files import Jobs, parts
from tests.files.test_sort import KINDS, read_rows, write_rows

TIE_BREAKS = {"parquet": "v:desc", "csv": "v:desc", "text": "2:desc", "records": "6-13:desc"}


@pytest.fixture
def jobs(process):
    return Jobs(process)


def rows_in(folder, kind):
    return [read_rows(part, kind) for part in parts(folder)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_tie_break_orders_each_key_and_picks_the_row_that_stays(jobs, tmp_path, kind):
    draw = random.Random(0)
    rows = [(min(draw.randrange(60), 30), f"t{draw.randrange(1000):03}") for _ in range(3000)]
    key, described = write_rows(tmp_path / "in", kind, rows)
    expected = sorted(sorted(rows, key=lambda row: row[1], reverse=True), key=lambda row: row[0])

    def sort(**options):
        result = jobs.sort(
            tmp_path / "in", tmp_path / "out", key, described=described, tie_break=TIE_BREAKS[kind], **options
        )
        return result, [row for part in rows_in(tmp_path / "out", kind) for row in part]

    assert sort(partitions=5)[1] == expected
    result, kept = sort(partitions=5, unique=True)
    assert (kept, result["dropped_duplicates"]) == (sorted(dict(reversed(expected)).items()), 3000 - 31)
    range_map = jobs.sample(tmp_path / "in", tmp_path / "map", key, partitions=5, described=described)
    assert sort(range_map=range_map)[1] == expected
    assert jobs.faults(tmp_path / "out", tmp_path / "in", key, described=described, range_map=range_map) == []


def test_a_tie_break_works_on_keys_that_travel_as_dictionaries(jobs, tmp_path):
    draw = random.Random(0)
    columns = {"k": draw.choices(["b", "a", "ab", None, ""], k=50_000), "t": draw.choices("xyz", k=50_000)}
    pq.write_table(pa.table(columns | {"id": range(50_000)}), tmp_path / "in.parquet")
    jobs.sort(tmp_path / "in.parquet", tmp_path / "out", "k", tie_break="t:desc", unique=True, partitions=3)
    firsts = "SELECT min(id) FROM read_parquet(?) WHERE t = 'z' GROUP BY k ORDER BY k NULLS FIRST"
    expected = duckdb.execute(firsts, [str(tmp_path / "in.parquet")]).fetchall()
    assert duckdb.read_parquet(f"{tmp_path}/out/part-*").select("id").fetchall() == expected


def test_inputs_count_in_the_order_given(jobs, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"k,v\n1,{name}\n")
    jobs.sort([tmp_path / "b.csv", tmp_path / "a.csv"], tmp_path / "out.csv", "k:int", one_file=True)
    assert (tmp_path / "out.csv").read_text() == "k,v\n1,b\n1,a\n"


def test_one_file_replaces_only_what_a_job_wrote(jobs, tmp_path):
    (tmp_path / "in.csv").write_text("k\nb\na\n")
    for key, expected in (("k", "k\na\nb\n"), ("k:desc", "k\nb\na\n")):
        jobs.sort(tmp_path / "in.csv", tmp_path / "out.csv", key, one_file=True)
        assert (tmp_path / "out.csv").read_text() == expected
    (tmp_path / "mine.csv").write_text("my notes")
    with pytest.raises(P.PartitionersError, match=r"mine\.csv"):
        jobs.sort(tmp_path / "in.csv", tmp_path / "mine.csv", "k", one_file=True)
    assert (tmp_path / "mine.csv").read_text() == "my notes"


@pytest.mark.parametrize("name", ["out.parquet", "sorted.CSV", "-"])
def test_a_folder_with_the_name_of_a_file_is_remarked_on(jobs, tmp_path, name, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("k\na\n")
    if name == "-":
        with pytest.raises(P.UsageError, match="standard output"):
            jobs.sort("in.csv", name, "k")
    else:
        assert "--one-file" in jobs.sort("in.csv", name, "k")["notes"][0]


@pytest.mark.parametrize("shape", ["random", "sorted runs compress", "one half compresses", "heavy key"])
def test_files_are_within_a_fifth_of_the_size_asked_for(jobs, tmp_path, shape):
    numbers, rows = np.random.default_rng(0), 400_000
    keys, values = numbers.integers(0, 10**6, rows), numbers.random(rows)
    if shape == "sorted runs compress":
        values = (keys // 100).astype(float)
    elif shape == "one half compresses":
        values[keys < 500_000] = 0
    elif shape == "heavy key":
        keys[::2] = 7
    pq.write_table(pa.table({"k": keys, "v": values, "w": values * 3}), tmp_path / "in.parquet")
    result = jobs.sort(tmp_path / "in.parquet", tmp_path / "out", "k", file_size="300kB")
    sizes = [part.stat().st_size for part in parts(tmp_path / "out")]
    assert sizes == result["partition_bytes"] and min(sizes) >= 240_000 and max(sizes) <= 360_000
    assert duckdb.read_parquet(f"{tmp_path}/out/part-*").fetchnumpy()["k"].tolist() == sorted(keys)


def test_less_than_a_file_of_rows_is_one_file(jobs, tmp_path):
    (tmp_path / "in.txt").write_text("b\na\n")
    assert jobs.sort(tmp_path / "in.txt", tmp_path / "out", file_size="1MB")["partition_rows"] == [2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"file_size": "1MB", "partitions": 2}, "decides the number"),
        ({"one_file": True, "partitions": 2}, "one partition"),
        ({"output_format": "xml"}, "not a format to write"),
        ({"partition": 2}, "no option partition"),
        ({"partitions": 0}, "from 1 to"),
    ],
)
def test_options_that_cannot_hold_are_refused(jobs, tmp_path, options, message):
    with pytest.raises(P.UsageError, match=message):
        jobs.sort(tmp_path / "in.txt", tmp_path / "out", **options)


def test_a_conversion_is_validated_with_the_keys_and_options_of_its_sort(jobs, tmp_path):
    (tmp_path / "in.csv").write_text("k;v\n10;a\n9;b\n")
    jobs.sort(tmp_path / "in.csv", tmp_path / "out", "k:int", separator=";", output_format="parquet")
    assert jobs.faults(tmp_path / "out", tmp_path / "in.csv", "k:int", separator=";") == []
    (tmp_path / "in.csv").write_text("k;v\n10;a\n")
    assert "lost, doubled" in jobs.faults(tmp_path / "out", tmp_path / "in.csv", "k:int", separator=";")[0]


def test_a_missing_part_is_a_fault_with_no_input_to_compare(jobs, tmp_path):
    (tmp_path / "in.csv").write_text("k\na\nb\nc\n")
    jobs.sort(tmp_path / "in.csv", tmp_path / "out", "k", partitions=3)
    parts(tmp_path / "out")[1].unlink()
    assert jobs.faults(tmp_path / "out", None, "k") == ["1 parts are missing from the numbering, the first being 1."]


def test_one_file_is_not_given_the_name_of_another_format(jobs, tmp_path):
    (tmp_path / "in.csv").write_text("k\na\n")
    with pytest.raises(P.UsageError, match=r"would hold csv\. Give --output-format parquet"):
        jobs.sort(tmp_path / "in.csv", tmp_path / "out.parquet", "k", one_file=True)
