"""Parquet from Spark, judged by Spark's and Hive's readers."""

import io
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from partitioners.formats.columnar.output import plan_output
from partitioners.formats.columnar.parquet import ParquetFormat
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from tests.formats.columnar.hive import hive_rows, java_orc
from tests.formats.driving import files_at, keys, sorted_bytes
from tests.scalars import as_text

HIVE_TYPES = {
    "k": "bigint",
    "t": "timestamp",
    "d": "decimal(5,2)",
    "e": "decimal(15,2)",
    "sure": "array<bigint>",
    "maybe": "array<struct<t:timestamp,d:decimal(5,2)>>",
    "m": "map<string,array<bigint>>",
}
QUERY = """SELECT k, t, d, CAST(d AS decimal(15, 2)) AS e, array(k, 1) AS sure, array(struct(t, d), NULL) AS maybe,
    map('a', array(k)) AS m FROM (SELECT 9 - id AS k, timestamp_micros(id * 1234567890123 - 77) AS t,
    CAST(id - 4.25 AS decimal(5, 2)) AS d FROM range(0, 9, 1, 1))"""
LEGACY = {"spark.sql.parquet.writeLegacyFormat": "true"}


@contextmanager
def settings(spark, changes):
    for name, value in changes.items():
        spark.conf.set(name, value)
    try:
        yield
    finally:
        for name in changes:
            spark.conf.unset(name)


def written(spark, folder, query, changes):
    with settings(spark, {"spark.sql.parquet.outputTimestampType": "INT96"} | changes):
        spark.sql(query).write.parquet(str(folder))
    return next(folder.glob("part-*"))


def sort(path, key, changes=None):
    form = ParquetFormat(files_at(path), keys(key), None, True, Site(changes or {}))
    (output := path.with_name("out.parquet")).write_bytes(sorted_bytes(form, files_at(path)))
    return output


def layout(path):
    return repr(pq.read_metadata(path).schema).partition("\n")[2]


def test_hive_reads_a_copy_as_it_read_the_input(spark, tmp_path):
    source = written(spark, tmp_path / "in", QUERY, LEGACY)
    output = sort(tmp_path / "in", "t:desc")
    assert layout(output) == layout(source)
    # Hive moves the timestamps of Java's writer alone to its own zone.
    assert pq.read_metadata(output).created_by.startswith("parquet-mr")
    assert hive_rows(spark, output, HIVE_TYPES) == hive_rows(spark, source, HIVE_TYPES)[::-1]
    assert spark.read.parquet(str(output)).where("d < 0 AND e < -1").count() == 4


def test_the_sites_legacy_format_is_honoured(spark, tmp_path):
    written(spark, tmp_path / "in", QUERY, {})
    expected, output = written(spark, tmp_path / "legacy", QUERY, LEGACY), sort(tmp_path / "in", "k", LEGACY)
    assert layout(output) == layout(expected)
    assert hive_rows(spark, output, HIVE_TYPES) == hive_rows(spark, expected, HIVE_TYPES)[::-1]


def test_sparks_rarest_values_pass_through(spark, tmp_path):
    query = """SELECT 9 - id AS k, date'1000-02-28' + INT(id) AS old, timestamp'1200-01-01 00:00:00' AS older,
        timestamp_micros(9089380393200000000 + id) AS far, parse_json('{"a": ' || id || '}') AS v,
        make_ym_interval(id) AS months, make_dt_interval(id) AS span FROM range(0, 9, 1, 2)"""
    changes = {f"spark.sql.parquet.{kind}RebaseModeInWrite": "LEGACY" for kind in ("datetime", "int96")}
    source = written(spark, tmp_path / "in", query, changes)
    output = sort(tmp_path / "in", "far:desc")
    before, after = spark.read.parquet(str(tmp_path / "in")), spark.read.parquet(str(output))
    assert (layout(output), after.schema, as_text(after)) == (layout(source), before.schema, as_text(before))
    assert [row.k for row in after.select("k").collect()] == list(range(1, 10))


def test_int96_that_spark_moves_to_its_zone(spark, tmp_path):
    changes = {"spark.sql.parquet.int96TimestampConversion": "true", "spark.sql.session.timeZone": "Asia/Tokyo"}
    table = pa.table({"k": [2, 1], "t": pa.array([0, 10**15], pa.timestamp("us"))})
    pq.write_table(table, tmp_path / "impala.parquet", flavor="spark")
    written(spark, tmp_path / "java", QUERY, {})
    for source in (tmp_path / "impala.parquet", tmp_path / "java"):
        with settings(spark, changes):
            frames = (spark.read.parquet(str(path)) for path in (source, sort(source, "k", changes)))
            before, after = (frame.select("k", F.unix_micros("t")).orderBy("k").collect() for frame in frames)
        assert after == before
    with pytest.raises(NeedsSpark, match="moves the INT96"):
        sort(tmp_path / "impala.parquet", "t", changes)


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_rows_from_spark_are_written_as_the_files_they_came_from(spark, tmp_path, kind):
    query = QUERY.replace("- 77", "+ 77").replace("SELECT k, t,", "SELECT timestamp_ntz'2020-01-01' AS n, k, t,")
    with settings(
        spark, LEGACY | {"spark.sql.parquet.outputTimestampType": "INT96", "spark.sql.session.timeZone": "UTC"}
    ):
        spark.sql(query).write.save(str(tmp_path / "in"), kind, compression="zstd")
        frame = spark.read.load(str(tmp_path / "in"), kind)
        rows, stream = frame.toArrow().combine_chunks().to_batches()[0], io.BytesIO()
    output = plan_output(kind, rows, [], None, Site(), frame.schema.json(), files_at(tmp_path / "in"))
    with output.writer(stream) as write:
        write(rows)
    (path := tmp_path / f"out{output.suffix}").write_bytes(stream.getvalue())
    copy = spark.read.load(str(path), kind)
    assert (copy.schema, as_text(copy)) == (frame.schema, as_text(frame))
    if kind == "orc":
        assert java_orc(spark, path).getCompressionKind().toString() == "ZSTD"
    else:
        assert pq.read_metadata(path).row_group(0).column(0).compression == "ZSTD"
        assert hive_rows(spark, path, HIVE_TYPES) == hive_rows(spark, next(tmp_path.glob("in/part-*")), HIVE_TYPES)
