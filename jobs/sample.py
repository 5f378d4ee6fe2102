"""Sample the input's keys, and save the boundaries that cut it into even partitions."""

import argparse
import sys
from typing import TYPE_CHECKING

import partitioners as P
from partitioners.cli import file_options, options
from partitioners.cli.program import Outcome, main
from partitioners.errors import UsageError

if TYPE_CHECKING:
    from partitioners.engine.runner import Runner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", nargs="+", metavar="IN", help="files, folders or globs")
    parser.add_argument("output", metavar="MAP", help="the file to write")
    options.add_partitions(parser)
    options.add_seed(parser)
    parser.add_argument("--classic", action="store_true", help="take 10,000 keys from the head of each of 10 splits")
    file_options.add_description(parser)


def check(args: argparse.Namespace) -> None:
    if args.classic and file_options.describes_files(args):
        raise UsageError("--classic is for TeraSort's records. Leave it out with --key.")


def run(args: argparse.Namespace, runner: Runner) -> Outcome:
    from partitioners.terasort.sample import sample_records

    sample = P.sample_files if file_options.describes_files(args) else sample_records
    result = sample(args.input, args.output, *args.keys, **options.keywords(args, runner))
    sampled = "" if result.rows is None else f", from {result.rows:,} keys"
    text = f"Wrote the boundaries of {result.partitions:,} partitions to {result.output}{sampled}."
    return Outcome(result.as_dict(), text)


if __name__ == "__main__":
    main(sys.modules[__name__])
