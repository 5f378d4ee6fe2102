"""Describe an output folder or a range map, draw its trie, or trace a key to its partition."""

from __future__ import annotations

import argparse
import os
import sys
from typing import TYPE_CHECKING

from partitioners.cli.program import Job, Outcome, main

if TYPE_CHECKING:
    from partitioners.storage.base import Location

# With any of these, only Spark knows which file system a bare path is on.
_SITE_VARIABLES = ("HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_CONF_DIR", "SPARK_HOME", "PYSPARK_GATEWAY_PORT")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="an output folder, or a file that `tera sample` wrote")
    parser.add_argument(
        "--trace", action="append", default=[], metavar="VALUE", help=r"a key: once for each column, with \N for null"
    )
    parser.add_argument("--hex", action="store_true", help="the strings and bytes to trace are in hex")
    parser.add_argument("--all", action="store_true", help="show every boundary and the whole trie")


def run_without_spark(args: argparse.Namespace) -> Outcome | None:
    has_settings = getattr(args, "conf", None) or getattr(args, "properties_file", None)
    is_local = args.path.startswith("file:") or not (
        ":/" in args.path or has_settings or any(map(os.environ.get, _SITE_VARIABLES))
    )
    if args.result or not is_local:
        return None
    from partitioners.storage.schemes import locate

    return _inspect(locate(args.path, {}), args)


def run(job: Job, args: argparse.Namespace) -> Outcome:
    from partitioners.spark.hadoop import locate_for_spark

    return _inspect(locate_for_spark(job.session.context, args.path), args)


def _inspect(path: Location, args: argparse.Namespace) -> Outcome:
    from partitioners.inspection.outputs import inspect_path

    result, lines = inspect_path(path, args.trace, args.hex, args.all)
    return Outcome(result, "\n".join(lines))


if __name__ == "__main__":
    main(sys.modules[__name__])
