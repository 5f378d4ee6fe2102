"""DataFrames, and inputs that only Spark reads, on their way to the engine as Arrow batches."""

import duckdb
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

import partitioners as P
from partitioners.files import arrow_route
from partitioners.spark.runner import SHUFFLE_SETTING, SparkRunner
from tests.files.own_files import column, parts
from tests.scalars import as_text

COLUMNS = [
    "id",
    "nullif(concat('é', id * 7 % 13), 'é3') AS `a.town`",
    "if(id = 5, double('NaN'), id % 4 / 3) AS x",
    "timestamp_micros(id * 12345678901234) AS at",
    "timestamp_ntz'2000-01-31 01:02:03.000004' AS wall",
    "date'1900-03-01' + int(id) AS day",
    "cast(id / 7 AS decimal(30, 9)) AS exact",
    "unhex(hex(id * 200)) AS raw",
    "tinyint(id % 9) AS small",
    "if(id % 3 = 0, null, struct(id AS n, array(id, null) AS list, map(string(id), true) AS m)) AS s",
]


@pytest.fixture(params=["driver", "workers"])
def either_way(request, monkeypatch):
    """Few rows are handled by the driver, unless no number counts as few."""
    if request.param == "workers":
        monkeypatch.setattr(arrow_route, "_FEW_NBYTES", -1)


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_a_frame_is_written_in_spark_sqls_order_and_reads_back_alike(spark, either_way, tmp_path, kind):
    frame = spark.range(0, 90, 1, 4).selectExpr(*COLUMNS)
    spark.conf.set("spark.sql.session.timeZone", "Asia/Kolkata")
    try:
        result = P.write_sorted(frame, tmp_path / "out", "`a.town`:desc", "s.n", partitions=3, output_format=kind)
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    assert (result.rows, result.route, result.runner, result.format, result.notes) == (90, "arrow", "spark", kind, [])
    assert [part.name for part in parts(tmp_path / "out")] == [f"part-r-0000{index}.{kind}" for index in range(3)]
    written = [spark.read.load(str(part), kind) for part in parts(tmp_path / "out")]
    expected = frame.orderBy(F.desc("`a.town`"), "s.n", "id")
    assert [row.id for part in written for row in part.select("id").collect()] == [
        row.id for row in expected.select("id").collect()
    ]
    whole = spark.read.load(str(tmp_path / "out"), kind)
    assert (whole.dtypes, as_text(whole)) == (frame.dtypes, as_text(frame))


@pytest.mark.parametrize("shuffles", [False, True])
def test_a_frame_that_never_gives_the_same_rows_is_evaluated_once(spark, tmp_path, shuffles):
    calls = spark.sparkContext.accumulator(0)

    def draw(rows):
        import random

        calls.add(1)
        return ((random.random(),) for _ in rows)

    frame = spark.sparkContext.parallelize(range(20_000), 3).mapPartitions(draw).toDF("x double")
    runner = SparkRunner(spark)
    runner.conf[SHUFFLE_SETTING] = str(shuffles)
    result = P.write_sorted(frame, tmp_path / "out", "x", partitions=4, runner=runner)
    values = column(tmp_path / "out", "x")
    assert (calls.value, len(values), values == sorted(values)) == (3, 20_000, True)
    assert result.largest_over_mean < 1.1


def test_more_rows_than_spark_expects_are_all_written(spark, tmp_path):
    frame = spark.range(1).selectExpr("explode(sequence(150000, 1)) AS k")
    assert P.write_sorted(frame, tmp_path / "out", "k").rows == 150_000
    assert column(tmp_path / "out", "k") == list(range(1, 150_001))


def test_a_frame_of_no_rows_keeps_its_columns(spark, either_way, tmp_path):
    P.write_sorted(spark.range(0).selectExpr("id", "string(id) AS s"), tmp_path / "out", "s", partitions=2)
    assert duckdb.read_parquet(f"{tmp_path}/out/part-*").dtypes == ["BIGINT", "VARCHAR"]


def test_one_file_with_no_keys_keeps_the_frames_order(spark, tmp_path):
    P.write_sorted(spark.range(9, 0, -1, 3), tmp_path / "out.parquet", one_file=True)
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == list(range(9, 0, -1))


def test_keys_that_only_spark_orders_stay_with_spark_sql(spark, tmp_path):
    result = P.write_sorted(spark.range(4).selectExpr("array(-id) AS k"), tmp_path / "out", "k", partitions=2)
    assert (result.route, result.rows, column(tmp_path / "out", "k")) == ("spark", 4, [[-3], [-2], [-1], [0]])
    assert [part.name for part in parts(tmp_path / "out")] == ["part-r-00000.parquet", "part-r-00001.parquet"]


def test_a_table_keeps_its_ties_in_file_order_its_codec_and_its_timestamps(spark, either_way, tmp_path):
    # Spark reads the larger file first.
    for name, ids in (("1", (0, 4)), ("2", (4, 4000))):
        rows = spark.range(*ids, 1, 1).selectExpr("id", "id % 2 AS k", "timestamp_seconds(id) AS at")
        rows.write.parquet(str(tmp_path / name), compression="zstd")
        (tmp_path / "own").mkdir(exist_ok=True)
        parts(tmp_path / name)[0].rename(tmp_path / f"own/{name}.parquet")
    spark.catalog.createTable("own", str(tmp_path / "own"))
    try:
        result = P.sort_files("own", tmp_path / "out", "k:desc", format="table", partitions=2)
        assert (result.route, column(tmp_path / "out", "id")) == ("arrow", [*range(1, 4000, 2), *range(0, 4000, 2)])
        stored = pq.read_metadata(parts(tmp_path / "out")[0]).row_group(0).column(2)
        assert (stored.compression, stored.physical_type) == ("ZSTD", "INT96")
        assert P.validate_files(tmp_path / "out", "k:desc", source="own", format="table").faults == []
        with pytest.raises(P.PartitionersError, match="input"):
            P.sort_files("own", tmp_path / "own", "k", format="table", overwrite=True)
        with pytest.raises(P.DataError, match="cannot open the table other"):
            P.sort_files("other", tmp_path / "more", "k", format="table")
    finally:
        spark.sql("DROP TABLE own")


def test_wrong_keys_and_failing_frames_raise_our_errors_and_leave_nothing(spark, tmp_path):
    with pytest.raises(P.PartitionersError, match="zip"):
        P.write_sorted(spark.range(3), tmp_path / "out", "zip")
    with pytest.raises(P.PartitionersError, match="row 2 is bad"):
        P.write_sorted(
            spark.range(3).selectExpr("if(id = 2, raise_error('row 2 is bad'), id) AS k"), tmp_path / "out", "k"
        )
    with pytest.raises(P.UsageError, match="toDF"):
        P.write_sorted(spark.range(3).rdd, tmp_path / "out", "id")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("kind", "route"), [("parquet", "arrow"), ("orc", "spark")])
def test_old_dates_keep_their_values(spark, tmp_path, kind, route):
    frame = spark.sql(
        "SELECT explode(array(date'1500-01-01', date'0100-03-01')) AS k, timestamp'1066-10-14 09:00' AS at"
    )
    assert P.write_sorted(frame, tmp_path / "out", "k", output_format=kind).route == route
    assert as_text(spark.read.load(str(tmp_path / "out"), kind)) == as_text(frame)


def test_a_frame_becomes_one_csv_file(spark, tmp_path):
    frame = spark.createDataFrame([(2, "a,b"), (1, None), (3, "c")], "id int, note string")
    P.write_sorted(frame, tmp_path / "out.csv", "id", one_file=True, output_format="csv")
    assert duckdb.read_csv(tmp_path / "out.csv").fetchall() == [(1, None), (2, "a,b"), (3, "c")]


def test_unique_keeps_the_first_row_in_a_real_order_or_refuses(spark, tmp_path):
    def kept(frame, **options):
        result = P.write_sorted(frame, tmp_path / "out", "k", unique=True, overwrite=True, **options)
        assert pq.read_schema(parts(tmp_path / "out")[0]).names == ["id", "k"]
        return result.route, column(tmp_path / "out", "id")

    rows = spark.range(0, 3000, 1, 3).selectExpr("id", "id % 3 AS k")
    assert kept(P.Hash(5, "id")(rows), partitions=2) == ("arrow", [0, 1, 2])
    assert kept(rows, tie_break="id:desc") == ("arrow", [2997, 2998, 2999])
    # Spark reads the larger file first.
    for name, some in (("1", "id < 3"), ("2", "id >= 3")):
        P.write_sorted(rows.where(some), tmp_path / f"in/{name}.parquet", "id", one_file=True)
    assert kept(spark.read.parquet(str(tmp_path / "in"))) == ("arrow", [0, 1, 2])
    with pytest.raises(P.UsageError, match="tie_break"):
        kept(rows.distinct())
    assert kept(rows.distinct(), tie_break="id") == ("spark", [0, 1, 2])
