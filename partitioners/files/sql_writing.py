"""Writes a DataFrame so that file i holds partition i. Spark alone would skip the empty ones."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.engine.reducer import part_name
from partitioners.errors import StorageError
from partitioners.files.layout import Moved
from partitioners.files.manifest import READ_OPTIONS
from partitioners.files.result import Result
from partitioners.files.spark_reading import LINE, OFFSET_BITS, SPLIT, load
from partitioners.spark.hadoop import fresh_reads
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile
from partitioners.storage.publish import Stage
from partitioners.strategies.frames.columns import EXACT_JSON_TIMES

_SUFFIXES = {"parquet": ".parquet", "orc": ".orc", "json": ".json"}
_PART = re.compile(r"part-(?P<index>[0-9]+)-.*?-c000\..*")


def write_parts(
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
        if len(found) != len(parts) or max(found, default=0) >= partitions:
            raise StorageError(
                f"Spark wrote {len(parts)} files that do not fit {partitions} partitions. Apply a strategy first."
            )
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
    result = Result(
        rows=None, route="spark", format=kind, bytes=sum(sizes), partitions=partitions, partition_bytes=sizes
    )
    read_options = {name: value for name, value in settings.items() if name in READ_OPTIONS}
    return Moved(result, 0, names, schema=frame.drop(LINE).schema.jsonValue(), read_options=read_options)


def count_rows(spark: SparkSession, folder: Location, moved: Moved) -> list[int]:
    """Reads the files back. For Parquet and ORC that takes only their footers."""
    kind, schema = ("text", None) if moved.result.format == "json" else (str(moved.result.format), T.StructType())
    sizes = zip(moved.names, moved.result.partition_bytes or (), strict=True)
    rows = load(spark, [InputFile(folder / name, nbytes, 0) for name, nbytes in sizes], kind, {}, schema)
    counts = dict(map(tuple, rows.groupBy(F.shiftright(SPLIT, OFFSET_BITS)).count().collect()))
    return [counts.get(index, 0) for index in range(len(moved.names))]
