from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners.order.kernels import compare_neighbours, group_by_partition, stable_order
from partitioners.order.keys import FixedKeys, VariableKeys
from tests.support import key_lists


def both_layouts(keys, width):
    cut = [key[-width:].ljust(width, b"\0") for key in keys]
    return VariableKeys.from_list(keys), FixedKeys(np.frombuffer(b"".join(cut), np.uint8).reshape(-1, width))


@settings(max_examples=400)
@given(key_lists(), st.integers(1, 24))
def test_order_is_that_of_a_stable_sort(keys, width):
    for array in both_layouts(keys, width):
        assert stable_order(array).tolist() == sorted(range(len(keys)), key=array.__getitem__)


@settings(max_examples=200)
@given(key_lists(), st.integers(1, 24))
def test_neighbours_compare_as_bytes_do(keys, width):
    for array in both_layouts(keys, width):
        for order in (None, stable_order(array)):
            listed = list(array) if order is None else [array[row] for row in order]
            assert compare_neighbours(array, order).tolist() == [(b > a) - (b < a) for a, b in pairwise(listed)]


def test_one_huge_key_among_many_short_ones():
    keys = [b"a"] * 50_000 + [b"a" + bytes(2_000_000)] + [b"a"] * 50_000
    assert stable_order(VariableKeys.from_list(keys))[-1] == 50_000


@pytest.mark.parametrize("count", [1, 256, 257, 65_536, 65_537, 200_000])
def test_grouping_keeps_row_order(count):
    partitions = np.append(np.random.default_rng(count).integers(0, count, 5000), count - 1).astype(np.int32)
    order, counts = group_by_partition(partitions, count)
    assert order.tolist() == sorted(range(len(partitions)), key=partitions.__getitem__)
    assert np.array_equal(np.repeat(np.arange(count), counts), partitions[order])


@pytest.mark.parametrize("values", [[b""], [b"", b"\0", b"\0\0"], [b"a", b"a\0", b""]])
def test_many_keys_that_end_alike_never_become_python_objects(values):
    class Unlisted(VariableKeys):
        __getitem__ = None

    listed = values[::-1] * 100
    keys = VariableKeys.from_list(listed)
    order = stable_order(Unlisted(keys.data, keys.starts, keys.sizes))
    assert order.tolist() == sorted(range(len(listed)), key=listed.__getitem__)
