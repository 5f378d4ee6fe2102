"""Writes a DataFrame so that file i holds partition i. Spark alone would skip the empty ones."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import cast

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.engine.reducer import Output, part_name
from partitioners.engine.worker import attempt_name
from partitioners.errors import StorageError
from partitioners.files.arrow_route import OutputPlan, as_stored
from partitioners.files.job import Job
from partitioners.files.layout import Layout, Moved
from partitioners.files.manifest import READ_OPTIONS
from partitioners.files.result import Result
from partitioners.files.source import Source
from partitioners.files.spark_reading import LINE, OFFSET_BITS, SPLIT, load
from partitioners.formats.columnar.batches import BatchFormat
from partitioners.formats.columnar.orc_writer import CODECS
from partitioners.formats.columnar.output import spark_options
from partitioners.spark import internals
from partitioners.spark.hadoop import fresh_reads
from partitioners.spark.internals.plans import texts_of_batches
from partitioners.spark.runner import SparkRunner
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile
from partitioners.storage.publish import Stage
from partitioners.strategies.frames.columns import EXACT_JSON_TIMES

_SUFFIXES = {"parquet": ".parquet", "orc": ".orc", "json": ".json"}
_PART = re.compile(r"part-(?P<index>[0-9]+)-.*?-c000\..*")


# As the block engine writes: timestamps with statistics, and old dates with no change of calendar.
_USUAL_SETTINGS = {
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
}

# It takes the rows, a frame of the same columns with none, the stage, the format and the number of partitions.
type Writer = Callable[[DataFrame, DataFrame, Stage, str, int], Moved]


def write_by_engine(
    runner: SparkRunner, plan: OutputPlan, frame: DataFrame, _: DataFrame, stage: Stage, kind: str, partitions: int
) -> Moved:
    """Unlike Spark's writer, the engine's keeps the physical types and the footers of the input's files."""
    described = frame.schema.toNullable()
    schema = internals.arrow_schema(described)
    output = plan(BatchFormat(schema, (), None, False), described)
    task = runner.task(partial(_write_partition, stage.attempts, output, schema), [stage.attempts])
    told = texts_of_batches(frame, lambda batches: task(_partition_id(), batches))
    found = {index: rest for index, *rest in map(json.loads, told)}
    _check_fit(len(told), found, partitions)
    for index in set(range(partitions)) - found.keys():  # Spark drops partitions that it knows to be empty
        (own,) = _write_partition(stage.attempts, output, schema, index, iter(()))
        found[index] = json.loads(own.column(0)[0].as_py())[1:]
    attempts, rows, sizes = map(list, zip(*(found[index] for index in range(partitions)), strict=True))
    names = [part_name(index, output.suffix) for index in range(partitions)]
    stage.accept(zip(attempts, names, strict=True))
    return Moved(replace(_result(kind, sizes), partition_rows=rows), 0, names, schema=frame.schema.jsonValue())


def _partition_id() -> int:
    return cast("TaskContext", TaskContext.get()).partitionId()


def _write_partition(
    folder: Location, output: Output, schema: pa.Schema, index: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    attempt, count = attempt_name(part_name(index, output.suffix)), 0
    with (folder / attempt).create() as stream:
        with output.writer(stream) as write:
            for rows in filter(len, batches):
                write(as_stored(rows, schema))
                count += len(rows)
        nbytes = stream.tell()
    yield pa.record_batch({"written": [json.dumps([index, attempt, count, nbytes])]})


def write_by_spark(
    like: Sequence[InputFile],
    source: Source,
    layout: Layout,
    job: Job,
    frame: DataFrame,
    no_rows: DataFrame,
    stage: Stage,
    kind: str,
    partitions: int,
) -> Moved:
    """Stores the rows as `like` does, where Spark has a setting for that."""
    options, notes = spark_options(kind, like, job.runner.site)
    for note in notes:
        job.say(note)
    if codec := source.description.compression:
        options["compression"] = CODECS.get(codec, codec) if kind == "orc" else codec
    settings = {} if source.frame is not None and layout.keeps_files else _USUAL_SETTINGS
    settings = settings | {name: options.pop(name) for name in list(options) if name.startswith("spark.")}
    with _settings(frame.sparkSession, settings):
        return _save(frame, no_rows, stage, kind, partitions, options)


@contextmanager
def _settings(spark: SparkSession, defaults: Mapping[str, str]) -> Iterator[None]:
    """Leaves alone those that the user has set."""
    unset = [name for name in defaults if spark.conf.get(name, None) is None]
    for name in unset:
        spark.conf.set(name, defaults[name])
    try:
        yield
    finally:
        for name in unset:
            spark.conf.unset(name)


def _check_fit(files: int, found: Collection[int], partitions: int) -> None:
    if len(found) != files or max(found, default=0) >= partitions:
        raise StorageError(
            f"Spark wrote {files} files that do not fit {partitions} partitions. Apply a strategy first."
        )


def _result(kind: str, sizes: list[int]) -> Result:
    return Result(rows=None, route="spark", format=kind, bytes=sum(sizes), partitions=len(sizes), partition_bytes=sizes)


def _save(
    frame: DataFrame, no_rows: DataFrame, stage: Stage, kind: str, partitions: int, options: Mapping[str, str]
) -> Moved:
    """A frame with the column `LINE` is written as those lines. No rows are counted yet."""
    settings = (EXACT_JSON_TIMES if kind == "json" else {}) | dict(options)
    has_lines, folder = LINE in frame.columns, stage.attempts

    def written(some: DataFrame, name: str) -> dict[int, Location]:
        rows, writer_kind = (some.select(LINE), "text") if has_lines else (some, kind)
        rows.write.save(
            (folder / name).uri,
            writer_kind,
            **settings,
            **fresh_reads(frame.sparkSession.sparkContext),
            maxRecordsPerFile="0",
        )
        files = [Location(folder.storage, entry.path) for entry in (folder / name).children()]
        parts = {file: _PART.fullmatch(file.name) for file in files if file.name.startswith("part-")}
        found = {int(part["index"]): file for file, part in parts.items() if part}
        _check_fit(len(parts), found, partitions)
        return found

    found = written(frame, "rows")
    empty = written(no_rows, "no-rows")[0].read_bytes() if len(found) < partitions else b""
    names = [part_name(index, _SUFFIXES[kind]) for index in range(partitions)]

    def settle(index: int) -> int:
        target = stage.output / names[index]
        if index in found:
            found[index].rename(target)
        else:
            target.write_bytes(empty)
        return entry.size if (entry := target.stat()) else 0

    with ThreadPoolExecutor(16) as threads:
        sizes = list(threads.map(settle, range(partitions)))
    read_options = {name: value for name, value in settings.items() if name in READ_OPTIONS}
    return Moved(_result(kind, sizes), 0, names, schema=frame.drop(LINE).schema.jsonValue(), read_options=read_options)


def count_rows(spark: SparkSession, folder: Location, moved: Moved) -> list[int]:
    """Reads the files back. For Parquet and ORC that takes only their footers."""
    kind, schema = ("text", None) if moved.result.format == "json" else (str(moved.result.format), T.StructType())
    sizes = zip(moved.names, moved.result.partition_bytes or (), strict=True)
    rows = load(spark, [InputFile(folder / name, nbytes, 0) for name, nbytes in sizes], kind, {}, schema)
    counts = dict(map(tuple, rows.groupBy(F.shiftright(SPLIT, OFFSET_BITS)).count().collect()))
    return [counts.get(index, 0) for index in range(len(moved.names))]
