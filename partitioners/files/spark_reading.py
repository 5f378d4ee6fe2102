"""Reads files through Spark with two more columns, which sort the rows back into input order.

Spark packs files into partitions largest first, so a frame's own order is not that of its files.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.errors import DataError
from partitioners.formats.partition_folders import folder_fields, folder_values, spark_type_name
from partitioners.formats.site import Site
from partitioners.spark.internals import calls
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile
from partitioners.strategies.facts import Facts, Order, Placement, Ties
from partitioners.strategies.frames.columns import HELPER, POSITION
from partitioners.strategies.frames.file_order import metadata_name, with_file
from partitioners.strategies.frames.knowledge import Stated, facts_of
from partitioners.strategies.frames.placement import Routed
from partitioners.strategies.frames.positions import in_place
from partitioners.strategies.frames.real_order import in_real_order
from partitioners.strategies.frames.rows import ROW_ID, Rows, Term

SPLIT = f"{HELPER}split"  # the file's index, then the offset where Spark's split of it starts
INPUT_ORDER = (SPLIT, f"{POSITION}_in_split")
LINE = f"{HELPER}line"  # a row as it was written, without its line end
OFFSET_BITS = 42

_PARSED = f"{HELPER}parsed"


def read_in_order(spark: SparkSession, files: Sequence[InputFile], kind: str, site: Site) -> DataFrame:
    """The rows of Parquet, ORC or JSON Lines files, with `INPUT_ORDER`. JSON keeps its `LINE` too, if that is whole."""
    options, folders = {"mergeSchema": "true", "mode": "FAILFAST"}, folder_fields(files, site)
    if kind != "json" or folders:
        return _with_folder_values(load(spark, files, kind, options), files, folders)
    schema = spark.read.options(**options).json(_paths(files)).schema
    lines = load(spark, files, "text", {}).withColumnRenamed("value", LINE).where(F.col(LINE).rlike(r"\S"))
    # Inferring the schema has refused any line that is no JSON. Only the fields that are used get parsed again.
    parsed = lines.select(F.from_json(LINE, schema).alias(_PARSED), "*")
    return parsed.select(f"{_PARSED}.*", LINE, *INPUT_ORDER)


def load(
    spark: SparkSession,
    files: Sequence[InputFile],
    kind: str,
    options: Mapping[str, str],
    schema: T.StructType | None = None,
) -> DataFrame:
    """The files' rows as Spark reads them, with `INPUT_ORDER`."""
    frame = spark.read.load(_paths(files), kind, schema, **options)
    indices = {file.location.path: index for index, file in enumerate(files)}
    uris = {uri: indices.get(unquote(urlsplit(uri).path)) for uri in frame.inputFiles()}
    read = set(uris.values())
    if skipped := [file for index, file in enumerate(files) if file.size and index not in read]:
        raise DataError(f"Spark skips {skipped[0]}, as it does names that start with _ or a dot. Rename it.")
    return _with_order(frame, {uri: index for uri, index in uris.items() if index is not None})


def with_input_order(table: DataFrame) -> DataFrame:
    """Adds `INPUT_ORDER` to any frame: by its files' names where it reads files, and else as its partitions have it."""
    rows = in_real_order(table) if facts_of(table).placement.method == "files" else Rows(table)
    if len(rows.order) not in (1, 2):
        rows = replace(in_place(table), order=()).then_by(ROW_ID)
    values = ["0", *(term.sql for term in rows.order)][-2:]
    columns = map("BIGINT({}) AS {}".format, values, INPUT_ORDER, strict=True)
    return rows.on(calls.with_columns(rows.frame, *columns)).finished()


def by_file(frame: DataFrame, files: int) -> DataFrame:
    """Partition i holds file i, in its order."""
    routed, terms = route_by_file(frame, files), tuple(map(Term, INPUT_ORDER))
    order = Order(Ties.NONE, is_in_place=True, is_flat=True, needs_its_sort=True)
    return routed.shuffled().sorted_by(terms).marked(Stated(Facts(routed.placement, order), terms, None)).frame


def route_by_file(frame: DataFrame, files: int) -> Routed:
    placement = Placement("source", (), max(1, files), is_fixed=True)
    return Routed(Rows(frame), f"INT(shiftright({SPLIT}, {OFFSET_BITS}))", placement)


def escaped(location: Location) -> str:
    """Spark's reader takes every path for a glob."""
    return re.sub(r"([][{}*?\\])", r"\\\1", location.uri)


def _with_folder_values(frame: DataFrame, files: Sequence[InputFile], fields: Sequence[pa.Field]) -> DataFrame:
    """By each row's file. Spark's own reading of the folders would make 7 of 007, and lose them under a glob."""
    file_number, columns = F.expr(f"INT(shiftright({SPLIT}, {OFFSET_BITS})) + 1"), {}
    for field, texts in zip(fields, zip(*(folder_values(file).values() for file in files), strict=True), strict=True):
        values = F.from_json(F.lit(json.dumps(texts)), "array<string>")
        columns[field.name] = F.element_at(values, file_number).cast(spark_type_name(field.type))
    return frame.withColumns(columns) if columns else frame


def _paths(files: Sequence[InputFile]) -> list[str]:
    return [escaped(file.location) for file in [file for file in files if file.size] or files[:1]]


def _with_order(frame: DataFrame, indices: Mapping[str, int]) -> DataFrame:
    rows, (start, row) = Rows(frame).adding(f"{metadata_name(frame)}.file_block_start", ROW_ID)
    rows, file = with_file(rows, indices)
    split = f"shiftleft(BIGINT({file}), {OFFSET_BITS}) + {start} AS {SPLIT}"
    return rows.on(calls.with_columns(rows.frame, split, f"{row} AS {INPUT_ORDER[1]}")).finished()
