"""Sample the input's keys, and save the boundaries that cut it into even partitions."""

import argparse
import sys

from partitioners.cli import file_options, options
from partitioners.cli.program import Job, Outcome, main
from partitioners.errors import UsageError
from partitioners.files.description import Description


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="a file, folder or glob")
    parser.add_argument("map", metavar="MAP", help="the file to write")
    options.add_partitions(parser)
    options.add_seed(parser)
    parser.add_argument("--classic", action="store_true", help="take 10,000 keys from the head of each of 10 splits")
    file_options.add_description(parser)


def run(job: Job, args: argparse.Namespace) -> Outcome:
    described = file_options.description(args)
    if described == Description():
        from partitioners.terasort.sample import sample_records

        target = job.target(job.locate(args.map))
        result = sample_records(job.session, job.locate(args.input), target, args.partitions, args.seed, args.classic)
    elif args.classic:
        raise UsageError("--classic is for TeraSort's records. Leave it out with --key.")
    else:
        from partitioners.files.user_sort import Source, sample_user_files
        from partitioners.spark.hadoop import locate_for_spark

        source = Source(job.session, args.input, described)
        target = job.target(locate_for_spark(job.session.context, args.map))
        say = file_options.notes("sample")
        result = sample_user_files(job.session, source, target, args.partitions, args.seed, say)
    sampled = "" if result["rows"] is None else f", from {result['rows']:,} keys"
    return Outcome(
        result, f"Wrote the boundaries of {result['partitions']:,} partitions to {result['output']}{sampled}."
    )


if __name__ == "__main__":
    main(sys.modules[__name__])
