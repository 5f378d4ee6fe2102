"""Generate 100-byte records, as Hadoop's teragen and gensort do."""

import argparse
import sys

from partitioners.cli import options, summaries
from partitioners.cli.program import Job, Outcome, main
from partitioners.records.layout import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rows", type=options.rows, metavar="ROWS", help="1000, 10m, 1b, or a size such as 4GB")
    parser.add_argument("output", metavar="OUT")
    parser.add_argument("--format", type=str.lower, choices=FORMATS, default=FORMATS[0], help="default: Hadoop's")
    parser.add_argument("--first-row", type=options.count, default=0, metavar="N", help="the first row's number")
    options.add_partitions(parser, "from the size and cores")


def run(job: Job, args: argparse.Namespace) -> Outcome:
    from partitioners.terasort.generate import teragen

    target = job.target(job.locate(args.output))
    result = teragen(job.session, args.rows, target, args.format, args.first_row, args.partitions)
    pace = summaries.pace(result["bytes"], job.seconds)
    return Outcome(
        result, f"Wrote {result['rows']:,} rows to {result['output']} {pace}. Checksum {result['checksum']}."
    )


if __name__ == "__main__":
    main(sys.modules[__name__])
