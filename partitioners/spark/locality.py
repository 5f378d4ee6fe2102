"""Finds the hosts that hold the input's HDFS blocks."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from partitioners.spark import internals
from partitioners.spark.file_system import java_errors, java_path
from partitioners.storage.hdfs import HdfsStorage
from partitioners.storage.listing import InputFile
from partitioners.storage.webhdfs import WebHdfsStorage
from partitioners.units import MIB

if TYPE_CHECKING:
    from pyspark import SparkContext

    from partitioners.formats.base import Piece

# A smaller file crosses the network in about the time that it takes to ask where it is.
_LEAST_FILE_NBYTES = 2 * MIB
_BLOCK = re.compile(r"(?P<offset>\d+),\d+(?:\(corrupt\))?(?P<hosts>(?:,[^, )]+)*)(?:, |\))")


def preferred_hosts(context: SparkContext, pieces: Sequence[Piece]) -> list[list[str]]:
    """For each piece, the hosts with a copy of the block at its `offset`. Empty for small files and off HDFS."""
    files = {
        piece.file
        for piece in pieces
        if piece.file.size >= _LEAST_FILE_NBYTES
        and isinstance(piece.file.location.storage, HdfsStorage | WebHdfsStorage)
    }
    with ThreadPoolExecutor(8) as threads:
        blocks = dict(zip(files, threads.map(lambda file: _blocks(context, file), files), strict=True))
    chosen = []
    for piece in pieces:
        offsets, hosts = blocks.get(piece.file, ([], []))
        chosen.append(hosts[bisect_right(offsets, piece.offset) - 1] if hosts else [])
    return chosen


def _blocks(context: SparkContext, file: InputFile) -> tuple[list[int], list[list[str]]]:
    try:
        with java_errors(file.location.uri):
            path = java_path(file.location.uri)
            system = path.getFileSystem(internals.hadoop_configuration(context))
            # As one text, since walking the objects would take several calls into the JVM for each block.
            scala = internals.java_class("scala.runtime.ScalaRunTime")
            blocks = list(_BLOCK.finditer(scala.stringOf(system.getFileBlockLocations(path, 0, file.size))))
    except OSError:
        return [], []  # a preference is only a hint, and the task that reads the file reports what is wrong
    return [int(block["offset"]) for block in blocks], [block["hosts"].split(",")[1:] for block in blocks]
