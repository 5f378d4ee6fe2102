import csv
import io
import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import partitioners as P
from tests.files.own_files import parts

READERS = {"parquet": pq.read_table, "orc": pyarrow.orc.read_table}
TEXTS = st.none() | st.text('a7 ,"\\\n\r\t\x01é日', max_size=4)


@pytest.fixture
def convert(process, tmp_path):
    def run(content, name, kind, *keys, **options):
        """The one output file."""
        if isinstance(content, pa.Table):
            (pq if name.endswith("parquet") else pyarrow.orc).write_table(content, tmp_path / name)
        else:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        options |= {"output_format": kind, "partitions": 1, "overwrite": True, "runner": process}
        P.sort_files(tmp_path / name, tmp_path / "out", *keys, **options)
        (part,) = parts(tmp_path / "out")
        assert part.suffix == f".{kind}"
        return part

    return run


@pytest.mark.parametrize("kind", READERS)
def test_csv_gives_strings_and_tells_null_from_empty(convert, kind):
    part = convert('zip;note;n\r\n010;"";2\r\n007;;1\r\n9;"a;""b""\n";3\r\n', "in.csv", kind, "n:int")
    assert READERS[kind](part).to_pydict() == {
        "zip": ["007", "010", "9"],
        "note": [None, "", 'a;"b"\n'],
        "n": [1, 2, 3],
    }


@pytest.mark.parametrize(
    ("texts", "kind", "values"),
    [
        (["7", "010"], "int", ["7", "010"]),
        (["0.1", "2", "1e20"], "number", [0.1, 2.0, 1e20]),
        (["1.5", "12345678901234567.89"], "number", [Decimal("1.5"), Decimal("12345678901234567.89")]),
        (["1", '"1,000.5"'], "number", ["1", "1,000.5"]),
        (["", "31.01.2024"], "date", [None, date(2024, 1, 31)]),
        (["2024-01-31T10:00:00.5Z"], "timestamp", [datetime(2024, 1, 31, 10, 0, 0, 500_000, UTC)]),
        (["2024-01-31 10:00:00.123456789"], "timestamp", ["2024-01-31 10:00:00.123456789"]),
    ],
)
def test_a_key_of_csv_gets_its_type_only_if_every_value_keeps(convert, texts, kind, values):
    part = convert("k,v\n" + "".join(f"{text},x\n" for text in texts), "in.csv", "parquet", f"k:{kind}")
    found = pq.read_table(part)["k"].to_pylist()
    assert (found, list(map(type, found))) == (values, list(map(type, values)))


def test_csv_that_is_not_utf_8_needs_its_encoding(convert):
    with pytest.raises(P.DataError, match=r"column v .*--encoding"):
        convert(b"k,v\na,\xe9\n", "in.csv", "json", "k")
    assert convert(b"k,v\na,\xe9\n", "in.csv", "json", "k", encoding="cp1252").read_text() == '{"k":"a","v":"é"}\n'


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize("late", ["0.5", "NaN", "0.30000000000000004"])
def test_json_gets_the_columns_of_all_its_lines(convert, kind, late):
    last = f'{{"k": 2, "x": {late}, "id": 1500000000000000001, "big": 12345678901234567.89, "o": {{"a": [1, null]}}}}\n'
    part = convert('{"k": 1, "x": 3, "day": "2024-01-31", "no": null}\n' * 30_000 + last, "in.json", kind, "k")
    first, *_, found = READERS[kind](part).to_pylist()
    assert first == {"k": 1, "x": 3, "day": "2024-01-31", "no": None, "id": None, "big": None, "o": None}
    assert (found["id"], found["big"]) == (1500000000000000001, Decimal("12345678901234567.89"))
    assert (json.dumps(found["x"]), found["o"]) == (late, {"a": [1, None]})


@pytest.mark.parametrize("between", [0, 60_000])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        (("1", '"x"'), "v has both numbers and strings"),
        (('{"a": [true]}', '{"a": [{}]}'), "v.a has both booleans and objects"),
        (("{}", "{}"), "v has only empty objects"),
        (("1e300", "12345678901234567.89"), "v has numbers that neither"),
        (("1", '1, "v": 2'), "v has two values"),
        (('"a"', r'"\ud800"'), "v has half of a surrogate"),
    ],
)
def test_json_that_no_column_holds_is_refused(convert, values, message, between):
    first, last = (f'{{"k": 1, "v": {value}}}\n' for value in values)
    with pytest.raises(P.DataError, match=message):
        convert(first + '{"k": 1, "other": "text"}\n' * between + last, "in.json", "parquet", "k")


@settings(max_examples=25)
@given(st.lists(st.tuples(TEXTS, st.none() | st.floats(allow_nan=False, allow_infinity=False)), max_size=8))
def test_text_output_reads_back_as_the_table(convert, pairs):
    rows = [{"k": k, 'a,"b': text, "x": number} for k, (text, number) in enumerate(pairs)]
    table = pa.Table.from_pylist(rows, pa.schema({"k": pa.int64(), 'a,"b': pa.string(), "x": pa.float64()}))
    assert list(map(json.loads, convert(table, "in.parquet", "json", "k").read_bytes().splitlines())) == rows
    dialect = {"header": True, "sep": ",", "quotechar": '"', "escapechar": '"', "allow_quoted_nulls": False}
    read = duckdb.read_csv(
        str(convert(table, "in.parquet", "csv", "k")), dtype=["BIGINT", "VARCHAR", "DOUBLE"], **dialect
    )
    assert read.to_arrow_table().to_pylist() == rows


def test_every_digit_and_every_level_reaches_json(convert):
    table = pa.table(
        {
            "k": pa.array([2**64 - 1, 0], pa.uint64()),
            "t": pa.array([1_000_000_001, None], pa.timestamp("ns", "Europe/Oslo")),
            "d": [Decimal("12345678901234567.89"), None],
            "s": [{"l": [[1.0], None, []], "day": date(2024, 1, 31)}, None],
            "m": pa.array([[("a", True)], None], pa.map_(pa.string(), pa.bool_())),
            "c": pa.array(["x", "x"]).dictionary_encode(),
        }
    )
    assert convert(table, "in.parquet", "json", "k").read_text().splitlines() == [
        '{"k":0,"t":null,"d":null,"s":null,"m":null,"c":"x"}',
        '{"k":18446744073709551615,"t":"1970-01-01T00:00:01.000000001Z","d":12345678901234567.89,'
        '"s":{"l":[[1.0],null,[]],"day":"2024-01-31"},"m":{"a":true},"c":"x"}',
    ]


def test_csv_keeps_what_is_no_number(convert):
    part = convert(pa.table({"k": [math.nan, -math.inf, -0.0], "v": [1, 2, 3]}), "in.orc", "csv", "v")
    assert [row["k"] for row in csv.DictReader(io.StringIO(part.read_text()))] == ["NaN", "-Infinity", "-0.0"]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([b"\xff"], "csv"),
        ([b"\xff"], "json"),
        ([[1]], "csv"),
        ([math.nan], "json"),
        ([{"a": [math.inf]}], "json"),
        (pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8())), "json"),
        (pa.array([2**31 - 1], pa.date32()), "csv"),
        (pa.array([1], pa.time64("ns")), "orc"),
        (pa.array([1], pa.duration("s")), "orc"),
        (pa.array([-1], pa.timestamp("ns")), "orc"),
        ([date(1500, 1, 1)], "orc"),
    ],
)
def test_a_column_that_the_output_cannot_keep_is_named(convert, tmp_path, values, kind):
    with pytest.raises(P.DataError, match=r"odd.*--output-format"):
        convert(pa.table({"k": [1], "odd": values}), "in.parquet", kind, "k")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("name", "kind"), [("in.parquet", "orc"), ("in.orc", "parquet")])
def test_tables_keep_their_values(convert, name, kind):
    moments = pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns"))
    table = pa.table({"k": [2, 1], "t": moments, "b": [b"\xff", b""], "l": [[Decimal("1.5")], None]})
    assert READERS[kind](convert(table, name, kind, "k:desc")).to_pylist() == table.to_pylist()


def test_the_output_of_a_conversion_takes_a_codec(convert):
    part = convert("k\na\n", "in.csv", "parquet", "k", compression="zstd")
    assert pq.read_metadata(part).row_group(0).column(0).compression == "ZSTD"


def test_lines_have_no_columns(convert):
    with pytest.raises(P.UsageError, match="no columns"):
        convert("a\n", "in.txt", "parquet")
