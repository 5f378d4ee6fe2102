"""Rows per partition as bars, for a terminal and for a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise, zip_longest

MOST_BARS = 24
_LINE_WIDTH = 80
_GAP = "   "
_MOST_ABREAST = 3
BAR_COLOUR = "#3b78b8"


@dataclass(frozen=True)
class Bar:
    """Neighbouring partitions. It is as long as the largest of them, since a mean would hide skew."""

    first: int
    last: int
    smallest: float
    largest: float

    @property
    def label(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}-{self.last}"

    @property
    def amount(self) -> str:
        return f"{self.largest:,}" if self.smallest == self.largest else f"{self.smallest:,} to {self.largest:,}"


def to_bars(values: Sequence[float], most: int = MOST_BARS) -> list[Bar]:
    edges = [*range(0, len(values), -(-len(values) // most) or 1), len(values)]
    return [Bar(start, end - 1, min(values[start:end]), max(values[start:end])) for start, end in pairwise(edges)]


def largest_over_mean(values: Sequence[float]) -> float:
    return max(values) * len(values) / sum(values) if any(values) else 1.0


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey and a page would hide."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _top(charts: Mapping[str, Sequence[int]]) -> int:
    return max((max(rows, default=0) for rows in charts.values()), default=0) or 1


def text_bars(charts: Mapping[str, Sequence[int]]) -> str:
    """A chart for each title and its rows per partition, side by side on one scale. An empty title takes no line."""
    bars = {printable(title): to_bars(rows) for title, rows in charts.items()}
    every = [bar for some in bars.values() for bar in some]
    label_width = max((len(bar.label) for bar in every), default=0)
    amount_width = max((len(bar.amount) for bar in every), default=0)
    room = _LINE_WIDTH // min(len(bars) or 1, _MOST_ABREAST) - len(_GAP) - label_width - amount_width - 2
    length, top = min(max(room, 10), 50), _top(charts)
    columns = []
    for title, some in bars.items():
        lines = [title] if any(bars) else []
        for bar in some:
            # Rounding up keeps a partition with one row apart from an empty one.
            drawn = "#" * int(-(-bar.largest * length // top))
            lines.append(f"{bar.label:>{label_width}} {drawn:<{length}} {bar.amount:>{amount_width}}")
        columns.append(lines)
    return "\n\n".join(_abreast(columns[at : at + _MOST_ABREAST]) for at in range(0, len(columns), _MOST_ABREAST))


def _abreast(columns: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, lines), default=0) for lines in columns]
    return "\n".join(
        _GAP.join(map(str.ljust, cells, widths, strict=False)).rstrip() for cells in zip_longest(*columns, fillvalue="")
    )


def html_bar(share: float) -> str:
    least = "min-width:1px;" if share else ""
    return f'<div style="width:{share:.2%};{least}height:.9em;background:{BAR_COLOUR}"></div>'


def html_bars(charts: Mapping[str, Sequence[int]]) -> str:
    """The same charts as HTML with no script or style sheet, which notebooks strip."""
    top, cell = _top(charts), "padding:1px 6px;text-align:right;white-space:nowrap"
    tables = []
    for title, rows in charts.items():
        lines = "".join(
            f'<tr><td style="{cell}">{bar.label}</td>'
            f'<td style="padding:1px 0;width:12em;min-width:12em">{html_bar(bar.largest / top)}</td>'
            f'<td style="{cell}">{bar.amount}</td></tr>'
            for bar in to_bars(rows)
        )
        heading = f"<b>{escape(printable(title))}</b>"
        tables.append(f'<div>{heading}<table style="border-collapse:collapse">{lines}</table></div>')
    # These classes keep Jupyter from setting the text between two dollar signs as mathematics.
    style = "display:flex;flex-wrap:wrap;gap:2em;align-items:flex-start"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(tables)}</div>'
