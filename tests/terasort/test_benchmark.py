import json
import os

import pytest

from partitioners import DataError, UsageError
from partitioners.terasort import benchmark
from tests.support import local


def run_of(rows, sort_seconds):
    return benchmark.Run(rows, {"generate": 1, "sort": sort_seconds, "validate": 1}, {"phases": {}}, {"valid": True})


def test_runs_validate_and_leave_nothing(session, tmp_path):
    with benchmark.phase_runs(session, local(tmp_path), "teragen", 2) as run:
        result = benchmark.figures([run(100_000), run(100_000)], 2)
    assert (result["valid"], result["rows"], len(result["checks"]), os.listdir(tmp_path)) == (True, 100_000, 3, [])
    assert len(result["rates"]["sort"]["runs"]) == 2


def test_rates_are_of_the_median():
    rates = benchmark.figures([run_of(10**7, seconds) for seconds in (9, 10, 14)], cores=4)["rates"]
    expected = {"spread": 0.5, "mb_per_second": 100, "mb_per_second_per_core": 25, "gb_per_minute": 6}
    assert expected.items() <= rates["sort"].items()
    assert rates["total"]["tb_per_hour"] == 0.3


@pytest.mark.parametrize("cost", [lambda rows: 2 + rows / 3e6, lambda rows: 1 + (rows / 1e7) ** 1.5])
def test_finds_a_size_near_the_limit_that_really_ran(cost):
    found = benchmark.largest_within(lambda rows: run_of(rows, cost(rows)), 10**10, 60)
    assert 45 <= found.seconds["sort"] <= 60


def test_the_search_stops_at_the_given_size_or_says_that_nothing_fits():
    assert benchmark.largest_within(lambda rows: run_of(rows, 1), 5 * 10**6, 60).rows == 5 * 10**6
    with pytest.raises(UsageError, match="No sort ended"):
        benchmark.largest_within(lambda rows: run_of(rows, 61), 10**8, 60)


def test_compares_with_an_earlier_result(tmp_path):
    earlier = tmp_path / "earlier.json"
    earlier.write_text(json.dumps(benchmark.figures([run_of(10**7, 10)], 2) | {"rows": 10**7}))
    slowdowns = benchmark.slowdowns(
        benchmark.figures([run_of(10**7, 12.5)], 2), benchmark.read_baseline(local(earlier), 10**7)
    )
    assert (slowdowns["sort"], slowdowns["generate"]) == (0.25, 0)
    with pytest.raises(UsageError, match="one size"):
        benchmark.read_baseline(local(earlier), 5)
    earlier.write_text("[]")
    with pytest.raises(DataError, match="not a benchmark's result"):
        benchmark.read_baseline(local(earlier), 5)
