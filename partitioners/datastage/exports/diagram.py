"""Draws a job as SVG, with rows flowing down the page."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from partitioners.datastage.exports.job import Job, JobLink, Stage
from partitioners.report.html import as_text

MOST_STAGES = 400
_LANE, _ROW, _BOX_WIDTH, _BOX_HEIGHT, _LINE = 224, 66, 200, 42, 14
_MOST_CHARACTERS = 30


@dataclass(eq=False)
class _Spot:
    """A stage, or a link where it crosses a row. Each has a lane of its own, so that nothing overlaps."""

    row: int
    port: int = 0
    lane: int = 0
    below: list[_Spot] = field(default_factory=list)

    @property
    def x(self) -> int:
        return self.lane * _LANE + _LANE // 2

    @property
    def y(self) -> int:
        return self.row * _ROW + _ROW // 2


def diagram(job: Job) -> str:
    stages, paths = _lay_out(job)
    spots = [*stages.values(), *(spot for path in paths for spot in path)]
    width = _LANE * (1 + max((spot.lane for spot in spots), default=0))
    height = _ROW * (1 + max((spot.row for spot in spots), default=0))
    faulty = {finding.link for finding in job.findings}
    parts = [_link(link, path, link.name in faulty) for link, path in zip(job.links, paths, strict=True)]
    parts += [_stage(stage, stages[stage.name]) for stage in job.stages]
    return (
        f'<svg role="img" aria-label="The stages and links of {as_text(job.name)}" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}">{"".join(parts)}</svg>'
    )


def _lay_out(job: Job) -> tuple[Mapping[str, _Spot], list[list[_Spot]]]:
    stages = {stage.name: _Spot(0) for stage in job.stages}
    places = {name: place for place, name in enumerate(stages)}
    # Only a local container's links run backwards.
    forward = [link for link in job.links if places[link.source] < places[link.target]]
    for link in forward:
        stages[link.target].row = max(stages[link.target].row, stages[link.source].row + 2)
    # Each stage sinks to just above the first that it feeds, which keeps links short.
    feeds = defaultdict(list)
    for link in forward:
        feeds[link.source].append(stages[link.target])
    for name in reversed(stages):
        stages[name].row = min((spot.row - 2 for spot in feeds[name]), default=stages[name].row)
    rows, paths = defaultdict(list), []
    for port, link in enumerate(job.links):
        source, target = stages[link.source], stages[link.target]
        crossings = [_Spot(row, port) for row in range(source.row + 1, max(target.row, source.row + 2))]
        paths.append([source, *crossings, target])
        for upper, lower in pairwise(paths[-1]):
            upper.below.append(lower)
    for spot in [*stages.values(), *(spot for path in paths for spot in path[1:-1])]:
        rows[spot.row].append(spot)
    for row in sorted(rows, reverse=True):
        wishes = {spot: min((each.lane for each in spot.below), default=None) for spot in rows[row]}
        lane = -1
        for spot in sorted(rows[row], key=lambda each: (wishes[each] is None, wishes[each], each.port)):
            spot.lane = lane = max(lane + 1, wishes[spot] or 0)
    return stages, paths


def _stage(stage: Stage, spot: _Spot) -> str:
    return (
        f'<g class="stage{" sequential" * stage.sequential}"><title>{as_text(f"{stage.name} ({stage.type})")}</title>'
        f'<rect x="{spot.x - _BOX_WIDTH // 2}" y="{spot.y - _BOX_HEIGHT // 2}" width="{_BOX_WIDTH}" '
        f'height="{_BOX_HEIGHT}" rx="6"/>{"".join(_lines([stage.name, stage.type], spot))}</g>'
    )


def _link(link: JobLink, path: list[_Spot], is_faulty: bool) -> str:
    """The line stops above the label and goes on below it."""
    texts = [link.name, *link.steps()]
    texts[2:] = [", ".join(texts[2:])] if texts[2:] else []
    gaps = {path[0]: _BOX_HEIGHT // 2, path[1]: len(texts) * _LINE // 2 + 1, path[-1]: _BOX_HEIGHT // 2 + 5}
    curves = []
    for upper, lower in pairwise(path):
        top, bottom = upper.y + gaps.get(upper, 0), lower.y - gaps.get(lower, 0)
        start, end = upper.x, lower.x
        # Links leave and meet a box on the side that they go to or come from.
        shift = max(-80, min(80, (lower.lane - upper.lane) * 40))
        start, end = start + shift * (upper is path[0]), end - shift * (lower is path[-1])
        middle = (top + bottom) // 2
        curves.append(f"M{start} {top}C{start} {middle} {end} {middle} {end} {bottom}")
    kind = "link" + " faulty" * is_faulty + " unknown" * bool(link.problem) + " reference" * link.is_reference
    return (
        f'<g class="{kind}"><title>{as_text(f"{link.name}: {', '.join(link.steps())}")}</title>'
        f'<path d="{"".join(curves)}"/>'
        f'<polygon points="{end - 4},{bottom - 1} {end + 4},{bottom - 1} {end},{bottom + 5}"/>'
        f"{''.join(_lines(texts, path[1]))}</g>"
    )


def _lines(texts: list[str], spot: _Spot) -> Iterator[str]:
    for place, text in enumerate(texts):
        shown = text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 1] + "…"
        y = spot.y + 4 + _LINE * place - _LINE * (len(texts) - 1) // 2
        yield f'<text x="{spot.x}" y="{y}">{as_text(shown)}</text>'
