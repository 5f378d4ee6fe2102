"""The whole sort of people's own files, on Spark, and beside Spark's own `orderBy`."""

import gzip
import math
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F

from partitioners.errors import DataError, UsageError
from partitioners.files.committer import Committer
from partitioners.files.job import Job
from partitioners.files.layout import Layout
from partitioners.files.pipeline import run
from partitioners.order.key_spec import Key
from partitioners.storage.publish import Target
from partitioners.strategies.ranges import Range
from tests.files.own_files import Jobs, column, parts
from tests.scalars import SCALARS, as_text


@pytest.fixture
def jobs(process):
    return Jobs(process)


def spark_order(key):
    direction = f"{'desc' if key.descending else 'asc'}_nulls_{'first' if key.nulls_first else 'last'}"
    return getattr(F.col(key.column), direction)()


def check_against_order_by(spark, jobs, folder, kinds, keys, seed):
    draw, rows = random.Random(seed), 200
    columns = {f"c{n}": pa.array(draw.choices([*SCALARS[kind], None], k=rows), kind) for n, kind in enumerate(kinds)}
    pq.write_table(pa.table({"id": range(rows), **columns}), folder / "seed.parquet")
    frame = spark.read.parquet(str(folder / "seed.parquet"))
    nested = F.when(F.col("id") % 7 > 0, F.struct(F.array("c0", "c0").alias("list"), *columns))
    frame = frame.select("*", nested.alias("s"), F.create_map("id", F.struct(*columns)).alias("m"))
    frame.write.option("maxRecordsPerFile", 90).parquet(str(folder / "in"))
    result = jobs.sort(folder / "in", folder / "out", *keys, partitions=3)
    source, output = (spark.read.parquet(str(folder / name)) for name in ("in", "out"))
    assert result["route"] == "blocks"
    assert column(folder / "out", "id") == [
        row.id for row in source.orderBy(*map(spark_order, keys), "id").select("id").collect()
    ]
    assert output.schema == source.schema
    assert as_text(output) == as_text(source)


@st.composite
def schemas_and_keys(draw):
    kinds = draw(st.lists(st.sampled_from(list(SCALARS)), min_size=1, max_size=4))
    names = [f"{prefix}c{n}" for n in range(len(kinds)) for prefix in ("", "s.")]
    keys = st.builds(Key, st.sampled_from(names), st.booleans(), st.booleans())
    return kinds, draw(st.lists(keys, min_size=1, max_size=4))


@pytest.mark.parametrize("examples", [5, pytest.param(60, marks=pytest.mark.slow)])
def test_random_tables_sort_as_order_by_sorts_them(spark, jobs, tmp_path_factory, examples):
    @settings(max_examples=examples, phases=[Phase.generate])
    @given(schemas_and_keys(), st.integers(0, 1000))
    def check(schema_and_keys, seed):
        check_against_order_by(spark, jobs, tmp_path_factory.mktemp("table"), *schema_and_keys, seed)

    check()


@pytest.mark.parametrize("first", range(0, len(SCALARS), 4))
def test_every_type_sorts_as_order_by_sorts_it(spark, jobs, tmp_path, first):
    kinds = list(SCALARS)[first : first + 4]
    keys = [Key(f"c{n}", descending=n % 2 == 0, nulls_first=n < 2) for n in range(len(kinds))]
    check_against_order_by(spark, jobs, tmp_path, kinds, keys, first)
    assert jobs.faults(tmp_path / "out", tmp_path / "in", *keys) == []


def test_partition_folders_keep_the_types_that_spark_gives_them(spark, jobs, tmp_path):
    columns = [
        "id",
        "date'2024-01-30' + int(id % 3) AS day",
        "id % 2 * 3000000000 AS n",
        "if(id < 5, 'a:é b', null) AS s",
    ]
    spark.range(12, numPartitions=1).selectExpr(*columns).write.partitionBy("day", "n", "s").parquet(
        str(tmp_path / "in")
    )
    assert jobs.sort(tmp_path / "in", tmp_path / "out", "day:desc", "id", partitions=2)["route"] == "blocks"
    source, output = (spark.read.parquet(str(tmp_path / name)) for name in ("in", "out"))
    assert output.schema == source.schema
    assert as_text(output) == as_text(source)
    assert column(tmp_path / "out", "id") == [2, 5, 8, 11, 1, 4, 7, 10, 0, 3, 6, 9]


def test_statistics_never_make_spark_skip_nan(spark, jobs, tmp_path):
    pq.write_table(pa.table({"k": [2.0, math.nan, 1.0], "v": [1.0, 2.0, math.nan]}), tmp_path / "in.parquet")
    jobs.sort(tmp_path / "in.parquet", tmp_path / "out", "k")
    output = spark.read.parquet(str(tmp_path / "out"))
    assert [output.where(f"{name} > 5").count() for name in "kv"] == [1, 1]
    assert pq.read_metadata(parts(tmp_path / "out")[0]).row_group(0).column(0).statistics.max == 2.0


def write_rows(path, kind, rows):
    """Rows of a whole number and a payload. Returns the key and the description."""
    if kind == "parquet":
        pq.write_table(pa.table([*map(list, zip(*rows, strict=True))], names=["k", "v"]), path, row_group_size=5000)
        return "k", {}
    if kind == "records":
        path.write_bytes(b"".join(bytes.fromhex(f"{k:09}c") + v.encode().ljust(8) for k, v in rows))
        return "1-5:packed", {"record_length": 13}
    text = "".join(f"{k},{v}\n" for k, v in rows)
    if kind == "csv":
        path.write_text(f"k,v\n{text}")
        return "k:number", {}
    path.write_bytes(gzip.compress(text.encode(), 1) if path.suffix == ".gz" else text.encode())
    return "1:int", {"separator": ","}


def read_rows(path, kind):
    if kind == "parquet":
        return list(zip(*pq.read_table(path).to_pydict().values(), strict=True))
    content = path.read_bytes()
    if kind == "records":
        records = (content[start : start + 13] for start in range(0, len(content), 13))
        return [(int(record[:5].hex()[:-1]), record[5:].decode().strip()) for record in records]
    return [(int(k), v) for k, v in (line.split(",") for line in content.decode().splitlines()[kind == "csv" :])]


KINDS = ["parquet", "csv", "text", "records"]


@pytest.mark.parametrize(("kind", "name"), [*((kind, "in") for kind in KINDS), ("text", "in.gz")])
def test_a_heavy_key_spreads_and_keeps_its_order(jobs, tmp_path, kind, name):
    numbers = np.random.default_rng(0).integers(0, 10**6, 60_000)
    numbers[10_000:45_000] = 500_000
    rows = [(int(number), f"r{row}") for row, number in enumerate(numbers)]
    key, described = write_rows(tmp_path / name, kind, rows)
    result = jobs.sort(tmp_path / name, tmp_path / "out", key, described=described, partitions=8)
    assert [row for part in parts(tmp_path / "out") for row in read_rows(part, kind)] == sorted(
        rows, key=lambda r: r[0]
    )
    assert result["largest_over_mean"] < 1.5
    assert result["partition_bytes"] == [part.stat().st_size for part in parts(tmp_path / "out")]


@pytest.mark.parametrize("kind", KINDS)
def test_one_range_map_lines_up_outputs_and_unique_keeps_the_first(jobs, tmp_path, kind):
    key, described = write_rows(
        tmp_path / "a", kind, [(number, "a" if number > 9 or kind == "parquet" else "aa") for number in range(100)]
    )
    write_rows(tmp_path / "b", kind, [(number % 60, f"b{number}") for number in reversed(range(120))])
    range_map = jobs.sample(tmp_path / "a", tmp_path / "map", key, partitions=4, described=described)
    assert range_map.boundaries.column(0).to_pylist() == [24, 49, 74]
    result = jobs.sort(tmp_path / "b", tmp_path / "out", key, described=described, range_map=range_map, unique=True)
    assert (result["partition_rows"], result["dropped_duplicates"]) == ([25, 25, 10, 0], 60)
    assert read_rows(parts(tmp_path / "out")[2], kind) == [(number, f"b{number + 60}") for number in range(50, 60)]
    assert jobs.faults(tmp_path / "out", None, key, described=described, range_map=range_map, unique=True) == []
    with pytest.raises(UsageError, match="range map was made for"):
        jobs.sort(tmp_path / "b", tmp_path / "out", f"{key}:desc", described=described, range_map=range_map)


def test_the_range_strategy_cuts_by_a_sampled_map_as_the_sort_does(spark, jobs, tmp_path):
    draw = random.Random(0)
    words, numbers = (draw.choices([*SCALARS[kind], None], k=300) for kind in (pa.string(), pa.float64()))
    pq.write_table(pa.table({"id": range(300), "s": words, "x": numbers}), tmp_path / "in.parquet")
    keys = ("s:nocase:desc", "x:nulls-last")
    range_map = jobs.sample(tmp_path / "in.parquet", tmp_path / "map", *keys, partitions=7)
    jobs.sort(tmp_path / "in.parquet", tmp_path / "out", *keys, range_map=range_map)
    placed = Range(7, range_map=range_map)(spark.read.parquet(str(tmp_path / "in.parquet")))
    homes = {
        row: index
        for index, part in enumerate(parts(tmp_path / "out"))
        for row in pq.read_table(part)["id"].to_pylist()
    }
    assert dict(placed.select("id", F.spark_partition_id()).collect()) == homes


@pytest.mark.parametrize("kind", KINDS)
def test_validation_finds_disorder_and_changed_rows(jobs, tmp_path, kind):
    key, described = write_rows(tmp_path / "in", kind, [(10, "a"), (9, "b"), (11, "c")])
    write_rows(tmp_path / "changed", kind, [(9, "b"), (10, "c"), (11, "a")])
    (fault,) = jobs.faults(tmp_path / "in", None, key, described=described)
    assert "Its key 9 sorts before the one before it, 10" in fault
    (fault,) = jobs.faults(tmp_path / "changed", tmp_path / "in", key, described=described)
    assert "lost, doubled or changed" in fault


def test_an_output_is_validated_in_the_dialect_of_its_input(jobs, tmp_path):
    (tmp_path / "in.csv").write_text('k,v\n2,"a \\"b\\" c"\n1,x\n')
    jobs.sort(tmp_path / "in.csv", tmp_path / "out", "k:int", partitions=2)
    assert jobs.faults(tmp_path / "out", tmp_path / "in.csv", "k:int") == []


def test_a_bad_field_stops_the_job_and_publishes_nothing(jobs, tmp_path):
    (tmp_path / "in.csv").write_text("k\n1\nx\n")
    with pytest.raises(DataError, match=r"in\.csv: line 3 has 'x' for the key k"):
        jobs.sort(tmp_path / "in.csv", tmp_path / "out", "k:int")
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_no_rows_give_valid_empty_parts(spark, jobs, tmp_path):
    pq.write_table(pa.table({"k": pa.array([], pa.string())}), tmp_path / "in.parquet")
    assert jobs.sort(tmp_path / "in.parquet", tmp_path / "out", "k", partitions=2)["partition_rows"] == [0, 0]
    assert spark.read.parquet(str(tmp_path / "out")).dtypes == [("k", "string")]
    assert jobs.faults(tmp_path / "out", tmp_path / "in.parquet", "k") == []
    range_map = jobs.sample(tmp_path / "in.parquet", tmp_path / "map", "k", partitions=3)
    pq.write_table(pa.table({"k": ["z", None]}), tmp_path / "in.parquet")
    assert jobs.sort(tmp_path / "in.parquet", tmp_path / "out", "k", range_map=range_map)["partition_rows"] == [2, 0, 0]


def test_small_files_are_parsed_together_but_keep_their_own_rows_and_faults(jobs, tmp_path):
    (tmp_path / "in").mkdir()
    for number, text in enumerate(["k,v\n3,a\n,\n1,b", "Title\n\nK,v\r\n3,c\r\n", "k,v\n", "\n", 'k,v\n2,"d\ne"\n']):
        (tmp_path / f"in/{number}.csv").write_bytes(text.encode())
    assert jobs.sort(tmp_path / "in", tmp_path / "out", "k:int", partitions=1)["skipped_empty_rows"] == 1
    assert parts(tmp_path / "out")[0].read_bytes() == b'k,v\n1,b\n2,"d\ne"\n3,a\n3,c\r\n'
    (tmp_path / "in/5.csv").write_text('k,v\n4,"open\n')
    (tmp_path / "in/6.csv").write_text('k,v\n5,closed"\n')
    with pytest.raises(DataError, match=r"5\.csv: line 2 opens a quote"):
        jobs.sort(tmp_path / "in", tmp_path / "out", "k:int", partitions=1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_vanishes_before_the_sample_is_named_as_such(process, jobs, tmp_path, kind):
    key, described = write_rows(tmp_path / "in", kind, [(2, "a"), (1, "b")])
    source = jobs.source(tmp_path / "in", [key], **described)
    (tmp_path / "in").unlink()
    with pytest.raises(DataError, match="vanished while the job ran"):
        run(
            source,
            Layout(partitions=2),
            Committer(Target(process.locate(str(tmp_path / "out")))),
            Job("sort", {"runner": process}),
        )


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_files_from_before_columns_were_added_have_nulls_for_them(spark, jobs, tmp_path, kind):
    added = ["string(id % 2) AS word", "map(id, array(struct(id, 'a'))) AS nested", "timestamp_ntz'2024-01-31' AS at"]
    added = [f"if(id >= 0, {text.replace(' AS', ', null) AS')}" for text in added]
    for day, rows in enumerate([60_000, 5, 6000]):
        frame = spark.range(day, rows, 3, 1).selectExpr("id", "struct(id, 1) AS s", *added[: 3 * day // 2])
        frame.write.save(str(tmp_path / f"in/day={day}"), kind)
    result = jobs.sort(tmp_path / "in", tmp_path / "out", "id:desc", partitions=3)
    source, output = (spark.read.load(str(tmp_path / name), kind, mergeSchema=True) for name in ("in", "out"))
    assert result["route"] == "blocks"
    assert (output.schema, as_text(output)) == (source.schema, as_text(source))
    assert jobs.faults(tmp_path / "out", tmp_path / "in", "id:desc") == []
