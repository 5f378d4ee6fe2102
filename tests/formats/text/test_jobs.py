"""Whole jobs on text, judged by what other tools read before and after."""

import csv
import json
import random
from collections import Counter

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pytest

import partitioners as P
from tests.files.own_files import Jobs, parts

BITS = ["a", "b", "é", "日", " ", ",", ";", "|", "\t", '"', "'", "\n", "\r\n", "\\", "#", "7", "0", "NA", "{", "}"]
SEEDS = range(8)


@pytest.fixture
def jobs(process):
    return Jobs(process)


def random_table(seed):
    chance = random.Random(seed)
    rows, bits = chance.choice([1, 3, 40]), chance.sample(BITS, chance.choice([3, len(BITS)]))

    def texts():
        return [chance.choice([None, *["".join(chance.choices(bits, k=chance.randrange(5)))] * 5]) for _ in range(rows)]

    columns = {"id": chance.sample(range(-50, 2000), rows), "note": texts(), "other, one": texts()}
    columns["amount"] = [chance.choice([None, chance.random() * 10 ** chance.randint(-8, 20)]) for _ in range(rows)]
    types = {"id": pa.int64(), "amount": pa.float64()}
    names = chance.sample(list(columns), len(columns))
    return pa.table({name: pa.array(columns[name], types.get(name, pa.string())) for name in names})


def write_with_python(table, path, separator):
    with path.open("w", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows([table.column_names, *map(dict.values, table.to_pylist())])


def read_with_python(path, separator):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream, delimiter=separator))


def read_with_arrow(path, separator):
    strings = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(random_table(0).column_names, pa.string()))
    return pyarrow.csv.read_csv(
        path, None, pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True), strings
    )


CSV_TOOLS = {
    "python": (write_with_python, read_with_python),
    "pandas": (
        lambda table, path, sep: table.to_pandas().to_csv(path, sep=sep),
        lambda path, sep: pd.read_csv(path, sep=sep, dtype=str, na_filter=False).to_dict("records"),
    ),
    "arrow": (
        lambda table, path, sep: pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(delimiter=sep)),
        lambda path, sep: read_with_arrow(path, sep).to_pylist(),
    ),
    "polars": (
        lambda table, path, sep: pl.from_arrow(table).write_csv(path, separator=sep),
        lambda path, sep: pl.read_csv(path, separator=sep, infer_schema=False).to_dicts(),
    ),
    "duckdb": (
        lambda table, path, sep: duckdb.from_arrow(table).write_csv(str(path), sep=sep),
        lambda path, sep: (
            duckdb.read_csv(str(path), sep=sep, all_varchar=True, header=True, quotechar='"', escapechar='"')
            .to_arrow_table()
            .to_pylist()
        ),
    ),
}
JSON_WRITERS = {
    "python": lambda table, path: path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist())),
    "pandas": lambda table, path: table.to_pandas().to_json(path, orient="records", lines=True),
    "polars": lambda table, path: pl.from_arrow(table).write_ndjson(path),
    "duckdb": lambda table, path: duckdb.from_arrow(table).query("t", f"COPY t TO '{path}' (FORMAT json)"),
}


def check_jobs(jobs, source, read, key="amount:number:desc"):
    """`read` gives the rows of one file."""
    out, before = source.with_name("out"), read(source)

    def after():
        return [row for part in parts(out) for row in read(part)]

    jobs.sort(source, out, key, partitions=2)
    assert after() == sorted(before, key=lambda row: -float(row.get("amount") or -1))
    assert jobs.faults(out, source, key) == []
    for by in ("round_robin", "hash(note)"):
        jobs.repartition(source, out, by, partitions=2)
        assert Counter(map(repr, after())) == Counter(map(repr, before))


@pytest.mark.parametrize("tool", CSV_TOOLS)
def test_csv_reads_the_same_before_and_after(jobs, tmp_path, tool):
    write, read = CSV_TOOLS[tool]
    for seed in SEEDS:
        separator = ",\t|;"[seed % 4]
        write(random_table(seed), tmp_path / "in.csv", separator)
        check_jobs(jobs, tmp_path / "in.csv", lambda path: read(path, separator))  # noqa: B023


@pytest.mark.parametrize("tool", JSON_WRITERS)
def test_json_lines_read_the_same_before_and_after(jobs, tmp_path, tool):
    for seed in SEEDS:
        JSON_WRITERS[tool](random_table(seed), tmp_path / "in.json")
        check_jobs(
            jobs,
            tmp_path / "in.json",
            lambda path: list(map(json.loads, path.read_bytes().splitlines())),
            "amount:desc",
        )


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_spark_reads_the_same_before_and_after(spark, jobs, tmp_path, kind):
    table = pa.concat_tables(random_table(seed).select(["id", "note", "amount"]) for seed in SEEDS)
    frame = spark.createDataFrame(table)
    frame.repartition(3).write.save(str(tmp_path / "in"), kind, header=True)
    options = {"header": True, "multiLine": True} if kind == "csv" else {}

    def read(name):
        return Counter(spark.read.load(str(tmp_path / name), kind, frame.schema, **options).collect())

    jobs.sort(tmp_path / "in", tmp_path / "sorted", "note", partitions=2)
    jobs.repartition(tmp_path / "in", tmp_path / "dealt", "round_robin", partitions=2)
    assert read("sorted") == read("dealt") == read("in")


def test_a_task_on_spark_has_the_input_read_again(session, tmp_path):
    (tmp_path / "in.json").write_text('{"k": 2}\n' * 40_000 + '{"k": 1.5}\n')
    Jobs(session).sort(tmp_path / "in.json", tmp_path / "out", "k", partitions=1)
    assert parts(tmp_path / "out")[0].read_text() == '{"k": 1.5}\n' + '{"k": 2}\n' * 40_000


def test_what_is_left_out_is_said_and_counted_whatever_the_keys_hold(jobs, tmp_path):
    (tmp_path / "in.csv").write_text("Sales\n\nid,n\n9,a\n,\n10,b\n")
    result = jobs.repartition(tmp_path / "in.csv", tmp_path / "out", "hash(id)", partitions=2)
    assert (result["rows"], result["skipped_title_lines"], result["skipped_empty_rows"]) == (2, 2, 1)
    assert "2 lines above the header" in result["notes"][0]


def test_a_sample_asks_for_a_type_that_one_row_shows(jobs, tmp_path):
    zips = "".join(f"{n:05}\n" for n in range(99_999))
    (tmp_path / "in.csv").write_text(f"zip\n{zips * 3}123\n{zips * 5}")
    with pytest.raises(P.UsageError, match="--key zip:number"):
        jobs.sample(tmp_path / "in.csv", tmp_path / "map", "zip", partitions=2)


@pytest.mark.parametrize(
    "written",
    [
        ["k,b,a\n1,x,y\n2,z,w\n"],
        ["k,a,b\n1,x,y\n", "k,b,a\n2,z,w\n"],
        ["k,a,b\n1,x,y\n2,z,w\nk,a,b\n"],
        ["3,,\nk,a,b\n1,x,y\n2,z,w\n"],
        ["k,a,b\n1,x,y\n", "3,,\nk,a,b\n2,z,w\n"],
        ["k,a,b\n,,\n1,x,y\n2,z,w\n"],
    ],
)
def test_the_validator_takes_nothing_in_an_output_for_granted(jobs, tmp_path, written):
    (tmp_path / "in.csv").write_text("k,a,b\n2,z,w\n1,x,y\n")
    (tmp_path / "out").mkdir()
    for index, text in enumerate(written):
        (tmp_path / f"out/part-{index}.csv").write_text(text)
    try:
        faults = jobs.faults(tmp_path / "out", tmp_path / "in.csv", "k:string")
    except P.DataError as refusal:
        faults = [str(refusal)]
    assert faults


def test_the_validator_takes_no_row_of_the_input_for_a_title(jobs, tmp_path):
    (tmp_path / "in.csv").write_text("10,5,\n11,7,\n13,2,x\n14,1,y\n")
    (tmp_path / "out.csv").write_text("13,2,x\n14,1,y\n")
    with pytest.raises(P.DataError, match="--header-line"):
        jobs.faults(tmp_path / "out.csv", tmp_path / "in.csv", "2:int")
