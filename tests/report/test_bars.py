from hypothesis import given
from hypothesis import strategies as st

from partitioners.report.bars import MOST_BARS, html_bars, text_bars, to_bars


def test_one_chart():
    assert text_bars({"": [1000, 500, 1, 0]}).splitlines() == [
        f"0 {'#' * 50} 1,000",
        f"1 {'#' * 25:<50}   500",
        f"2 {'#':<50}     1",
        f"3 {'':<50}     0",
    ]


def test_charts_side_by_side_share_a_scale():
    title, first, second = text_bars({"even": [10, 10], "skewed": [20]}).splitlines()
    assert title.split() == ["even", "skewed"]
    assert [len(word) for word in first.split() if "#" in word] == [16, 32]
    assert second.split() == ["1", "#" * 16, "10"]


def test_many_charts_wrap():
    lines = text_bars({f"chart {index}": [5, 7] for index in range(7)}).splitlines()
    assert max(map(len, lines)) <= 80
    assert sum(line.count("chart") for line in lines) == 7


def test_one_heavy_partition_shows_among_thousands():
    rows = [10] * 5000
    rows[3333] = 9000
    lines = text_bars({"": rows}).splitlines()
    assert len(lines) == MOST_BARS
    assert [line.split()[0] for line in lines if "#" * 50 in line] == ["3135-3343"]


@given(st.lists(st.integers(0, 2**40), max_size=200), st.integers(1, 30))
def test_bars_cover_every_partition_once(rows, most):
    bars = to_bars(rows, most)
    assert [index for bar in bars for index in range(bar.first, bar.last + 1)] == list(range(len(rows)))
    assert max((bar.largest for bar in bars), default=None) == max(rows, default=None)
    assert len(bars) <= most
    assert len(text_bars({"": rows}).splitlines()) == len(to_bars(rows))


def test_titles_stay_text():
    assert "&lt;script&gt;" in html_bars({"<script>": [1]})
    assert text_bars({"\x1b[2J": [1]}).startswith(r"\x1b[2J")
