"""Sample the input's keys, and save the boundaries that cut it into even partitions."""

from __future__ import annotations

import argparse
import sys

from partitioners.cli import options
from partitioners.cli.program import Job, Outcome, main


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="a file, folder or glob")
    parser.add_argument("map", metavar="MAP", help="the file to write")
    options.add_partitions(parser)
    options.add_seed(parser)
    parser.add_argument("--classic", action="store_true", help="take 10,000 keys from the head of each of 10 splits")


def run(job: Job, args: argparse.Namespace) -> Outcome:
    from partitioners.terasort.sample import sample_records

    target = job.target(job.locate(args.map))
    result = sample_records(job.session, job.locate(args.input), target, args.partitions, args.seed, args.classic)
    text = f"Wrote the boundaries of {result['partitions']:,} partitions to {result['output']}, from {result['rows']:,} keys."
    return Outcome(result, text)


if __name__ == "__main__":
    main(sys.modules[__name__])
