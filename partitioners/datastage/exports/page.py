"""The page that `tera datastage --report` writes: one file, with no script and nothing to fetch."""

from collections.abc import Iterator

from partitioners.datastage.exports.diagram import MOST_STAGES, diagram
from partitioners.datastage.exports.job import Job
from partitioners.datastage.exports.reading import Export
from partitioners.datastage.exports.summary import totals
from partitioners.report.html import as_text, html_page, html_table

_STYLE = """
body { max-width: 72rem }
h2 { font-size: 1.4rem; margin-top: 3rem; border-top: 1px solid #dde3ea; padding-top: 1.5rem }
h3 { font-size: 1.05rem; margin: 1.5rem 0 .25rem }
h2, li, .finding { overflow-wrap: anywhere }
table { display: block; overflow-x: auto; margin-top: .5rem }
th, td { text-align: left; vertical-align: top }
.finding { border-left: 4px solid #a32b17; background: #fdf3f1; padding: .4rem .9rem; margin: .6rem 0 }
.picture { overflow-x: auto; margin-top: 1rem }
svg { width: auto; font-size: 11.5px; text-anchor: middle }
svg text { fill: #566373 }
svg text:first-of-type { fill: #1d2733; font-weight: 600 }
.stage rect { fill: #e8f0f9; stroke: #3b78b8 }
.sequential rect { fill: #f1f2f4; stroke: #566373 }
.link { color: #7b8794 }
.link path { fill: none; stroke: currentColor; stroke-width: 1.5 }
.link polygon { fill: currentColor }
.reference path { stroke-dasharray: 5 3 }
.link.unknown { color: #9a6700 }
.link.faulty { color: #a32b17 }
svg .faulty text, svg .unknown text { fill: currentColor }
"""
_LEGEND = (
    "In the diagrams, grey stages run sequentially and dashed links are references. "
    "A red link has a finding, and an amber one is not understood."
)


def render_page(export: Export) -> str:
    jobs = list(export.values())
    rows = [
        [
            f'<a href="#job-{n}">{as_text(job.name)}</a>',
            *(f"{len(p):,}" for p in (job.links, job.findings, job.unknown)),
        ]
        for n, job in enumerate(jobs)
    ]
    parts = [f"<p>{totals(export)}</p>", f"<p>{_LEGEND}</p>"]
    parts += [html_table("jobs", ["Job", "Links", "Findings", "Not understood or not checked"], rows)] * (len(jobs) > 1)
    parts += _listing("Skipped", [f"{name}: a {kind} job" for name, kind in export.skipped.items()])
    parts += [part for number, job in enumerate(jobs) for part in _job(number, job)]
    return html_page("tera datastage", "\n".join(parts), _STYLE)


def _job(number: int, job: Job) -> Iterator[str]:
    yield f'<h2 id="job-{number}">{as_text(job.name)}</h2>'
    if not job.findings:
        yield "<p>No findings.</p>"
    for finding in job.findings:
        yield (
            f'<div class="finding"><p><b>{as_text(finding.link)}</b>: {as_text(finding.cause)}</p>'
            f"<p>Effect: {as_text(finding.effect)}</p><p>Fix: {as_text(finding.fix)}</p></div>"
        )
    if len(job.stages) <= MOST_STAGES:
        yield f'<div class="picture">{diagram(job)}</div>'
    else:
        yield f"<p>A job of over {MOST_STAGES} stages is not drawn.</p>"
    rows = (
        [
            link.name,
            link.source,
            link.target,
            "Auto: " * link.is_auto + ", ".join(link.steps()),
            link.problem or link.reason,
        ]
        for link in job.links
    )
    titles = ["Link", "From", "To", "Partitioning and sort", "Why"]
    yield "<h3>Links</h3>" + html_table(f"links-{number}", titles, (map(as_text, row) for row in rows))
    yield from _listing("Not understood or not checked", job.unknown)
    yield from _listing("Not carried over", job.not_carried_over)


def _listing(title: str, lines: list[str]) -> list[str]:
    return [f"<h3>{title}</h3><ul>{''.join(f'<li>{as_text(line)}</li>' for line in lines)}</ul>"] if lines else []
