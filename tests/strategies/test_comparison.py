import pytest

import partitioners as P


def test_strategies_side_by_side(spark):
    frame = spark.range(0, 1200, 1, 2).selectExpr("id", "id % 2 AS `<b>`")
    strategies = P.Modulus(4, "<b>"), P.Modulus(4, "id"), P.Modulus(6, "id")
    comparison = P.compare_balance(frame, *strategies)
    assert [each.partition_rows for each in comparison.balances] == [(600, 600, 0, 0), (300,) * 4, (200,) * 6]
    printed = str(comparison).splitlines()
    assert printed[0].split() == ["1.", "modulus(<b>)", "2.", "modulus(id)", "3.", "modulus(id)"]
    assert "1. modulus(<b>): largest 2.00 times the mean, 2 of 4 partitions empty." in printed
    html = comparison._repr_html_()
    assert html.count("<table") == 3
    assert "modulus(&lt;b&gt;)" in html and "modulus(<b>)" not in html


def test_it_needs_a_strategy(spark):
    with pytest.raises(P.UsageError, match="needs strategies"):
        P.compare_balance(spark.range(1))
