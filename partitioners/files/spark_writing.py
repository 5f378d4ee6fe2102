"""Writes a DataFrame so that file i holds partition i. Spark alone would skip the empty ones."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.errors import StorageError
from partitioners.files.manifest import READ_OPTIONS, Manifest
from partitioners.files.spark_reading import LINE, OFFSET_BITS, SPLIT, data_set_files, load
from partitioners.storage.base import Location
from partitioners.strategies.frames.columns import EXACT_JSON_TIMES

_PART = re.compile(r"part-(?P<index>[0-9]+)-.*?-c000(?P<suffix>\..*)")


def write_files(
    frame: DataFrame,
    folder: Location,
    kind: str,
    partitions: int,
    options: Mapping[str, str] | None = None,
    strategy: str | None = None,
) -> Manifest:
    """A frame with the column `LINE` is written as those lines."""
    schema, settings = frame.drop(LINE).schema, (EXACT_JSON_TIMES if kind == "json" else {}) | dict(options or {})
    has_lines = LINE in frame.columns
    rows, writer_kind = (frame.select(LINE), "text") if has_lines else (frame, kind)

    def written(some: DataFrame, name: str) -> dict[int, tuple[Location, str]]:
        some.write.save((folder / name).uri, writer_kind, **settings, maxRecordsPerFile="0")
        files = [Location(folder.storage, entry.path) for entry in (folder / name).children()]
        parts = {file: _PART.fullmatch(file.name) for file in files if file.name.startswith("part-")}
        found = {int(part["index"]): (file, part["suffix"]) for file, part in parts.items() if part}
        if len(found) != len(parts) or max(found, default=0) >= partitions:
            raise StorageError(
                f"Spark wrote {len(parts)} files that do not fit {partitions} partitions. Apply a strategy first."
            )
        return found

    found = written(rows, "_rows")
    empty = b""
    if len(found) < partitions:
        file, empty_suffix = written(rows.limit(0), "_no-rows")[0]
        empty = file.read_bytes()
    own_suffix = next(iter(found.values()))[1] if found else empty_suffix
    suffix = own_suffix.replace(".txt", f".{kind}") if has_lines else own_suffix

    def settle(index: int) -> tuple[str, int]:
        target = folder / f"part-{index:05}{suffix}"
        if index in found:
            found[index][0].rename(target)
        else:
            target.write_bytes(empty)
        entry = target.stat()
        return target.name, entry.size if entry else 0

    with ThreadPoolExecutor(16) as threads:
        files = list(threads.map(settle, range(partitions)))
    for name in ("_rows", "_no-rows"):
        (folder / name).delete()
    read_options = {name: value for name, value in settings.items() if name in READ_OPTIONS}
    manifest = Manifest(kind, files, schema.jsonValue(), read_options, strategy)
    manifest.write(folder)
    return manifest


def count_rows(spark: SparkSession, folder: Location, manifest: Manifest) -> list[int]:
    """Reads the files back. For Parquet and ORC that takes only their footers."""
    kind, schema = ("text", None) if manifest.format == "json" else (manifest.format, T.StructType())
    rows = load(spark, data_set_files(folder, manifest), kind, {}, schema)
    counts = dict(map(tuple, rows.groupBy(F.shiftright(SPLIT, OFFSET_BITS)).count().collect()))
    return [counts.get(index, 0) for index in range(len(manifest.files))]
