"""Finds the small files that a strategy is made from, such as a range map."""

import os

from partitioners.spark import internals
from partitioners.storage.base import Location
from partitioners.storage.schemes import locate


def locate_on_driver(path: str | os.PathLike[str]) -> Location:
    """The path as the running Spark reads it. With none running, and for a `Path`, it is on this machine."""
    context = internals.running_context()
    if context is None or not isinstance(path, str):
        return locate(os.fspath(path), {})
    from partitioners.spark.hadoop import locate_for_spark

    return locate_for_spark(context, path)
