"""Sort 100-byte records in total order, as Hadoop's terasort does."""

import argparse
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import partitioners as P
from partitioners.cli import options, summaries
from partitioners.cli.program import Outcome, main
from partitioners.errors import UsageError
from partitioners.records.layout import RECORD_NBYTES

if TYPE_CHECKING:
    from partitioners.engine.runner import Runner

SHUFFLES_BLOCKS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", metavar="IN", help="a file, folder or glob")
    parser.add_argument("output", nargs="?", metavar="OUT")
    options.add_partitions(parser)
    parser.add_argument("--range-map", metavar="MAP", help="boundaries from `tera sample`, in place of a new sample")
    options.add_seed(parser)
    options.add_report(parser)
    group = parser.add_argument_group("planning")
    group.add_argument("--split-size", type=options.size, metavar="SIZE", help="the input for each map task")
    group.add_argument("--plan", action="store_true", help="print the plan, and sort nothing")
    group.add_argument("--size", type=options.size, help="plan for this much input, in place of IN")
    group.add_argument("--nodes", type=options.count, metavar="N", help="plan for a cluster of this many nodes")
    group.add_argument("--cores", type=options.count, metavar="N", help="with this many cores each (default: 16)")


def check(args: argparse.Namespace) -> None:
    if not args.plan and (args.size, args.nodes, args.cores) != (None, None, None):
        raise UsageError("--size, --nodes and --cores describe a plan. Pass --plan with them.")
    if args.plan and (args.input is None) == (args.size is None):
        raise UsageError("--plan needs either IN or --size.")
    if not args.plan and args.output is None:
        raise UsageError("Name the input and the output: tera terasort IN OUT.")


def run(args: argparse.Namespace, runner: Runner) -> Outcome:
    if args.plan:
        return _plan(args, runner)
    result = P.terasort(args.input, args.output, **options.keywords(args, runner, "plan", "size", "nodes", "cores"))
    return Outcome(result.as_dict(), summaries.sort_summary(result))


def _plan(args: argparse.Namespace, runner: Runner) -> Outcome:
    from partitioners.engine.resources import USUAL_WORKER_NBYTES, Resources
    from partitioners.terasort.sort import plan_terasort

    stated = Resources((args.nodes or 1) * (args.cores or 16), args.memory or USUAL_WORKER_NBYTES)
    resources = stated if args.nodes or args.cores else runner.resources
    plan = plan_terasort(args.input or args.size, resources, args.partitions, args.range_map, runner)
    plan = replace(plan, split_nbytes=args.split_size or plan.split_nbytes)
    return Outcome({"rows": plan.nbytes // RECORD_NBYTES, **plan.as_dict()}, str(plan))


if __name__ == "__main__":
    main(sys.modules[__name__])
