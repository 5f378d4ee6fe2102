import pytest

import partitioners as P
from tests.strategies.support import sizes

ROWS = [("a", id) for id in range(70)] + [(None, 70), (None, 71), ("b", 72)]


def test_balance_counts_partitions_and_keys(form):
    found = P.balance(P.Modulus(3, "id")(form.of("w string, id int", [("a", 0), ("a", 1), (None, 3), ("a", 6)])), "w")
    assert (found.partition_rows, found.empty_partitions, found.largest_over_mean) == ((3, 1, 0), (2,), 2.25)
    assert [(key.values, key.rows) for key in found.heaviest_keys] == [(("a",), 3), ((None,), 1)]
    assert "2.25 times the mean" in str(found)


@pytest.mark.parametrize(
    "strategy", [P.Hash(4, "w"), P.Range(4, "id"), P.Modulus(4, "id"), P.RoundRobin(4), P.Entire(4)], ids=str
)
def test_the_prediction_for_small_data_is_exact(form, strategy):
    data = form.of("w string, id int", ROWS[:30], ROWS[30:])
    assert list(P.predict_balance(data, strategy).partition_rows) == sizes(strategy(data), 4)


def test_few_values_and_a_heavy_one_are_warned_of(form):
    data = form.of("w string, id int", ROWS)
    few, heavy = P.predict_balance(data, P.Hash(4, "w")).warnings
    assert "only about 3 values for 4 partitions" in few and "'a' of w has 96% of the rows" in heavy
    assert P.predict_balance(data, P.Modulus(4, "id")).warnings == ()


def test_a_sample_predicts_large_data(frames):
    frame = frames.numbers(400_000).selectExpr("IF(id % 4 = 0, 0, id) AS id")
    strategy = P.Hash(8, "id")
    found = P.predict_balance(frame, strategy)
    assert found.rows == 400_000
    assert found.partition_rows == pytest.approx(P.balance(strategy(frame)).partition_rows, rel=0.05)
    assert [(key.values, key.rows) for key in found.heaviest_keys] == [((0,), pytest.approx(100_000, rel=0.05))]


def test_keys_stay_text_in_a_notebook():
    from partitioners.report.balance import HeavyKey

    page = P.Balance((2, 0), ("<k>",), (HeavyKey(("<script>",), 2),))._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<k>" not in page
