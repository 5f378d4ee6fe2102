"""Partition Parquet, ORC, CSV, JSON Lines or text by one of DataStage's methods. File i holds partition i."""

import argparse
import sys
from typing import TYPE_CHECKING

import partitioners as P
from partitioners.cli import file_options, options, summaries
from partitioners.cli.program import Outcome, main
from partitioners.errors import UsageError

if TYPE_CHECKING:
    from partitioners.engine.runner import Runner

SHUFFLES_BLOCKS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", nargs="+", metavar="IN", help="files, folders or globs")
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
    parser.add_argument("--bucketed", action="store_true", help="write a hash as Spark's buckets, sorted by its keys")
    parser.add_argument("--table", metavar="NAME", help="also enter those buckets in Spark's catalog")
    file_options.add_compression(parser)
    options.add_report(parser)
    file_options.add_description(parser)


def check(args: argparse.Namespace) -> None:
    from partitioners.files.repartition import check_count

    if args.keys:
        raise UsageError("Keys go in the strategy. Write them as in --by 'hash(zip)', without --key.")
    check_count(args.by, args.partitions, args.config_file is not None or args.pool is not None)


def run(args: argparse.Namespace, runner: Runner) -> Outcome:
    spark = getattr(runner, "spark", None)
    if args.table and spark and spark.conf.get("spark.sql.catalogImplementation") == "in-memory":
        raise UsageError(
            "This Spark's catalog ends with the job. Add --conf spark.sql.catalogImplementation=hive, "
            "or use --bucketed here and P.register_buckets in the program that reads the table."
        )
    result = P.repartition_files(args.input, args.output, **options.keywords(args, runner))
    lines = [f"Wrote {result.output} by {result.strategy} in {result.seconds:.1f} s.", *summaries.left_out(result)]
    return Outcome(result.as_dict(), f"{' '.join(lines)}\n{result.balance}")


if __name__ == "__main__":
    main(sys.modules[__name__])
