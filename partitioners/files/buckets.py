"""Spark's bucketed tables: a hashed and sorted folder whose file names give the bucket, and its catalog entry."""

from typing import TYPE_CHECKING
from urllib.parse import unquote

from partitioners.errors import DataError, UsageError
from partitioners.files.data_set_parts import DataSet
from partitioners.files.job import PathLike
from partitioners.order.key_spec import Key, quote_name, split_name
from partitioners.storage.base import Location

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def check_bucketing(method: str, keys: tuple[Key, ...]) -> None:
    """Spark's catalog can say only that whole columns are hashed as they are, and sorted upwards."""
    if method != "hash" or any(key != Key(key.column) or len(split_name(str(key.column))) > 1 for key in keys):
        raise UsageError("A bucketed table is hashed on whole columns, with no options. Write it as in hash(zip, day).")


def bucket_name(name: str, bucket: int) -> str:
    stem, dot, suffix = name.partition(".")
    return f"{stem}_{bucket:05d}{dot}{suffix}"


def check_table(spark: SparkSession, name: str, folder: Location, overwrite: bool) -> None:
    """Only the entry of an external table in this very folder is ever replaced, so that no other rows are lost."""
    if not spark.catalog.tableExists(table := _quoted(name)):
        return
    details = {row[0]: row[1] for row in spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()}
    is_here = details.get("Type") == "EXTERNAL" and _same_place(details.get("Location", ""), folder)
    if not (is_here and overwrite):
        remedy = "Use --overwrite to replace it" if is_here else f"It is not a table of {folder}: drop it first"
        raise UsageError(f"The table {name} exists already. {remedy}, or name another.")


def register_buckets(spark: SparkSession, path: PathLike, name: str, overwrite: bool = False) -> None:
    """Enters a folder that was written with `bucketed` in the catalog, as an external table. No rows are read."""
    from partitioners.datastage.strategy_text import StrategyText
    from partitioners.files.spark_reading import escaped
    from partitioners.strategies.driver_files import locate_on_driver

    folder = locate_on_driver(path)
    stored = DataSet.open(folder)
    if not (manifest := stored.manifest).is_bucketed:
        raise DataError(f"{folder} has no buckets. Write it with `tera repartition --bucketed`.")
    if escaped(folder) != folder.uri:
        raise UsageError(f"Spark would read {folder} as a glob. Move it to a path with none of []{{}}*?\\.")
    check_table(spark, name, folder, overwrite)
    columns = spark.read.load(stored.files[0].location.uri, manifest.format).schema.toDDL()
    keys = ", ".join(_quoted(str(key.column)) for key in StrategyText.parse(manifest.strategy or "").keys)
    spark.sql(f"DROP TABLE IF EXISTS {_quoted(name)}")
    spark.sql(
        f"CREATE TABLE {_quoted(name)} ({columns}) USING {manifest.format} "
        f"CLUSTERED BY ({keys}) SORTED BY ({keys}) INTO {len(manifest.files)} BUCKETS LOCATION {_literal(folder.uri)}"
    )


def _quoted(name: str) -> str:
    return quote_name(*split_name(name))


def _literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _same_place(uri: str, folder: Location) -> bool:
    """Spark spells a local folder with one slash, and may escape its characters."""
    spellings = {uri, unquote(uri)}
    return any(each.replace(":///", ":/").rstrip("/") == folder.uri.replace(":///", ":/") for each in spellings)
