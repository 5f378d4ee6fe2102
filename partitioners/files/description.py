"""Picks the format for people's own files from what they say of them, their names and their first bytes."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from partitioners.errors import DataError, UsageError
from partitioners.formats.compression import check_not_utf_16, codec_of, content_extension, is_readable, read_head
from partitioners.formats.records.dfsort import is_sort_statement, keys_of_statement
from partitioners.formats.reread import Reread
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.text.csv_dialect import QUOTINGS, parse_separator
from partitioners.order.key_spec import Key
from partitioners.records.layout import RECORD_NBYTES
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

if TYPE_CHECKING:
    from partitioners.formats.keyed import KeyedFormat

_TEXT_OPTIONS = {"separator", "decimal_mark", "date_format", "null_values", "encoding"}
# Each format, with the settings of `Description` that mean something for it.
FORMATS = {
    "parquet": {"compression"},
    "csv": _TEXT_OPTIONS | {"quoting", "header_line", "keep_empty_rows"},
    "tsv": _TEXT_OPTIONS | {"quoting", "header_line", "keep_empty_rows"},
    "text": _TEXT_OPTIONS,
    "records": {"record_length", "rdw", "pad_short_keys", "null_values"},
    "orc": {"compression"},
    "json": _TEXT_OPTIONS - {"separator"},
    "table": {"compression"},
}
_OPTIONS = set().union(*FORMATS.values())
_EXTENSIONS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    ".orc": "orc",
}
_HEAD_NBYTES = 4096
_SHORT_LINE_NBYTES = 80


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
    rdw: bool = False
    pad_short_keys: bool = False
    compression: str | None = None
    output_format: str | None = None
    encoding: str | None = None
    sorts: bool = True  # no option: False for a job that only partitions, and may have no keys
    findings: frozenset[str] = frozenset()  # no option: what `rereading` has learnt

    def __post_init__(self) -> None:
        """The command line has checked these, but a caller in Python has not."""
        choices = {"format": FORMATS, "quoting": QUOTINGS, "decimal_mark": (".", ",")}
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise UsageError(f"{getattr(self, name)!r:.40} is no {name}. Give one of: {' '.join(allowed)}")
        if self.header_line is not None and not (isinstance(self.header_line, int) and self.header_line >= 0):
            raise UsageError(f"{self.header_line!r:.40} is no header_line. Count from 1, or give 0 for no header.")
        if self.separator is not None:
            object.__setattr__(self, "separator", parse_separator(self.separator))
        if any(map(is_sort_statement, self.keys)):
            if self.record_length is None and not self.rdw:
                raise UsageError("SORT FIELDS counts the bytes of records. Give --record-length, or --rdw.")
            object.__setattr__(self, "keys", tuple(each for key in self.keys for each in keys_of_statement(key)))
        nulls = self.null_values
        object.__setattr__(self, "null_values", (nulls,) if isinstance(nulls, str) else tuple(nulls))
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except LookupError, ValueError:
            raise UsageError(
                f"--encoding {self.encoding!r:.40} is unknown. Give a name such as utf-16, windows-1252 or shift_jis."
            ) from None

    @property
    def recoded_from(self) -> str | None:
        """None for UTF-8, whose bytes pass as they are."""
        return self.encoding if self.encoding and not codecs.lookup(self.encoding).name.startswith("utf-8") else None

    def check_fits(self, kind: str) -> None:
        allowed = FORMATS[kind] | ({"compression"} if self.output_format in ("parquet", "orc") else set())
        for field in fields(self):
            if field.name in _OPTIONS - allowed and getattr(self, field.name) != field.default:
                option = field.name.replace("_", "-").replace("values", "value")
                raise UsageError(f"--{option} means nothing for the format {kind}. Leave it out, or give --format.")
        if self.sorts and not self.keys and kind != "text":
            raise UsageError(f"Name what to sort by with --key, as the format is {kind}.")
        if kind == "records" and self.record_length is None and not self.rdw:
            raise UsageError(
                "Give the bytes in a record with --record-length, or --rdw if each starts with its length."
            )
        if self.pad_short_keys and not self.rdw:
            raise UsageError("--pad-short-keys is for records of varying length. Leave it out, or give --rdw.")


def find_kind(source: Location, files: Sequence[InputFile], description: Description) -> str:
    """One of `FORMATS`."""
    is_records = description.record_length is not None or description.rdw
    kind = description.format or ("records" if is_records else _guess(files, description))
    if description.format:
        _check_stated_format(description.format, files)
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
    if kind == "table":
        raise NeedsSpark("the input is a table of the catalog")
    from partitioners.formats.partition_folders import without_folder_values

    notes = () if kind == "json" else tuple(without_folder_values(files))
    if kind == "records":
        return _record_format(files, description, notes)
    from partitioners.formats.text.scan import Reading
    from partitioners.formats.text.spellings import Spelling

    nulls = (*([] if kind in ("text", "json") else [""]), *description.null_values)
    spelling = Spelling(description.decimal_mark, description.date_format, nulls)
    reading = Reading(description.recoded_from, site.worker_nbytes, description.findings, notes)
    if kind == "json":
        from partitioners.formats.text.json_lines import JsonFormat

        return JsonFormat(files, description.keys, spelling, reading)
    if kind == "text":
        from partitioners.formats.text.lines import LinesFormat

        lines = LinesFormat(files, description.keys, description.separator, spelling, reading)
        lines.check_keys_exist(files)
        return lines
    from partitioners.formats.text.csv import CsvFormat
    from partitioners.formats.text.csv_dialect import CsvOptions

    separator = description.separator or ("\t" if kind == "tsv" else None)
    options = CsvOptions(separator, description.quoting, description.header_line)
    return CsvFormat(files, description.keys, options, spelling, description.keep_empty_rows, reading)


def _record_format(files: Sequence[InputFile], description: Description, notes: Sequence[str]) -> KeyedFormat[Any]:
    from partitioners.formats.records.mainframe import MainframeFormat
    from partitioners.formats.records.variable import VariableFormat

    keys, nulls, length = tuple(description.keys), description.null_values, description.record_length
    if description.rdw:
        return VariableFormat(files, keys, length, nulls, description.pad_short_keys, description.findings, notes)
    is_packed = any(map(codec_of, files))
    return MainframeFormat(length or 0, sort_keys=keys, null_values=nulls, is_packed=is_packed, listing_notes=notes)


def rereading[Result](description: Description, job: Callable[[Description], Result]) -> Result:
    """Runs a job that publishes nothing if it fails, and again each time that a late row shows how to read the rest."""
    while True:
        try:
            return job(description)
        except Reread as late:
            if late.finding in description.findings:
                raise
            description = replace(description, findings=description.findings | {late.finding})


def as_written(description: Description, source_form: KeyedFormat[Any] | None = None) -> Description:
    """Describes a faithful copy of the input that `description` does, leaving nothing to be worked out or left out.

    So a title, a row above the header or an empty row in the output is a fault, whatever the input has.
    """
    kind = None if description.format == "table" else description.format
    written = replace(description, format=kind, header_line=description.header_line and 1)
    if (dialect := getattr(source_form, "dialect", None)) is None:
        return written
    stated = {"separator": dialect.separator, "quoting": dialect.quoting, "header_line": int(bool(dialect.header))}
    return replace(written, keep_empty_rows=True, **stated)


def check_is_terasort(files: Sequence[InputFile]) -> None:
    """For a validation with no key, which only TeraSort's records can do without."""
    largest = max(files, key=lambda file: file.size, default=None)
    if largest and (kind := _plain_kind(largest)):
        raise UsageError(f"{largest} is of the format {kind}, not TeraSort's records. Name its keys with --key.")
    if largest and content_extension(largest) in (".txt", ".log") and any(file.size % RECORD_NBYTES for file in files):
        raise UsageError(f"{largest} is text, not TeraSort's records. Name its keys with --key, such as --key line.")


def _binary_kind(head: bytes) -> str | None:
    # A line of text may start with these letters, but not with control characters soon after.
    if head.startswith((b"PAR1", b"ORC")) and re.search(rb"[\0-\x08]", head):
        return "parquet" if head.startswith(b"PAR1") else "orc"
    return None


def _plain_kind(file: InputFile) -> str | None:
    """The format that a file plainly has, by its first bytes or its name."""
    head = read_head(file, _HEAD_NBYTES) if is_readable(file) else b""
    return _binary_kind(head) or _EXTENSIONS.get(content_extension(file))


def _check_stated_format(stated: str, files: Sequence[InputFile]) -> None:
    largest = max(files, key=lambda file: file.size, default=None)
    if largest is None or not largest.size or stated == "records" or not is_readable(largest):
        return
    head, named = read_head(largest, _HEAD_NBYTES), _EXTENSIONS.get(content_extension(largest))
    found = _binary_kind(head)
    # Any text is lines, and a name alone can be wrong.
    if found is None and stated != "text" and named in ("csv", "json"):
        is_json = head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")
        found = named if is_json == (named == "json") or stated in ("parquet", "orc") else None
    if found not in (None, stated.replace("tsv", "csv")):
        raise UsageError(
            f"{largest} is of the format {found}, and --format {stated} states the input's format. Leave it out. "
            f"For the output's, give --output-format{f' {stated}' * (stated in _EXTENSIONS.values())}."
        )


def _guess(files: Sequence[InputFile], description: Description) -> str:
    named = {_EXTENSIONS.get(content_extension(file)): file for file in [file for file in files if file.size] or files}
    named.pop(None, None)
    if len(named) > 1:
        first, second = list(named.values())[:2]
        raise DataError(f"{first} and {second} are of different formats. Name one kind with a glob, or give --format.")
    if named:
        return str(next(iter(named)))
    columns = [str(key.column).lower() for key in description.keys]
    if any(re.fullmatch(r"[0-9]+\+[0-9]+", column) for column in columns):
        return "records"
    has_names = any(column.strip("0123456789-") not in ("", "line") for column in columns)
    kind = "csv" if has_names or description.header_line is not None or description.quoting else "text"
    largest = max(files, key=lambda file: file.size, default=None)
    if largest is None:
        return kind
    head = read_head(largest, _HEAD_NBYTES, description.recoded_from)
    if binary := _binary_kind(head):
        return binary
    check_not_utf_16(largest, head)
    if has_names and re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', head):
        return "json"
    if problem := _why_not_text(largest, head, description, needs_lines=kind == "text"):
        raise DataError(
            f"{largest} {problem}, and nothing says what it is. Give --record-length or --rdw for records, "
            "--encoding for text that is not UTF-8, or --format text. A compressed file needs its extension, "
            "such as .gz."
        )
    return kind


def _why_not_text(file: InputFile, head: bytes, description: Description, needs_lines: bool) -> str | None:
    """Records whose length was forgotten would pass for a few long lines."""
    if b"\0" in head:
        return "holds zero bytes, so it is not UTF-8 text"
    is_utf_8 = "\N{REPLACEMENT CHARACTER}" not in head.decode(errors="replace")[:-1]
    if not is_utf_8 and re.search(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]", head):
        return "holds bytes that text does not"
    is_one_line = needs_lines and head and b"\n" not in head
    if is_one_line and (description.keys or not is_utf_8 or len(head) >= _SHORT_LINE_NBYTES):
        return None if b"\n" in read_head(file, 16 * MIB, description.recoded_from) else "has no line that ends in \\n"
    return None
