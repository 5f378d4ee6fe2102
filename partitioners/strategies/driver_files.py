"""Finds the small files that a strategy is made from, such as a range map."""

import os
import sys

from partitioners.storage.base import Location
from partitioners.storage.schemes import locate


def locate_on_driver(path: str | os.PathLike[str]) -> Location:
    """The path as the running Spark reads it. With none running, and for a `Path`, it is on this machine."""
    if "pyspark" in sys.modules and isinstance(path, str):
        from partitioners.spark.hadoop import locate_for_spark
        from partitioners.spark.internals import running_context

        if (context := running_context()) is not None:
            return locate_for_spark(context, path)
    return locate(os.fspath(path), {})
