"""Tells what a job wrote, be it ours, Hadoop's or Spark's, from what somebody else did."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from partitioners.storage import local
from partitioners.storage.base import Entry, Location
from partitioners.storage.names import MANIFEST, SIDE_FILE, SUCCESS
from partitioners.storage.whole_reads import read_range
from partitioners.units import MIB

RUN_ID = "_run-id"
_PART = re.compile(
    r"(?:\w+-[mr]-\d{5,}|part-\d{5,})(?:[-_]\d{5,})?"
    r"(?P<spark>(?:-tid-\d+)?-[0-9a-f-]{36}[\d_-]*(?:[.-]c\d{3,})?)?(?P<suffix>(?:\.\w+)*)"
)
_DATA_SUFFIX = re.compile(
    r"(\.(parquet|orc|avro|[ctp]sv|jsonl?|txt|text|log|dat|xml|libsvm"
    r"|gz|bz2|xz|zstd?|lz4\w*|lzo|snappy|deflate|zlib|br\w*))*"
)
_BUCKET = re.compile(r"^part-.*_\d{5}\.c\d{3,}\.")
_WORK_FOLDER = re.compile(r"_temporary|_logs|\.spark-staging-.+|\.tera-.+")
_RESULT_OR_REPORT = re.compile(rb'\{"job": "|<!doctype html>.{0,400}<title>tera ', re.DOTALL)
_PARTITION_FILE = b"SEQ\x06\x19org.apache.hadoop.io.Text!org.apache.hadoop.io.NullWritable"
_RANGE_MAP_ENTRY = b"partitioners.range_map"
_ATTRIBUTE = "user.partitioners.output"


def foreign_entries(folder: Location, children: Sequence[Entry]) -> list[Entry]:
    """Those children that no job would have put in its output."""
    parts = {child: part for child in children if (part := _PART.fullmatch(child.name))}
    # One job gives all its parts one ending, which may be of a format that is not known here.
    is_uniform = len({part["suffix"] for part in parts.values()}) == 1 and any(c.name == SUCCESS for c in children)

    def is_own(child: Entry) -> bool:
        if child.is_link or child.oddity:
            return False
        if child.is_folder:
            return bool(_WORK_FOLDER.fullmatch(child.name)) or (child in parts and _is_map_file(folder / child.name))
        if child in parts:
            return is_uniform or bool(_DATA_SUFFIX.fullmatch(parts[child]["suffix"]))
        if SIDE_FILE.fullmatch(child.name):
            return True
        # --result and --report may have been put in the output.
        return child.name.endswith((".json", ".html")) and _is_result_or_report(folder / child.name)

    return [child for child in children if not is_own(child)]


def is_by_spark(children: Sequence[Entry]) -> bool:
    return any((part := _PART.fullmatch(child.name)) and part["spark"] for child in children)


def is_bucketed_by_spark(children: Sequence[Entry]) -> bool:
    """Only a table's files have a bucket in their names. Our own buckets come with a manifest."""
    return any(_BUCKET.search(child.name) for child in children) and all(c.name != MANIFEST for c in children)


def is_own_file(file: Location, entry: Entry) -> bool:
    """Small files show what they are. A file of rows looks like anybody's, so it needs our mark."""
    if not entry.size or _marked_run(file, entry) is not None or _is_result_or_report(file):
        return True
    with file.open() as stream:
        head = read_range(stream, 0, len(_PARTITION_FILE))
        if head.startswith(b"PAR1"):
            return _RANGE_MAP_ENTRY in read_range(stream, max(0, entry.size - MIB), MIB)
    return file.name == "_partition.lst" or (head == _PARTITION_FILE and not _PART.fullmatch(file.name))


def run_id_of(output: Location, entry: Entry) -> str | None:
    if not entry.is_folder:
        return _marked_run(output, entry) or None
    return (output / RUN_ID).read_bytes().decode(errors="replace") if (output / RUN_ID).stat() else None


def mark_file(file: Location, run_id: str | None) -> None:
    """Records that a job wrote the file as it is now: in an attribute of it, or else in a hidden file beside it."""
    if entry := file.stat():
        mark = _stamp(entry) + (run_id or "").encode()
        if local.is_local(file):
            with suppress(OSError, AttributeError):
                os.setxattr(file.path, _ATTRIBUTE, mark)
                return
        _mark_beside(file).write_bytes(mark)


def _marked_run(file: Location, entry: Entry) -> str | None:
    mark = local.attribute(file.path, _ATTRIBUTE) if local.is_local(file) else None
    if mark is None and _mark_beside(file).stat():
        mark = _mark_beside(file).read_bytes()
    if mark is None or not mark.startswith(_stamp(entry)):
        return None
    return mark.removeprefix(_stamp(entry)).decode(errors="replace")


def _stamp(entry: Entry) -> bytes:
    return b"%d %d " % (entry.size, entry.modified_ns)


def _mark_beside(file: Location) -> Location:
    return file.parent / f".{file.name}.tera-output"


def _is_result_or_report(file: Location) -> bool:
    with file.open() as stream:
        return bool(_RESULT_OR_REPORT.match(read_range(stream, 0, 512)))


def _is_map_file(folder: Location) -> bool:
    return {child.name for child in folder.children() if not SIDE_FILE.fullmatch(child.name)} == {"data", "index"}
