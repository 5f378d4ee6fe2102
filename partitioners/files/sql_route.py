"""Moves rows with Spark SQL alone, for keys, types and file systems that the engine does not know."""

from dataclasses import replace
from urllib.parse import unquote, urlsplit

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from partitioners.datastage.link_sort import sort
from partitioners.datastage.one_partition import gather_ordered
from partitioners.engine.planning import task_count
from partitioners.errors import DataError, PartitionersError, UsageError
from partitioners.files import json_checks
from partitioners.files.layout import Layout, Moved
from partitioners.files.result import Phases
from partitioners.files.source import Source
from partitioners.files.spark_reading import INPUT_ORDER, LINE, by_file, read_in_order, route_by_file, with_input_order
from partitioners.files.sql_writing import Writer, count_rows
from partitioners.order.key_spec import Key
from partitioners.order.range_map import RangeMap
from partitioners.order.sampling import FEWEST_SAMPLE_KEYS
from partitioners.spark.internals.file_scan import input_files
from partitioners.spark.runner import SparkRunner
from partitioners.storage.base import Location
from partitioners.storage.publish import Stage
from partitioners.strategies.balance_counts import sampled_heaviest_keys
from partitioners.strategies.frames.columns import resolve
from partitioners.strategies.ranges import Range, make_range_map
from partitioners.units import MIB

_PARTITION_NBYTES = 64 * MIB  # of input files, which are mostly compressed


def read_frame(runner: SparkRunner, source: Source) -> DataFrame:
    """The rows with `INPUT_ORDER`, once every file is known to have the keys in one type."""
    keys = source.description.keys
    if not source.roots:
        frame = with_input_order(_named_frame(runner, source))
    elif source.kind == "json":
        if source.description.decimal_mark or source.description.date_format or source.description.null_values:
            raise UsageError("Spark SQL reads only plain numbers and ISO dates. Leave out the options for others.")
        try:
            frame = runner.watch("read", lambda: read_in_order(runner.spark, source.files, "json", runner.site))
        except PartitionersError:
            json_checks.refuse_bad_json(runner, source.files, ())
            raise
    else:
        frame = runner.watch("read", lambda: read_in_order(runner.spark, source.files, source.kind, runner.site))
    if keys:
        resolve(frame.drop(LINE, *INPUT_ORDER), keys, ordered=True)  # so that an error lists only the user's columns
    if source.kind == "json":
        json_checks.check_json_keys(runner, frame, source.files, keys)
    return frame


def move_with_sql(
    frame: DataFrame, source: Source, layout: Layout, stage: Stage, runner: SparkRunner, writer: Writer
) -> Moved:
    """`frame` has `INPUT_ORDER`, unless it is the caller's own."""
    phases, keys = Phases(), source.description.keys
    count = layout.count or _partition_count(runner, source, frame, layout.file_nbytes)
    kind = layout.output_format or source.written_kind
    if kind != source.written_kind and (source.roots or kind != "orc"):
        raise UsageError(
            f"Only Spark SQL can sort these rows, and its writer of {kind} could change values. "
            "Leave out --output-format."
        )
    # A frame may give other rows each time, so only those that reach the writer can be counted.
    observed = Observation() if source.frame is not None else None

    def write() -> Moved:
        rows = _placed(frame, source, layout, count).drop(*INPUT_ORDER)
        counted = rows.observe(observed, F.count("*").alias("rows")) if observed else rows
        return writer(counted, rows.limit(0), stage, kind, count)

    with phases.timing("sort" if layout.sorts else "partition"):
        moved = runner.watch("write", write)
    with phases.timing("commit"):
        seconds = runner.task_seconds(count)
        partition_rows = moved.result.partition_rows or runner.watch(
            "count", lambda: count_rows(runner.spark, stage.output, moved)
        )
        read, written = observed.get["rows"] if observed else runner.watch("count", frame.count), sum(partition_rows)
    result = replace(
        moved.result,
        rows=written,
        dropped_duplicates=(None if observed else max(0, read - written)) if layout.unique else 0,
        skipped_empty_rows=0,
        partition_rows=partition_rows,
        partition_seconds=seconds,
        phases=phases,
    )
    if layout.counts_keys:
        found, _ = runner.watch("keys", lambda: sampled_heaviest_keys(frame, keys, read))
        shares = [{"key": str(key), "share": round(key.rows / read, 9)} for key in found if key.rows > 1]
        result = replace(result, heaviest_keys=shares, sampled_keys=min(read, FEWEST_SAMPLE_KEYS))
    return replace(moved, result=result, rows_read=read)


def _placed(frame: DataFrame, source: Source, layout: Layout, count: int) -> DataFrame:
    keys, files = source.description.keys, len(source.files)
    range_map = layout.range_map if isinstance(layout.range_map, RangeMap) else None
    if source.frame is not None and not layout.sorts:
        return frame if layout.keeps_files else gather_ordered(frame)
    if layout.strategy is None and layout.spreads:
        ties = [*layout.tie_break, *(Key(name) for name in INPUT_ORDER if name in frame.columns)]
        return sort(
            frame, *keys, partitions=count, range_map=range_map, unique=layout.unique, tie_break=ties, seed=layout.seed
        )
    if layout.keeps_files:
        routed = route_by_file(frame, files)
    else:
        strategy = layout.strategy or Range(count, *keys, range_map=range_map, seed=layout.seed)
        routed = strategy.route_frame(by_file(frame, files) if layout.counts_in_files else frame)
    order = [column.order for column in resolve(frame, keys, ordered=True)] if layout.sorts else []
    return routed.placed().sortWithinPartitions(*order, *INPUT_ORDER)


def sample_with_sql(runner: SparkRunner, source: Source, partitions: int | None, seed: int) -> RangeMap:
    frame = read_frame(runner, source)
    count = partitions or _partition_count(runner, source, frame)
    return runner.watch("sample", lambda: make_range_map(frame, count, *source.description.keys, seed=seed))


def files_behind(runner: SparkRunner, source: Source) -> list[Location]:
    """Those that Spark reads for a table or a frame."""
    uris = list(map(urlsplit, input_files(_named_frame(runner, source))))
    systems = {uri[:2]: uri for uri in uris}
    storages = {name: runner.locate(unquote(uri.geturl())).storage for name, uri in systems.items()}
    return [Location(storages[uri[:2]], unquote(uri.path)) for uri in uris]


def _named_frame(runner: SparkRunner, source: Source) -> DataFrame:
    try:
        return runner.spark.table(str(source.table)) if source.frame is None else source.frame
    except (AnalysisException, ParseException) as error:
        cause = str(error).partition("\n")[0][:200]
        raise DataError(f"Spark cannot open the table {source}. Check its name and the catalog: {cause}") from None


def _partition_count(runner: SparkRunner, source: Source, frame: DataFrame, file_nbytes: int | None = None) -> int:
    if file_nbytes:
        return max(1, round(source.nbytes / file_nbytes))
    if not source.roots:
        return max(1, frame.rdd.getNumPartitions())
    return task_count(source.nbytes, runner.resources.slots, _PARTITION_NBYTES)
