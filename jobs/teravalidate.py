"""Prove that an output is in total order and holds the input's rows."""

from __future__ import annotations

import argparse
import sys

from partitioners.cli import summaries
from partitioners.cli.program import Job, Outcome, main


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT", help="the sorted data")
    parser.add_argument("report", nargs="?", metavar="REPORT", help="a folder for a report like Hadoop's")
    parser.add_argument("--input", metavar="IN", help="compare count and checksum with it (default: the manifest)")


def run(job: Job, args: argparse.Namespace) -> Outcome:
    from functools import partial

    from partitioners.sorting.validation import with_report
    from partitioners.terasort.validate import teravalidate

    output = job.locate(args.output)
    source = job.locate(args.input) if args.input is not None else None
    report = job.target(job.locate(args.report)) if args.report is not None else None
    verdict = with_report(partial(teravalidate, job.session, output, source), report, [output, source])
    return Outcome(verdict.as_dict(), summaries.verdict_summary(verdict.as_dict()), verdict.faults)


if __name__ == "__main__":
    main(sys.modules[__name__])
