"""ORC through the block engine, beside what Spark itself reads."""

import random
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc
from pyspark.sql import functions as F

from partitioners.errors import PartitionersError
from partitioners.strategies.ranges import Range
from tests.files.own_files import Jobs, parts
from tests.scalars import SCALARS, as_text

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECONDS = (-9e9, -2, -1, 0, 0.000001, 1.7e9 + 0.25, 9e9)
VALUES = SCALARS | {
    pa.date32(): [date(1582, 10, 15), date(1970, 1, 1), date(9999, 12, 31)],
    pa.timestamp("us", "UTC"): [EPOCH + timedelta(seconds=seconds) for seconds in SECONDS],
}


@contextmanager
def jvm_zone(spark, name):
    zones = spark.sparkContext._jvm.java.util.TimeZone
    before = zones.getDefault()
    zones.setDefault(zones.getTimeZone(name))
    try:
        yield
    finally:
        zones.setDefault(before)


@pytest.fixture
def jobs(session):
    with jvm_zone(session.spark, "UTC"):
        yield Jobs(session)


def ids(folder):
    return [value for part in parts(folder) for value in orc.read_table(part, ["id"])["id"].to_pylist()]


@pytest.fixture
def every_type(spark, jobs, tmp_path):
    draw, rows = random.Random(0), 300
    columns = {
        f"c{n}": pa.array(draw.choices([*each, None], k=rows), kind) for n, (kind, each) in enumerate(VALUES.items())
    }
    pq.write_table(pa.table({"id": range(rows), **columns}), tmp_path / "seed.parquet")
    nested = F.when(F.col("id") % 7 > 0, F.struct(F.array("c10", "c10").alias("list"), *columns))
    frame = spark.read.parquet(str(tmp_path / "seed.parquet"))
    frame = frame.select("*", nested.alias("s"), F.create_map("id", F.struct(*columns)).alias("m"))
    frame.write.option("maxRecordsPerFile", 110).orc(str(tmp_path / "in"))
    return spark.read.orc(str(tmp_path / "in"))


def test_every_type_sorts_and_reads_back_as_in_spark(spark, jobs, every_type, tmp_path):
    codecs = ["snappy", "zstd", "gzip", "lz4", "none"]
    for first, codec in zip(range(0, len(VALUES), 3), codecs, strict=True):
        names = [f"{'s.' * (n % 2)}c{n}" for n in range(len(VALUES))[first : first + 3]]
        result = jobs.sort(tmp_path / "in", tmp_path / "out", *names, partitions=2, described={"compression": codec})
        output = spark.read.orc(str(tmp_path / "out"))
        assert result["route"] == "blocks"
        assert ids(tmp_path / "out") == [row.id for row in every_type.orderBy(*names, "id").select("id").collect()]
        assert (output.schema, as_text(output)) == (every_type.schema, as_text(every_type))
    assert jobs.faults(tmp_path / "out", tmp_path / "in", *names) == []


@pytest.mark.slow
def test_statistics_never_make_spark_skip_a_row(spark, jobs, every_type, tmp_path):
    jobs.sort(tmp_path / "in", tmp_path / "out", "c5", "c12", partitions=40)
    output = spark.read.orc(str(tmp_path / "out"))
    for name, kind in every_type.dtypes[1 : len(VALUES) + 1]:
        for text, rows in every_type.groupBy(F.col(name).cast("string")).count().dropna().collect():
            # Spark compares statistics as UTF-16, so it misses U+FFFF beside an emoji in its own files too.
            if kind != "binary" and text not in ("0.0", "-0.0", "\uffff", "😀"):
                assert output.where(F.col(name) == F.lit(text).cast(kind)).count() == rows, (kind, text)


def test_a_map_of_times_fits_the_range_strategy(jobs, every_type, tmp_path):
    range_map = jobs.sample(tmp_path / "in", tmp_path / "map", "c11", "c10", partitions=3)
    rows = jobs.sort(tmp_path / "in", tmp_path / "out", "c11", "c10", range_map=range_map)["partition_rows"]
    assert Range(3, range_map=range_map)(every_type).select("id").rdd.glom().map(len).collect() == rows


def test_stripes_of_one_file_go_to_several_pieces_and_ties_keep_their_order(jobs, tmp_path):
    numbers = np.random.default_rng(0).integers(0, 2**40, 600_000)
    numbers[100_000:400_000] = 2**39
    orc.write_table(pa.table({"id": range(len(numbers)), "k": numbers}), tmp_path / "in.orc", stripe_size=1 << 17)
    source = jobs.source(tmp_path / "in.orc", ["k"])
    assert len(source.block_format(jobs.session).pieces(source.files[0], 1 << 21)) > 3
    assert jobs.sort(tmp_path / "in.orc", tmp_path / "out", "k", partitions=6)["largest_over_mean"] < 1.3
    assert ids(tmp_path / "out") == np.argsort(numbers, kind="stable").tolist()


def test_partitions_with_no_rows_are_valid_files(spark, jobs, tmp_path):
    (tmp_path / "in").mkdir()
    orc.write_table(pa.table({"id": [1], "k": ["a"]}), tmp_path / "in/0.orc")
    orc.write_table(pa.table({"id": [1], "k": ["a"]})[:0], tmp_path / "in/1.orc")
    (tmp_path / "in/2.orc").touch()
    assert jobs.sort(tmp_path / "in", tmp_path / "out", "k", partitions=2)["partition_rows"] == [1, 0]
    assert spark.read.orc(str(parts(tmp_path / "out")[1])).dtypes == [("id", "bigint"), ("k", "string")]


@pytest.mark.parametrize(
    ("value", "zone", "reason"),
    [
        ("timestamp'9999-12-31 00:00:00'", "UTC", "cannot read the timestamps"),
        pytest.param("timestamp'2024-10-27 00:30:00Z'", "Europe/Berlin", "not run in UTC", marks=pytest.mark.slow),
        pytest.param("timestamp'1969-12-31 23:59:58.0005'", "UTC", "fractions of a second", marks=pytest.mark.slow),
    ],
)
def test_values_that_arrow_would_change_go_through_spark(spark, jobs, tmp_path, value, zone, reason):
    with jvm_zone(spark, zone):
        frame = spark.sql(f"SELECT 1 AS id, {value} AS v")
        frame.write.orc(str(tmp_path / "in"))
        assert (
            jobs.sort(tmp_path / "in", tmp_path / "out", "id", described={"compression": "gzip"})["route"] != "blocks"
        )
        assert reason in jobs.notes[0]
        assert as_text(spark.read.orc(str(tmp_path / "out"))) == as_text(frame)


@pytest.mark.parametrize("spoil", [lambda data: data[:-20], lambda data: data[:3] + bytes(97) + data[100:]])
def test_a_damaged_file_ends_the_job_with_a_message(jobs, tmp_path, spoil):
    orc.write_table(pa.table({"k": [str(n**3) for n in range(9000)]}), tmp_path / "in.orc", compression="zstd")
    (tmp_path / "in.orc").write_bytes(spoil((tmp_path / "in.orc").read_bytes()))
    with pytest.raises(PartitionersError, match=r"in\.orc is damaged|A damaged ORC file can crash"):
        jobs.sort(tmp_path / "in.orc", tmp_path / "out", "k")
