import pickle
from bisect import bisect_left

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import partitioners as P
from partitioners.order.keys import as_keys
from tests.support import key_lists, random_keys

TWENTY = "AAD ABA ABM ABZ ACD ACF ADA AFA AMA BAA BBA BCA BDA BMA BZA CAA CBA CCA CCM".split()  # noqa: SIM905
KNOWN = {b"AAA": 0, b"ACA": 4, b"ACD": 4, b"ACF": 5, b"ACZ": 6, b"CCZ": 19}


def test_a_map_of_twenty_partitions():
    partitioner = P.RangePartitioner(TWENTY)
    assert partitioner.num_partitions == 20
    assert {key: partitioner(key) for key in KNOWN} == KNOWN
    assert partitioner(list(KNOWN) * 50).tolist() == list(KNOWN.values()) * 50
    assert partitioner(np.array(list(KNOWN))).tolist() == list(KNOWN.values())
    leaf = partitioner.leaf_of(b"AC")
    assert partitioner.leaf_starts[leaf : leaf + 2] == [4, 6]


@settings(max_examples=400)
@given(key_lists(), st.data())
def test_agrees_with_binary_search(keys, data):
    boundaries = sorted(data.draw(st.lists(st.sampled_from(keys) if keys else st.binary(), max_size=40)))
    keys = keys + [key[:-1] for key in boundaries] + [key + b"\0" for key in boundaries] + [b"", b"\xff" * 9]
    partitioner = P.RangePartitioner(boundaries)
    expected = [bisect_left(boundaries, key) for key in keys]
    assert [partitioner(key) for key in keys] == expected
    partitions, equal = partitioner.search(as_keys(keys))
    assert partitions.tolist() == expected
    assert sorted(equal.tolist()) == [row for row, key in enumerate(keys) if key in boundaries]


@pytest.mark.parametrize("shared", [0, 7])
def test_more_partitions_than_leaves(shared):
    keys = random_keys(150_000)
    keys[:, :shared] = 65
    listed = [key.tobytes() for key in keys]
    boundaries = sorted(listed[:70_000])
    assert P.RangePartitioner(boundaries)(keys).tolist() == [bisect_left(boundaries, key) for key in listed]


def test_is_a_value():
    partitioner = P.RangePartitioner([b"AB", b"ACD"])
    assert partitioner("ACD") == partitioner(bytearray(b"ACD")) == 1
    assert {pickle.loads(pickle.dumps(partitioner))} == {partitioner} != {P.RangePartitioner([b"AB"])}


def test_refuses_boundaries_out_of_order():
    with pytest.raises(P.UsageError, match="Sort them"):
        P.RangePartitioner([b"b", b"a"])


@pytest.mark.parametrize("key", [7, None, (b"a", b"b"), [1, 2], np.arange(3)])
def test_refuses_what_is_not_bytes(key):
    with pytest.raises(P.UsageError, match="bytes"):
        P.RangePartitioner([b"a"])(key)


def test_partitions_an_rdd(spark):
    partitioner = P.RangePartitioner(TWENTY)
    placed = spark.sparkContext.parallelize(KNOWN.items()).partitionBy(partitioner.num_partitions, partitioner)
    found = {key: index for index, pairs in enumerate(placed.glom().collect()) for key, _ in pairs}
    assert found == KNOWN
