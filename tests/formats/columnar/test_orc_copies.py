"""A sorted copy of ORC means what its input meant, to Spark and to ORC's own Java reader."""

import io
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import orc

from partitioners.errors import DataError
from partitioners.formats.columnar import orc_crash
from partitioners.formats.columnar.orc import OrcFormat
from partitioners.formats.columnar.orc_tail import TYPES, Tail
from partitioners.formats.columnar.protobuf import message_bytes, read_message
from partitioners.formats.site import Site
from partitioners.units import MIB
from tests.formats.columnar.hive import java_orc
from tests.formats.driving import batches, files_at, keys, sorted_bytes
from tests.scalars import as_text


def sort(path, *key_texts, site=None):
    form = OrcFormat(files_at(path), keys(*key_texts), None, site or Site())
    (output := path.with_name("out.orc")).write_bytes(sorted_bytes(form, files_at(path)))
    copy = OrcFormat(files_at(output), [], None, Site())
    assert copy.columns() == form.columns()
    sums = [sum(f.checksum(b.rows) for b in batches(f, files_at(p))) for f, p in ((form, path), (copy, output))]
    assert sums[0] == sums[1]
    return output, form.notes()


def retype(path, place, edit):
    """Changes one of the file's types, to make what only other writers make."""
    content, tail = path.read_bytes(), Tail.of(orc.ORCFile(pa.BufferReader(path.read_bytes())))
    stored = list(tail.footer[TYPES])
    stored[place] = message_bytes(edit(read_message(stored[place])))
    path.write_bytes(
        content[: -tail.nbytes(content[-1])] + Tail(tail.postscript, tail.footer | {TYPES: stored}).to_bytes()
    )


@pytest.mark.parametrize("codec", ["uncompressed", "zlib", "snappy", "lz4", "zstd"])
def test_the_codec_and_bloom_filters_stay(spark, tmp_path, codec):
    table = pa.table({"k": np.arange(99)[::-1]} | {f"c{n}": [[str(n)]] * 99 for n in range(40)})
    orc.write_table(table, tmp_path / "in.orc", compression=codec, bloom_filter_columns=[5])
    output, notes = sort(tmp_path / "in.orc", "k")
    reader = java_orc(spark, output)
    rows = reader.rows()
    streams = rows.readStripeFooter(reader.getStripes()[0]).getStreamsList()
    assert {stream.getColumn() for stream in streams if "BLOOM" in stream.getKind().toString()} == {5}
    rows.close()
    assert (orc.ORCFile(output).compression.lower(), notes) == (codec, [])


def test_sparks_rarer_types_and_entries_stay(spark, tmp_path):
    frame = spark.sql("""SELECT 9 - id AS k, date'1500-03-01' + INT(id) AS old, make_dt_interval(id) AS span,
        make_ym_interval(id) AS months, timestamp_ntz'1500-01-01 01:02:03.5' AS clock, id AS `a.b`
        FROM range(0, 9, 1, 2)""")
    frame.write.orc(str(tmp_path / "in"))
    output, notes = sort(tmp_path / "in", "k")
    copy = spark.read.orc(str(output))
    assert (copy.schema, notes) == (spark.read.orc(str(tmp_path / "in")).schema, [])
    assert as_text(copy.withColumnRenamed("a.b", "b")) == as_text(frame.withColumnRenamed("a.b", "b"))
    assert list(java_orc(spark, output).getMetadataKeys()) == ["org.apache.spark.version"]


def test_lengths_of_strings_nanoseconds_and_unions_stay(spark, tmp_path):
    times = pa.array([10**18 + 2, None, 10**18 + 1], pa.timestamp("ns"))
    union = pa.UnionArray.from_sparse(pa.array([0, 1, 0], pa.int8()), [pa.array([1, 2, 3]), pa.array(["a", "b", "c"])])
    table = pa.table({"t": times, "s": ["a", "bc", ""], "i": times.cast(pa.timestamp("ns", "UTC")), "u": union})
    orc.write_table(table, tmp_path / "in.orc")
    retype(tmp_path / "in.orc", 2, lambda own: own | {1: [16], 4: [7]})
    output, _ = sort(tmp_path / "in.orc", "t")
    assert "s:varchar(7)" in (schema := java_orc(spark, output).getSchema().toString())
    assert schema == java_orc(spark, tmp_path / "in.orc").getSchema().toString()
    assert orc.read_table(output) == orc.read_table(tmp_path / "in.orc").take([1, 2, 0])


@pytest.mark.parametrize("codec", ["uncompressed", "zlib"])
def test_decimals_of_hive_0_11_keep_their_digits(spark, tmp_path, codec):
    def write(*values):
        table = pa.table({"d": pa.array(map(Decimal, values), pa.decimal128(38, 12))})
        orc.write_table(table, tmp_path / "in.orc", compression=codec, file_version="0.11")
        retype(tmp_path / "in.orc", 1, lambda own: {1: own[1]})

    write("12345678.6547456", "-1000.5")
    output, _ = sort(tmp_path / "in.orc", "d")
    assert orc.read_table(output)["d"].to_pylist() == [Decimal("-1000.5"), Decimal("12345678.6547456")]
    assert spark.read.orc(str(output)).schema == spark.read.orc(str(tmp_path / "in.orc")).schema
    write("0.00000000001")
    with pytest.raises(DataError, match=r"in\.orc has decimals of Hive 0\.11"):
        sort(tmp_path / "in.orc", "d")


def test_files_that_differ_are_widened(tmp_path):
    (tmp_path / "in").mkdir()
    orc.write_table(pa.table({"k": pa.array([2], pa.int16()), "s": [{"x": 1}]}), tmp_path / "in/0.orc")
    orc.write_table(pa.table({"S": [{"y": "a"}], "n": [1.5], "K": [-(2**40)]}), tmp_path / "in/1.orc")
    assert orc.read_table(sort(tmp_path / "in", "k")[0]).to_pylist() == [
        {"k": -(2**40), "s": {"x": None, "y": "a"}, "n": 1.5},
        {"k": 2, "s": {"x": 1, "y": None}, "n": None},
    ]


@pytest.mark.parametrize("rows", [0, 50, 3000])
def test_a_table_too_wide_for_one_writer(spark, tmp_path, rows):
    numbers = np.arange(rows)
    kinds = [
        numbers,
        pa.array([[f"{n % 7:040}"] if n % 3 else None for n in numbers], pa.list_(pa.string())),
        numbers / 2,
    ]
    table = pa.table({f"c{n}": kinds[n % 3] for n in range(60)})
    orc.write_table(table, tmp_path / "in.orc", compression="zstd", bloom_filter_columns=[77])
    form, stream = OrcFormat(files_at(tmp_path), keys("c0"), None, Site(worker_nbytes=4 * MIB)), io.BytesIO()
    with form.writer(stream) as write:
        for batch in batches(form, files_at(tmp_path), batch_nbytes=1 << 18):
            write(batch.rows)
    (tmp_path / "out.orc").write_bytes(stream.getvalue())
    assert orc.read_table(tmp_path / "out.orc") == orc.read_table(tmp_path / "in.orc")
    assert (orc.ORCFile(tmp_path / "out.orc").nstripes > 1) == (rows > 50)
    found = spark.read.orc(str(tmp_path / "out.orc")).where("c57 IN (40, 2999)").select("c58", "c59").collect()
    assert list(map(tuple, found)) == [([f"{n % 7:040}"], n / 2) for n in (40, 2999) if n < rows]


def test_a_crash_is_traced_to_its_file(tmp_path):
    orc.write_table(pa.table({"k": [1]}), tmp_path / "0.orc")
    orc_crash.blame_crash(files_at(tmp_path))
    orc.write_table(pa.table({"k": [str(n**3) for n in range(9000)]}), tmp_path / "1.orc", compression="zstd")
    whole = (tmp_path / "1.orc").read_bytes()
    (tmp_path / "1.orc").write_bytes(whole[:3] + bytes(97) + whole[100:])
    with pytest.raises(DataError, match=r"1\.orc is damaged"):
        orc_crash.blame_crash(files_at(tmp_path))
