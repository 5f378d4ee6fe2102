"""Applies a strategy to files, and writes a data set whose partitions keep the input's order."""

from dataclasses import replace
from functools import partial
from typing import Unpack

from partitioners.datastage.auto import Auto
from partitioners.datastage.config_file import partitions_from_config
from partitioners.datastage.strategy_text import StrategyText
from partitioners.errors import UsageError
from partitioners.files import buckets
from partitioners.files.committer import Committer
from partitioners.files.job import Job, PathLike, Paths
from partitioners.files.layout import Layout
from partitioners.files.manifest import data_set_manifest
from partitioners.files.pipeline import run
from partitioners.files.result import Result
from partitioners.files.sort import read_range_map
from partitioners.files.source import DESCRIBING, FileOptions, Source, describe
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.order.key_spec import Key
from partitioners.order.range_map import RangeMap
from partitioners.report.balance import Balance, DescribedKey, scaled_keys
from partitioners.strategies.base import Strategy
from partitioners.strategies.db2 import Db2, DistributionMap
from partitioners.strategies.keyed import Modulus
from partitioners.strategies.ranges import Range
from partitioners.units import MIB

KINDS = ("parquet", "orc", "json", "csv", "tsv", "text", "records")
_PARTITION_NBYTES = 128 * MIB


def repartition_files(
    input: Paths,
    output: PathLike,
    by: Strategy | str,
    *,
    partitions: int | None = None,
    range_map: RangeMap | PathLike | None = None,
    db2_map: PathLike | None = None,
    config_file: PathLike | None = None,
    pool: str | None = None,
    compression: str | None = None,
    report: PathLike | None = None,
    bucketed: bool = False,
    table: str | None = None,
    **options: Unpack[FileOptions],
) -> Result:
    """Does what `tera repartition` does, now, on the active SparkSession. File i holds partition i, in input order.

    `by` is a strategy, or its text form such as `"hash(zip)"`, which the count and the maps complete. Each input file
    counts as one partition of the source. `bucketed` writes a hash as Spark's buckets, each sorted by the keys, and
    `table` also enters them in the catalog under that name.
    """
    job = Job("repartition", options, DESCRIBING)
    job.report_to(report)
    is_configured = config_file is not None or pool is not None
    if isinstance(by, Strategy) and (is_configured or (partitions, range_map, db2_map) != (None, None, None)):
        raise UsageError("A strategy has its own count and map. Leave those options out, or give its text form.")
    text = check_count(by if isinstance(by, str) else str(by), partitions, is_configured)
    if bucketed := bucketed or table is not None:
        buckets.check_bucketing(text.name, text.keys)
    if table is not None:
        spark = job.leave_to_spark(NeedsSpark("a table goes in Spark's catalog"), silently=True).spark
        buckets.check_table(spark, table, job.locate(output), options.get("overwrite", False))
    range_map, inputs = read_range_map(job, range_map)
    inputs += [job.locate(path) for path in (db2_map, config_file) if path]
    keys = (Key.parse(text.settings["index"]),) if "index" in text.settings else text.keys
    description = describe(
        keys or (range_map.keys if range_map else ()), options, compression=compression, sorts=bucketed
    )
    source = Source.named(job, input, description)
    if source.kind not in KINDS:
        raise UsageError(f"Files of the format {source.kind} cannot be repartitioned. Use one of: {', '.join(KINDS)}.")
    if bucketed and source.kind not in ("parquet", "orc"):
        raise UsageError(f"A bucketed table is made from Parquet or ORC, not {source.kind}. Convert the input first.")
    if isinstance(by, str):
        if is_configured:
            partitions = partitions_from_config(config_file, pool or "")
        elif partitions is None and range_map is None and text.name != "db2":
            partitions = max(job.runner.resources.slots, source.nbytes // _PARTITION_NBYTES)
        by = text.build(partitions, range_map, DistributionMap.from_file(db2_map) if db2_map else None)
    layout = replace(_layout(by, len(source.files), job), side_files=partial(data_set_manifest, str(by)))
    if bucketed:
        manifest = partial(data_set_manifest, str(by), order=by.keys, is_bucketed=True)
        layout = replace(layout, sorts=True, rename=buckets.bucket_name, side_files=manifest)
    source = source.with_keys(_keys_to_read(by, source.kind))
    result = run(source, layout, Committer(job.target(output), inputs), job)
    if table is not None:
        buckets.register_buckets(spark, output, table, overwrite=True)
    return job.finish(replace(result, strategy=str(by), balance=_balance(result, by)))


def check_count(by: str, partitions: int | None, is_configured: bool) -> StrategyText:
    """Refuses a strategy that is badly written, or that cannot have the count it is given."""
    text = StrategyText.parse(by)
    if is_configured and partitions:
        raise UsageError("--partitions and a configuration file both give the count. Leave one of them out.")
    if text.name == "same" and (partitions or is_configured):
        raise UsageError("The strategy same makes a partition of each input file. Give no count.")
    return text


def _layout(strategy: Strategy, files: int, job: Job) -> Layout:
    sorts = False
    if isinstance(strategy, Auto):
        choice = strategy.choose_for_files(files)
        strategy, sorts = choice.strategy, bool(choice.sort_keys)
        job.say(f"Auto chose {type(strategy).__name__}, because {choice.reason}.")
    layout = partial(
        Layout, sorts=sorts, spreads=False, counts_keys=True, partitions=vars(strategy).get("partitions", max(1, files))
    )
    if isinstance(strategy, Range):
        return layout(range_map=strategy.range_map, seed=strategy.seed)
    return layout(strategy=strategy)


def _balance(result: Result, strategy: Strategy) -> Balance:
    rows, sampled = result.rows or 0, result.sampled_keys or 0
    found = (DescribedKey((key["key"],), round(key["share"] * sampled)) for key in result.heaviest_keys or ())
    heaviest = scaled_keys(found, rows / sampled if sampled else 1)
    sizes, keys = tuple(result.partition_rows or ()), tuple(map(str, strategy.keys))
    return Balance(sizes, keys, heaviest, strategy=str(strategy), keys_are_sampled=bool(heaviest) and sampled != rows)


def _keys_to_read(strategy: Strategy, kind: str) -> tuple[Key, ...]:
    keys = (Key(strategy.index),) if isinstance(strategy, Db2) else strategy.keys
    if isinstance(strategy, (Db2, Modulus)) and kind in ("csv", "tsv", "text"):
        return tuple(replace(key, type=key.type or "int") for key in keys)
    return keys
