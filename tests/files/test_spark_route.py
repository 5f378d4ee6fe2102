"""What `tera sort` leaves to Spark SQL."""

import json

import pyarrow as pa
import pyarrow.orc
import pytest

from partitioners.errors import DataError
from partitioners.files.sql_route import read_frame
from tests.files.own_files import Jobs, column, parts


@pytest.fixture
def jobs(session):
    return Jobs(session)


def test_json_lines_come_out_as_written_with_ties_in_input_order(jobs, tmp_path):
    (tmp_path / "in").mkdir()
    # Only Spark orders arrays.
    lines = [f'{{"n":  {n}.0, "x": 1e999, "k": {json.dumps([None, [10], [9]][n % 3])}}}' for n in range(30)]
    # Spark reads the larger file first.
    (tmp_path / "in/2.jsonl").write_text("\n".join(lines[:5]))
    (tmp_path / "in/10.jsonl").write_text("\n".join(lines[5:]))
    result = jobs.sort(tmp_path / "in", tmp_path / "out", "k:desc", partitions=2, report=tmp_path / "page.html")
    assert (result["route"], len(result["partition_seconds"])) == ("spark", 2)
    assert [round(key["share"], 6) for key in result["heaviest_keys"]] == [0.333333] * 3
    assert (
        "".join(part.read_text() for part in parts(tmp_path / "out")).splitlines()
        == lines[1::3] + lines[2::3] + lines[::3]
    )
    assert jobs.faults(tmp_path / "out", tmp_path / "in", "k:desc") == []


@pytest.mark.parametrize(
    ("line", "message"),
    [('{"k": ', "line 3 is not JSON"), ('{"k": 7}', "line 3 has 7 for the key k, which has another")],
)
def test_bad_json_names_its_line(jobs, tmp_path, line, message):
    (tmp_path / "in.json").write_text(f'{{"k": "1"}}\n\n{line}\n')
    with pytest.raises(DataError, match=rf"in\.json: {message}"):
        jobs.sort(tmp_path / "in.json", tmp_path / "out", "k")


def test_json_strings_of_digits_are_no_clash(session, jobs, tmp_path):
    (tmp_path / "in.json").write_text(
        '{"a": {"k": "1"}}\n{"a": {"k": "true"}}\n{"a": {"k": "[1]"}}\n{"a": {"k": "{}"}}\n'
    )
    assert read_frame(session, jobs.source(tmp_path / "in.json", ["A.k"])).count() == 4


def test_an_orc_file_with_a_clashing_key_is_named(jobs, tmp_path):
    (tmp_path / "in").mkdir()
    pyarrow.orc.write_table(pa.table({"k": [1]}), tmp_path / "in/0.orc")
    pyarrow.orc.write_table(pa.table({"k": ["a"]}), tmp_path / "in/1.orc")
    with pytest.raises(DataError, match=r"(?=.*int64 in)(?=.*string in).*1\.orc"):
        jobs.sort(tmp_path / "in", tmp_path / "out", "k")


def test_orc_with_a_key_that_is_no_scalar_is_sampled_sorted_and_validated(jobs, tmp_path):
    pyarrow.orc.write_table(pa.table({"k": [[3.0], None, [float("nan")], [1.0]], "v": range(4)}), tmp_path / "in.orc")
    range_map = jobs.sample(tmp_path / "in.orc", tmp_path / "map", "k:nulls-last", partitions=2)
    jobs.sort(tmp_path / "in.orc", tmp_path / "out", "k:nulls-last", range_map=range_map)
    assert [pyarrow.orc.read_table(part)["v"].to_pylist() for part in parts(tmp_path / "out")] == [[3, 0], [2, 1]]
    assert jobs.faults(tmp_path / "out", tmp_path / "in.orc", "k:nulls-last", range_map=range_map) == []
    (fault,) = jobs.faults(tmp_path / "in.orc", None, "k:nulls-last")
    assert "row 2 (counting from 0)" in fault
    first, second = parts(tmp_path / "out")
    second.write_bytes(first.read_bytes())
    (second.parent / f".{second.name}.crc").unlink(missing_ok=True)
    faults = " ".join(jobs.faults(tmp_path / "out", tmp_path / "in.orc", "k:nulls-last", range_map=range_map))
    assert all(words in faults for words in ("before the last of", "other partitions", "lost, doubled or changed"))


@pytest.mark.slow
def test_dates_of_the_legacy_calendar_keep_their_values(spark, jobs, tmp_path):
    frame = spark.sql("SELECT explode(array(date'1500-01-01', date'0100-03-01')) AS k")
    spark.conf.set("spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY")
    try:
        frame.write.parquet(str(tmp_path / "in"))
    finally:
        spark.conf.unset("spark.sql.parquet.datetimeRebaseModeInWrite")
    jobs.sort(tmp_path / "in", tmp_path / "out", "k")
    assert "legacy calendar" in jobs.notes[0]
    assert list(map(str, column(tmp_path / "out", "k"))) == ["0100-03-01", "1500-01-01"]
    assert jobs.faults(tmp_path / "out", tmp_path / "in", "k") == []


@pytest.mark.slow
def test_a_key_with_a_collation_sorts_by_it(spark, jobs, tmp_path):
    frame = spark.sql("SELECT collate(v, 'UTF8_LCASE') AS k FROM VALUES 'B', 'a', 'b' AS t(v)")
    frame.coalesce(1).write.parquet(str(tmp_path / "in"))
    jobs.sort(tmp_path / "in", tmp_path / "out", "k")
    assert "collation" in jobs.notes[0]
    assert column(tmp_path / "out", "k") == ["a", "B", "b"]
