import pytest

import partitioners as P


@pytest.fixture(scope="module")
def placed(spark):
    """Uneven and empty partitions, each in descending order."""
    rows = spark.range(0, 500, 1, 3).where("id % 5 != 1 AND (id % 5 != 3 OR id < 40)").selectExpr("id", "id % 7 AS k")
    return P.link_sort(rows, P.Key("id", descending=True), partitioning=P.Modulus(5, "id"))


@pytest.mark.parametrize(("name", "keys"), [("ordered", ()), ("round_robin", ()), ("sort_merge", ("k",))])
def test_the_one_partition_has_the_collectors_order(placed, name, keys):
    gathered = getattr(P, f"gather_{name}")(placed, *keys)
    assert gathered.schema == placed.schema
    assert gathered.rdd.glom().collect() == [list(getattr(P, f"collect_{name}")(placed, *keys))]


def test_auto_keeps_every_row(placed):
    [rows] = P.gather_auto(placed).rdd.glom().collect()
    assert sorted(rows) == sorted(placed.collect())


def test_later_steps_go_by_the_gathered_order(placed):
    gathered = P.gather_ordered(placed)
    numbered = P.row_number(gathered, "n").collect()
    assert [(row.n, row.id) for row in numbered] == list(enumerate((row.id for row in placed.collect()), 1))
    first = P.link_sort(gathered, "k", unique=True).collect()
    assert [row.id for row in first] == [490, 470, 485, 465, 480, 495, 475]


def test_an_rdd_is_refused(placed):
    with pytest.raises(P.UsageError, match=r"use P\.collect_"):
        P.gather_ordered(placed.rdd)
