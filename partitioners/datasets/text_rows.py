"""Brings CSV and text to Spark as rows that stay as written, each beside its keys.

Spark's own CSV reader and writer would respell values, and know no title above a header. So the reader of `tera sort`
cuts the rows and parses the keys, and hands them over in a Parquet file for each task.
"""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.datasets.reading import INPUT_ORDER, LINE, OFFSET_BITS, escaped
from partitioners.formats.base import Piece
from partitioners.formats.csv import CsvFormat
from partitioners.formats.text import TextFormat
from partitioners.sorting.mapper import read_piece
from partitioners.sorting.planning import cut_pieces, group_splits, task_count
from partitioners.spark.session import Session
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile
from partitioners.strategies.columns import HELPER
from partitioners.strategies.placement import Routed
from partitioners.units import MIB

_TARGET = f"{HELPER}target"
_TASK_NBYTES = 256 * MIB
_LEAST_TASK_NBYTES = 16 * MIB


@dataclass(frozen=True)
class TextRows:
    frame: DataFrame  # `LINE`, `INPUT_ORDER`, and the keys as key1, key2...
    skipped: int  # empty rows


def read_text_rows(session: Session, form: TextFormat, files: Sequence[InputFile], scratch: Location) -> TextRows:
    form = form.with_key_values()
    pieces = cut_pieces(form, files)
    nbytes = sum(piece.nbytes for piece in pieces)
    task_nbytes = max(_LEAST_TASK_NBYTES, nbytes // task_count(nbytes, session.resources.slots, _TASK_NBYTES))
    indices = {file: index for index, file in enumerate(files)}
    tasks = [[(indices[piece.file], piece) for piece in split.pieces] for split in group_splits(pieces, task_nbytes)]
    needs = [scratch, *(file.location for file in files[:1])]
    staged = session.map("Reading", partial(_stage, form, scratch), list(enumerate(tasks or [[]])), needs=needs)
    accepted = scratch / "accepted"
    accepted.make_folder()
    for index, (name, _) in enumerate(staged):
        (scratch / name).rename(accepted / f"{index}.parquet")
    return TextRows(session.spark.read.parquet(escaped(accepted)), sum(skipped for _, skipped in staged))


def under_headers(routed: Routed, form: TextFormat) -> Routed:
    """For CSV, adds the header to every partition, before all rows in `INPUT_ORDER`."""
    lines = routed.frame.select("*", routed.partition.alias(_TARGET)).drop(*routed.helpers)
    if isinstance(form, CsvFormat) and form.dialect.header:
        header = F.lit(form.dialect.header + form.dialect.newline[:-1].encode()).cast("string").alias(LINE)
        each = routed.frame.sparkSession.range(0, routed.partitions, 1, 1)
        headers = each.select(header, F.lit(-1).alias(INPUT_ORDER[0]), F.col("id").cast("int").alias(_TARGET))
        lines = lines.unionByName(headers, allowMissingColumns=True)
    return Routed(lines, F.col(_TARGET), routed.partitions, (_TARGET,))


def as_spark_reads(form: TextFormat) -> dict[str, Any]:
    """The manifest's schema and options."""
    names, options = ["value"], {"lineSep": "\n"}
    if isinstance(form, CsvFormat):
        dialect = form.dialect
        folded = [name.lower() for name in dialect.columns]
        names = [
            name if name and folded.count(name.lower()) == 1 else f"{name or '_c'}{index}"
            for index, name in enumerate(dialect.columns)
        ]
        options = {
            "header": str(bool(dialect.header)),
            "sep": dialect.separator.replace("\\", "\\\\"),
            "multiLine": "true",
        }
        options |= {"quote": "" if dialect.quoting == "none" else '"'}
        options |= {"escape": "\\" if dialect.quoting == "backslash" else '"'}
    return {
        "schema": T.StructType([T.StructField(name, T.StringType()) for name in names]).jsonValue(),
        "options": options,
    }


def _stage(form: TextFormat, scratch: Location, task: tuple[int, Sequence[tuple[int, Piece]]]) -> tuple[str, int]:
    name, skipped = f"{task[0]}.{uuid.uuid4().hex}", 0
    kinds = [plain(pa.nulls(0, kind)).type for kind in form.codec.types]
    fields = [(LINE, pa.string()), *((column, pa.int64()) for column in INPUT_ORDER)]
    schema = pa.schema([*fields, *((f"key{index}", kind) for index, kind in enumerate(kinds, 1))])
    settings = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with (scratch / name).create() as stream, pq.ParquetWriter(stream, schema, **settings) as writer:
        for file_index, piece in task[1]:
            first = 0
            for batch in read_piece(form, piece, 2 * MIB):
                rows, *keys = batch.rows.columns
                split = np.full(len(rows), file_index << OFFSET_BITS | piece.start)
                lines = pc.binary_slice(rows, 0, -1).view(pa.string())
                columns = [lines, split, np.arange(first, first + len(rows)), *map(plain, keys)]
                writer.write_batch(pa.record_batch(columns, schema=schema))
                first, skipped = first + len(rows), skipped + batch.skipped
    return name, skipped


def plain(values: pa.Array) -> pa.Array:
    """Bytes as Spark's strings, which need not be UTF-8, and a number as its nearest double."""
    if pa.types.is_struct(values.type):
        return values.flatten()[0]
    return values.view(pa.string()) if pa.types.is_binary(values.type) else values
