"""Partition Parquet, ORC, CSV, JSON Lines or text by one of DataStage's methods. File i holds partition i."""

import argparse
import sys
from dataclasses import replace

from partitioners.cli import file_options, options
from partitioners.cli.program import Job, Outcome, main
from partitioners.errors import UsageError
from partitioners.order.key_spec import Key
from partitioners.units import MIB

SHUFFLES_BLOCKS = True

_PARTITION_NBYTES = 128 * MIB


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="a file, folder or glob")
    parser.add_argument("output", metavar="OUT", help="the folder to write")
    parser.add_argument(
        "--by",
        required=True,
        metavar="STRATEGY",
        help="roundrobin, roundrobin(datastage), random(seed=1), same, entire, hash(zip), modulus(id), "
        "range(day, amount:desc), db2(index=COLUMN), auto or auto(join, id)",
    )
    options.add_partitions(parser, "the map's, or else from the size and cores")
    parser.add_argument("--config-file", metavar="FILE", help="take the count from DataStage's APT_CONFIG_FILE")
    parser.add_argument("--pool", help="count only that pool's nodes, by default in $APT_CONFIG_FILE")
    parser.add_argument("--range-map", metavar="MAP", help="boundaries from `tera sample --key`, in place of a sample")
    parser.add_argument("--db2-map", metavar="FILE", help="the table's distribution map, as db2gpmap writes it")
    file_options.add_compression(parser)
    options.add_report(parser)
    file_options.add_description(parser)


def run_without_spark(args: argparse.Namespace) -> None:
    from partitioners.datastage.strategy_text import StrategyText

    name = StrategyText.parse(args.by).name
    is_configured = args.config_file is not None or args.pool is not None
    if args.keys:
        raise UsageError("Keys go in the strategy. Write them as in --by 'hash(zip)', without --key.")
    if is_configured and args.partitions:
        raise UsageError("--partitions and a configuration file both give the count. Leave one of them out.")
    if name == "same" and (args.partitions or is_configured):
        raise UsageError("The strategy same makes a partition of each input file. Give no count.")


def run(job: Job, args: argparse.Namespace) -> Outcome:
    from partitioners.datastage.config_file import partitions_from_config
    from partitioners.datastage.strategy_text import StrategyText
    from partitioners.files.repartition import repartition
    from partitioners.files.user_sort import Source
    from partitioners.spark.hadoop import locate_for_spark
    from partitioners.strategies.db2 import DistributionMap

    session, text, range_map = job.session, StrategyText.parse(args.by), file_options.range_map(job, args)
    keys = text.keys or (range_map.keys if range_map else ())
    if "index" in text.settings:
        keys = (Key.parse(text.settings["index"]),)
    source = Source(session, args.input, replace(file_options.description(args), keys=keys, sorts=False))
    partitions = args.partitions
    if args.config_file is not None or args.pool is not None:
        partitions = partitions_from_config(args.config_file, args.pool or "")
    elif partitions is None and range_map is None and text.name != "db2":
        partitions = max(session.resources.slots, sum(file.size for file in source.files) // _PARTITION_NBYTES)
    strategy = text.build(partitions, range_map, DistributionMap.from_file(args.db2_map) if args.db2_map else None)
    target = job.target(locate_for_spark(session.context, args.output))
    inputs = [
        locate_for_spark(session.context, path) for path in (args.range_map, args.db2_map, args.config_file) if path
    ]
    done, route = repartition(session, source, target, strategy, inputs, file_options.notes("repartition"))
    result = {
        "rows": done.balance.rows,
        "partitions": len(done.balance.partition_rows),
        "strategy": str(strategy),
        "format": source.kind,
        "route": route,
        "output": str(target.location),
        "skipped_empty_rows": done.skipped_empty_rows,
        "bytes": done.nbytes,
        "phases": done.phases,
        "partition_seconds": done.partition_seconds,
        **done.balance.to_dict(),
    }
    skipped = f" Left out {done.skipped_empty_rows:,} empty rows." * bool(done.skipped_empty_rows)
    return Outcome(result, f"Wrote {target.location} by {strategy} in {job.seconds:.1f} s.{skipped}\n{done.balance}")


if __name__ == "__main__":
    main(sys.modules[__name__])
