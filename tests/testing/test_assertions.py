from dataclasses import dataclass
from operator import itemgetter

import pytest

import partitioners as P
from partitioners.testing import assert_balanced, assert_keys_together, assert_same_rows, assert_sorted

NAN = float("nan")


@pytest.fixture(params=["frame", "rdd"])
def placed(request, spark):
    """Makes data with a column `key`, from the keys of each partition."""

    def make(*partitions):
        rows = spark.sparkContext.parallelize(partitions, len(partitions)).flatMap(lambda keys: keys)
        if request.param == "rdd":
            return rows.map(lambda key: {"key": key})
        return spark.createDataFrame(rows.map(lambda key: (key,)), "key double")

    return make


def test_sorted(placed):
    assert_sorted(placed([None, 0.0, -0.0], [], [1.0, NAN, NAN]), "key")
    assert_sorted(placed([2.0, 1.0], [None]), P.Key("key", descending=True))
    with pytest.raises(AssertionError, match=r"nan \(partition 0, row 0\) comes before 1.0 \(partition 0, row 1\)"):
        assert_sorted(placed([NAN, 1.0]), "key", within_partitions=True)


def test_order_is_checked_across_an_empty_partition(placed):
    data = placed([1.0, 3.0], [], [2.0])
    assert_sorted(data, "key", within_partitions=True)
    with pytest.raises(AssertionError, match=r"3.0 \(partition 0, row 1\) comes before 2.0 \(partition 2, row 0\)"):
        assert_sorted(data, "key")


def test_keys_together(placed):
    assert_keys_together(placed([1.0, None, 1.0, None], [2.0, NAN]), "key")
    for one, other in ((None, None), (NAN, NAN), (0.0, -0.0)):
        with pytest.raises(AssertionError, match=r"apart: .*partition 0, row 1.*partition 1, row 0"):
            assert_keys_together(placed([5.0, one], [other]), "key")


def test_balanced(placed):
    assert_balanced(placed([1.0, 1.0], [1.0]), within=1, partitions=2)
    skewed = placed([1.0] * 10, [1.0] * 20, [])
    assert_balanced(skewed, within=2)
    with pytest.raises(AssertionError, match=r"partition 1 has 2.00 times the mean, and 1.2 is allowed.\n0 #+ +10\n"):
        assert_balanced(skewed)
    with pytest.raises(AssertionError, match="should be 8 partitions, not 1"):
        assert_balanced(placed([1.0]), partitions=8)


def test_on_the_results_of_real_steps(spark):
    frame = spark.range(0, 400, 1, 3).selectExpr("id * 37 % 400 AS id", "id % 10 AS digit")
    ordered = P.sort(frame, "digit", "id", partitions=4)
    assert_sorted(ordered, "digit", "id")
    assert_sorted(frame.orderBy("id"), "id")
    assert_same_rows(ordered, frame)
    assert_keys_together(P.Hash(4, "digit")(frame), "digit")
    with pytest.raises(AssertionError, match="apart"):
        assert_keys_together(P.RoundRobin(3)(frame), "digit")
    assert_sorted(spark.sparkContext.parallelize([(1, "b"), (2, "a")], 2), itemgetter(0))


def test_a_collation_has_its_own_order(spark):
    frame = spark.sql("SELECT explode(array('a', 'B', 'c')) AS plain")
    assert_sorted(frame.selectExpr("plain COLLATE UTF8_LCASE AS key"), "key")
    with pytest.raises(AssertionError):
        assert_sorted(frame, "plain")


def test_same_rows_counts_repeats():
    with pytest.raises(AssertionError, match=r"Missing rows: 1, such as\n  1 x 'b'\nExtra rows: 1, such as\n  1 x 'a'"):
        assert_same_rows(["a", "a", "b"], ["a", "b", "b"])


def test_same_rows_with_maps_arrays_and_nan(spark):
    frame = spark.sql("SELECT map('a', 1, 'b', 2) AS m, array(double('nan'), null) AS a, X'01' AS b")
    assert_same_rows(frame, [({"b": 2, "a": 1}, [NAN, None], b"\1")])
    with pytest.raises(AssertionError, match="rows differ"):
        assert_same_rows(frame, [({"b": 2, "a": 1}, [None, NAN], b"\1")])


def test_same_rows_of_objects():
    @dataclass
    class Order:
        items: list

    assert_same_rows([Order([1]), Order([2])], [Order([2]), Order([1])])
    with pytest.raises(AssertionError):
        assert_same_rows([Order([1])], [Order([2])])


def test_same_rows_compares_types(spark):
    with pytest.raises(AssertionError, match="The columns are id int, but should be id bigint"):
        assert_same_rows(spark.sql("SELECT 0 AS id"), spark.range(1))
