"""Prove that an output is in total order and holds the input's rows."""

from __future__ import annotations

import argparse
import sys
from functools import partial
from typing import TYPE_CHECKING

from partitioners.cli import file_options, summaries
from partitioners.cli.program import Job, Outcome, main
from partitioners.errors import UsageError
from partitioners.files.description import Description

if TYPE_CHECKING:
    from partitioners.files.validation import Verdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT", help="the sorted data")
    parser.add_argument("report", nargs="?", metavar="REPORT", help="a folder for a report like Hadoop's")
    parser.add_argument("--input", metavar="IN", help="compare count and checksum with it (default: the manifest)")
    parser.add_argument("--range-map", metavar="MAP", help="with --key: check that each part is inside its boundaries")
    parser.add_argument("--unique", action="store_true", help="with --key: check that no key repeats")
    file_options.add_description(parser)


def run(job: Job, args: argparse.Namespace) -> Outcome:
    is_terasort = file_options.description(args) == Description()
    verdict = _of_terasort(job, args) if is_terasort else _of_own_files(job, args)
    return Outcome(verdict.as_dict(), summaries.verdict_summary(verdict.as_dict()), verdict.faults)


def _of_terasort(job: Job, args: argparse.Namespace) -> Verdict:
    from partitioners.files.validation import with_report
    from partitioners.terasort.validate import teravalidate

    if args.unique or args.range_map is not None:
        raise UsageError("--unique and --range-map need the keys. Name them with --key.")
    output = job.locate(args.output)
    source = job.locate(args.input) if args.input is not None else None
    report = job.target(job.locate(args.report)) if args.report is not None else None
    return with_report(partial(teravalidate, job.session, output, source), report, [output, source])


def _of_own_files(job: Job, args: argparse.Namespace) -> Verdict:
    from partitioners.files.user_sort import Source, as_written, validate_user_files
    from partitioners.files.validation import with_report

    described = file_options.description(args)
    source = Source(job.session, args.input, described) if args.input is not None else None
    output = Source(job.session, args.output, as_written(described) if source else described)
    range_map, say = file_options.range_map(job, args), file_options.notes("teravalidate")
    report = job.target(job.locate(args.report)) if args.report is not None else None
    validate = partial(validate_user_files, job.session, output, source, range_map, args.unique, say)
    return with_report(validate, report, [output.location, source.location if source else None])


if __name__ == "__main__":
    main(sys.modules[__name__])
