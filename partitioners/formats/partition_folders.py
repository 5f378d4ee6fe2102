"""The columns that Hive-style folders such as `day=2024-01-31/` stand for.

A column has the type that Spark would infer, unless that would change how a value is spelt: `007` stays a string.
"""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from partitioners.errors import DataError
from partitioners.formats.site import Site
from partitioners.storage.listing import InputFile
from partitioners.storage.names import is_partition

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INFERENCE = "spark.sql.sources.partitionColumnTypeInference.enabled"
_UTC_NAMES = ("UTC", "ETC/UTC", "GMT", "ETC/GMT", "Z", "+00:00")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,37}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
# As Java and Python print a double.
_DOUBLE = re.compile(r"-?(0|[1-9][0-9]*)(\.(0|[0-9]*[1-9]))?|-?[1-9]\.[0-9]+E-?[0-9]{1,3}|NaN|-?Infinity")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIMESTAMP = re.compile(rf"{_DATE.pattern} [0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}}(\.[0-9]{{1,6}})?")
_SPARK_TYPE_NAMES = {
    pa.int32(): "integer",
    pa.int64(): "long",
    pa.float64(): "double",
    pa.date32(): "date",
    pa.timestamp("us", "UTC"): "timestamp",
    pa.timestamp("us"): "timestamp_ntz",
    pa.string(): "string",
}


def folder_values(file: InputFile) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in file.folders if is_partition(folder))
    return {_unescaped(name): None if value == _NULL else _unescaped(value) for name, _, value in pairs}


def folder_fields(files: Sequence[InputFile], site: Site | None = None) -> list[pa.Field]:
    site = site or Site()
    folders = {file.folders: file for file in files}
    values = {file: folder_values(file) for file in folders.values()}
    first, names = next(iter(values.items()))
    for file, found in values.items():
        if [name.lower() for name in found] != [name.lower() for name in names]:
            raise DataError(
                f"{file} lies in the partition folders {list(found)}, but {first} in {list(names)}. "
                "They are not one table: move one of them out of the input."
            )
        if len({name.lower() for name in found}) < sum(map(is_partition, file.folders)):
            raise DataError(f"{file} lies in two partition folders of one column. Name a folder below the first.")
    columns = zip(*(found.values() for found in values.values()), strict=True)
    texts = ({text for text in column if text is not None} for column in columns)
    return [pa.field(name, _type_of(some, site)) for name, some in zip(names, texts, strict=True)]


def typed_value(text: str | None, kind: pa.DataType) -> pa.Scalar:
    return pa.scalar(None if text is None else _parser(kind)(text), kind)


def spark_type_name(kind: pa.DataType) -> str:
    """Of one of the types that `folder_fields` gives."""
    return f"decimal({kind.precision},{kind.scale})" if pa.types.is_decimal(kind) else _SPARK_TYPE_NAMES[kind]


def without_folder_values(files: Sequence[InputFile]) -> list[str]:
    """For rows that have no place for more columns: refuses, or gives the note for one who asked to go without."""
    nested = [file for file in files if any(map(is_partition, file.folders))]
    if not nested:
        return []
    file = next((file for file in nested if not file.may_drop_values), nested[0])
    names = ", ".join(folder_values(file))
    if file.may_drop_values:
        return [f"The values of the partition folders ({names}) are not in the output."]
    raise DataError(
        f"{file} lies in partition folders, whose values ({names}) its rows would lose. To go without those, name "
        f"the files with a glob in quotes that has no = in it: '{file.base}{'/*' * (len(file.folders) + 1)}'. To keep "
        "them, give the table's name in the catalog with --format table."
    )


def _unescaped(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        return unquote(text, "latin-1")  # Hive escapes characters, where Arrow and DuckDB escape UTF-8's bytes


def _parser(kind: pa.DataType) -> Callable[[str], Any]:
    if pa.types.is_integer(kind):
        return int
    if pa.types.is_decimal(kind):
        return Decimal
    if pa.types.is_timestamp(kind):
        return datetime.fromisoformat
    return float if kind == pa.float64() else date.fromisoformat if kind == pa.date32() else str


def _type_of(texts: Collection[str], site: Site) -> pa.DataType:
    if texts and site.settings.get(_INFERENCE, "").strip().lower() != "false":
        kind = _inferred(texts, site)
        with suppress(ValueError):  # such as the 31st of February
            # Two folders that are spelt apart must not become one value.
            if len(set(map(_parser(kind), texts))) == len(texts):
                return kind
    return pa.string()


def _inferred(texts: Collection[str], site: Site) -> pa.DataType:
    if all(map(_WHOLE_NUMBER.fullmatch, texts)):
        bits = max((number if number >= 0 else ~number).bit_length() for number in map(int, texts))
        digits = max(len(text.lstrip("-")) for text in texts)
        return pa.int32() if bits < 32 else pa.int64() if bits < 64 else pa.decimal128(digits, 0)
    if all(map(_DATE.fullmatch, texts)):
        return pa.date32()
    if all(map(_TIMESTAMP.fullmatch, texts)):
        # A folder has a wall-clock time. In a zone with summer time, some of those are no instant or two.
        zone = site.settings.get("spark.sql.session.timeZone", "UTC" if site.is_utc else "").upper()
        is_instant = zone in _UTC_NAMES and site.settings.get("spark.sql.timestampType", "").upper() != "TIMESTAMP_NTZ"
        return pa.timestamp("us", "UTC" if is_instant else None)
    if all(
        _DOUBLE.fullmatch(text) and (text == "NaN" or Decimal(repr(float(text))) == Decimal(text)) for text in texts
    ):
        return pa.float64()
    if all(map(_FRACTION.fullmatch, texts)) and len(scales := {len(text.partition(".")[2]) for text in texts}) == 1:
        digits = max(len(text.lstrip("-")) - 1 for text in texts)
        return pa.decimal128(digits, *scales) if digits <= 38 else pa.string()
    return pa.string()
