"""Sort Parquet, CSV, text, fixed-width records, ORC, JSON Lines or a table by keys. Ties keep their order."""

import argparse
import sys
from typing import TYPE_CHECKING

import partitioners as P
from partitioners.cli import file_options, options, summaries
from partitioners.cli.program import Outcome, main
from partitioners.order.key_spec import Key

if TYPE_CHECKING:
    from partitioners.engine.runner import Runner

SHUFFLES_BLOCKS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", nargs="+", metavar="IN", help="files, folders or globs; with --format table, a table")
    parser.add_argument("output", metavar="OUT", help="the folder to write, or with --one-file the file")
    parser.add_argument("--unique", action="store_true", help="keep only the first row of each key")
    parser.add_argument(
        "--tie-break",
        type=options.argument_type(Key.parse),
        action="append",
        metavar="KEY",
        help="orders rows of equal keys, as updated:desc does for --unique to keep the latest. Repeat it",
    )
    parser.add_argument("--range-map", metavar="MAP", help="boundaries from `tera sample --key`, in place of a sample")
    options.add_partitions(parser)
    parser.add_argument("--file-size", type=options.size, metavar="SIZE", help="of each file, in place of their number")
    parser.add_argument("--one-file", action="store_true", help="write OUT as one file, not as a folder")
    parser.add_argument(
        "--keep-folders", action="store_true", help="keep partition folders such as day=3, and sort each on its own"
    )
    parser.add_argument(
        "--output-format", type=str.lower, choices=("parquet", "orc", "csv", "json"), help="(default: the input's)"
    )
    file_options.add_compression(parser)
    options.add_seed(parser)
    options.add_report(parser)
    file_options.add_description(parser)


def run(args: argparse.Namespace, runner: Runner) -> Outcome:
    result = P.sort_files(args.input, args.output, *args.keys, **options.keywords(args, runner))
    return Outcome(result.as_dict(), summaries.sort_summary(result))


if __name__ == "__main__":
    main(sys.modules[__name__])
