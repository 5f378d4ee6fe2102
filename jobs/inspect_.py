"""Describe an output folder or a range map, draw its trie, or trace a key to its partition."""

import argparse
import sys
from typing import TYPE_CHECKING

from partitioners.cli.program import Outcome, main

if TYPE_CHECKING:
    from partitioners.engine.runner import Runner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="an output folder, or a file that `tera sample` wrote")
    parser.add_argument(
        "--trace", action="append", default=[], metavar="VALUE", help=r"a key: once for each column, with \N for null"
    )
    parser.add_argument("--hex", action="store_true", help="the strings and bytes to trace are in hex")
    parser.add_argument("--all", action="store_true", help="show every boundary and the whole trie")


def run(args: argparse.Namespace, runner: Runner) -> Outcome:
    from partitioners.inspection.outputs import inspect_path

    result, lines = inspect_path(runner.locate(args.path), args.trace, args.hex, args.all)
    return Outcome(result, "\n".join(lines))


if __name__ == "__main__":
    main(sys.modules[__name__])
