"""Picks the format for people's own files from what they say of them, their names and their first bytes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from partitioners.errors import DataError, UsageError
from partitioners.formats.compression import content_extension, read_head
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.order.key_spec import Key
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile

if TYPE_CHECKING:
    from partitioners.formats.keyed import KeyedFormat

_TEXT_OPTIONS = {"separator", "decimal_mark", "date_format", "null_values"}
# Each format, with the settings of `Description` that mean something for it.
FORMATS = {
    "parquet": {"compression"},
    "csv": _TEXT_OPTIONS | {"quoting", "header_line", "keep_empty_rows"},
    "tsv": _TEXT_OPTIONS | {"quoting", "header_line", "keep_empty_rows"},
    "text": _TEXT_OPTIONS,
    "records": {"record_length"},
    "orc": {"compression"},
    "json": _TEXT_OPTIONS - {"separator"},
    "table": {"compression"},
}
_EXTENSIONS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    ".orc": "orc",
}
_TABLE_LOGS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a stream",
}


@dataclass(frozen=True)
class Description:
    """What the user says of some files. Each setting is the option of `tera sort` of the same name."""

    keys: Sequence[Key] = ()
    format: str | None = None
    separator: str | None = None
    quoting: str | None = None
    header_line: int | None = None
    keep_empty_rows: bool = False
    decimal_mark: str | None = None
    date_format: str | None = None
    null_values: Sequence[str] = ()
    record_length: int | None = None
    compression: str | None = None
    sorts: bool = True  # no option: False for a job that only partitions, and may have no keys

    def check_fits(self, kind: str) -> None:
        for field in fields(self)[2:-1]:
            if getattr(self, field.name) != field.default and field.name not in FORMATS[kind]:
                option = field.name.replace("_", "-").replace("values", "value")
                raise UsageError(f"--{option} means nothing for the format {kind}. Leave it out, or give --format.")
        if self.sorts and not self.keys and kind != "text":
            raise UsageError(f"Name what to sort by with --key, as the format is {kind}.")
        if kind == "records" and self.record_length is None:
            raise UsageError("Give the bytes in a record with --record-length.")


def find_kind(source: Location, files: Sequence[InputFile], description: Description) -> str:
    """One of `FORMATS`."""
    entry = source.stat()
    for name, what in _TABLE_LOGS.items() if entry and entry.is_folder else ():
        if (source / name).stat():
            raise DataError(
                f"{source} is {what}, so only its log ({name}) knows which files count. "
                "Give its name in the catalog with --format table."
            )
    kind = description.format or ("records" if description.record_length is not None else _guess(files, description))
    description.check_fits(kind)
    if kind not in ("text", "records") and not any(file.size for file in files):
        raise DataError(f"{source} is empty, with not even the names of its columns. Check the job that wrote it.")
    return kind


def block_format(kind: str, files: Sequence[InputFile], description: Description, site: Site) -> KeyedFormat[Any]:
    """Raises `NeedsSpark` for what the block engine does not read."""
    if kind == "parquet":
        from partitioners.formats.columnar.parquet import ParquetFormat

        return ParquetFormat(files, description.keys, description.compression, description.sorts, site)
    if kind == "orc":
        from partitioners.formats.columnar.orc import OrcFormat

        return OrcFormat(files, description.keys, description.compression, site)
    if kind == "records":
        from partitioners.formats.records.mainframe import MainframeFormat

        return MainframeFormat(description.record_length or 0, sort_keys=tuple(description.keys))
    if kind == "table":
        raise NeedsSpark("the input is a table of the catalog")
    from partitioners.formats.text.spellings import Spelling

    nulls = (*([] if kind in ("text", "json") else [""]), *description.null_values)
    spelling = Spelling(description.decimal_mark, description.date_format, nulls)
    if kind == "json":
        from partitioners.formats.text.json_lines import JsonFormat

        return JsonFormat(files, description.keys, spelling)
    if kind == "text":
        from partitioners.formats.text.lines import LinesFormat

        return LinesFormat(files, description.keys, description.separator, spelling)
    from partitioners.formats.partition_folders import without_folder_values
    from partitioners.formats.text.csv import CsvFormat
    from partitioners.formats.text.csv_dialect import CsvOptions

    without_folder_values(files)
    separator = description.separator or ("\t" if kind == "tsv" else None)
    options = CsvOptions(separator, description.quoting, description.header_line)
    return CsvFormat(files, description.keys, options, spelling, description.keep_empty_rows)


def _guess(files: Sequence[InputFile], description: Description) -> str:
    named = {_EXTENSIONS.get(content_extension(file)): file for file in [file for file in files if file.size] or files}
    named.pop(None, None)
    if len(named) > 1:
        first, second = list(named.values())[:2]
        raise DataError(f"{first} and {second} are of different formats. Name one kind with a glob, or give --format.")
    if named:
        return str(next(iter(named)))
    largest = max(files, key=lambda file: file.size, default=None)
    head = read_head(largest, 4096) if largest else b""
    if b"\0" not in head:
        has_names = any(str(key.column).lower().strip("0123456789-") not in ("", "line") for key in description.keys)
        return "csv" if has_names or description.header_line is not None else "text"
    if head.startswith((b"PAR1", b"ORC")):
        return "parquet" if head.startswith(b"PAR1") else "orc"
    raise DataError(
        f"{largest} holds zero bytes, so it is not UTF-8 text, and nothing says what it is. Give --record-length for "
        "records of one width, or --format text. A compressed file needs its extension, such as .gz."
    )
