"""Read DataStage job exports: each link's partitioning and sort, the job's faults, and its links as Python."""

import argparse
import gc
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import partitioners as P
from partitioners.cli import options
from partitioners.cli.program import Outcome, main
from partitioners.errors import UsageError

if TYPE_CHECKING:
    from partitioners.engine.runner import Runner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("exports", nargs="+", metavar="EXPORT", help="a .dsx, .xml or .isx file on this machine")
    parser.add_argument("--job", action="append", default=[], metavar="NAME", help="only this job; may be repeated")
    parser.add_argument(
        "--param", action="append", default=[], metavar="NAME=VALUE", help="a job parameter, in place of its default"
    )
    parser.add_argument("--python", action="store_true", help="print a module with a function for each link")
    options.add_partitions(parser, "in that module, APT_CONFIG_FILE's nodes or else Spark's shuffle partitions")
    options.add_report(parser)


def check(args: argparse.Namespace) -> None:
    if not all("=" in each for each in args.param):
        raise UsageError("A --param has no value. Write --param NAME=VALUE.")
    if args.partitions and not args.python:
        raise UsageError("--partitions is the count in the module that --python prints. Give both, or neither.")


def run(args: argparse.Namespace, runner: Runner) -> Outcome:
    from partitioners.datastage.exports.calls import configured_partitions
    from partitioners.datastage.exports.page import render_page
    from partitioners.datastage.exports.python_module import python_module
    from partitioners.datastage.exports.summary import summary
    from partitioners.files.job import side_file
    from partitioners.storage.schemes import locate

    gc.disable()  # the process ends soon, and a large export is millions of objects to search for cycles
    # The page is local, as the exports are, so that a Hadoop site needs no JVM either.
    save_page = args.report and side_file(locate(args.report, {}), "--report", b"<!doctype html>")
    export = P.read_datastage(*args.exports, parameters=dict(each.split("=", 1) for each in args.param))
    if args.job:
        export = replace(export, jobs={name: export[name] for name in args.job}, skipped={})
    if save_page:
        save_page(render_page(export))
    result = export.as_json() if args.json or args.result else {}
    if args.python:
        source = python_module(list(export.values()), args.partitions or configured_partitions())
        return Outcome(result | {"python": source}, source)
    return Outcome(result, "" if args.json else summary(export))


if __name__ == "__main__":
    main(sys.modules[__name__])
