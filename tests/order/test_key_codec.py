import math
from decimal import Decimal
from functools import cmp_to_key
from itertools import pairwise

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners.order.key_codec import KeyCodec, as_keys
from partitioners.order.key_spec import EBCDIC_ORDER, Key

TEXT = st.text("\0\1\2aAbB9ÿÉéİΣ\x9f\uffff😀", max_size=4)


def integers(bits):
    return st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def decimals(precision):
    return st.integers(1 - 10**precision, 10**precision - 1).map(lambda number: Decimal(f"{number}e-2"))


VALUES = {
    pa.bool_(): st.booleans(),
    pa.int8(): integers(8),
    pa.int16(): integers(16),
    pa.int64(): integers(64),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32),
    pa.float64(): st.floats() | st.sampled_from([0.0, -0.0, math.nan, -math.nan]),
    pa.date32(): integers(32),
    pa.timestamp("us", "UTC"): integers(64),
    pa.decimal128(18, 2): decimals(18),
    pa.decimal128(38, 2): decimals(38),
    pa.decimal256(60, 2): decimals(60),
    pa.string(): TEXT,
    pa.binary(): st.lists(st.sampled_from([0, 1, 2, 254, 255]), max_size=3).map(bytes),
    pa.binary(3): st.binary(min_size=3, max_size=3),
    pa.null(): st.none(),
}


@st.composite
def tables(draw):
    types = draw(st.lists(st.sampled_from([*VALUES, pa.string(), pa.binary()]), min_size=1, max_size=3))
    flags = st.booleans()
    keys = [
        Key("k", draw(flags), draw(flags), *((draw(flags), draw(flags)) if kind == pa.string() else ()))
        for kind in types
    ]
    pools = [draw(st.lists(VALUES[kind] | st.none(), min_size=1, max_size=5)) for kind in types]
    rows = draw(st.lists(st.tuples(*map(st.sampled_from, pools)), min_size=1, max_size=12))
    # The slice gives every column an offset.
    columns = [pa.array([rows[0][i], *(row[i] for row in rows)], kind)[1:] for i, kind in enumerate(types)]
    return KeyCodec(tuple(keys), tuple(types)), rows, columns


def rank(value, key):
    if isinstance(value, str):
        value = value if key.case_sensitive else value.lower()
        return value.translate(EBCDIC_ORDER) if key.ebcdic else value
    return (math.isnan(value), 0 if math.isnan(value) else value) if isinstance(value, float) else value


def compare(keys, left, right):
    for key, a, b in zip(keys, left, right, strict=True):
        if a is None or b is None:
            sign = ((b is None) - (a is None)) * (1 if key.nulls_first else -1)
        else:
            a, b = rank(a, key), rank(b, key)
            sign = ((a > b) - (a < b)) * (-1 if key.descending else 1)
        if sign:
            return sign
    return 0


@settings(max_examples=400)
@given(tables())
def test_bytes_order_and_tie_as_the_values_do(table):
    codec, rows, columns = table
    encoded = list(as_keys(codec.encode(columns)))
    order = sorted(range(len(rows)), key=cmp_to_key(lambda a, b: compare(codec.keys, rows[a], rows[b])))
    assert sorted(range(len(rows)), key=encoded.__getitem__) == order
    for a, b in pairwise(order):
        assert (encoded[a] == encoded[b]) == (compare(codec.keys, rows[a], rows[b]) == 0)


@settings(max_examples=200)
@given(tables())
def test_a_key_is_the_same_in_any_batch_and_after_decoding(table):
    codec, _, columns = table
    encoded = list(as_keys(codec.encode(columns)))
    assert as_keys(codec.encode([column[-1:] for column in columns]))[0] == encoded[-1]
    assert list(as_keys(codec.encode(codec.decode(encoded)))) == encoded
    assert all(codec.describe(key[: len(key) // 2]) for key in encoded)


def test_keys_are_described_by_their_values():
    codec = KeyCodec((Key("a", descending=True), Key("b"), Key("c")), (pa.string(), pa.date32(), pa.int8()))
    columns = [pa.array(["é"]), pa.array([19753], pa.date32()), pa.array([None], pa.int8())]
    assert codec.describe(as_keys(codec.encode(columns))[0]) == "('é', 2024-01-31, null)"
