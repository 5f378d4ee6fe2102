"""Generate, sort and validate SIZE of records, and report how fast each phase ran."""

import argparse
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from partitioners.cli import options, summaries
from partitioners.cli.program import Outcome, main
from partitioners.errors import UsageError
from partitioners.records.layout import FORMATS
from partitioners.units import RATE_NAMES, format_size

if TYPE_CHECKING:
    from partitioners.engine.runner import Runner

SHUFFLES_BLOCKS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rows", type=options.rows, metavar="SIZE", help="such as 4GB, or a number of rows")
    parser.add_argument("--dir", default=".", metavar="DIR", help="where the data lies meanwhile (default: here)")
    parser.add_argument("--format", type=str.lower, choices=FORMATS, default=FORMATS[0])
    options.add_partitions(parser)
    options.add_report(parser)
    parser.add_argument("--repeat", type=options.count, default=1, metavar="N", help="report the median of N runs")
    parser.add_argument("--minute", action="store_true", help="find the most, up to SIZE, that sorts within a minute")
    parser.add_argument("--within", type=float, metavar="SECONDS", help="the same for another time")
    parser.add_argument("--baseline", metavar="FILE", help="an earlier JSON result to compare with")
    parser.add_argument(
        "--threshold", type=float, default=10, metavar="PERCENT", help="fail if a phase is so much slower (default: 10)"
    )


def check(args: argparse.Namespace) -> None:
    if args.repeat < 1 or not args.threshold >= 0 or not (args.within is None or args.within > 0):
        raise UsageError("--repeat must be at least 1, --within above 0, and --threshold 0 or more.")


def run(args: argparse.Namespace, runner: Runner) -> Outcome:
    from partitioners.files.job import Job
    from partitioners.terasort import benchmark

    job = Job("benchmark", {"runner": runner})
    job.report_to(args.report)
    limit = args.within or (60.0 if args.minute else None)
    baseline = args.baseline and benchmark.read_baseline(job.locate(args.baseline), None if limit else args.rows)
    with benchmark.phase_runs(runner, job.locate(args.dir, for_tasks=True), args.format, args.partitions) as run_phases:
        runs = [benchmark.largest_within(run_phases, args.rows, limit) if limit else run_phases(args.rows)]
        runs += [run_phases(runs[0].rows) for _ in range(args.repeat - 1)]
    result = benchmark.figures(runs, runner.resources.slots) | {"format": args.format}
    faults = list(result["faults"])
    if limit:
        result |= {"within_seconds": limit, "reached_size": runs[0].rows == args.rows}
    if baseline:
        result["slowdowns"] = benchmark.slowdowns(result, baseline)
        faults += [
            f"{phase} is {slowdown:.0%} slower than in {args.baseline}, which is past the {args.threshold:g}% allowed."
            for phase, slowdown in result["slowdowns"].items()
            if 100 * slowdown > args.threshold
        ]
    job.write_page({"job": job.name, "seconds": result["rates"]["total"]["seconds"], **result})
    return Outcome(result, _describe(result), faults)


def _describe(result: Mapping[str, Any]) -> str:
    size = format_size(result["bytes"])
    columns = {"seconds": "seconds"} | RATE_NAMES
    table = {title: [f"{rate[name]:,.2f}" for rate in result["rates"].values()] for title, name in columns.items()}
    if result["repeats"] > 1:
        table["spread"] = [f"{rate['spread']:.0%}" for rate in result["rates"].values()]
    if "slowdowns" in result:
        table["time change"] = [f"{slowdown:+.0%}" for slowdown in result["slowdowns"].values()]
    rows = [("", *table), *zip(result["rates"], *table.values(), strict=True)]
    lines = [f"{size} of {result['format']} records on {result['cores']} cores"]
    lines += [f"{name:<9}" + "".join(f"{cell:>13}" for cell in cells) for name, *cells in rows]
    if "within_seconds" in result:
        more = " That was all of SIZE, so more may fit." if result["reached_size"] else ""
        lines.append(f"The largest size sorted within {result['within_seconds']:g} s is {size}.{more}")
    return "\n".join([*lines, summaries.balance_line(result), summaries.verdict_summary(result)])


if __name__ == "__main__":
    main(sys.modules[__name__])
