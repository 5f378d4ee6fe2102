"""JSON Lines. Rows come out byte for byte as they went in, and only keys are ever kept from parsing them.

Spark finds each field's type by reading everything. Here the keys' types come from some first and last lines, and any
line that Arrow then cannot read in those types raises `NeedsSpark`.
"""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from partitioners.errors import UsageError
from partitioners.formats.base import Batch, Piece
from partitioners.formats.compression import codec_of, is_readable, read_head
from partitioners.formats.partition_folders import folder_values
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import column_at
from partitioners.formats.text.base import TextFormat
from partitioners.formats.text.scan import Layout, Scan
from partitioners.formats.text.spellings import Spelling
from partitioners.formats.text.values import VALUE_TYPES, with_nulls
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_codec import KeyCodec
from partitioners.order.key_spec import Key, split_name
from partitioners.order.keys import Bytes, Indices
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import read_range
from partitioners.units import MIB

if TYPE_CHECKING:
    from partitioners.order.range_map import RangeMap

Path = tuple[str, ...]

_PROBE_NBYTES = 128 * 1024
_READ_AS = {
    frozenset({str}): pa.binary(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}


class JsonFormat(TextFormat):
    """A key that a line lacks is null. A stated type reads strings as fields of CSV are read."""

    suffix = ".json"
    guesses_types = True
    most_row_nbytes = 16 * MIB
    too_long = "is longer than 16 MiB, which is the limit. Each line must hold one object"

    def __init__(self, files: Sequence[InputFile], keys: Sequence[Key], spelling: Spelling) -> None:
        for file in files:
            if not is_readable(file) or folder_values(file):
                raise NeedsSpark(f"{file} {'lies in partition folders' if is_readable(file) else 'has a rare codec'}")
        rows = list(_some_rows(files)) if keys else []
        self._fields = [_find_field(rows, key) for key in keys]
        types = tuple(_key_type(key, kind) for key, (_, kind) in zip(keys, self._fields, strict=True))
        typed = replace(spelling, null_values=("", *spelling.null_values))
        super().__init__(files, keys, typed, "string", KeyCodec(tuple(keys), types))
        self._of_strings = spelling

    def layout(self, file: InputFile) -> Layout:
        return Layout(_mark_nbytes(file))

    def boundaries_of(self, range_map: RangeMap) -> list[bytes]:
        try:
            return super().boundaries_of(range_map)
        except UsageError:
            range_map.check_keys(self.codec.keys)
            raise NeedsSpark("the first and last lines do not have the range map's types") from None

    def read(self, piece: Piece, nbytes: int) -> Iterator[Batch[pa.RecordBatch]]:
        try:
            yield from super().read(piece, nbytes)
        except NeedsSpark as reason:
            raise NeedsSpark(f"in {piece.file} {reason}") from None

    def scan(self, data: Bytes, limit: int) -> Scan:
        ends = np.flatnonzero(data == ord("\n"))
        ends = ends[: np.searchsorted(ends, limit - 1) + 1] + 1
        starts, nbytes = np.append(0, ends)[:-1], int(ends[-1]) if len(ends) else 0
        blank = _blank_lines(data, starts, ends)
        starts, ends = np.delete(starts, blank), np.delete(ends, blank)
        fields = self._parse(data[:nbytes], len(starts))
        for field, (path, _) in zip(fields, self._fields, strict=True):
            if field.null_count:
                lacks = buffers.null_mask(field)
                _check_letter_case(buffers.gather(data, starts[lacks], ends[lacks]), path)
        return Scan(starts, ends, fields, nbytes, len(blank))

    def _parse(self, text: Bytes, lines: int) -> list[pa.Array]:
        schema = pa.schema(_nested(self._fields))
        if not lines:
            return [pa.nulls(0, kind) for _, kind in self._fields]
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(pa.py_buffer(text)),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
            )
        except (pa.ArrowException, UnicodeDecodeError) as error:
            cause = " ".join(str(error).split())[:200].partition(" in row ")[0]
            raise NeedsSpark(f"Arrow cannot read a line ({cause})") from None
        if len(table) != lines:
            raise NeedsSpark("a line holds more than one object")
        return [column_at(table, path).combine_chunks() for path, _ in self._fields]

    def _values(self, index: int, scan: Scan) -> pa.Array:
        field, kind = scan.fields[index], self.codec.types[index]
        if not buffers.is_bytes(field.type):
            return field
        return with_nulls(field, self._of_strings) if buffers.is_bytes(kind) else super()._values(index, scan)


@lru_cache(maxsize=1)  # a file has many pieces
def _mark_nbytes(file: InputFile) -> int:
    return len(codecs.BOM_UTF8) * (read_head(file, len(codecs.BOM_UTF8)) == codecs.BOM_UTF8)


def _some_rows(files: Sequence[InputFile]) -> Iterator[Any]:
    """From both ends, as sorted files have all their nulls at one."""
    filled = [file for file in files if file.size]
    for file in {*filled[:1], *filled[-1:], max(files, key=lambda file: file.size)}:
        text = read_head(file, _PROBE_NBYTES)
        if not codec_of(file) and file.size > _PROBE_NBYTES:
            with file.location.open() as stream:
                text += b"\n" + read_range(stream, file.size - _PROBE_NBYTES, _PROBE_NBYTES).partition(b"\n")[2]
        for line in text.split(b"\n"):
            with suppress(ValueError, RecursionError):
                yield json.loads(line)


def _find_field(rows: Sequence[Any], key: Key) -> tuple[Path, pa.DataType]:
    """The key's names as the lines spell them, and the type to parse it as."""
    found: list[tuple[Path, Any]] = [((), row) for row in rows]
    for part in split_name(str(key.column).lower()):
        objects = [(path, value) for path, value in found if isinstance(value, dict)]
        found = [((*path, name), row[name]) for path, row in objects for name in row if name.lower() == part]
    paths, kind = {path for path, _ in found}, _READ_AS.get(frozenset(type(v) for _, v in found if v is not None))
    if len(paths) != 1 or kind is None:
        raise NeedsSpark(f"the first and last lines do not show one scalar type for the key {key.column}")
    return paths.pop(), pa.float64() if key.type == "number" and kind == pa.int64() else kind


def _key_type(key: Key, parsed: pa.DataType) -> pa.DataType:
    if parsed == pa.binary():
        return VALUE_TYPES.get(key.type or "string", parsed)
    fitting = {pa.int64(): "int", pa.float64(): "number"}.get(parsed)
    if key.type not in (None, fitting) or key.ebcdic or not key.case_sensitive:
        raise NeedsSpark(f"the key {key} is {parsed} in the first and last lines")
    return parsed


def _nested(fields: Sequence[tuple[Path, pa.DataType]]) -> list[pa.Field]:
    groups: dict[str, list[tuple[Path, pa.DataType]]] = {}
    for (name, *rest), kind in fields:
        groups.setdefault(name, []).append((tuple(rest), kind))
    return [pa.field(name, pa.struct(_nested(each)) if each[0][0] else each[0][1]) for name, each in groups.items()]


def _blank_lines(data: Bytes, starts: Indices, ends: Indices) -> list[int]:
    """Arrow would read an object that spans lines, which it cannot do between a } and a {."""
    lasts = ends - 2 - (data[ends - 2] == ord("\r"))
    doubtful = np.flatnonzero((data[starts] != ord("{")) | (data.take(lasts, mode="clip") != ord("}")))
    blank = []
    for row, start, end in zip(doubtful.tolist(), starts[doubtful].tolist(), ends[doubtful].tolist(), strict=True):
        line = data[start:end].tobytes().strip(b" \t\r\n")
        if not line:
            blank.append(row)
        elif line[:1] + line[-1:] != b"{}":
            raise NeedsSpark("a line is not one whole object")
    return blank


def _check_letter_case(lines: pa.Array, path: Path) -> None:
    """A line that spells the key's name in other letters must not pass for one that lacks it."""
    for name in path:
        quoted = json.dumps(name, ensure_ascii=False)
        exact, folded = (
            pc.count_substring(lines.view(pa.string()), quoted, ignore_case=folds) for folds in (False, True)
        )
        if not exact.equals(folded):
            raise NeedsSpark(f"the lines spell {name} in more than one letter case")
