"""Generate 100-byte records, as Hadoop's teragen and gensort do."""

import argparse
import sys
from typing import TYPE_CHECKING

import partitioners as P
from partitioners.cli import options, summaries
from partitioners.cli.program import Outcome, main
from partitioners.records.layout import FORMATS

if TYPE_CHECKING:
    from partitioners.engine.runner import Runner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rows", type=options.rows, metavar="ROWS", help="1000, 10m, 1b, or a size such as 4GB")
    parser.add_argument("output", metavar="OUT")
    parser.add_argument("--format", type=str.lower, choices=FORMATS, default=FORMATS[0], help="default: Hadoop's")
    parser.add_argument("--first-row", type=options.count, default=0, metavar="N", help="the first row's number")
    options.add_partitions(parser, "from the size and cores")


def run(args: argparse.Namespace, runner: Runner) -> Outcome:
    result = P.teragen(args.rows, args.output, **options.keywords(args, runner))
    text = f"Wrote {result.rows:,} rows to {result.output} {summaries.pace(result)}. Checksum {result.checksum}."
    return Outcome(result.as_dict(), text)


if __name__ == "__main__":
    main(sys.modules[__name__])
