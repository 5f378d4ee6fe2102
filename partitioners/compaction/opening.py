"""Finds out which kind of table a path or a name stands for."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING

from partitioners.compaction.folder import FolderTable, refusal_of
from partitioners.compaction.table import Table
from partitioners.errors import DataError, UsageError
from partitioners.files.job import Job, PathLike
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.storage.base import Location
from partitioners.storage.local import resolved
from partitioners.storage.tables import folders_above, table_at, table_by_probing

if TYPE_CHECKING:
    from partitioners.spark.runner import SparkRunner


@contextmanager
def open_table(given: PathLike, job: Job, is_unbucketed: bool) -> Iterator[Table]:
    """A word with no slash is a folder if there is one of that name, and otherwise a table of the catalog."""
    is_word = isinstance(given, str) and ("/" not in given or "`" in given)
    location = job.locate(given) if not is_word or ("`" not in str(given) and ":" not in str(given)) else None
    entry = location and location.stat()
    if location and entry and entry.is_folder:
        table = _at(location, job, is_unbucketed)
    elif is_word and not entry:
        runner = _spark(job, f"{given} may be a table of the catalog")
        from partitioners.compaction.catalog import named_table

        table = named_table(os.fspath(given), job, runner)
    else:
        raise DataError(f"{location} is not a folder. Name a table's folder, or the table in the catalog.")
    if not job.runner.reaches(table.root):
        raise UsageError(
            f"Only Spark's JVM can reach {table.root}, and compaction writes in Python. It takes local, HDFS and S3 "
            "tables, outside encryption zones that need Kerberos."
        )
    with table.in_use():
        yield table


def _spark(job: Job, reason: str) -> SparkRunner:
    runner = job.leave_to_spark(NeedsSpark(reason), silently=True)
    if runner.is_local:
        threading.Thread(target=_start_workers, args=(runner,), daemon=True).start()
    return runner


def _start_workers(runner: SparkRunner) -> None:
    """While the JVM loads the table's library, on one core."""
    slots, load = runner.context.defaultParallelism, runner.task(_load_engine, ())
    with suppress(Exception):  # the job meets the same fault, or has ended
        runner.context.parallelize(range(slots), slots).mapPartitionsWithIndex(load).collect()


def _load_engine(_: int, items: Iterator[int]) -> Iterator[int]:
    for module in ("partitioners.compaction.batch", "partitioners.formats.columnar.parquet"):
        import_module(module)
    return items


def _at(location: Location, job: Job, is_unbucketed: bool) -> Table:
    found = table_at(location, location.children())
    found = found or next(filter(None, map(table_by_probing, folders_above([location]))), None)
    if found is None:
        return FolderTable(str(location), resolved(location), job, is_unbucketed)
    if found.log == "_delta_log" and found.folder == location:
        runner = _spark(job, f"{location} is a Delta table")
        from partitioners.compaction.delta import DeltaTable

        return DeltaTable(str(location), location, job, runner)
    raise refusal_of(found, location)
