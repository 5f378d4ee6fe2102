"""A sorted copy of Parquet means what its input meant, to the tools that wrote it."""

import json
import struct
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import partitioners as P
from partitioners.errors import DataError
from partitioners.formats.columnar.parquet import ParquetFormat
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from tests.files.own_files import Jobs, column, parts
from tests.formats.driving import files_at, keys, sorted_bytes


@pytest.fixture
def jobs(process):
    return Jobs(process)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def sort(jobs, folder, *key_texts, **options):
    output = folder.with_name("out")
    assert jobs.sort(folder, output, *key_texts, **{"partitions": 1} | options)["route"] == "blocks"
    if not options.get("unique"):
        assert jobs.faults(output, folder, *key_texts) == []
    return output


def write(folder, *tables, **options):
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), folder / f"{number}.parquet", **options)


def elements(path):
    return duckdb.execute("SELECT * EXCLUDE file_name FROM parquet_schema(?)", [str(path)]).fetchall()


@pytest.mark.parametrize(
    "indices",
    [
        [pd.RangeIndex(7, 10, name="id")],
        [pd.RangeIndex(7, 10)],
        [pd.RangeIndex(3, name="k")],
        [pd.RangeIndex(30, 0, -10, name="id"), pd.RangeIndex(3, name="id")],
        [pd.RangeIndex(3, name="id"), pd.Index([9, 4, 5], name="id", dtype="int32")],
        [pd.RangeIndex(3), pd.Index([9, 4, 5])],
    ],
)
def test_pandas_labels_stay_with_their_rows(jobs, folder, indices):
    frames = [pd.DataFrame({"k": np.array([3, 1, 2]) + 3 * n}, index) for n, index in enumerate(indices)]
    for number, frame in enumerate(frames):
        frame.to_parquet(folder / f"{number}.parquet")
    expected = pd.concat(frames).iloc[np.argsort(pd.concat(frames)["k"].to_numpy())]
    pd.testing.assert_frame_equal(pd.read_parquet(sort(jobs, folder, "k", partitions=2)), expected)
    assert "index was only in the footers" in jobs.notes[-1]


@pytest.mark.parametrize("starts", [[0], [0, 0], [3, 0]])
def test_an_index_that_only_counts_rows_adds_no_column(jobs, folder, starts):
    for number, start in enumerate(starts):
        pd.DataFrame({"k": [3, 1, 2]}, pd.RangeIndex(start, start + 3)).to_parquet(folder / f"{number}.parquet")
    output = sort(jobs, folder, "k")
    assert pq.read_table(output).column_names == ["k"]
    assert list(pd.read_parquet(output).index) == list(range(3 * len(starts)))
    assert jobs.notes == []


def test_an_index_can_be_the_key_of_a_file_of_many_row_groups(jobs, folder):
    frame = pd.DataFrame({"v": np.random.default_rng(0).random(600_000)}, pd.RangeIndex(5, 600_005, name="id"))
    frame.to_parquet(folder / "0.parquet", row_group_size=100_000)
    pd.testing.assert_frame_equal(pd.read_parquet(sort(jobs, folder, "id:desc", partitions=2)), frame[::-1])


def test_categories_of_all_files_fit_the_output(jobs, folder):
    for n in range(3):
        names = pd.Categorical([f"{n}-{i}" for i in range(100)])
        pd.DataFrame({"k": np.arange(100) * 3 + n, "c": names}).to_parquet(folder / f"{n}.parquet")
    output, expected = sort(jobs, folder, "k", partitions=2), [f"{k % 3}-{k // 3}" for k in range(300)]
    assert pd.read_parquet(output)["c"].dtype == "category"
    assert list(pd.read_parquet(output)["c"]) == column(output, "c") == expected
    assert pl.read_parquet(parts(output))["c"].to_list() == expected


def test_categories_keep_their_order_and_those_that_no_row_uses(jobs, folder):
    kind = pd.CategoricalDtype(["low", "unused", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"k": range(3000, 0, -1), "c": pd.Series(["low", None, "high"] * 1000, dtype=kind)})
    frame[:2000].to_parquet(folder / "0.parquet")
    frame[2000:].to_parquet(folder / "1.parquet")
    for key in ("k", "c"):
        assert {pd.read_parquet(part)["c"].dtype for part in parts(sort(jobs, folder, key, partitions=3))} == {kind}
    frame.astype({"c": pd.CategoricalDtype(["high", "low"], ordered=True)}).to_parquet(folder / "0.parquet")
    assert not pd.read_parquet(sort(jobs, folder, "k"))["c"].cat.ordered
    assert any("now unordered" in note for note in jobs.notes)


def test_footer_entries_stay_if_all_files_have_them(jobs, folder):
    shared = {"owner": "sales", "writer.time.zone": "Europe/Paris"}
    write(folder, *(pa.table({"k": [n]}, metadata=shared | {"batch": str(n)}) for n in range(2)))
    (part,) = parts(sort(jobs, folder, "k"))
    for entries in (pq.read_metadata(part).metadata, pq.read_schema(part).metadata):
        assert (entries[b"owner"], entries[b"writer.time.zone"], entries.get(b"batch")) == (
            b"sales",
            b"Europe/Paris",
            None,
        )
    assert jobs.notes[0].endswith("do not hold for the whole output: batch.")


def test_geoparquet_gets_the_bounds_of_each_files_rows(jobs, folder):
    def points(*numbers, crs=None):
        shape = {"encoding": "WKB", "geometry_types": ["Point"], "bbox": [min(numbers)] * 2 + [max(numbers)] * 2}
        geo = {"version": "1.1.0", "primary_column": "g", "columns": {"g": shape | {"crs": crs}}}
        shapes = [struct.pack("<BIdd", 1, 1, n, n) for n in numbers]
        return pa.table({"k": numbers, "g": shapes}, metadata={"geo": json.dumps(geo)})

    write(folder, points(1, 7), points(2, 9))
    found = [
        json.loads(pq.read_metadata(part).metadata[b"geo"]) for part in parts(sort(jobs, folder, "k", partitions=2))
    ]
    assert [each["columns"]["g"]["bbox"] for each in found] == [[1, 1, 2, 2], [7, 7, 9, 9]]
    assert elements(parts(folder.with_name("out"))[0]) == elements(folder / "0.parquet")
    write(folder, points(1), points(2, crs={"id": {"authority": "EPSG", "code": 3857}}))
    with pytest.raises(DataError, match=r"another crs in .*1\.parquet than in .*0\.parquet"):
        sort(jobs, folder, "k")


def test_codecs_and_bloom_filters_are_the_inputs_unless_asked(jobs, folder):
    table = {"k": np.arange(999)[::-1], "s": list(map(str, range(999))), "n": np.arange(999)}
    write(folder, table, compression={"k": "zstd", "s": "gzip", "n": "none"}, bloom_filter_options={"s": True})

    def chunks(**options):
        (part,) = parts(sort(jobs, folder, "k", described=options))
        probe = "SELECT bloom_filter_excludes FROM parquet_bloom_probe(?, 's', ?)"
        assert [duckdb.execute(probe, [str(part), s]).fetchall()[0][0] for s in ("5", "5x")] == [False, True]
        assert part.stat().st_size < 50_000
        group = pq.read_metadata(part).row_group(0)
        return [(chunk.compression, bool(chunk.bloom_filter_offset)) for chunk in map(group.column, range(3))]

    assert chunks() == [("ZSTD", False), ("GZIP", True), ("UNCOMPRESSED", False)]
    assert chunks(compression="snappy") == [("SNAPPY", False), ("SNAPPY", True), ("SNAPPY", False)]


def test_int96_keeps_its_nanoseconds_and_its_years(jobs, folder):
    near = pa.array([1_000_000_002, 1_000_000_001, -1, None, 1_000_000_001], pa.timestamp("ns"))
    far = pa.array([9 * 10**18, -(10**17), 0, 1, 2], pa.timestamp("us"))
    lists = pa.ListArray.from_arrays([0, 2, 2, 3, 5, 5], near)
    write(folder, {"near": near, "far": far, "lists": lists}, use_deprecated_int96_timestamps=True, store_schema=False)
    (part,) = parts(sort(jobs, folder, "near", unique=True))
    assert elements(part) == elements(folder / "0.parquet")
    assert pq.read_table(part, columns=["near", "lists"]) == pa.table({"near": near, "lists": lists}).take([3, 2, 1, 0])
    assert pq.read_table(part, coerce_int96_timestamp_unit="us")["far"].combine_chunks() == far.take([3, 2, 1, 0])
    found = pq.read_table(sort(jobs, folder, "far"), coerce_int96_timestamp_unit="us")
    assert found["far"].combine_chunks() == far.sort()
    range_map = jobs.sample(folder, folder.with_name("map"), "far", partitions=2)
    assert min(jobs.sort(folder, folder.with_name("out"), "far", range_map=range_map)["partition_rows"]) == 2


def test_duckdbs_types_and_field_ids_pass_through(jobs, folder):
    query = """SELECT 9 - i AS k, uuid() AS u, to_days(i::int) + INTERVAL 1 MONTH AS span, ('[' || i || ']')::JSON AS j,
        ('POINT(' || i || ' 2)')::GEOMETRY AS g, {'a': i}::VARIANT AS v, TIMETZ '01:02:03+00' AS t, i::HUGEINT AS h,
        (i - 4.5)::DECIMAL(4, 1) AS d1, (i - 4.5)::DECIMAL(12, 1) AS d2, (i - 4.5)::DECIMAL(19, 1) AS d3,
        MAP {uuid(): [i]} AS m, 'b'::ENUM('a', 'b') AS e FROM range(9) AS numbers(i)"""
    duckdb.execute(f"COPY ({query}) TO '{folder}/0.parquet' (FIELD_IDS 'auto')")
    for key in ("k", "u", "d3"):
        (part,) = parts(sort(jobs, folder, key))
        assert elements(part) == elements(folder / "0.parquet")
        read = "SELECT COLUMNS(*)::VARCHAR FROM read_parquet(?) AS t"
        expected = duckdb.execute(f"{read} ORDER BY t.{key}", [f"{folder}/0.parquet"]).fetchall()
        assert duckdb.execute(read, [str(part)]).fetchall() == expected
    assert duckdb.execute("SELECT count(*) FROM read_parquet(?) WHERE d3 < 0 AND d1 < 0", [str(part)]).fetchall() == [
        (5,)
    ]


def one(value, kind):
    return pa.array([value, None], kind)


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        (one(2, pa.int32()), one(2**40, pa.int64()), pa.int64()),
        (one(-2, pa.int8()), one(200, pa.uint8()), pa.int16()),
        (one(-2, pa.int8()), one(2**63, pa.uint64()), pa.decimal128(20)),
        (one(0.5, pa.float32()), one(0.6, pa.float64()), pa.float64()),
        (one(2, pa.int64()), one(2.5, pa.float64()), pa.float64()),
        (one(Decimal("1.25"), pa.decimal128(4, 2)), one(Decimal("12345.6"), pa.decimal128(6, 1)), pa.decimal128(7, 2)),
        (one(1, pa.int32()), one(Decimal("1.5"), pa.decimal128(2, 1)), pa.decimal128(11, 1)),
        (one(1, pa.timestamp("ms", "CET")), one(2 * 10**6, pa.timestamp("ns", "CET")), pa.timestamp("ns", "CET")),
        (one(1, pa.date32()), one(10**12, pa.timestamp("us")), pa.timestamp("us")),
        (one(1, pa.duration("s")), one(2000, pa.duration("ms")), pa.duration("ms")),
        (one(1, pa.time32("ms")), one(2000, pa.time64("us")), pa.time64("us")),
        (one("a", pa.large_string()), one("b", pa.string_view()), pa.string()),
        (one("a", pa.string()).dictionary_encode(), one("b", pa.string()), pa.string()),
        (one(b"a", pa.binary(1)), one("bc", pa.string()), pa.binary()),
        (one(None, pa.null()), one("b", pa.string()), pa.string()),
    ],
    ids=lambda value: str(getattr(value, "type", value)),
)
def test_keys_and_values_of_types_that_differ_are_widened(jobs, folder, first, second, kind):
    def table(values):
        lists, fields = pa.ListArray.from_arrays([0, 2, 2], values), pa.StructArray.from_arrays([values], ["x"])
        return pa.table({"k": values, "list": lists, "struct": fields})

    write(folder, table(second), table(first))
    (part,) = parts(sort(jobs, folder, "k"))
    widened = [
        table(values.cast(pa.decimal128(30, 3)) if kind == pa.decimal128(11, 1) else values)
        for values in (second, first)
    ]
    expected = pa.concat_tables(each.cast(table(pa.nulls(2, kind)).schema) for each in widened)
    assert pq.read_table(part) == expected.take([1, 2, 3, 0] if first.null_count == 2 else [1, 3, 2, 0])
    if not (pa.types.is_time(kind) or pa.types.is_duration(kind)):
        assert pl.read_parquet(part)["k"].to_arrow().cast(kind) == pq.read_table(part)["k"].combine_chunks()


def test_columns_and_fields_match_by_name(jobs, folder):
    required = pa.struct([pa.field("a", pa.int8(), False), pa.field("l", pa.list_(pa.int8()), False)])
    schema = pa.schema(
        [pa.field("k", pa.int8(), False), pa.field("r", required, False), ("s", pa.struct({"x": pa.int8()}))]
    )
    old = pa.table({"k": [2], "r": [{"a": 1, "l": [1]}], "s": [{"x": 1}]}, schema)
    new = pa.table({"S": [{"y": "b", "X": 300}, None], "added": [[1], []], "K": [3, 1]})
    write(folder, old, new, {"added": [[7]]}, pa.table({"k": pa.array([], pa.string())}))
    pq.write_table(new.slice(1), folder / "4.parquet", use_compliant_nested_type=False)
    assert pq.read_table(sort(jobs, folder, "k")).to_pylist() == [
        {"k": None, "r": None, "s": None, "added": [7]},
        *[{"k": 1, "r": None, "s": None, "added": []}] * 2,
        {"k": 2, "r": {"a": 1, "l": [1]}, "s": {"x": 1, "y": None}, "added": None},
        {"k": 3, "r": None, "s": {"x": 300, "y": "b"}, "added": [1]},
    ]


def test_the_type_of_a_column_of_only_nulls_says_nothing(jobs, folder):
    pd.DataFrame({"k": [1], "note": [np.nan]}).to_parquet(folder / "0.parquet")
    pd.DataFrame({"k": [0], "note": ["a"]}).to_parquet(folder / "1.parquet")
    assert column(sort(jobs, folder, "k"), "note") == ["a", None]


def test_int96_holds_the_timestamps_of_other_files(jobs, folder):
    write(folder, {"k": pa.array([-5, 10**17], pa.timestamp("us", "UTC"))})
    pq.write_table(pa.table({"k": pa.array([7000], pa.timestamp("ns"))}), folder / "1.parquet", flavor="spark")
    found = pq.read_table(sort(jobs, folder, "k"), coerce_int96_timestamp_unit="us")["k"]
    assert found.cast(pa.int64()).to_pylist() == [-5, 7, 10**17]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([1], ["a"], r"The column v is string in .*1\.parquet, but int64 in .*0\.parquet, and no type holds both"),
        ([{"x": [1]}], [{"x": True}], r"The column v\.x is bool in"),
        (one(1, pa.timestamp("us")), one(1, pa.timestamp("us", "UTC")), r"tz=UTC\] in .*1\.parquet, but timestamp"),
        ([2**60 + 1], [0.5], r"v is int64 in .*0\.parquet, and other files make it double, which cannot hold"),
        (one(10**17, pa.timestamp("us")), one(1, pa.timestamp("ns")), r"0\.parquet, and other files make it timestamp"),
    ],
)
def test_a_real_clash_names_the_column_and_the_files(jobs, folder, first, second, message):
    write(folder, {"k": range(len(first)), "v": first}, {"k": range(len(second)), "v": second})
    with pytest.raises(DataError, match=message):
        sort(jobs, folder, "k")


def test_a_partition_column_that_the_files_have_too(jobs, folder):
    frame = pl.DataFrame({"k": [2, 1, 3], "zip": ["07", "007", "07"], "n": [1, 2, 1]})
    frame.write_parquet(folder, partition_by=["zip", "n"])
    assert pl.read_parquet(parts(sort(jobs, folder, "k"))).equals(frame.sort("k"))


def test_dates_in_the_legacy_calendar_keep_their_marks(jobs, folder):
    marks = {"org.apache.spark.version": "3.5.0", "org.apache.spark.legacyDateTime": ""}
    old = pa.table({"k": [2, 1], "day": pa.array([-700_000, 0], pa.date32())}, metadata=marks)
    write(folder, old, old, pa.table({"k": [0], "day": pa.array([5], pa.date32())}))
    (part,) = parts(sort(jobs, folder, "k"))
    assert pq.read_metadata(part).metadata.items() >= {(k.encode(), v.encode()) for k, v in marks.items()}
    assert pq.read_table(part)["day"].cast(pa.int32()).to_pylist() == [5, 0, 0, -700_000, -700_000]
    write(folder, old, old, old.replace_schema_metadata())
    with pytest.raises(NeedsSpark, match=r"2\.parquet has dates before 1582"):
        sorted_bytes(ParquetFormat(files_at(folder), keys("k"), None, True, Site()), files_at(folder))


@pytest.mark.parametrize(
    ("changed", "is_valid"),
    [
        ({"a": pa.array([-1], pa.int64())}, True),
        ({"t": pa.array([1001], pa.timestamp("ns")).cast(pa.timestamp("us"), safe=False)}, False),
        ({"d": pa.array([Decimal(100)], pa.decimal128(5, 0))}, False),
        ({"a": pa.array([-1], pa.date32())}, False),
    ],
)
def test_the_validator_sees_types_but_not_widths(jobs, folder, changed, is_valid):
    table = {"k": [1], "a": pa.array([-1], pa.int32()), "d": pa.array([Decimal("1.00")], pa.decimal128(5, 2))}
    table["t"] = pa.array([1001], pa.timestamp("ns"))
    write(folder, table, table | changed)
    assert (jobs.faults(folder / "1.parquet", folder / "0.parquet", "k") == []) == is_valid


def test_any_flipped_bit_in_a_footer_is_read_or_named(folder):
    table = pa.table({"k": range(50), "s": [[str(n)] for n in range(50)], "t": pa.array(range(50), pa.timestamp("us"))})
    write(folder, table, store_schema=False, flavor="spark", row_group_size=30)
    whole, messages = (folder / "0.parquet").read_bytes(), []
    for at in range(len(whole) - 8 - int.from_bytes(whole[-8:-4], "little"), len(whole)):
        (path := folder / f"damaged-{at}.parquet").write_bytes(
            whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        )
        try:
            sorted_bytes(ParquetFormat(files_at(path), keys("k"), None, True, Site()), files_at(path))
        except DataError as error:
            messages.append(str(error))
    assert len(messages) > 100
    assert [message for message in messages if "damaged-" not in message or "{0}" in message] == []


def test_repartitioning_keeps_the_labels_too(jobs, folder):
    frame = pd.DataFrame({"k": [3, 1, 2, 5]}, pd.RangeIndex(7, 11, name="id"))
    frame.to_parquet(folder / "0.parquet")
    jobs.repartition(folder, folder.with_name("out"), P.Hash(2, "k"))
    pd.testing.assert_frame_equal(pd.read_parquet(folder.with_name("out")).sort_index(), frame)
