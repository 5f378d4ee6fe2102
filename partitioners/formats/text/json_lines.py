"""JSON Lines. Rows come out byte for byte as they went in, and only keys are ever kept from parsing them.

A key has the type of its first value, and the tasks hold every other line against that.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partitioners.errors import DataError, UsageError
from partitioners.formats.compression import check_not_utf_16, is_readable, read_head
from partitioners.formats.partition_folders import folder_fields, folder_values
from partitioners.formats.reread import Reread
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.text.base import TextFormat, blank_rows, name_of
from partitioners.formats.text.json_fields import BARE, Field, Path, find, may_have, parse_line, read_fields
from partitioners.formats.text.json_folders import with_member
from partitioners.formats.text.scan import BadRow, Layout, Reading, Scan
from partitioners.formats.text.spellings import Spelling
from partitioners.formats.text.values import VALUE_TYPES, BadValue, exact_numbers, with_nulls
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_codec import KeyCodec
from partitioners.order.key_spec import Key, split_name
from partitioners.order.keys import Bytes
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

if TYPE_CHECKING:
    from partitioners.order.range_map import RangeMap

_LINES_SEEN = 200  # that have a key, to spare most inputs a second reading
_HEAD_NBYTES = 1024
_PARSED_AS = {"string": pa.binary(), "bool": pa.bool_(), "int": pa.int64(), "number": pa.float64()}
_KEY_TYPES = VALUE_TYPES | {"bool": pa.bool_()}


class JsonFormat(TextFormat):
    """A key that a line lacks is null. A stated type reads values as fields of CSV are read."""

    suffix = ".json"
    guesses_types = True
    most_row_nbytes = 16 * MIB
    too_long = "is longer than 16 MiB, which is the limit. Each line must hold one object"

    def __init__(
        self, files: Sequence[InputFile], keys: Sequence[Key], spelling: Spelling, reading: Reading | None = None
    ) -> None:
        reading = reading or Reading()
        if rare := next((file for file in files if not is_readable(file)), None):
            raise _for_spark(f"{rare} has a rare codec", files, reading)
        self._number_folders = [_is_number(field.type) for field in folder_fields(files)]
        found = [_first_values(JsonFormat(files, (), spelling, reading), files, key) for key in keys]
        holds = [_kind_of(values, key, files, reading) for key, (_, values) in zip(keys, found, strict=True)]
        kinds = [key.type or kind for key, kind in zip(keys, holds, strict=True)]
        typed = replace(spelling, null_values=("", *spelling.null_values))
        codec = KeyCodec(tuple(keys), tuple(map(_KEY_TYPES.get, kinds)))
        super().__init__(files, keys, typed, "string", reading, codec)
        self._kinds, self._of_strings = kinds, spelling
        self._fields = [
            # A double has lost its spelling.
            Field(path, None if kind == "number" and (wanted != kind or spelling.null_values) else _PARSED_AS[kind])
            for (path, _), kind, wanted in zip(found, holds, kinds, strict=True)
        ]

    def layout(self, file: InputFile) -> Layout:
        return _layout(file, self.encoding)

    def boundaries_of(self, range_map: RangeMap) -> list[bytes]:
        try:
            return super().boundaries_of(range_map)
        except UsageError:
            range_map.check_keys(self.codec.keys)
            for key, kind, saved in zip(self.codec.keys, self._kinds, range_map.boundaries.schema.types, strict=True):
                if key.type is None and kind == "int" and pa.types.is_floating(saved):
                    raise Reread(f"The range map has fractions for {key.column}. Give {_as_number(key)}.") from None
            raise

    def scan(self, data: Bytes, limit: int) -> Scan:
        """It leaves the fields until the lines have their folders' values."""
        ends = np.flatnonzero(data == ord("\n"))
        ends = ends[: np.searchsorted(ends, limit - 1) + 1] + 1
        starts, nbytes = np.append(0, ends)[:-1], int(ends[-1]) if len(ends) else 0
        # Arrow would read an object that spans lines, which it cannot do between a } and a {.
        lasts = ends - 2 - (data.take(ends - 2, mode="clip") == ord("\r"))
        odd = np.flatnonzero((data[starts] != ord("{")) | (data.take(lasts, mode="clip") != ord("}")))
        is_blank = blank_rows(data, starts[odd], ends[odd], b" \t\r\n\x1a")
        if len(filled := odd[~is_blank]):
            lines = buffers.gather(data, starts[filled], ends[filled])
            if (row := pc.index(pc.match_substring_regex(lines, r"(?s)^\s*\{.*\}\s*$"), False).as_py()) >= 0:
                try:
                    parse_line(lines[row].as_py(), row)
                except BadValue as bad:
                    raise BadRow(starts[filled[row]], bad.problem) from None
        blank = odd[is_blank]
        return Scan(np.delete(starts, blank), np.delete(ends, blank), (), nbytes, len(blank))

    def _completed(self, texts: pa.Array, scan: Scan, file: InputFile) -> tuple[pa.Array, Sequence[pa.Array]]:
        try:
            for (name, value), is_number in zip(folder_values(file).items(), self._number_folders, strict=True):
                texts = with_member(texts, name, value, is_number)
            return texts, read_fields(texts, self._fields)
        except BadValue as bad:
            raise BadRow(scan.starts[bad.row], bad.problem) from None

    def _values(self, index: int, fields: pa.Array, scan: Scan) -> pa.Array:
        key, kind = self.codec.keys[index], self._kinds[index]
        if fields.type == pa.float64():
            return exact_numbers(fields, np.zeros(len(fields)))
        if fields.type == self.codec.types[index] != pa.binary() and not self._of_strings.null_values:
            return fields
        if (
            kind in ("string", "bytes")
            and fields.type == pa.binary()
            and buffers.content_of(fields).max(initial=0) < 128
        ):
            return with_nulls(fields, self._of_strings)  # nothing is bare
        if fields.type == pa.binary():
            is_bare = pc.starts_with(fields, BARE)
            if pc.any(is_bare).as_py():
                fields = pc.if_else(is_bare, pc.binary_slice(fields, len(BARE.encode()), 2**31 - 1), fields)
        else:
            is_bare, fields = fields.is_valid(), fields.cast(pa.string()).view(pa.binary())
        if kind in ("string", "bytes") or key.type is None:
            fields = with_nulls(fields, self._of_strings)
        if key.type is None:
            self._check_kind(index, fields, is_bare, scan)
        if kind in ("string", "bytes"):
            return fields
        if kind == "bool":
            return pc.equal(fields, b"true")
        if self.spelling.decimal_mark == ",":  # which is for strings
            fields = pc.if_else(is_bare, pc.replace_substring(fields, ".", ","), fields)
        return super()._values(index, fields, scan)

    def _check_kind(self, index: int, texts: pa.Array, is_bare: pa.Array, scan: Scan) -> None:
        """Of a key with no stated type, whose order would otherwise be a guess."""
        key, kind = self.codec.keys[index], self._kinds[index]
        if kind == "string":
            fits = pc.invert(is_bare)
        else:
            is_bool = pc.match_substring_regex(texts, "^[tf]")
            fits = pc.and_(is_bare, is_bool if kind == "bool" else pc.invert(is_bool))
        if (row := pc.index(pc.or_kleene(fits, texts.is_null()), False).as_py()) >= 0:
            shown = texts[row].as_py()[:60].decode(errors="replace")
            raise BadRow(
                scan.starts[row],
                f"has {shown if is_bare[row].as_py() else repr(shown)} for the key {key.column}, which has another "
                f"type in other lines. Correct it, or state a type: {_as_number(key)} or --key {key.column}:string",
            )
        if kind == "int":
            try:
                texts.view(pa.string()).cast(pa.int64())
            except pa.ArrowInvalid:
                row = max(0, pc.index(pc.match_substring_regex(texts, "^-?[0-9]{1,18}$"), False).as_py())
                problem = f"has a number for the key {key.column} that is not a whole one of 64 bits"
                raise BadRow(scan.starts[row], problem, _as_number(key)) from None


@lru_cache(maxsize=1)  # a file has many pieces
def _layout(file: InputFile, encoding: str | None) -> Layout:
    head = read_head(file, _HEAD_NBYTES, encoding)
    check_not_utf_16(file, head)
    text = head.removeprefix(codecs.BOM_UTF8)
    if text.lstrip().startswith(b"["):
        raise DataError(
            f"{file} holds a JSON array, and JSON Lines has one object on each line. Write it so, as with "
            "`jq -c '.[]'` or pandas' to_json(orient='records', lines=True)."
        )
    return Layout(len(head) - len(text))


def _first_values(keyless: JsonFormat, files: Sequence[InputFile], key: Key) -> tuple[Path, list[Any]]:
    """The key's names as the lines spell them, and some values. It reads until it has one, as the first line may."""
    wanted = split_name(str(key.column))
    path, first = None, None
    for lines in keyless.all_rows(files):
        first = first or parse_line(lines[0].as_py(), 0)
        values: list[Any] = []
        candidates = lines.filter(may_have(lines, wanted[-1], r"[^n \t]" * bool(path)))
        for line in candidates:
            if found := find(parse_line(line.as_py(), 0), wanted):
                path = path if values else found[0]
                values += [found[1]] * (found[1] is not None)
                if len(values) == _LINES_SEEN:
                    break
        if path and values:
            return path, values
    if first is not None and path is None:
        names = ", ".join(repr(name[:40]) for name in list(first)[:50])
        raise DataError(
            f"No line of {name_of(files)} has the key {key.column}. The first has: {names}. Name one of those, with "
            "a.b for a field inside another, and backticks around a name that holds a dot."
        )
    return path or tuple(wanted), []


def _kind_of(values: Sequence[Any], key: Key, files: Sequence[InputFile], reading: Reading) -> str:
    """One of `_PARSED_AS`."""
    first = values[0] if values else ""
    if isinstance(first, dict | list):
        if len(values) == 1 == len(files) and b"\n" not in read_head(files[0], JsonFormat.most_row_nbytes).strip():
            raise DataError(
                f"{files[0]} is one JSON object, with all of {key.column} in it, and JSON Lines has an object for each "
                "row. Write it so, as with pandas' to_json(orient='records', lines=True)."
            )
        raise _for_spark(f"the key {key.column} is an array or an object", files, reading)
    if isinstance(first, bool) or not first.startswith(BARE):
        return "bool" if isinstance(first, bool) else "string"
    numbers = [value.removeprefix(BARE) for value in values if isinstance(value, str) and value.startswith(BARE)]
    is_whole = all(re.fullmatch("-?[0-9]{1,19}", text) and -(2**63) <= int(text) < 2**63 for text in numbers)
    return "int" if is_whole and _as_number(key) not in reading.findings else "number"


def _for_spark(reason: str, files: Sequence[InputFile], reading: Reading) -> DataError:
    """Spark SQL keeps lines as they are only where it need not add to them or decode them."""
    if reading.encoding or any(map(folder_values, files)):
        obstacle = "--encoding" if reading.encoding else "partition folders"
        return DataError(
            f"Only Spark SQL can read this input, because {reason}, and with {obstacle} it would change the lines. "
            "Use gzip, bzip2 or zstd, and keys that are strings, numbers or booleans."
        )
    return NeedsSpark(reason)


def _as_number(key: Key) -> str:
    return f"--key {key.column}:number"


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
