"""Has the table's own reader give the live rows of some files, and the engine write them as the table stores them."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO

import pyarrow as pa
import pyspark
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from partitioners.compaction.goal import Goal
from partitioners.compaction.table import Rewrite
from partitioners.errors import DataError
from partitioners.files.arrow_route import Handed, SparkRows, hand_over
from partitioners.files.description import Description
from partitioners.files.source import Source
from partitioners.formats.base import Batch, Piece
from partitioners.formats.columnar.batches import BatchFormat
from partitioners.formats.columnar.parquet_heritage import WRITABLE_CODECS
from partitioners.formats.columnar.parquet_writer import Heritage, ParquetOutput
from partitioners.formats.columnar.spark_entry import SPARK_VERSION
from partitioners.formats.columnar.widening import bare
from partitioners.formats.site import Site
from partitioners.formats.table_schema import leaf_fields, leaf_names
from partitioners.order.key_spec import quote_name
from partitioners.spark import internals
from partitioners.spark.runner import SparkRunner
from partitioners.storage.base import Location

LOGICAL_NAME = b"partitioners:logical"  # in a field's metadata: the name that queries know it by


def is_carried(field: pa.Field) -> bool:
    """Whether Spark hands the values over as they are stored."""
    kinds = (leaf.type for leaf in leaf_fields([field]))
    checks = (pa.types.is_fixed_size_binary, pa.types.is_time, lambda kind: getattr(kind, "unit", "") == "ns")
    return not any(check(kind) for kind in kinds for check in checks)


class _StoredFormat(BatchFormat):
    """Gives the batches the names that the table's files have, at every depth."""

    suffix = ParquetOutput.suffix

    def __init__(self, handed: Handed, schema: pa.Schema, goal: Goal, heritage: Heritage) -> None:
        plain = pa.schema(list(map(bare, schema)))
        super().__init__(plain, goal.keys, next(iter(handed.files), None), handed.is_uneven)
        order = [] if goal.cluster else list(zip(goal.keys, self.key_paths, strict=True))
        self._output = ParquetOutput(schema, self._renamed(self.first_rows()), order, heritage, Site())

    def read(self, piece: Piece, nbytes: int) -> Iterator[Batch[pa.RecordBatch]]:
        return (Batch(self._renamed(batch.rows), batch.progress) for batch in super().read(piece, nbytes))

    def skip_by_keys(self) -> None:
        self._output.skip_by(self.key_paths)

    def add_filters(self, leaves: Sequence[int]) -> None:
        self._output.add_filters(leaves)

    def writer(self, stream: BinaryIO) -> AbstractContextManager[Callable[[pa.RecordBatch], object]]:
        return self._output.writer(stream)

    def _renamed(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch(list(map(pa.Array.view, rows.columns, self.schema.types, strict=True)), self.schema)


def read_by_spark(
    frame: DataFrame,
    file_column: Column,
    numbers: Mapping[str, int],
    schema: pa.Schema,
    rewrites: Sequence[Rewrite],
    goal: Goal,
    codec: str | None,
    work: Location,
    runner: SparkRunner,
) -> Source:
    """`numbers` has each file's rewrite, by the value of `file_column` in its rows."""
    columns = [quote_name(field.metadata[LOGICAL_NAME].decode()) for field in schema]
    handed_types = [leaf.type for leaf in leaf_fields(internals.arrow_schema(frame.select(*columns).schema))]
    if handed_types != [leaf.type for leaf in leaf_fields(schema)]:
        raise DataError("Spark reads the table's columns as other types than it stores. Use the table's own command.")
    pairs = F.explode(F.from_json(F.lit(json.dumps(numbers)), "map<string,long>"))
    known = F.broadcast(runner.spark.range(1).select(pairs.alias("path", "number")))
    rows = frame.select(*(each.alias(f"c{index}") for index, each in enumerate([*map(F.col, columns), file_column])))
    rows = rows.join(known, rows[-1] == known["path"], "left")
    number = F.coalesce("number", F.raise_error(F.lit("Spark read a file that was not to be rewritten.")))
    rows = rows.select(*rows.columns[: len(columns)], number.alias("number"), F.lit(0).cast("long").alias("place"))
    handed = hand_over(SparkRows(rows, has_positions=True), work, runner)
    form = _StoredFormat(handed, schema, goal, _heritage(schema, rewrites, codec))
    folders = {file: str(number) for file, number in handed.files.items()}
    return Source("parquet", Description(goal.keys), files=list(folders), format_for=lambda _: form, folders=folders)


def _heritage(schema: pa.Schema, rewrites: Sequence[Rewrite], codec: str | None) -> Heritage:
    figures = [each.figures for rewrite in rewrites for each in rewrite.files if each.figures and each.figures.rows]
    usual = Counter([each.codec for each in figures] or ["SNAPPY"]).most_common(1)[0][0]
    filtered, names = {path for each in figures for path in each.filtered}, leaf_names(pa.struct(schema))
    return Heritage(
        [codec or WRITABLE_CODECS.get(usual, "snappy")] * len(names),
        {SPARK_VERSION: pyspark.__version__.encode()},  # so that Spark takes old dates for what they are
        [leaf for leaf, name in enumerate(names) if name in filtered],
    )
