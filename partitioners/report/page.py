"""The page that `--report` writes: one file, with no script and nothing to fetch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from partitioners.report.bars import html_bar, largest_over_mean, printable
from partitioners.report.charts import partition_chart, phase_chart
from partitioners.units import RATE_NAMES, format_size

MOST_TABLE_ROWS = 1000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2733; background: #fff; max-width: 58rem; margin: 2rem auto;
       padding: 0 1rem }
h1 { margin-bottom: 0 }
h2 { font-size: 1.1rem; margin: 2rem 0 .25rem }
p { margin: .25rem 0 }
svg { width: 100%; height: auto }
code { white-space: pre-wrap; overflow-wrap: anywhere }
dl { display: flex; flex-wrap: wrap; gap: .75rem 2.5rem; margin: 1.5rem 0 }
dt { color: #566373; font-size: .85rem }
dd { margin: 0; font-size: 1.35rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .75rem; border-bottom: 1px solid #dde3ea; text-align: right }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
td:has(div) { width: 40% }
#keys { width: 100% }
.fault { color: #a32b17; overflow-wrap: anywhere }
details { margin-top: 2rem }
"""


def render_page(result: Mapping[str, Any]) -> str:
    """`result` is a job's, as `--json` prints it. What it lacks is left off the page."""
    title = f"tera {_text(result.get('job', ''))}"
    parts = (_heading, _phases, _rates, _partitions, _heaviest_keys, _partition_table)
    body = "\n".join(piece for part in parts for piece in part(result))
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{title}</h1>\n{body}\n</body>\n</html>\n"
    )


def _text(value: object) -> str:
    return escape(printable(str(value)))


def _table(name: str, titles: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{title}</th>" for title in titles)
    body = "\n".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<table id="{name}"><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table>'


def _picture(title: str, svg: str, caption: str = "") -> str:
    return f'<h2>{title}</h2>\n<p>{caption}</p>\n<div role="img" aria-label="{title}">{svg}</div>'


def _heading(result: Mapping[str, Any]) -> Iterator[str]:
    for name, title in (("strategy", "By"), ("output", "Output")):
        if name in result:
            yield f'<p>{title}: <code id="{name}">{_text(result[name])}</code></p>'
    rows = result.get("partition_rows")
    figures = {
        "Rows": "rows" in result and f"{result['rows']:,}",
        "Size": "bytes" in result and format_size(result["bytes"]),
        "Time": "seconds" in result and f"{result['seconds']:,.1f} s",
        "Partitions": rows and f"{len(rows):,}",
        "Largest over mean": rows and any(rows) and f"{largest_over_mean(rows):,.2f}",
        "Empty partitions": rows and 0 in rows and f"{rows.count(0):,}",
        "Spilled partitions": result.get("spilled_partitions") and f"{result['spilled_partitions']:,}",
        "Validation": "valid" in result and ("valid" if result["valid"] else "NOT VALID"),
    }
    shown = (f"<div><dt>{name}</dt><dd>{figure}</dd></div>" for name, figure in figures.items() if figure)
    yield f"<dl>{''.join(shown)}</dl>"
    for fault in (*result.get("faults", ()), *result.get("warnings", ())):
        yield f'<p class="fault">{_text(fault)}</p>'


def _phases(result: Mapping[str, Any]) -> Iterator[str]:
    for name, title in (("phases", "Time per phase"), ("sort_phases", "Time within the last sort")):
        if result.get(name):
            yield _picture(title, phase_chart(result[name]))


def _rates(result: Mapping[str, Any]) -> Iterator[str]:
    if rates := result.get("rates"):
        rows = [
            [_text(phase), *(f"{rate[name]:,.2f}" for name in RATE_NAMES.values())] for phase, rate in rates.items()
        ]
        yield "<h2>Rates</h2>" + _table("rates", ["Phase", *RATE_NAMES], rows)


def _partitions(result: Mapping[str, Any]) -> Iterator[str]:
    if rows := result.get("partition_rows"):
        caption = f"Partition {_peak(rows):,} has the most, {max(rows):,}. The fewest is {min(rows):,}."
        yield _picture("Rows per partition", partition_chart(rows, "rows"), caption if any(rows) else "No rows.")
    if seconds := result.get("partition_seconds"):
        caption = f"Partition {_peak(seconds):,} took the longest, {max(seconds):,.2f} s."
        yield _picture("Time per partition", partition_chart(list(map(float, seconds)), "seconds"), caption)


def _peak(values: Sequence[float]) -> int:
    return values.index(max(values))


def _heaviest_keys(result: Mapping[str, Any]) -> Iterator[str]:
    if "heaviest_keys" not in result:
        return
    yield "<h2>Heaviest keys</h2>"
    keys, sampled = result["heaviest_keys"], result.get("sampled_keys")
    if not keys:
        yield "<p>No sample was taken.</p>" if sampled == 0 else "<p>No key was seen to repeat.</p>"
        return
    if sampled:
        yield f"<p>Estimated from a sample of {sampled:,} keys.</p>"
    # A sort estimates a key's share, and a repartition counts its rows.
    shares = ((key["key"], key["share"] if "share" in key else key["rows"] / result["rows"]) for key in keys)
    rows = ([f"<code>{_text(key)}</code>", f"{100 * share:.3g}%", html_bar(share)] for key, share in shares)
    yield _table("keys", ["Key", "Share of rows", ""], rows)


def _partition_table(result: Mapping[str, Any]) -> Iterator[str]:
    if not (rows := result.get("partition_rows")):
        return
    spellings = {"rows": "{:,}", "bytes": "{:,}", "seconds": "{:,.3f}"}
    columns = {name: values for name in spellings if (values := result.get(f"partition_{name}"))}
    shown = sorted(sorted(range(len(rows)), key=rows.__getitem__, reverse=True)[:MOST_TABLE_ROWS])
    cells = ([f"{index:,}", *(spellings[name].format(columns[name][index]) for name in columns)] for index in shown)
    title = "Every partition" if len(shown) == len(rows) else f"The {len(shown):,} largest partitions"
    table = _table("partitions", ["Partition", *map(str.title, columns)], cells)
    yield f"<details><summary>{title}</summary>{table}</details>"
