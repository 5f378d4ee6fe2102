"""DataStage's Data Set: a folder that gives back the partitions that were written, each in its order."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Literal

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from partitioners.datastage.link_sort import link_sort
from partitioners.datastage.strategy_text import StrategyText
from partitioners.errors import DAMAGE, DataError, UsageError
from partitioners.files.committer import Committer
from partitioners.files.data_set_parts import DataSet, appended_name, commit_content, commit_name
from partitioners.files.job import Job, PathLike
from partitioners.files.layout import Layout
from partitioners.files.manifest import NAME, data_set_manifest
from partitioners.files.pipeline import run
from partitioners.files.result import Result
from partitioners.files.source import Source
from partitioners.files.spark_reading import escaped
from partitioners.order.key_spec import Key, quote_name, split_name
from partitioners.spark.file_system import JvmStorage
from partitioners.spark.internals.file_scan import scan_partitions
from partitioners.storage import local
from partitioners.storage.base import Location
from partitioners.storage.publish import Target, working_folder
from partitioners.storage.s3 import S3Storage
from partitioners.strategies.base import text_form
from partitioners.strategies.driver_files import locate_on_driver
from partitioners.strategies.facts import Facts, Order, Placement, Ties, follows_ranges
from partitioners.strategies.frames.columns import helper, known_keys, resolve
from partitioners.strategies.frames.knowledge import Stated, facts_of
from partitioners.strategies.frames.placement import hashes_as_it_groups
from partitioners.strategies.frames.positions import partition_count
from partitioners.strategies.frames.rows import ROW_ID, Rows
from partitioners.strategies.keyless import RoundRobin, Same

_TYPED_FORMATS = ("parquet", "orc")
_KEYED = ("hash", "modulus", "range")


def write_data_set(
    frame: DataFrame,
    path: PathLike,
    format: Literal["parquet", "orc"] = "parquet",
    overwrite: bool = False,
    append: bool = False,
) -> Result:
    """Writes partition i as file i, and records the frame's placement and order. It appears whole or not at all.

    With `append`, the rows are added to an existing data set, in its format. If that is placed by hash, modulus or
    entire, so are they. Otherwise a frame with as many partitions keeps them, and any other is dealt out round robin.
    """
    Source.of_frame(frame)
    job = Job("write_data_set", {"overwrite": overwrite}, spark=frame.sparkSession)
    if format not in _TYPED_FORMATS:
        raise UsageError("write_data_set writes 'parquet' or 'orc'.")
    if append and overwrite:
        raise UsageError("A data set is either appended to or overwritten. Leave one of the two out.")
    target = job.target(path)
    _check_connector(frame.sparkSession, target.location)
    if append:
        folder = local.resolved(target.location)
        # Holding the working folder keeps out other appends and overwrites, and undoes one that died.
        with working_folder(folder) as scratch:
            if folder.stat():
                return job.finish(_append(frame, folder, scratch, job))
    return job.finish(_write(frame, target, format, job))


def read_data_set(spark: SparkSession, path: PathLike, columns: Sequence[str] | None = None) -> DataFrame:
    """Reads what `write_data_set` or `tera repartition` wrote, with no shuffle. Partition i holds file i, in its order.

    Spark and the steps here know its placement and order. Appended rows are merged into its sort, after their equals.
    With `columns`, only those and its keys are read, which a later `select` does not bring about. CSV gives strings.
    """
    _check_connector(spark, folder := locate_on_driver(path))
    stored = DataSet.open(folder)
    plain, order = _plain_frame(spark, folder, stored), stored.manifest.order
    placement = _placement(stored, plain)
    sorted_by = known_keys(resolve(plain, tuple(map(Key.parse, order)))) if order else ()
    names = plain.columns if columns is None else _named(plain, columns, folder)
    needed = {*names, *(split_name(str(key.column))[0] for key in (*placement.keys, *sorted_by))}
    frame = _scanned(plain, stored, needed, placement, () if stored.appends else sorted_by)
    frame = link_sort(frame, *sorted_by) if stored.appends and sorted_by else frame
    return frame if columns is None else frame.select(*map(quote_name, names))


def _check_connector(spark: SparkSession, folder: Location) -> None:
    """Spark's own reader and writer handle the rows, and for S3 those need a jar."""
    if isinstance(folder.storage, S3Storage):
        JvmStorage.locate(spark.sparkContext, folder.uri)


def _named(plain: DataFrame, columns: Sequence[str], folder: Location) -> list[str]:
    """In any case, unless the data set has that very spelling."""
    spellings = {name.lower(): name for name in plain.columns} | {name: name for name in plain.columns}
    names = [columns] if isinstance(columns, str) else columns
    for name in names:
        if name not in spellings and str(name).lower() not in spellings:
            raise DataError(f"{folder} has no column {name!r}. Name some of: {', '.join(plain.columns)}.")
    return [spellings.get(name) or spellings[name.lower()] for name in names]


def _scanned(
    plain: DataFrame, stored: DataSet, needed: Collection[str], placement: Placement, sorted_by: tuple[Key, ...]
) -> DataFrame:
    manifest = stored.manifest
    hashed_by = _plain_names(plain, placement.keys) if placement.method == "hash" else []
    hashed_by = hashed_by if len(hashed_by) == len(placement.keys) else []
    spark_order = zip(_plain_names(plain, sorted_by), sorted_by, strict=False)
    frame = scan_partitions(
        plain,
        needed,
        [[(file.location.uri, file.size) for file in files if file.size] for files in stored.partitions],
        manifest.format,
        manifest.options,
        route := helper(),
        hashed_by,
        [(name, key.descending, bool(key.nulls_first)) for name, key in spark_order],
    )
    order = Order(Ties.NONE, sorted_by, follows_ranges(placement, sorted_by), is_in_place=True)
    rows = Rows(frame, (route,)).then_by(ROW_ID)
    facts = Facts(replace(placement, is_seen_by_spark=bool(hashed_by)), order, has_shuffles=False)
    return rows.marked(Stated(facts, rows.order, None if hashed_by else route)).finished()


def _write(frame: DataFrame, target: Target, format: str, job: Job) -> Result:
    facts = facts_of(frame)
    method, keys = facts.placement.method, facts.placement.keys
    is_known = facts.placement.is_fixed and ((method in _KEYED and keys) or method == "entire")
    manifest = partial(data_set_manifest, text_form(method, *keys) if is_known else None, order=facts.order.keys)
    count = max(1, partition_count(frame) or 0)
    layout = Layout(strategy=Same(), sorts=False, partitions=count, output_format=format, side_files=manifest)
    return run(Source.of_frame(frame), layout, Committer(target), job)


def _append(frame: DataFrame, folder: Location, scratch: Location, job: Job) -> Result:
    stored = DataSet.open(folder)
    if stored.manifest.format not in _TYPED_FORMATS or stored.manifest.is_bucketed:
        raise UsageError(f"{folder} is bucketed, or neither Parquet nor ORC, so it takes no append. Write a new one.")
    plain = _plain_frame(frame.sparkSession, folder, stored)
    frame, keeps_placement = _placed_like(_with_columns_of(frame, plain, folder), _placement(stored, plain), stored)
    result = _write(frame, Target(new := scratch / "new"), stored.manifest.format, job)
    for stray in stored.strays:
        stray.delete()
    number, parts = stored.appends + 1, []
    for partition, (file, rows) in enumerate(zip(DataSet.open(new).files, result.partition_rows or (), strict=True)):
        if rows:
            parts.append((partition, name := appended_name(file.location.name, number), file.size))
            _move(file.location, folder / name)
    (new / "commit").write_bytes(commit_content(parts, keeps_placement))
    _move(new / "commit", folder / commit_name(number))
    return replace(result, output=str(folder))


def _move(file: Location, target: Location) -> None:
    """A commit that outlived its parts in a power cut would spoil the rows that were there before."""
    if local.is_local(file):
        local.sync(file.path)
    file.rename(target)


def _with_columns_of(frame: DataFrame, plain: DataFrame, folder: Location) -> DataFrame:
    if changed := sorted(set(frame.dtypes) ^ set(plain.dtypes)):
        name, kind = changed[0]
        owner = "rows to append" if changed[0] in frame.dtypes else f"data set {folder}"
        raise DataError(f"The column {name} {kind} is only in the {owner}. Give both the same names and types.")
    return frame if frame.columns == plain.columns else frame.select(*map(quote_name, plain.columns))


def _placed_like(frame: DataFrame, placement: Placement, stored: DataSet) -> tuple[DataFrame, bool]:
    """Also whether the data set is then still placed as it was. Its ranges' boundaries are not kept."""
    own, count = facts_of(frame).placement, len(stored.partitions)
    if placement.method in ("hash", "modulus", "entire"):
        strategy = StrategyText.parse(stored.manifest.strategy or "").build(count)
        return frame if own == placement else strategy(frame), True
    return frame if own.is_fixed and own.partitions == count else RoundRobin(count)(frame), False


def _plain_frame(spark: SparkSession, folder: Location, stored: DataSet) -> DataFrame:
    manifest = stored.manifest
    if manifest.format == "records":
        raise DataError(f"{folder} holds a mainframe's records, which Spark cannot read. Use its files one by one.")
    try:
        schema = None if manifest.schema is None else T.StructType.fromJson(manifest.schema)
    except DAMAGE as error:
        raise DataError(f"The schema in {folder / NAME} is damaged. Write the data set again.") from error
    files = [file for file in stored.files if file.size] or stored.files[:1]
    return spark.read.load([escaped(file.location) for file in files], manifest.format, schema, **manifest.options)


def _placement(stored: DataSet, plain: DataFrame) -> Placement:
    """Spark may read the keys of text as other values than those that placed them."""
    manifest, count = stored.manifest, len(stored.partitions)
    if manifest.strategy and manifest.format in _TYPED_FORMATS and stored.keeps_placement:
        text = StrategyText.parse(manifest.strategy)
        keys = known_keys(resolve(plain, text.keys)) if text.name in _KEYED and text.keys else ()
        if keys or text.name == "entire":
            return Placement(text.name, keys, count, is_fixed=True)
    return Placement("source", (), count, is_fixed=True)


def _plain_names(frame: DataFrame, keys: tuple[Key, ...]) -> list[str]:
    """The columns of the first keys that Spark itself compares and hashes as we do."""
    columns = takewhile(hashes_as_it_groups, resolve(frame, keys) if keys else ())
    return [str(column.name) for column in columns]
