"""The page that `--report` writes: one file, with no script and nothing to fetch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from partitioners.report.bars import html_bar, largest_over_mean
from partitioners.report.charts import partition_chart, phase_chart
from partitioners.report.html import as_text, html_page, html_table
from partitioners.units import RATE_NAMES, format_size

MOST_TABLE_ROWS = 1000


def render_page(result: Mapping[str, Any]) -> str:
    """`result` is a job's, as `--json` prints it. What it lacks is left off the page."""
    title = f"tera {as_text(result.get('job', ''))}"
    parts = (_heading, _compaction, _phases, _rates, _partitions, _heaviest_keys, _partition_table)
    body = "\n".join(piece for part in parts for piece in part(result))
    return html_page(title, body)


def _picture(title: str, svg: str, caption: str = "") -> str:
    return f'<h2>{title}</h2>\n<p>{caption}</p>\n<div role="img" aria-label="{title}">{svg}</div>'


def _heading(result: Mapping[str, Any]) -> Iterator[str]:
    for name, title in (("strategy", "By"), ("output", "Output")):
        if name in result:
            yield f'<p>{title}: <code id="{name}">{as_text(result[name])}</code></p>'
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
        yield f'<p class="fault">{as_text(fault)}</p>'


def _compaction(result: Mapping[str, Any]) -> Iterator[str]:
    if "files_before" not in result:
        return
    order = f"{'clustered' if result['cluster'] else 'sorted'} by <code>{as_text(', '.join(result['keys']))}</code>"
    yield (
        f"<h2>{'Plan' if result['plan'] else 'Files'}</h2><p>{'Would rewrite' if result['plan'] else 'Rewrote'} "
        f"{result['rewritten_files']:,} files ({format_size(result['rewritten_bytes'])}) in "
        f"{result['rewritten_partitions']:,} of {result['table_partitions']:,} partitions, {order}.</p>"
    )
    times = ("before", "after")
    rows = [["Files", *(f"{result[f'files_{when}']:,}" for when in times)]]
    rows += [["Size", *(format_size(result[f"bytes_{when}"]) for when in times)]]
    for column, share in result["point_query_share"].items():
        cells = (f"{100 * share[when]:.3g}%{html_bar(share[when])}" for when in times)
        rows += [[f"Files read for one <code>{as_text(column)}</code>", *cells]]
    yield html_table("compaction", ["", "Before", "After, estimated" if result["plan"] else "After"], rows)
    if left := result["left_partitions"]:
        yield f'<p class="fault">Left, as another writer kept changing them: {as_text(", ".join(left))}</p>'


def _phases(result: Mapping[str, Any]) -> Iterator[str]:
    for name, title in (("phases", "Time per phase"), ("sort_phases", "Time within the last sort")):
        if result.get(name):
            yield _picture(title, phase_chart(result[name]))


def _rates(result: Mapping[str, Any]) -> Iterator[str]:
    if rates := result.get("rates"):
        rows = [
            [as_text(phase), *(f"{rate[name]:,.2f}" for name in RATE_NAMES.values())] for phase, rate in rates.items()
        ]
        yield "<h2>Rates</h2>" + html_table("rates", ["Phase", *RATE_NAMES], rows)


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
    rows = ([f"<code>{as_text(key)}</code>", f"{100 * share:.3g}%", html_bar(share)] for key, share in shares)
    yield html_table("keys", ["Key", "Share of rows", ""], rows)


def _partition_table(result: Mapping[str, Any]) -> Iterator[str]:
    if not (rows := result.get("partition_rows")):
        return
    spellings = {"rows": "{:,}", "bytes": "{:,}", "seconds": "{:,.3f}"}
    columns = {name: values for name in spellings if (values := result.get(f"partition_{name}"))}
    shown = sorted(sorted(range(len(rows)), key=rows.__getitem__, reverse=True)[:MOST_TABLE_ROWS])
    cells = ([f"{index:,}", *(spellings[name].format(columns[name][index]) for name in columns)] for index in shown)
    title = "Every partition" if len(shown) == len(rows) else f"The {len(shown):,} largest partitions"
    table = html_table("partitions", ["Partition", *map(str.title, columns)], cells)
    yield f"<details><summary>{title}</summary>{table}</details>"
