"""Finds the hosts that hold the input's HDFS blocks."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from partitioners.spark import internals
from partitioners.spark.file_system import file_system, java_errors
from partitioners.storage.base import in_parallel
from partitioners.storage.hdfs import HdfsStorage
from partitioners.storage.listing import InputFile
from partitioners.storage.webhdfs import WebHdfsStorage
from partitioners.units import MIB

if TYPE_CHECKING:
    from pyspark import SparkContext

    from partitioners.formats.base import Piece

# A smaller file crosses the network in about the time that it takes to ask where it is.
_LEAST_FILE_NBYTES = 2 * MIB
# Among very many files, a task reads many of the smaller ones, and no host holds most of those.
_MANY_FILES, _LEAST_NBYTES_OF_MANY = 5000, 32 * MIB
_BLOCK = re.compile(r"(?P<offset>\d+),\d+(?:\(corrupt\))?(?P<hosts>(?:,[^, )]+)*)(?:, |\))")


def preferred_hosts(context: SparkContext, pieces: Sequence[Piece]) -> list[list[str]]:
    """For each piece, the hosts with a copy of the block at its `offset`. Empty for small files and off HDFS."""
    files = {
        piece.file
        for piece in pieces
        if piece.file.size >= _LEAST_FILE_NBYTES
        and isinstance(piece.file.location.storage, HdfsStorage | WebHdfsStorage)
    }
    if len(files) > _MANY_FILES:
        files = {file for file in files if file.size >= _LEAST_NBYTES_OF_MANY}
    blocks = dict(zip(files, in_parallel(_block_finder(context), list(files)), strict=True)) if files else {}
    chosen = []
    for piece in pieces:
        offsets, hosts = blocks.get(piece.file, ([], []))
        chosen.append(hosts[bisect_right(offsets, piece.offset) - 1] if hosts else [])
    return chosen


def _block_finder(context: SparkContext) -> Callable[[InputFile], tuple[list[int], list[list[str]]]]:
    """Each name in the JVM is looked up once, as that takes more calls than a file does."""
    new_path = internals.java_class("org.apache.hadoop.fs.Path")
    # As one text, since walking the objects would take several calls into the JVM for each block.
    as_text = internals.java_class("scala.runtime.ScalaRunTime").stringOf
    system_at = cache(lambda root: file_system(context, root))

    def find(file: InputFile) -> tuple[list[int], list[list[str]]]:
        try:
            with java_errors(file.location.uri):
                system = system_at(file.location.storage.uri("/"))
                text = as_text(system.getFileBlockLocations(new_path(file.location.uri), 0, file.size))
        except OSError:
            return [], []  # a preference is only a hint, and the task that reads the file reports what is wrong
        blocks = list(_BLOCK.finditer(text))
        return [int(block["offset"]) for block in blocks], [block["hosts"].split(",")[1:] for block in blocks]

    return find
