"""Sort Parquet, CSV, text, fixed-width records, ORC, JSON Lines or a table by keys. Ties keep their order."""

import argparse
import sys

from partitioners.cli import file_options, options, summaries
from partitioners.cli.program import Job, Outcome, main

SHUFFLES_BLOCKS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="a file, folder or glob, or with --format table a table's name")
    parser.add_argument("output", metavar="OUT", help="the folder to write")
    options.add_partitions(parser)
    parser.add_argument("--unique", action="store_true", help="keep only the first row of each key")
    parser.add_argument("--range-map", metavar="MAP", help="boundaries from `tera sample --key`, in place of a sample")
    file_options.add_compression(parser)
    options.add_seed(parser)
    options.add_report(parser)
    file_options.add_description(parser)


def run(job: Job, args: argparse.Namespace) -> Outcome:
    from partitioners.files.user_sort import Source, sort_user_files
    from partitioners.spark.hadoop import locate_for_spark

    context = job.session.context
    result = sort_user_files(
        job.session,
        Source(job.session, args.input, file_options.description(args)),
        job.target(locate_for_spark(context, args.output)),
        partitions=args.partitions,
        range_map=file_options.range_map(job, args),
        unique=args.unique,
        seed=args.seed,
        inputs=() if args.range_map is None else (locate_for_spark(context, args.range_map),),
        say=file_options.notes("sort"),
        find_heaviest=args.page is not None,
    )
    return Outcome(result, summaries.sort_summary(result, job.seconds))


if __name__ == "__main__":
    main(sys.modules[__name__])
