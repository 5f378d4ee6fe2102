"""A copy that Spark reads or sorts means what its input meant, or is refused."""

from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import partitioners as P
from partitioners.errors import DataError
from tests.files.own_files import Jobs, parts
from tests.formats.columnar.hive import java_orc

LISTS = pa.array([[2], [0], [1]])  # only Spark orders these, and hashes them


@pytest.fixture
def jobs(session):
    return Jobs(session)


def stored(path):
    metadata = pq.read_metadata(path)
    chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
    columns = [(own.physical_type, str(own.logical_type)) for own in metadata.schema]
    return columns, [(chunk.compression, bool(chunk.bloom_filter_offset)) for chunk in chunks]


def hive_like(path, **more):
    table = pa.table(
        {
            "k": LISTS,
            "t": pa.array([3000, 1000, 2000], pa.timestamp("ns")),
            "d": pa.array(map(Decimal, "312"), pa.decimal128(5, 2)),
            "id": ["c", "a", "b"],
            **more,
        }
    ).replace_schema_metadata({"owner": "sales"})
    options = {"compression": "zstd", "bloom_filter_options": {"id": {"ndv": 10}}}
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, **options)
    return pq.read_table(path)


@pytest.mark.parametrize("job", ["sort", "hash", "table"])
def test_types_codec_filters_and_footer_are_kept(spark, jobs, tmp_path, job):
    unsigned = {"u": pa.array([255, 0, 1], pa.uint8()), "w": pa.array([2**64 - 1, 0, 1], pa.uint64())}
    before = hive_like(given := tmp_path / "in.parquet", **unsigned, f=pa.array([b"cc", b"aa", b"bb"], pa.binary(2)))
    if job == "hash":
        result = jobs.repartition(given, tmp_path / "out", P.Hash(1, "k"))
    elif job == "table":
        result = jobs.sort(f"parquet.`{given}`", tmp_path / "out", "k", format="table", partitions=1)
    else:
        result = jobs.sort(given, tmp_path / "out", "k", partitions=1)
    (part,) = parts(tmp_path / "out")
    assert (result["route"], stored(part)) == ("spark", stored(given))
    assert pq.read_table(part).equals(before if job == "hash" else before.take([1, 2, 0]))
    assert pq.read_metadata(part).metadata[b"owner"] == b"sales"


def test_empty_partitions_get_their_files(jobs, tmp_path):
    pq.write_table(pa.table({"k": LISTS}).slice(0, 0), tmp_path / "in.parquet")
    assert jobs.repartition(tmp_path / "in.parquet", tmp_path / "out", P.Hash(3, "k"))["partition_rows"] == [0, 0, 0]
    assert [pq.read_table(part).column_names for part in parts(tmp_path / "out")] == [["k"]] * 3


def test_sparks_own_writer_keeps_what_it_has_settings_for(spark, jobs, tmp_path):
    hive_like(tmp_path / "in.parquet")
    spark.read.parquet(str(tmp_path / "in.parquet")).selectExpr("*", "INTERVAL 1 DAY AS span").createTempView("spans")
    try:
        jobs.sort("spans", tmp_path / "out", "k", format="table", partitions=1)
    finally:
        spark.catalog.dropTempView("spans")
    (types, chunks), (old_types, old_chunks) = stored(*parts(tmp_path / "out")), stored(tmp_path / "in.parquet")
    assert (types[1:4], chunks[:4]) == (old_types[1:], old_chunks)
    assert "Spark's writer drops these footer entries: owner." in jobs.notes


def test_orc_that_spark_must_write_keeps_its_codec_and_filters(spark, jobs, tmp_path):
    times = pa.array([datetime(9999, 12, 31), datetime(2000, 1, 1, 0, 0, 0, 1), datetime(1, 1, 1)])
    orc.write_table(
        pa.table({"k": [2, 0, 1], "t": times}), tmp_path / "in.orc", compression="zlib", bloom_filter_columns=[1]
    )
    jobs.sort(tmp_path / "in.orc", tmp_path / "out", "k", partitions=1)
    (part,) = parts(tmp_path / "out")
    reader = java_orc(spark, part)
    streams = reader.rows().readStripeFooter(reader.getStripes()[0]).getStreamsList()
    assert reader.getCompressionKind().name() == "ZLIB"
    assert {each.getColumn() for each in streams if "BLOOM" in each.getKind().name()} == {1}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("name", ["in.parquet", "in.orc", "table"])
def test_nanoseconds_are_never_cut(jobs, tmp_path, name, nested):
    times = pa.array([1000, 2001, None], pa.timestamp("ns"))
    table = pa.table({"k": LISTS, "t": pa.ListArray.from_arrays([0, 1, 2, 3], times) if nested else times})
    orc.write_table(table, tmp_path / "in.orc")
    pq.write_table(table, tmp_path / "in.parquet", use_deprecated_int96_timestamps=True)
    given = f"parquet.`{tmp_path / 'in.parquet'}`" if name == "table" else tmp_path / name
    with pytest.raises(DataError, match=r"in\.\w+ has timestamps with nanoseconds, and Spark, which must read it as"):
        jobs.sort(given, tmp_path / "out", "k", format="table" if name == "table" else None)
    assert not (tmp_path / "out").exists()


def test_nanoseconds_beside_a_year_that_arrow_cannot_read_are_never_cut(spark, jobs, tmp_path):
    jvm = spark.sparkContext._jvm
    java = jvm.org.apache.orc
    schema = java.TypeDescription.fromString("struct<t:timestamp>")
    options = java.OrcFile.writerOptions(jvm.org.apache.hadoop.conf.Configuration()).setSchema(schema)
    writer = java.OrcFile.createWriter(jvm.org.apache.hadoop.fs.Path((tmp_path / "in.orc").as_uri()), options)
    for text in ("9999-12-31 00:00:00", "2000-01-01 00:00:00.000000001"):
        batch = schema.createRowBatch()
        batch.getClass().getField("cols").get(batch)[0].set(0, jvm.java.sql.Timestamp.valueOf(text))
        batch.getClass().getField("size").setInt(batch, 1)
        writer.addRowBatch(batch)
    writer.close()
    with pytest.raises(DataError, match=r"in\.orc has timestamps with nanoseconds"):
        jobs.sort(tmp_path / "in.orc", tmp_path / "out", "t")


@pytest.mark.parametrize("job", ["sort", "repartition"])
def test_an_index_is_never_left_to_spark(jobs, tmp_path, job):
    pd.DataFrame({"k": [[1], [0]]}, pd.RangeIndex(7, 9, name="id")).to_parquet(tmp_path / "0.parquet")
    with pytest.raises(DataError, match=r"0\.parquet keeps pandas' index only in its footer"):
        getattr(jobs, job)(tmp_path / "0.parquet", tmp_path / "out", "k" if job == "sort" else P.Hash(2, "k"))
