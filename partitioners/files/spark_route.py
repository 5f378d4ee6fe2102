"""Sorts and samples through Spark SQL what the block engine does not read: tables, and rare kinds of files."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame

from partitioners.datastage.link_sort import sort
from partitioners.engine.planning import task_count
from partitioners.errors import DataError, PartitionersError, UsageError
from partitioners.files import key_checks
from partitioners.files.manifest import Manifest
from partitioners.files.spark_reading import INPUT_ORDER, LINE, read_in_order, with_input_order
from partitioners.files.spark_writing import count_rows, write_files
from partitioners.formats.columnar.orc import CODECS
from partitioners.order.key_spec import Key
from partitioners.order.range_map import RangeMap
from partitioners.report.bars import largest_over_mean
from partitioners.spark.hadoop import locate_for_spark
from partitioners.storage.base import Location
from partitioners.storage.listing import staying_unchanged
from partitioners.storage.publish import Target, publishing
from partitioners.strategies.balance_counts import sampled_heaviest_keys
from partitioners.strategies.frames.columns import resolve
from partitioners.strategies.ranges import make_range_map
from partitioners.units import MIB

if TYPE_CHECKING:
    from partitioners.files.user_sort import Source
    from partitioners.spark.session import Session

_PARTITION_NBYTES = 64 * MIB  # of input files, which are mostly compressed
# As the block engine writes: timestamps with statistics, and old dates with no change of calendar.
_WRITING = {
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
}


def read_frame(session: Session, source: Source) -> DataFrame:
    """The rows with `INPUT_ORDER`, once every file is known to have the keys in one type."""
    keys, location = source.description.keys, source.location
    if location is None:
        try:
            frame = with_input_order(session.spark.table(source.name))
        except (AnalysisException, ParseException) as error:
            cause = str(error).partition("\n")[0][:200]
            raise DataError(
                f"Spark cannot open the table {source.name}. Check its name and the catalog: {cause}"
            ) from None
    elif source.kind == "json":
        if source.description.decimal_mark or source.description.date_format or source.description.null_values:
            raise UsageError("Spark SQL reads only plain numbers and ISO dates. Leave out the options for others.")
        try:
            frame = session.watch("read", lambda: read_in_order(session.spark, location, source.files, "json"))
        except PartitionersError:
            key_checks.refuse_bad_json(session, source.files, ())
            raise
    else:
        key_checks.check_key_types(source.files, keys, source.kind)
        frame = session.watch("read", lambda: read_in_order(session.spark, location, source.files, source.kind))
    if keys:
        resolve(frame.drop(LINE, *INPUT_ORDER), keys, ordered=True)  # so that an error lists only the user's columns
    if source.kind == "json":
        key_checks.check_json_keys(session, frame, source.files, keys)
    return frame


def sort_with_spark(
    session: Session,
    source: Source,
    target: Target,
    inputs: Sequence[Location],
    partitions: int | None,
    range_map: RangeMap | None,
    unique: bool,
    seed: int,
    find_heaviest: bool,
) -> dict[str, Any]:
    """`find_heaviest` reads the keys once more."""
    started = time.monotonic()
    frame, keys = read_frame(session, source), source.description.keys
    count = partitions or (range_map.partitions if range_map else _partition_count(session, source, frame))
    kept = [*(source.locations or _table_files(session, frame)), *inputs]
    with publishing(target, kept) as stage, staying_unchanged(source.files):

        def write() -> Manifest:
            ordered = sort(
                frame, *keys, partitions=count, range_map=range_map, unique=unique, tie_break=INPUT_ORDER, seed=seed
            )
            rows, strategy = ordered.drop(*INPUT_ORDER), f"range({', '.join(map(str, keys))})"
            return write_like(session, source, rows, stage.output, count, strategy)

        manifest = session.watch("sort", write)
        partition_seconds = session.task_seconds(count)
        partition_rows = session.watch("count", lambda: count_rows(session.spark, stage.output, manifest))
        read, written = session.watch("count", frame.count), sum(partition_rows)
        heaviest = {"heaviest_keys": session.watch("keys", lambda: _shares(frame, keys, read))} if find_heaviest else {}
        if written > read or (written < read and not unique):
            raise PartitionersError(
                f"The input has {read:,} rows, but the sort wrote {written:,}. Nothing was published. "
                "Check that the input does not change, and run the job again."
            )
    return {
        "rows": written,
        "bytes": sum(nbytes for _, nbytes in manifest.files),
        "dropped_duplicates": read - written,
        "partitions": count,
        "largest_over_mean": round(largest_over_mean(partition_rows), 4),
        "partition_rows": partition_rows,
        "partition_seconds": partition_seconds,
        "phases": {"sort": round(time.monotonic() - started, 3)},
        **heaviest,
    }


def write_like(
    session: Session, source: Source, rows: DataFrame, folder: Location, partitions: int, strategy: str
) -> Manifest:
    """A table is written as Parquet, and files in their own format."""
    kind, codec = "parquet" if source.kind == "table" else source.kind, source.description.compression or "snappy"
    options = {} if kind == "json" else {"compression": CODECS.get(codec, codec) if kind == "orc" else codec}
    with _settings(session, _WRITING):
        return write_files(rows, folder, kind, partitions, options, strategy)


def _shares(frame: DataFrame, keys: Sequence[Key], rows: int) -> list[dict[str, Any]]:
    found, _ = sampled_heaviest_keys(frame, keys, rows)
    return [{"key": str(key), "share": round(key.rows / rows, 6)} for key in found if key.rows > 1]


def sample_with_spark(session: Session, source: Source, partitions: int | None, seed: int) -> RangeMap:
    frame = read_frame(session, source)
    count = partitions or _partition_count(session, source, frame)
    return session.watch("sample", lambda: make_range_map(frame, count, *source.description.keys, seed=seed))


def _partition_count(session: Session, source: Source, frame: DataFrame) -> int:
    if source.location is None:
        return max(1, frame.rdd.getNumPartitions())
    return task_count(sum(file.size for file in source.files), session.resources.slots, _PARTITION_NBYTES)


def _table_files(session: Session, table: DataFrame) -> list[Location]:
    """One file from each of the table's folders, which the output must not replace."""
    one_each = {uri.rpartition("/")[0]: urlsplit(uri) for uri in table.inputFiles()}.values()
    systems = {uri[:2]: uri for uri in one_each}
    storages = {name: locate_for_spark(session.context, unquote(uri.geturl())).storage for name, uri in systems.items()}
    return [Location(storages[uri[:2]], unquote(uri.path)) for uri in one_each]


@contextmanager
def _settings(session: Session, defaults: dict[str, str]) -> Iterator[None]:
    """Leaves alone those that the user has set."""
    conf = session.spark.conf
    unset = [name for name in defaults if conf.get(name, None) is None]
    for name in unset:
        conf.set(name, defaults[name])
    try:
        yield
    finally:
        for name in unset:
            conf.unset(name)
