"""Each tool writes random tables, and reads the same from their sorted and repartitioned copies."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import partitioners as P
from tests.files.own_files import Jobs, parts
from tests.scalars import as_text

MOMENTS = [datetime(1970, 1, 1), datetime(2024, 10, 27, 2, 30, 0, 123000), datetime(1931, 5, 6, 7, 8, 9)]
EVERYWHERE = {
    pa.bool_(): [False, True],
    pa.int8(): [-128, 0, 127],
    pa.int32(): [-(2**31), 7, 2**31 - 1],
    pa.int64(): [-(2**63), 0, 2**53 + 1],
    pa.float32(): [-0.0, 1.5, float("inf")],
    pa.float64(): [-1e300, 0.1, float("nan")],
    pa.string(): ["", "a", "Zürich", "\0", "x" * 300],
    pa.binary(): [b"", b"\xff\x00"],
    pa.date32(): [date(1600, 1, 1), date(2024, 2, 29)],
    pa.decimal128(5, 2): [Decimal("-999.99"), Decimal("1.00")],
    pa.decimal128(17, 3): [Decimal("-0.001"), Decimal("12345678901234.567")],
    pa.decimal128(38, 10): [Decimal("-1"), Decimal("123456789012345678.0123456789")],
    pa.timestamp("us", "UTC"): [moment.replace(tzinfo=UTC) for moment in MOMENTS],
    pa.timestamp("us"): MOMENTS,
}
BEYOND_SPARK = {
    pa.uint8(): [0, 255],
    pa.uint64(): [0, 2**64 - 1],
    pa.large_string(): ["", "b"],
    pa.time64("us"): [time(0), time(23, 59, 59, 999999)],
    pa.timestamp("ms", "Asia/Tokyo"): MOMENTS,
    pa.timestamp("ns"): [-1, 10**18 + 1],
    pa.duration("us"): [timedelta(0), timedelta(days=3, microseconds=1)],
}


def random_table(draw, scalars, rows=90):
    def random_type(depth):
        shape = draw.choice(["scalar", "scalar", "list", "struct", "map"]) if depth else "scalar"
        if shape == "struct":
            return pa.struct({name: random_type(depth - 1) for name in "xy"})
        if shape == "scalar":
            return draw.choice(list(scalars))
        return pa.list_(random_type(depth - 1)) if shape == "list" else pa.map_(pa.string(), random_type(depth - 1))

    def value(kind):
        if draw.random() < 0.2:
            return None
        if pa.types.is_struct(kind):
            return {field.name: value(field.type) for field in kind}
        if pa.types.is_map(kind):
            return [(name, value(kind.item_type)) for name in "ab"[: draw.randrange(3)]]
        return (
            [value(kind.value_type) for _ in range(draw.randrange(3))]
            if kind.num_fields
            else draw.choice(scalars[kind])
        )

    kinds = {"key": random_type(0)} | {f"c{n}": random_type(2) for n in range(7)}
    columns = {name: pa.array([value(kind) for _ in range(rows)], kind) for name, kind in kinds.items()}
    return pa.table({"id": draw.sample(range(rows), rows), "word": draw.choices("pqr", k=rows)} | columns)


def write_arrow(table, path, draw):
    options = {
        "compression": ["zstd", "none", "lz4", "brotli"],
        "data_page_version": ["1.0", "2.0"],
        "row_group_size": [7, 1000],
        "store_schema": [True, False],
        "use_dictionary": [True, False],
        "use_compliant_nested_type": [True, False],
        "store_decimal_as_integer": [True, False],
        "use_deprecated_int96_timestamps": [True, False],
    }
    pq.write_table(table, path, **{name: draw.choice(values) for name, values in options.items()})


def write_pandas(table, path, draw):
    # pandas cannot read its own nested columns of Arrow's types.
    flat = table.select([field.name for field in table.schema if not field.type.num_fields])
    frame = flat.to_pandas(types_mapper=draw.choice([pd.ArrowDtype, {pa.int64(): pd.Int64Dtype()}.get]))
    frame["word"] = pd.Categorical(table["word"].to_pylist(), ["r", "s", "q", "p"], ordered=draw.random() < 0.5)
    frame.set_index(draw.choice([["id"], ["word", "id"]])).to_parquet(path)


def write_polars(table, path, draw):
    word = pl.col("word").cast(draw.choice([pl.Categorical, pl.Enum(["r", "s", "q", "p"]), pl.String]))
    pl.from_arrow(table).with_columns(word).write_parquet(path)


def write_duckdb(table, path, draw):
    duckdb.from_arrow(table).query("rows", f"COPY rows TO '{path}' (PARQUET_VERSION {draw.choice(['V1', 'V2'])})")


def write_orc(table, path, draw):
    orc.write_table(table, path, compression=draw.choice(["zlib", "zstd"]), dictionary_key_size_threshold=draw.random())


def read_arrow(paths):
    table = pa.concat_tables(orc.read_table(path) if path.suffix == ".orc" else pq.read_table(path) for path in paths)
    return table.schema, repr(table.sort_by("id").to_pylist())


def read_pandas(paths):
    frame = pd.concat(map(pd.read_parquet, paths))
    index, frame = frame.index.names, frame.reset_index().sort_values("id")
    return index, frame.dtypes.to_dict(), list(frame["word"].cat.categories), frame.to_csv(index=False)


def read_polars(paths):
    frame = pl.read_parquet(paths).sort("id")
    return frame.schema, repr(frame.rows())


def read_duckdb(paths):
    rows = duckdb.read_parquet(list(map(str, paths))).order("id")
    return rows.columns, list(map(str, rows.types)), rows.select("COLUMNS(*)::VARCHAR").fetchall()


def copies(jobs, folder):
    yield jobs.sort(folder, folder.with_name("sorted"), "key:desc", "id", partitions=3), folder.with_name("sorted")
    assert jobs.faults(folder.with_name("sorted"), folder, "key:desc", "id") == []
    yield jobs.repartition(folder, folder.with_name("hashed"), P.Hash(2, "id")), folder.with_name("hashed")


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 20))])
@pytest.mark.parametrize(
    ("write", "readers"),
    [
        (write_arrow, [read_arrow, read_duckdb]),
        (write_pandas, [read_pandas, read_polars]),
        (write_polars, [read_polars, read_duckdb]),
        (write_duckdb, [read_duckdb, read_arrow]),
        (write_orc, [read_arrow]),
    ],
    ids=["arrow", "pandas", "polars", "duckdb", "orc"],
)
def test_a_copy_reads_as_its_input(process, tmp_path, write, readers, seed):
    is_orc = write is write_orc
    table = random_table(random.Random(seed), EVERYWHERE if is_orc else EVERYWHERE | BEYOND_SPARK)
    (folder := tmp_path / "in").mkdir()
    for number in range(3):
        write(table.slice(30 * number, 30), folder / f"{number}.{'orc' if is_orc else 'parquet'}", random.Random(seed))
    expected = [read(sorted(folder.iterdir())) for read in readers]
    for result, output in copies(Jobs(process), folder):
        assert result["route"] == "blocks"
        assert [read(parts(output)) for read in readers] == expected


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_spark_reads_a_copy_as_its_input(spark, process, tmp_path, kind, seed):
    pq.write_table(random_table(random.Random(seed), EVERYWHERE), tmp_path / "seed.parquet")
    writer = spark.read.parquet(str(tmp_path / "seed.parquet")).write.option("maxRecordsPerFile", 40)
    writer.option("parquet.writer.version", ["v1", "v2"][seed % 2]).save(str(tmp_path / "in"), kind)
    before = spark.read.load(str(tmp_path / "in"), kind)
    expected = before.schema, as_text(before)
    for _, output in copies(Jobs(process), tmp_path / "in"):
        after = spark.read.load(str(output), kind)
        assert (after.schema, as_text(after)) == expected
