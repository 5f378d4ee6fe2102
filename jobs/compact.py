"""Rewrite a Hive-style folder, a Delta table or an Iceberg table in place, into ordered files of one size."""

import argparse
import sys
from typing import TYPE_CHECKING

import partitioners as P
from partitioners.cli import options, summaries
from partitioners.cli.program import Outcome, main

if TYPE_CHECKING:
    from partitioners.engine.runner import Runner

SHUFFLES_BLOCKS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="TABLE", help="a table's folder, or its name in the catalog")
    options.add_keys(parser, "a column, as in amount:desc. Repeat it (default: the table's sort order or clustering)")
    parser.add_argument("--cluster", action="store_true", help="order by all keys at once, so a filter on any skips")
    parser.add_argument("--file-size", type=options.size, metavar="SIZE", help="of each file (default: 256MB)")
    parser.add_argument("--where", metavar="CONDITION", help="""only these partitions, as in "day >= '2024-06-01'" """)
    parser.add_argument("--all", action="store_true", help="also rewrite files that are in order and of that size")
    parser.add_argument("--plan", action="store_true", help="change nothing, and show what a run would rewrite")
    parser.add_argument(
        "--batch-size", type=options.size, metavar="SIZE", help="of the input of each commit (default: 1GB a core)"
    )
    parser.add_argument(
        "--not-bucketed", action="store_true", help="a folder whose files are named as Hive names buckets has none"
    )
    options.add_report(parser)


def run(args: argparse.Namespace, runner: Runner) -> Outcome:
    result = P.compact(args.input, *args.keys, **options.keywords(args, runner))
    return Outcome(result.as_dict(), summaries.compact_summary(result))


if __name__ == "__main__":
    main(sys.modules[__name__])
