"""The columns that Hive-style folders such as `day=2024-01-31/` stand for, typed as Spark types them."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import pyarrow as pa

from partitioners.errors import DataError
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.storage.listing import InputFile

SPARK_TYPE_NAMES = {pa.int32(): "integer", pa.int64(): "long", pa.date32(): "date", pa.string(): "string"}

_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MAYBE_NOT_STRING = re.compile(
    r"\s*[+-]?(NaN|Infinity|[\d.]+([eE][+-]?\d+)?[dDfF]?|0[xX].*|\d{4,}-\d\d?-\d.*|\d\d?:\d.*)\s*", re.DOTALL
)


def folder_values(file: InputFile) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in file.folders if "=" in folder)
    return {_unescaped(name): None if value == _NULL else _unescaped(value) for name, _, value in pairs}


def folder_fields(files: Sequence[InputFile]) -> list[pa.Field]:
    folders = {file.folders: file for file in files}
    values = {file: folder_values(file) for file in folders.values()}
    first, names = next(iter(values.items()))
    for file, found in values.items():
        if [name.lower() for name in found] != [name.lower() for name in names]:
            raise DataError(
                f"{file} lies in the partition folders {list(found)}, but {first} in {list(names)}. "
                "They are not one table: move one of them out of the input."
            )
    columns = zip(*(found.values() for found in values.values()), strict=True)
    return [pa.field(name, _type_of(name, set(column))) for name, column in zip(names, columns, strict=True)]


def typed_value(text: str | None, kind: pa.DataType) -> Any:
    if text is None or kind == pa.string():
        return pa.scalar(text, kind)
    return pa.scalar(date.fromisoformat(text) if kind == pa.date32() else int(text), kind)


def _unescaped(text: str) -> str:
    # Hive escapes characters, not UTF-8 bytes.
    return re.sub("%([0-9A-Fa-f]{2})", lambda match: chr(int(match[1], 16)), text)


def _type_of(name: str, values: set[str | None]) -> pa.DataType:
    texts = [value for value in values if value is not None]
    if texts and "" not in texts:
        if all(map(_WHOLE_NUMBER.fullmatch, texts)):
            return pa.int32() if all(-(2**31) <= int(text) < 2**31 for text in texts) else pa.int64()
        if all(map(_is_date, texts)):
            return pa.date32()
        if not all(map(_MAYBE_NOT_STRING.fullmatch, texts)):
            return pa.string()
    raise NeedsSpark(f"the partition folders of {name!r} hold other values than whole numbers, dates or words")


def _is_date(text: str) -> bool:
    try:
        return bool(_DATE.fullmatch(text) and date.fromisoformat(text))
    except ValueError:
        return False
