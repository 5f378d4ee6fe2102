"""Prove that an output is in total order and holds the input's rows."""

import argparse
import sys
from typing import TYPE_CHECKING

import partitioners as P
from partitioners.cli import file_options, options, summaries
from partitioners.cli.program import Outcome, main
from partitioners.errors import UsageError

if TYPE_CHECKING:
    from partitioners.engine.runner import Runner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT", help="the sorted data")
    parser.add_argument("report", nargs="?", metavar="REPORT", help="a folder for a report like Hadoop's")
    parser.add_argument(
        "--input", action="append", metavar="IN", help="compare rows and columns with it; repeat it for several"
    )
    parser.add_argument("--range-map", metavar="MAP", help="with --key: check that each part is inside its boundaries")
    parser.add_argument("--unique", action="store_true", help="with --key: check that no key repeats")
    file_options.add_description(parser)


def check(args: argparse.Namespace) -> None:
    if not file_options.describes_files(args) and (args.unique or args.range_map is not None):
        raise UsageError("--unique and --range-map need the keys. Name them with --key.")


def run(args: argparse.Namespace, runner: Runner) -> Outcome:
    keywords = options.keywords(args, runner)
    if file_options.describes_files(args):
        result = P.validate_files(args.output, *args.keys, source=args.input, **keywords)
    else:
        result = P.teravalidate(args.output, source=args.input, **keywords)
    return Outcome(result.as_dict(), summaries.verdict_summary(result.as_dict()), result.faults or ())


if __name__ == "__main__":
    main(sys.modules[__name__])
