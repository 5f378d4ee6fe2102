"""What `tera inspect` says of an output folder or of saved boundaries. It reads no rows."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from partitioners.errors import DataError, UsageError
from partitioners.files.manifest import Manifest
from partitioners.formats.columnar.parquet_footer import read_footer
from partitioners.formats.columnar.parquet_writer import SORT_ORDER
from partitioners.inspection.maps import SavedBoundaries
from partitioners.records.layout import RECORD_NBYTES
from partitioners.report.bars import MOST_BARS, largest_over_mean, printable, text_bars
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile, list_files
from partitioners.storage.publish import SUCCESS
from partitioners.terasort.partition_file import PARTITION_FILE_NAME
from partitioners.units import format_size

Inspection = tuple[dict[str, Any], list[str]]  # for JSON, and for people

_MOST_LINES = 2 * MOST_BARS


def inspect_path(path: Location, trace: Sequence[str] = (), in_hex: bool = False, whole: bool = False) -> Inspection:
    """`trace` is a key, with an item for each of its columns. Without `whole`, long lists lose their middle."""
    entry = path.stat()
    if entry is None:
        raise DataError(f"{path} does not exist. Name an output folder or a range map.")
    map_file = path / PARTITION_FILE_NAME if entry.is_folder else path
    boundaries = SavedBoundaries.read(map_file) if map_file.stat() else None
    if trace and not boundaries:
        raise UsageError(f"{path} keeps no boundaries to trace a key by. Inspect a map that `tera sample` wrote.")
    result, lines = _folder(path, boundaries) if entry.is_folder else ({"rows": None}, [])
    if boundaries:
        result |= boundaries.as_dict()
        if not entry.is_folder:
            keys = ", ".join(f"{key['key']} ({key['type']})" for key in result.get("keys", ())) or "bytes"
            lines = [f"{path}: a range map of {boundaries.partitions:,} partitions, by {keys}."]
        if trace:
            result["trace"] = boundaries.trace(trace, in_hex)
            lines = _trace_lines(result["trace"], entry.is_folder)
        else:
            lines += ["", *boundaries.lines(None if whole else _MOST_LINES)]
    result |= {"path": str(path), "kind": "folder" if entry.is_folder else "range map"}
    return result, list(map(printable, lines))


def _trace_lines(trace: dict[str, Any], is_output: bool) -> list[str]:
    lines = [f"The key {trace['key']} belongs to partition {trace['partition']}."]
    lines += [f"  {step}" for step in trace["steps"]]
    if is_output and (last := trace["last_partition_if_spread"]) > trace["partition"]:
        lines.append(f"If it is a heavy key and the sort took its own sample, it may run on to partition {last}.")
    return lines


def _folder(folder: Location, boundaries: SavedBoundaries | None) -> Inspection:
    files = list_files(folder)
    sizes = [file.size for file in files]
    result: dict[str, Any] = {"complete": bool((folder / SUCCESS).stat()), "files": len(files), "bytes": sum(sizes)}
    rows, notes = None, []
    manifest = Manifest.read(folder) or Manifest("")
    if manifest.contents or (boundaries and not boundaries.range_map):
        rows = [size // RECORD_NBYTES for size in sizes]
    elif files and all(file.location.name.lower().endswith(".parquet") for file in files):
        rows, keys = _parquet_rows_and_order(files)
        if keys:
            result["sorted_by"] = keys
            notes.append(f"Each file says that it is sorted by {', '.join(keys)}.")
    if manifest.contents:
        result["manifest"] = {"format": manifest.format, "rows": manifest.rows, "checksum": f"{manifest.checksum:x}"}
        notes.append(f"Its manifest lists {manifest.rows:,} {manifest.format} records, checksum {manifest.checksum:x}.")
    if strategy := manifest.strategy:
        result["strategy"] = strategy
        notes.append(f"It is a data set partitioned by {strategy}.")
    if not result["complete"]:
        notes.append(f"It has no {SUCCESS}, so it may be unfinished.")
    if boundaries and files and boundaries.partitions != len(files):
        notes.append(f"Its boundaries call for {boundaries.partitions:,} files.")
    result |= {"rows": None if rows is None else sum(rows), "file_rows": rows, "file_bytes": sizes}
    counted = "" if rows is None else f"{sum(rows):,} rows, "
    lines = [f"{folder}: {counted}{format_size(sum(sizes))} in {len(files):,} file{'s' * (len(files) != 1)}.", *notes]
    if files:
        result["largest_over_mean"] = round(largest_over_mean(rows or sizes), 4)
        title = f"{'Rows' if rows else 'Bytes'} per file (largest {result['largest_over_mean']:.2f} times the mean):"
        lines += ["", *text_bars({title: rows or sizes}).splitlines()]
    return result, lines


def _parquet_rows_and_order(files: Sequence[InputFile]) -> tuple[list[int], list[str] | None]:
    def facts(file: InputFile) -> tuple[int, bytes | None]:
        metadata = read_footer(file).metadata
        return metadata.num_rows, (metadata.metadata or {}).get(SORT_ORDER)

    with ThreadPoolExecutor(8) as threads:
        rows, orders = zip(*threads.map(facts, files), strict=True)
    keys = None
    if len(set(orders)) == 1:
        with suppress(TypeError, ValueError, LookupError):  # another writer's file has no such entry
            keys = list(map(str, json.loads(orders[0])["keys"]))
    return list(rows), keys
