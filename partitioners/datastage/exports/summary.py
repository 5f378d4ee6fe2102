"""An export as text for a terminal."""

from collections.abc import Iterator

from partitioners.datastage.exports.job import Job
from partitioners.datastage.exports.reading import Export
from partitioners.report.bars import printable

_WIDEST_COLUMN = 44


def summary(export: Export) -> str:
    lines = [line for job in export.values() for line in _job(job)]
    lines += [f"Skipped {name}: a {kind} job." for name, kind in export.skipped.items()]
    return "\n".join(line if line.isprintable() else printable(line) for line in [*lines, totals(export)])


def totals(export: Export) -> str:
    links = [link for job in export.values() for link in job.links]
    return (
        f"Parallel jobs: {len(export):,}. Links: {len(links):,}. "
        f"Links not understood: {sum(bool(link.problem) for link in links):,}. "
        f"Findings: {sum(len(job.findings) for job in export.values()):,}."
    )


def _job(job: Job) -> Iterator[str]:
    yield f"Job {job.name}"
    rows = [(link.name, f"{link.source} -> {link.target}", link) for link in job.links]
    name_width = min(_WIDEST_COLUMN, max((len(name) for name, _, _ in rows), default=0))
    ends_width = min(_WIDEST_COLUMN, max((len(ends) for _, ends, _ in rows), default=0))
    for name, ends, link in rows:
        yield f"  {name:<{name_width}}  {ends:<{ends_width}}  {'Auto: ' * link.is_auto}{', '.join(link.steps())}"
    for finding in job.findings:
        yield f"  Finding on {finding.link}: {finding.cause}"
        yield f"    Effect: {finding.effect}"
        yield f"    Fix: {finding.fix}"
    for title, lines in (("Not understood or not checked:", job.unknown), ("Not carried over:", job.not_carried_over)):
        yield from [f"  {title}", *(f"    {line}" for line in lines)] if lines else []
    yield ""
