"""Sort 100-byte records in total order, as Hadoop's terasort does."""

import argparse
import sys
from dataclasses import replace

from partitioners.cli import options, summaries
from partitioners.cli.program import Job, Outcome, main
from partitioners.errors import UsageError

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


def run_without_spark(args: argparse.Namespace) -> Outcome | None:
    if not args.plan and (args.size, args.nodes, args.cores) != (None, None, None):
        raise UsageError("--size, --nodes and --cores describe a plan. Pass --plan with them.")
    if args.plan and (args.input is None) == (args.size is None):
        raise UsageError("--plan needs either IN or --size.")
    if not args.plan and args.output is None:
        raise UsageError("Name the input and the output: tera terasort IN OUT.")
    return _plan(None, args) if args.size is not None and (args.nodes or args.cores) else None


def run(job: Job, args: argparse.Namespace) -> Outcome:
    if args.plan:
        return _plan(job, args)
    from partitioners.terasort.sort import terasort

    range_map = job.locate(args.range_map) if args.range_map is not None else None
    target = job.target(job.locate(args.output))
    result = terasort(
        job.session, job.locate(args.input), target, args.partitions, range_map, args.seed, args.split_size
    )
    return Outcome(result, summaries.sort_summary(result, job.seconds))


def _plan(job: Job | None, args: argparse.Namespace) -> Outcome:
    from partitioners.records.layout import RECORD_NBYTES
    from partitioners.spark.resources import USUAL_WORKER_NBYTES, Resources
    from partitioners.terasort.plan import plan_terasort

    resources = Resources((args.nodes or 1) * (args.cores or 16), args.memory or USUAL_WORKER_NBYTES)
    source, range_map = args.size, None
    if job:
        resources = resources if args.nodes or args.cores else job.session.resources
        source = job.locate(args.input) if args.size is None else source
        range_map = job.locate(args.range_map) if args.range_map is not None else None
    plan = plan_terasort(source, resources, args.partitions, range_map)
    plan = replace(plan, split_nbytes=args.split_size or plan.split_nbytes)
    return Outcome({"rows": plan.nbytes // RECORD_NBYTES, **plan.as_dict()}, str(plan))


if __name__ == "__main__":
    main(sys.modules[__name__])
