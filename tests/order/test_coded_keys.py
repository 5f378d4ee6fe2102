from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from partitioners.order import arrow_buffers as buffers
from partitioners.order.coded_keys import coded_order, coded_search, decoded
from partitioners.order.kernels import stable_order
from partitioners.order.key_codec import KeyCodec, as_keys
from partitioners.order.key_spec import Key
from partitioners.order.trie import RangePartitioner

WORDS = pa.array(["b", "", "a", "A", "a\0", "\0", "\1", "ab", "é", "unused", "1"])


@pytest.mark.parametrize("options", ["", ":desc", ":nulls-last", ":nocase:desc:nulls-first", ":ebcdic"])
@pytest.mark.parametrize(
    ("shape", "rows"), [*product(["c", "cn", "cc", "nc", "cs"], [900]), *product(["s", "sn", "ns", "ss"], [40_000])]
)
def test_codes_sort_and_are_placed_as_their_strings(options, shape, rows):
    """Many plain strings that repeat get codes too."""
    random = np.random.default_rng(0)

    def column(kind):
        numbers = pa.array(random.choice([*range(9), 10], rows).astype(np.int32), mask=random.random(rows) < 0.1)
        coded = pa.DictionaryArray.from_arrays(numbers, WORDS)
        return {"c": coded, "n": numbers, "s": coded.dictionary_decode()}[kind][7:]

    columns = list(map(column, shape))
    keys = tuple(Key.parse("k" + options * (kind != "n")) for kind in shape)
    codec = KeyCodec(keys, tuple(each.type for each in decoded(columns)))
    encoded = as_keys(codec.encode(decoded(columns)))
    assert coded_order(codec, columns).tolist() == stable_order(encoded).tolist()
    for count in (0, 3, 40):
        # A boundary may be any bytes, such as a key that was cut short.
        boundaries = sorted(encoded[row][: random.choice([2, 99, 99])] for row in random.integers(0, 800, count))
        found, expected = (
            coded_search(codec, columns, RangePartitioner(boundaries)),
            RangePartitioner(boundaries).search(encoded),
        )
        assert (found[0].tolist(), sorted(found[1])) == (expected[0].tolist(), sorted(expected[1]))


def test_a_slice_keeps_only_the_values_that_it_uses():
    column = pa.DictionaryArray.from_arrays(pa.array([0, 7, None, 2, 7], pa.int32()), WORDS)[1:]
    assert buffers.compacted(column).to_pylist() == column.to_pylist()
    assert buffers.compacted(column).dictionary.to_pylist() == ["a", "ab"]


def test_strings_that_are_all_null_keep_their_order():
    codec, columns = KeyCodec((Key("k"),), (pa.string(),)), [pa.nulls(40_000, pa.string())]
    assert coded_order(codec, columns).tolist() == list(range(40_000))
    assert not coded_search(codec, columns, RangePartitioner([b"a"]))[0].any()
