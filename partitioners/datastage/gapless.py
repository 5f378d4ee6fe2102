"""Surrogate keys with no gaps, and the state file that lets a run go on from the last."""

import json
import operator
import os
from decimal import Decimal
from itertools import accumulate, count
from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame

from partitioners.errors import DAMAGE, DataError, UsageError
from partitioners.spark.internals import calls
from partitioners.storage.base import Location
from partitioners.storage.publish import Target, publishing
from partitioners.storage.whole_reads import read_small_text
from partitioners.strategies.base import check_data, whole
from partitioners.strategies.driver_files import locate_on_driver
from partitioners.strategies.frames.columns import check_new_names
from partitioners.strategies.frames.positions import located, numbered
from partitioners.strategies.rdds.knowledge import safe_to_count

_CHANGED = "The data has more rows than when its keys were counted. Write it to a data set first, and number that."


def gapless_key[Data: (DataFrame, RDD[Any])](
    data: Data,
    name: str = "surrogate_key",
    start: int | Decimal = 1,
    state_file: str | os.PathLike[str] | None = None,
) -> Data:
    """Adds `start`, `start + 1` and so on, through partition 0 and then each next one. An RDD becomes pairs.

    It runs a job now, to count the rows. With `state_file` it starts after the last key that the file has given out,
    unless `start` is higher, and records its own last key at once: a run that then fails leaves a gap, never a repeat.
    """
    check_data(data)
    first = whole(start)
    if first is None or abs(first) >= 2**62:
        raise UsageError(f"The start is a whole number below 2^62, not {start!r}.")
    if isinstance(data, RDD):
        sizes = data.mapPartitions(lambda rows: [sum(1 for _ in rows)]).collect()
    else:
        check_new_names(data, name)
        sizes = _sizes(data)
    if state_file is not None:
        first = _reserve(locate_on_driver(state_file), first, sum(sizes))
    starts = list(accumulate(sizes, initial=first))
    if isinstance(data, RDD):

        def number(partition: int, rows: Any) -> Any:
            for row, key in zip(rows, count(starts[partition])):
                if key == starts[partition + 1]:
                    raise DataError(_CHANGED)
                yield row, key

        return safe_to_count(data).mapPartitionsWithIndex(number)
    found = numbered(data)
    rows, (partition, index) = found.rows.adding(f"INT({found.partition})", found.index)
    table = f"CAST(split('{','.join(map(str, starts))}', ',') AS ARRAY<BIGINT>)"
    key = f"{table}[{partition}] + {index}"
    checked = f"IF({key} < {table}[{partition} + 1], {key}, raise_error('{_CHANGED}'))"
    return rows.on(calls.with_column(rows.frame, name, checked)).finished()


def _sizes(frame: DataFrame) -> list[int]:
    found = located(frame)
    counts = calls.selected(found.rows.frame, f"{found.partition} AS partition").groupBy("partition").count()
    sizes = dict(map(tuple, counts.collect()))
    return [sizes.get(partition, 0) for partition in range(found.partitions)]


def _reserve(file: Location, least: int, keys: int) -> int:
    """The first of the keys. Jobs that share the file take turns, and one that dies leaves it as it was."""
    with publishing(Target(file, overwrite=True), one_file=True) as stage:
        if file.stat():
            try:
                least = max(
                    least, operator.index(json.loads(read_small_text(file, 1024, "state file"))["last_key"]) + 1
                )
            except DAMAGE:
                raise DataError(
                    f"{file} is no state file of ours. Name a new file, and give the next key as `start`."
                ) from None
        # Starting as a job's result does marks it as a file that a job may replace.
        (stage.output / "state").write_bytes(json.dumps({"job": "gapless_key", "last_key": least + keys - 1}).encode())
    return least
