"""Opens the small files that a strategy is made from, such as a range map."""

from __future__ import annotations

import os

from partitioners.errors import DataError
from partitioners.spark import internals
from partitioners.storage.base import Location
from partitioners.storage.schemes import locate
from partitioners.units import format_size


def locate_on_driver(path: str | os.PathLike[str]) -> Location:
    """The path as the running Spark reads it. With none running, and for a `Path`, it is on this machine."""
    context = internals.running_context()
    if context is None or not isinstance(path, str):
        return locate(os.fspath(path), {})
    from partitioners.spark.hadoop import locate_for_spark

    return locate_for_spark(context, path)


def read_small_text(source: Location, most_nbytes: int, what: str) -> str:
    entry = source.stat()
    if entry is None or entry.is_folder:
        raise DataError(f"The {what} {source} {'is a folder' if entry else 'does not exist'}. Check the path.")
    if entry.size > most_nbytes:
        raise DataError(f"{source} is no {what}: those take at most {format_size(most_nbytes)}. Check the path.")
    return source.read_bytes().decode("utf-8-sig", errors="replace")
