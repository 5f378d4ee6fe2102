import math
from functools import cmp_to_key
from operator import itemgetter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import partitioners as P
from partitioners.strategies.rdds import batches, value_order
from partitioners.strategies.rdds.value_order import Boundaries, sorted_rows

KINDS = [
    st.integers(-3, 3),
    st.integers(),
    st.floats(),
    st.floats(-2, 2) | st.integers(-2, 2),
    st.text("aAbé1\0\1", max_size=3),
    st.binary(max_size=2),
    st.dates(),
    st.tuples(st.none() | st.integers(0, 1), st.floats()),
]


def compare(left, right):
    """The order of Spark SQL, spelt out."""
    if left is None or right is None:
        return (left is not None) - (right is not None)
    if isinstance(left, tuple):
        return next(filter(None, map(compare, left, right, strict=False)), 0)
    nans = [isinstance(value, float) and math.isnan(value) for value in (left, right)]
    return nans[0] - nans[1] if any(nans) else (left > right) - (left < right)


def compare_rows(keys, left, right):
    for key in keys:
        values = [key.column(left), key.column(right)]
        if isinstance(values[0], str) and isinstance(values[1], str):
            values = [value if key.case_sensitive else value.lower() for value in values]
            values = [value.encode("cp037" if key.ebcdic else "utf-8") for value in values]
        flipped = not key.nulls_first if None in values else key.descending
        if sign := compare(*values):
            return -sign if flipped else sign
    return 0


@st.composite
def tables(draw):
    kinds = draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=2))
    keys = tuple(P.Key(itemgetter(index), *draw(st.tuples(*[st.booleans()] * 4))) for index in range(len(kinds)))
    row = st.tuples(*(st.none() | kind if draw(st.booleans()) else kind for kind in kinds))
    return keys, [(*values, place) for place, values in enumerate(draw(st.lists(row, min_size=1, max_size=60)))]


@pytest.fixture(params=[1, 10**9], ids=["as bytes", "in Python"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(value_order, "_FEW_ROWS", request.param)


@given(tables(), st.sampled_from([100, 10**6]))
def test_a_partition_sorts_stably_in_memory_and_from_spills(either_way, table, run_nbytes):
    keys, rows = table
    expected = sorted(rows, key=cmp_to_key(lambda left, right: compare_rows(keys, left, right)))
    assert [row[-1] for row in sorted_rows(keys, rows, run_nbytes)] == [row[-1] for row in expected]


@given(tables())
def test_a_row_goes_past_the_boundaries_below_it(either_way, table):
    keys, rows = table
    cuts = list(sorted_rows(keys, rows[::3]))
    boundaries = Boundaries(keys, [list(map(key.column, cuts)) for key in keys])
    found = boundaries.partitions_of([list(map(key.column, rows)) for key in keys])
    assert list(found) == [sum(compare_rows(keys, cut, row) < 0 for cut in cuts) for row in rows]


def test_values_with_no_order_are_refused():
    with pytest.raises(P.DataError, match="have no order"):
        list(sorted_rows([P.Key(itemgetter(0))], [(1,), ("a",)]))


def test_batches_follow_the_size_of_rows():
    rows = [*range(5), *(bytes([index]) * 100_000 for index in range(100))]
    cut = list(batches.cut(rows, 2_000_000))
    assert [row for batch in cut for row in batch] == rows
    assert max(map(len, cut)) < 40
