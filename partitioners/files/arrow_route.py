"""Brings rows that only Spark can read to the block engine, as Arrow batches.

Spark evaluates the rows once, into files in the job's working folder. The engine then samples and reads those, so
nothing depends on whether a second evaluation, or a retried task, would give the same rows.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from partitioners.engine.process_runner import ProcessRunner
from partitioners.engine.reducer import Output
from partitioners.engine.worker import attempt_name
from partitioners.files.block_route import move_blocks
from partitioners.files.job import Job
from partitioners.files.layout import Layout, Moved
from partitioners.files.result import Phases
from partitioners.files.source import Source
from partitioners.files.spark_reading import INPUT_ORDER
from partitioners.formats.arrow_rows import value_sizes
from partitioners.formats.columnar.batches import BatchFormat, batch_writer
from partitioners.formats.columnar.output import plan_output
from partitioners.formats.conversion import converted_writer
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_spec import Key
from partitioners.spark import internals
from partitioners.spark.internals import calls
from partitioners.spark.internals.plans import collect_arrow, plan_of, texts_of_batches
from partitioners.spark.runner import SparkRunner
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile
from partitioners.storage.publish import Stage
from partitioners.strategies.frames.columns import collation_of, resolve
from partitioners.strategies.frames.rows import ROW_BITS, ROW_ID

_SCALARS = (T.NumericType, T.StringType, T.BinaryType, T.BooleanType, T.DateType, T.TimestampType, T.TimestampNTZType)
_FIRST_ROWS = 1024
_FEW_NBYTES, _FEW_ROWS = 256 * 1024, 100_000

type OutputPlan = Callable[[BatchFormat, T.StructType], Output]  # for the columns that are written


@dataclass(frozen=True)
class SparkRows:
    """A frame to hand over, whose last columns may be ones that the output does not get."""

    frame: DataFrame
    has_positions: bool = False  # whether they are `INPUT_ORDER`, which ascends within each split of a file
    order: Sequence[Key] = ()  # or else, the keys that they are: those order rows that tie


@dataclass(frozen=True)
class Handed:
    """Rows that wait in files of batches."""

    schema: T.StructType
    files: dict[InputFile, int]  # in input order, each with the first column of `INPUT_ORDER` that its rows had
    rows: int
    is_uneven: bool
    are_few: bool  # so that the driver handles them sooner than workers would start

    def format_for(self, keys: Sequence[Key]) -> BatchFormat:
        return BatchFormat(internals.arrow_schema(self.schema), keys, next(iter(self.files), None), self.is_uneven)


class _Written(NamedTuple):
    """One file of batches. These sort into input order."""

    split: tuple[int, int]
    partition: int
    sequence: int
    name: str
    rows: int
    nbytes: int
    modified_ns: int
    is_uneven: bool


def engine_orders(frame: DataFrame, keys: Sequence[Key]) -> bool:
    columns = resolve(frame, keys, ordered=True) if keys else []
    return all(
        isinstance(each.kind, _SCALARS) and not collation_of(each.kind) and not each.key.type for each in columns
    )


def hand_over(rows: SparkRows, folder: Location, runner: SparkRunner) -> Handed:
    """Evaluates the frame, once, into files in `folder`."""
    fields = rows.frame.schema.toNullable().fields
    stored = T.StructType(fields[: len(fields) - rows.has_positions * len(INPUT_ORDER)])
    schema = internals.arrow_schema(stored)
    write = runner.task(partial(_write, folder, schema), [folder])
    few = runner.watch("read", partial(_few_rows, rows))
    if few is None:
        texts = runner.watch("read", lambda: texts_of_batches(rows.frame, lambda batches: write(0, batches)))
    else:
        texts = [told.column(0)[0].as_py() for told in _write(folder, schema, 0, iter(few))]
    written = sorted(_Written(*json.loads(text)) for text in texts)
    files = {InputFile(folder / each.name, each.nbytes, each.modified_ns): each.split[0] for each in written}
    return Handed(
        stored, files, sum(each.rows for each in written), any(each.is_uneven for each in written), few is not None
    )


def move_batches(
    rows: SparkRows, source: Source, layout: Layout, stage: Stage, job: Job, runner: SparkRunner, plan: OutputPlan
) -> Moved:
    phases = Phases()
    with phases.timing("read"):
        handed = hand_over(rows, stage.attempts, runner)
    shown = replace(handed, schema=T.StructType(handed.schema.fields[: len(handed.schema) - len(rows.order)]))
    output = plan(shown.format_for([*source.description.keys, *layout.tie_break] * layout.sorts), shown.schema)
    waiting = Source(source.kind, source.description, files=list(handed.files), format_for=handed.format_for)
    if handed.are_few and not runner.encrypts:
        job = copy(job)
        job.runner = ProcessRunner(runner.conf, runner.worker_nbytes)
    moved = move_blocks(waiting, replace(layout, tie_break=(*layout.tie_break, *rows.order)), stage, job, output)
    kind = layout.output_format or source.written_kind
    result = replace(moved.result, route="arrow", format=kind, phases=phases | (moved.result.phases or {}))
    return replace(moved, result=result, rows_read=handed.rows)


def _few_rows(rows: SparkRows) -> list[pa.RecordBatch] | None:
    """All the rows, if they come from few bytes and are few. One task reads them, which spares the limit a shuffle."""
    if (plan_of(rows.frame).source_nbytes or 0) > _FEW_NBYTES:
        return None
    frame = rows.frame if rows.has_positions else calls.with_columns(rows.frame, "0L", ROW_ID)
    batches = collect_arrow(frame.coalesce(1).limit(_FEW_ROWS + 1))
    return batches if sum(map(len, batches)) <= _FEW_ROWS else None


def is_carried(kind: T.DataType) -> bool:
    """Whether Arrow carries the values as Spark's own writer would store them."""
    if isinstance(kind, T.StructType):
        is_named_apart = len({name.lower() for name in kind.names}) == len(kind) > 0
        return is_named_apart and all(is_carried(field.dataType) for field in kind)
    if isinstance(kind, T.MapType):
        return is_carried(kind.keyType) and is_carried(kind.valueType)
    return is_carried(kind.elementType) if isinstance(kind, T.ArrayType) else isinstance(kind, _SCALARS)


def plan_like(
    like: Sequence[InputFile], source: Source, layout: Layout, job: Job, form: BatchFormat, schema: T.StructType
) -> Output:
    """The output takes over the codec and physical types of `like`, and says that it is sorted by the format's keys."""
    kind, codec, site = layout.output_format or source.written_kind, source.description.compression, job.runner.site
    if kind in ("parquet", "orc"):
        order = list(zip(form.codec.keys, form.key_paths, strict=True))
        planned = plan_output(kind, form.first_rows(), order, codec, site, schema.json(), like)
        for note in planned.notes:
            job.say(note)
        suffix, writer = planned.suffix, planned.writer
    else:
        suffix, writer = converted_writer(form, kind, codec, site, lambda _: [])  # type: ignore[assignment]
    return Output(suffix, partial(_writing_first, len(schema), writer))


@contextmanager
def _writing_first(columns: int, writer: Callable[[BinaryIO], Any], stream: BinaryIO) -> Iterator[Callable[[Any], Any]]:
    with writer(stream) as write:
        yield lambda rows: write(rows.select(range(columns)))


def _write(folder: Location, schema: pa.Schema, __: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Writes a file for each split that the task has rows of, and tells of each."""
    partition: int = context.partitionId() if (context := TaskContext.get()) else 0
    stretches = (stretch for rows in filter(len, batches) for stretch in _by_split(rows, schema))
    for sequence, (split, group) in enumerate(groupby(stretches, itemgetter(0))):
        location, count, is_uneven = folder / attempt_name("batches"), 0, False
        with location.create() as stream, batch_writer(stream, schema) as write:
            for _, rows in group:
                if not count:
                    sizes = sum(map(value_sizes, rows.slice(0, _FIRST_ROWS).columns), np.zeros(1))
                    is_uneven = bool(sizes.std() > 0.75 * sizes.mean())
                write(rows)
                count += len(rows)
        entry = location.stat()
        assert entry
        written = _Written(split, partition, sequence, location.name, count, entry.size, entry.modified_ns, is_uneven)
        yield pa.record_batch({"written": [json.dumps(written)]})


def as_stored(rows: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """A timestamp comes labelled with the session's zone, and a file holds instants."""
    return pa.record_batch(list(map(pa.Array.cast, rows.columns, schema.types, strict=False)), schema)


def _by_split(rows: pa.RecordBatch, schema: pa.Schema) -> Iterator[tuple[tuple[int, int], pa.RecordBatch]]:
    stored = as_stored(rows, schema)
    if rows.num_columns == len(schema):
        yield (0, 0), stored
        return
    splits, places = (buffers.to_numpy(column, np.int64) for column in rows.columns[len(schema) :])
    tasks = places >> ROW_BITS
    for start, end in pairwise([0, *(np.flatnonzero(np.diff(splits) | np.diff(tasks)) + 1).tolist(), len(rows)]):
        yield (int(splits[start]), int(tasks[start])), stored.slice(start, end - start)
