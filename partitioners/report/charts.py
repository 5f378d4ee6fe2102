"""The page's charts, as SVG to put inside HTML. No text of the user's reaches them."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from partitioners.errors import UsageError
from partitioners.report.bars import BAR_COLOUR, to_bars

try:
    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator
except ModuleNotFoundError as error:
    raise UsageError(
        "--report needs Matplotlib, which comes with this package's `report` extra. Run: pip install matplotlib. "
        "For a driver on YARN, pack it too: scripts/pack --with matplotlib."
    ) from error

MOST_STEPS = 400  # two pixels each
_WIDTH_INCHES = 9
_PALE_COLOUR, _MEAN_COLOUR = "#a9c6e6", "#b4432f"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "partitioners",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def _drawing(height_inches: float, svg: io.StringIO) -> Iterator[Any]:
    # "default" sets the user's matplotlibrc aside.
    with style.context(["default", _STYLE]):
        figure = Figure((_WIDTH_INCHES, height_inches), layout="constrained")
        yield figure.subplots()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


def _inline(svg: io.StringIO) -> str:
    # Each chart numbers its groups from 1, and a page may have an id only once.
    return re.sub(r'<g id="[^"]*"', "<g", "<svg" + svg.getvalue().partition("<svg")[2])


def phase_chart(seconds: Mapping[str, float]) -> str:
    svg, total = io.StringIO(), sum(seconds.values()) or 1
    with _drawing(0.6 + 0.35 * len(seconds), svg) as axes:
        bars = axes.barh(list(seconds), list(seconds.values()), color=BAR_COLOUR)
        axes.bar_label(bars, [f"{each:,.2f} s ({each / total:.0%})" for each in seconds.values()], padding=4)
        axes.invert_yaxis()
        axes.set(xlabel="seconds", xlim=(0, 1.25 * (max(seconds.values()) or 1)))
    return _inline(svg)


def partition_chart(values: Sequence[float], unit: str) -> str:
    """A bar a partition. Past `MOST_STEPS`, a step shows the largest and smallest of some neighbours."""
    svg, bars = io.StringIO(), to_bars(values, MOST_STEPS)
    with _drawing(2.7, svg) as axes:
        edges = [bar.first - 0.5 for bar in bars] + [len(values) - 0.5]
        if len(bars) < len(values):
            largest, smallest = [bar.largest for bar in bars], [bar.smallest for bar in bars]
            axes.stairs(largest, edges, fill=True, color=_PALE_COLOUR, label="largest of neighbours")
            axes.stairs(smallest, edges, fill=True, color=BAR_COLOUR, label="smallest of neighbours")
        elif len(values) > 100:
            axes.stairs(values, edges, fill=True, color=BAR_COLOUR)
        else:
            axes.bar(range(len(values)), values, color=BAR_COLOUR)
        axes.axhline(sum(values) / len(values), color=_MEAN_COLOUR, linestyle="--", linewidth=1, label="mean")
        margin = len(values) / 200
        axes.set(xlabel="partition", ylabel=unit, xlim=(edges[0] - margin, edges[-1] + margin))
        axes.set_ylim(0, 1.05 * (max(values) or 1))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        if isinstance(values[0], int):
            axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.yaxis.set_major_formatter(EngFormatter())
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
    return _inline(svg)
