"""Generates, sorts and validates in one Spark application, and times each phase."""

import json
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from partitioners.engine.runner import Runner
from partitioners.errors import DAMAGE, DataError, UsageError
from partitioners.files.result import Phases
from partitioners.records.layout import RECORD_NBYTES
from partitioners.storage.base import Location
from partitioners.storage.publish import working_folder
from partitioners.terasort.generate import teragen
from partitioners.terasort.sort import terasort
from partitioners.terasort.validate import teravalidate
from partitioners.units import format_size

PHASES = ("generate", "sort", "validate")
_SEARCH_STEPS = 6
_CLOSE_ENOUGH = 0.9  # of the time limit


@dataclass(frozen=True)
class Run:
    rows: int
    seconds: dict[str, float]
    sort: dict[str, Any]
    verdict: dict[str, Any]


@contextmanager
def phase_runs(
    runner: Runner, folder: Location, format_name: str, partitions: int | None
) -> Iterator[Callable[[int], Run]]:
    """Gives a function that runs the three phases on so many rows. No data stays in `folder` afterwards."""
    with working_folder(folder / "tera-benchmark") as work:
        data, output = work / "input", work / "sorted"

        def run(rows: int) -> Run:
            data.delete()
            output.delete()
            phases = Phases()
            with phases.timing("generate"):
                teragen(rows, data.uri, format=format_name, runner=runner)
            with phases.timing("sort"):
                result = terasort(data.uri, output.uri, partitions=partitions, runner=runner)
            with phases.timing("validate"):
                verdict = teravalidate(output.uri, runner=runner)
            if runner.progress:
                print(f"Sorted {format_size(rows * RECORD_NBYTES)} in {phases['sort']:.1f} s", file=sys.stderr)
            return Run(rows, phases, result.as_dict(), verdict.as_dict())

        yield run


def largest_within(run: Callable[[int], Run], most_rows: int, seconds: float) -> Run:
    """The largest sort of up to `most_rows` that was seen to end in time, or the first run that is not valid."""
    best, too_many = None, most_rows + 1
    rows = min(most_rows, 1_000_000)
    for _ in range(_SEARCH_STEPS):
        latest = run(rows)
        taken = max(latest.seconds["sort"], 0.001)
        if not latest.verdict["valid"]:
            return latest
        if taken > seconds:
            too_many = rows
        else:
            best = latest
            if rows == most_rows or taken >= _CLOSE_ENOUGH * seconds:
                break
        # A small run overstates the pace of a large one, whose data no longer fits the cache.
        guess = int(rows * min(20, 0.96 * seconds / taken))
        fewest = best.rows if best else 0
        rows = min(guess, most_rows) if fewest < min(guess, most_rows) < too_many else (fewest + too_many) // 2
    if best is None:
        raise UsageError(f"No sort ended within {seconds:g} s. Allow more time.")
    return best


def figures(runs: Sequence[Run], cores: int) -> dict[str, Any]:
    """Medians over runs of one size. A spread is the range of the times over their median."""
    nbytes = runs[0].rows * RECORD_NBYTES
    times = {phase: [run.seconds[phase] for run in runs] for phase in PHASES}
    times["total"] = [round(sum(run.seconds.values()), 3) for run in runs]
    rates = {}
    for phase, seconds in times.items():
        median = max(statistics.median(seconds), 0.001)
        rates[phase] = {
            "seconds": round(median, 3),
            "runs": seconds,
            "spread": round((max(seconds) - min(seconds)) / median, 4),
            "mb_per_second": round(nbytes / 1e6 / median, 2),
            "mb_per_second_per_core": round(nbytes / 1e6 / median / cores, 2),
            "gb_per_minute": round(nbytes / 1e9 / median * 60, 3),
            "tb_per_hour": round(nbytes / 1e12 / median * 3600, 5),
        }
    verdict = next((run.verdict for run in runs if not run.verdict["valid"]), runs[-1].verdict)
    sort = runs[-1].sort
    phases = {phase: rates[phase]["seconds"] for phase in PHASES}
    own = {"cores": cores, "repeats": len(runs), "phases": phases, "sort_phases": sort["phases"], "rates": rates}
    return {name: value for name, value in (sort | verdict).items() if name not in ("job", "seconds", "output")} | own


def read_baseline(location: Location, rows: int | None) -> dict[str, float]:
    """Each phase's MB/s in an earlier result, which must be of as many rows."""
    try:
        earlier = json.loads(location.read_bytes())
        paces = {phase: float(earlier["rates"][phase]["mb_per_second"]) for phase in (*PHASES, "total")}
        if rows is not None and earlier["rows"] != rows:
            raise UsageError(f"{location} is of {earlier['rows']} rows, not {rows}. Compare runs of one size.")
    except UsageError:
        raise
    except DAMAGE as error:
        raise DataError(f"{location} is not a benchmark's result. Save one with --result or --json.") from error
    return paces


def slowdowns(result: Mapping[str, Any], baseline: Mapping[str, float]) -> dict[str, float]:
    """How much longer each phase takes a byte than it did, as a fraction."""
    now = {phase: result["rates"][phase]["mb_per_second"] for phase in baseline}
    return {phase: round(before / now[phase] - 1, 4) if now[phase] else 0.0 for phase, before in baseline.items()}
