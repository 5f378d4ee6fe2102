"""Reads files through Spark with two more columns, which sort the rows back into input order.

Spark packs files into partitions largest first, so a frame's own order is not that of its files.
"""

import json
import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.errors import DataError
from partitioners.files.manifest import Manifest
from partitioners.formats.partition_folders import folder_fields, folder_values, spark_type_name
from partitioners.formats.site import Site
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile
from partitioners.strategies.frames.columns import HELPER, failure
from partitioners.strategies.frames.frame_order import in_any_repeatable_order
from partitioners.strategies.frames.placement import Routed
from partitioners.strategies.frames.plans import ONE_MATCH, POSITION

SPLIT = f"{HELPER}split"  # the file's index, then the offset where Spark's split of it starts
INPUT_ORDER = (SPLIT, f"{POSITION}_in_split")
LINE = f"{HELPER}line"  # a row as it was written, without its line end
OFFSET_BITS = 42

_PATH, _INDEX, _PARSED = f"{HELPER}path", f"{HELPER}file", f"{HELPER}parsed"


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
    return _with_order(frame, uris)


def with_input_order(table: DataFrame) -> DataFrame:
    """Adds `INPUT_ORDER` to a table of the catalog: by its files' names where Spark tells them, else as it is read."""
    try:
        table.select("_metadata.file_block_start").schema  # noqa: B018
    except AnalysisException:
        ordered = in_any_repeatable_order(table)
        return ordered.select(
            "*", F.lit(0).cast("long").alias(SPLIT), F.monotonically_increasing_id().alias(INPUT_ORDER[1])
        )
    return _with_order(table, {uri: index for index, uri in enumerate(sorted(table.inputFiles()))})


def by_file(frame: DataFrame, files: int) -> DataFrame:
    """Partition i holds file i, in its order."""
    return route_by_file(frame, files).placed().sortWithinPartitions(*INPUT_ORDER)


def route_by_file(frame: DataFrame, files: int) -> Routed:
    return Routed(frame, F.expr(f"INT(shiftright({SPLIT}, {OFFSET_BITS}))"), max(1, files))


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


def _with_order(frame: DataFrame, indices: Mapping[str, int | None]) -> DataFrame:
    start, row = F.col("_metadata.file_block_start").alias(SPLIT), F.monotonically_increasing_id().alias(INPUT_ORDER[1])
    if set(indices.values()) <= {0}:
        return frame.select("*", start, row)
    # Spark spells a local file's URI in two ways. One literal is far quicker to send than a row for each file.
    spellings = {form: index for uri, index in indices.items() for form in (uri, uri.replace(":///", ":/", 1))}
    listing = F.lit("\n".join(f"{index} {uri}" for uri, index in spellings.items() if index is not None))
    entries = frame.sparkSession.range(0, 1, 1, 1).select(F.explode(F.split(listing, "\n")).alias("entry"))
    known = entries.selectExpr(f"BIGINT(split(entry, ' ')[0]) AS {_INDEX}", f"split(entry, ' ', 2)[1] AS {ONE_MATCH}")
    rows = frame.select("*", start, row, F.col("_metadata.file_path").alias(_PATH))
    joined = rows.join(F.broadcast(known), F.col(_PATH) == F.col(ONE_MATCH), "left")
    index = F.coalesce(F.col(_INDEX), failure("Spark read ", F.col(_PATH), ", which is not among the input's files."))
    return joined.withColumn(SPLIT, F.shiftleft(index, OFFSET_BITS) + F.col(SPLIT)).drop(_PATH, _INDEX, ONE_MATCH)


def data_set_files(folder: Location, manifest: Manifest) -> list[InputFile]:
    """The files that the manifest lists. Refuses a folder where one is missing, changed or added."""
    entries = {Location(folder.storage, entry.path).name: entry for entry in folder.children()}
    found = {name: entry.size for name, entry in entries.items() if not name.startswith(("_", "."))}
    if changed := sorted(found.items() ^ set(manifest.files)):
        raise DataError(
            f"{folder / changed[0][0]} was removed, changed or added since the data set was written. "
            "Write it again, or read the folder with spark.read."
        )
    return [InputFile(folder / name, nbytes, entries[name].modified_ns) for name, nbytes in manifest.files]
