import datetime
import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import partitioners as P
from partitioners.storage.publish import Target
from partitioners.storage.schemes import locate

KEYS = (P.Key("day"), P.Key("name", descending=True, case_sensitive=False), P.Key("amount"))
TABLE = pa.table({"a": [None, datetime.date(2024, 1, 1)], "b": ["x", "é"], "c": [0.5, float("nan")]})
MAP = P.RangeMap(KEYS, TABLE, 3)
CONTENT = MAP.to_bytes()


def rewritten(table=None, **changes):
    saved = pq.read_table(pa.BufferReader(CONTENT))
    footer = dict(saved.schema.metadata)
    footer[b"partitioners.range_map"] = json.dumps(json.loads(footer[b"partitioners.range_map"]) | changes)
    sink = pa.BufferOutputStream()
    pq.write_table((saved if table is None else table).replace_schema_metadata(footer), sink)
    return sink.getvalue().to_pybytes()


def test_a_map_is_plain_parquet_and_comes_back_equal(tmp_path):
    target = locate(str(tmp_path / "new" / "map.parquet"), {})
    MAP.write(Target(target))
    assert P.RangeMap.read(target) == MAP
    assert pq.read_table(target.path).column_names == ["day", "name", "amount"]
    assert [entry.path for entry in target.parent.children()] == [target.path]


def test_an_existing_file_is_replaced_only_on_request(tmp_path):
    target, other = locate(str(tmp_path / "map"), {}), MAP.renamed("a", "b", "c")
    MAP.write(Target(target))
    with pytest.raises(P.StorageError, match="already exists"):
        other.write(Target(target))
    other.write(Target(target, overwrite=True))
    assert P.RangeMap.read(target) == other != MAP
    with pytest.raises(P.StorageError, match="folder"):
        MAP.write(Target(target.parent, overwrite=True))


def test_layouts_of_one_type_are_the_same_key():
    MAP.check_keys(KEYS, [pa.date32(), pa.dictionary(pa.int8(), pa.large_string()), pa.float64()])
    with pytest.raises(P.UsageError, match=r"amount \(float\)"):
        MAP.check_keys(KEYS, [pa.date32(), pa.string(), pa.float32()])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (CONTENT[:-9], "damaged"),
        (rewritten(version=2), "has version 2"),
        (rewritten(partitions=9), "damaged"),
        (rewritten(TABLE.take([1, 0])), "checksum"),
    ],
    ids=["empty", "cut", "newer", "count", "edited"],
)
def test_a_damaged_map_is_refused(content, message):
    with pytest.raises(P.DataError, match=message):
        P.RangeMap.from_bytes(content)


def test_a_small_file_of_very_many_rows_is_not_expanded():
    with pytest.raises(P.DataError, match="damaged"):
        P.RangeMap.from_bytes(rewritten(pa.table({"a": pa.nulls(2**24 + 1, pa.int8())})))


@settings(max_examples=1000)
@given(st.integers(0, len(CONTENT)), st.binary(min_size=1, max_size=4), st.integers(0, 4))
def test_changed_bytes_give_the_same_map_or_our_error(start, patch, length):
    with suppress(P.DataError):
        assert P.RangeMap.from_bytes(CONTENT[:start] + patch + CONTENT[start + length :]) == MAP


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["column", "collation", "type"]), inner)
    ),
)


@settings(max_examples=200)
@given(st.sampled_from(["version", "partitions", "keys"]), JSON)
def test_any_description_gives_the_same_map_or_our_error(field, value):
    with suppress(P.DataError):
        assert P.RangeMap.from_bytes(rewritten(**{field: value})) == MAP
