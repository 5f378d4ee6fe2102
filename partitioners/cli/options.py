"""Options and argument types that several jobs take."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from partitioners.cli.submission import SPARK_OPTIONS
from partitioners.errors import UsageError
from partitioners.order.key_spec import Key
from partitioners.records.layout import RECORD_NBYTES
from partitioners.units import check_partitions, parse_count, parse_rows, parse_size

_SPARK_SETTING_OF = {
    "dfs.replication": "spark.hadoop.dfs.replication",
    "dfs.blocksize": "spark.hadoop.dfs.blocksize",
    "dfs.block.size": "spark.hadoop.dfs.blocksize",
    "mapreduce.job.queuename": "spark.yarn.queue",
    "mapred.job.queue.name": "spark.yarn.queue",
    "mapreduce.job.name": "spark.app.name",
}
_MAPS, _REDUCES = ("mapreduce.job.maps", "mapred.map.tasks"), ("mapreduce.job.reduces", "mapred.reduce.tasks")
_PARTITION_OPTIONS = {"teragen": _MAPS, "teravalidate": ()}
_SORT_REPLICATION = "mapreduce.terasort.output.replication"


def argument_type[Value](parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """Lets argparse show our own message for a wrong value."""

    def convert(text: str) -> Value:
        try:
            return parse(text)
        except UsageError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


size = argument_type(parse_size)
count = argument_type(parse_count)
rows = argument_type(partial(parse_rows, row_nbytes=RECORD_NBYTES))


def add_keys(parser: argparse._ActionsContainer, help: str) -> None:
    keys = argument_type(Key.parse)
    parser.add_argument("--key", dest="keys", type=keys, action="append", default=[], metavar="KEY", help=help)


def add_partitions(parser: argparse.ArgumentParser, default: str = "from the size, cores and memory") -> None:
    partitions = argument_type(lambda text: check_partitions(parse_count(text)))
    parser.add_argument("--partitions", type=partitions, metavar="N", help=f"how many (default: {default})")


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=count, default=0, metavar="N", help="of the sample (default: 0)")


def add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="also write a page of pictures")


def add_shared(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("options of every job")
    group.add_argument("--json", action="store_true", help="print the result as one JSON object")
    group.add_argument("--result", metavar="PATH", help="also write that object to a file")
    group.add_argument("--overwrite", action="store_true", help="replace an existing output, once the new one is whole")
    group.add_argument("--run-id", metavar="ID", help="lets a retry with the same id replace its own output")
    group.add_argument("--memory", type=size, metavar="SIZE", help="for each Python worker (default: from the machine)")
    group.add_argument("--verbose", action="store_true", help="show Spark's log, and traces")
    group.add_argument(
        "-D", dest="hadoop", action="append", default=[], metavar="KEY=VALUE", help="as in Hadoop's jobs"
    )


def keywords(args: argparse.Namespace, runner: object, *others: str) -> dict[str, Any]:
    """The flags that were given, for the library's function: but for paths, keys, the frame's own and `others`."""
    left_out = {"rows", "input", "output", "keys", "json", "result", "verbose", "hadoop", *SPARK_OPTIONS, *others}
    given = {name: value for name, value in vars(args).items() if name not in left_out and is_given(value)}
    return {name.replace("null_values", "null_value"): value for name, value in given.items()} | {"runner": runner}


def is_given(value: object) -> bool:
    return value is not None and value is not False and value != []


def _hadoop_options(args: argparse.Namespace) -> dict[str, str]:
    if wrong := [option for option in args.hadoop if "=" not in option]:
        raise UsageError(f"-D {wrong[0]} has no value. Write -D KEY=VALUE.")
    return dict(option.split("=", 1) for option in args.hadoop)


def spark_settings(args: argparse.Namespace) -> dict[str, str]:
    """The Spark settings that the -D options stand for."""
    return {_SPARK_SETTING_OF[key]: value for key, value in _hadoop_options(args).items() if key in _SPARK_SETTING_OF}


def apply_hadoop_options(job_name: str, args: argparse.Namespace) -> dict[str, str]:
    """Puts a task count into `args`, names the -D options that do nothing here, and gives the Spark settings."""
    settings = spark_settings(args)
    for key, value in _hadoop_options(args).items():
        if key in _PARTITION_OPTIONS.get(job_name, _REDUCES) and hasattr(args, "partitions"):
            partitions = check_partitions(parse_count(value))
            if args.partitions not in (None, partitions):
                raise UsageError(f"-D {key}={value} and --partitions {args.partitions} disagree. Give one of them.")
            args.partitions = partitions
        elif key == _SORT_REPLICATION and job_name == "terasort":
            settings["spark.hadoop.dfs.replication"] = value
        elif key not in _SPARK_SETTING_OF:
            print(f"tera {job_name}: -D {key} has no effect here.", file=sys.stderr)
    return settings
