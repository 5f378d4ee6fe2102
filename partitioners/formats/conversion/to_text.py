"""Writes columns as CSV or JSON lines, in UTF-8, with every digit of every value."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from partitioners.errors import DataError
from partitioners.order import arrow_buffers as buffers

type _Write = Callable[[pa.RecordBatch], object]


def text_writer(kind: str, schema: pa.Schema) -> Callable[[BinaryIO], AbstractContextManager[_Write]]:
    """For csv or json. A type that has no such text is refused now, and a value when it comes."""
    lines = _csv_lines if kind == "csv" else _json_lines
    lines(pa.RecordBatch.from_arrays([pa.nulls(0, each) for each in schema.types], schema=schema))
    header = ",".join(_csv_quoted(pa.array(schema.names, pa.string())).to_pylist()) + "\n" if kind == "csv" else ""
    return partial(_writer, header.encode(), lines)


def _writer(
    header: bytes, lines: Callable[[pa.RecordBatch], pa.Array], stream: BinaryIO
) -> AbstractContextManager[_Write]:
    stream.write(header)
    return nullcontext(lambda rows: stream.write(buffers.content_of(_joined(lines(rows), "\n")).data))


def _csv_lines(rows: pa.RecordBatch) -> pa.Array:
    """Null is a field with nothing in it, and the empty string is `""`."""
    fields = []
    for name, column in zip(rows.schema.names, map(_plain, rows.columns), strict=True):
        if column.null_count and rows.num_columns == 1:
            raise _refusal(name, "nulls, which in a file of one column are blank lines that readers skip", "CSV")
        texts = _scalar_texts(column, name, "CSV")
        fields.append((_csv_quoted(texts) if types.is_string(column.type) else texts).fill_null(""))
    return pc.binary_join_element_wise(*fields, ",")


def _csv_quoted(texts: pa.Array) -> pa.Array:
    needs_quotes = pc.match_substring_regex(texts, r'^$|[",\r\n]|^[\s#\x{feff}]|\s$')
    if not pc.any(needs_quotes).as_py():
        return texts
    return pc.if_else(needs_quotes, _joined('"', pc.replace_substring(texts, '"', '""'), '"'), texts)


def _json_lines(rows: pa.RecordBatch) -> pa.Array:
    return _json_texts(rows.to_struct_array(), "")


def _json_texts(column: pa.Array, name: str) -> pa.Array:
    column = _plain(column)
    kind = column.type
    if types.is_struct(kind):
        if len({*kind.names}) < kind.num_fields:
            raise _refusal(f"{name}.{max(kind.names, key=kind.names.count)}", "the name of another", "JSON")
        parts: list[str | pa.Array] = [pa.repeat("{", len(column))]
        for index, (member, values) in enumerate(zip(kind.names, column.flatten(), strict=True)):
            parts += [
                f"{',' * bool(index)}{json.dumps(member, ensure_ascii=False)}:",
                _json_texts(values, f"{name}.{member}"),
            ]
        texts = pc.if_else(column.is_valid(), _joined(*parts, "}"), None)
    elif types.is_map(kind) or types.is_list(kind):
        texts = _json_collections(column, name)
    else:
        texts = _scalar_texts(column, name, "JSON")
        if types.is_floating(kind) and pc.any(pc.match_substring_regex(texts, "^-?[NI]")).as_py():
            raise _refusal(name, "NaN or an infinity", "JSON")
        if types.is_string(kind) or types.is_temporal(kind):
            texts = _json_quoted(texts)
    return texts.fill_null("null")


def _json_collections(column: pa.Array, name: str) -> pa.Array:
    offsets = buffers.offsets_of(column)
    values = column.values[offsets[0] : offsets[-1]]
    if is_map := types.is_map(column.type):
        keys, items = values.flatten()
        if not types.is_string(_plain(keys).type):
            raise _refusal(name, f"maps whose keys are {keys.type}", "JSON")
        texts = _joined(_json_texts(keys, name), ":", _json_texts(items, name))
    else:
        texts = _json_texts(values, name)
    inside = pc.binary_join(pa.ListArray.from_arrays(buffers.from_numpy(offsets - offsets[0]), texts), ",")
    opening, closing = "{}" if is_map else "[]"
    return pc.if_else(column.is_valid(), _joined(opening, inside, closing), None)


def _json_quoted(texts: pa.Array) -> pa.Array:
    content = buffers.content_of(texts)
    for byte in sorted(np.unique(content[(content < 32) | (content == ord('"')) | (content == ord("\\"))]))[::-1]:
        texts = pc.replace_substring(texts, chr(byte), json.dumps(chr(byte))[1:-1])  # the backslash comes first
    return _joined('"', texts, '"')


def _scalar_texts(column: pa.Array, name: str, kind: str) -> pa.Array:
    own = column.type
    if types.is_string(own):
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:
            raise _refusal(name, "strings that are not UTF-8", kind) from None
        return column
    if types.is_floating(own):
        texts = column.cast(pa.float32() if own == pa.float16() else own).cast(pa.string())
        if buffers.content_of(texts).max(initial=0) > ord("e"):
            texts = pc.replace_substring(pc.replace_substring(texts, "nan", "NaN"), "inf", "Infinity")
        return pc.if_else(pc.match_substring_regex(texts, "^-?[0-9]+$"), _joined(texts, ".0"), texts)
    if types.is_date(own) or types.is_time(own) or types.is_timestamp(own):
        # In UTC, which needs no database of zones.
        texts = (column.cast(pa.timestamp(own.unit)) if types.is_timestamp(own) else column).cast(pa.string())
        if pc.any(pc.starts_with(texts, "<")).as_py():
            raise _refusal(name, "a date or time beyond the calendar", kind)
        if types.is_timestamp(own):
            return _joined(pc.replace_substring(texts, " ", "T"), "Z" if own.tz else "")
        return texts
    if any(check(own) for check in (types.is_integer, types.is_decimal, types.is_boolean, types.is_null)):
        return column.cast(pa.string())
    raise _refusal(name, f"values of the type {own}", kind)


def _plain(column: pa.Array) -> pa.Array:
    column = column.dictionary_decode() if types.is_dictionary(column.type) else column
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    return column.cast(pa.list_(column.type.value_type)) if types.is_fixed_size_list(column.type) else column


def _joined(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _refusal(name: str, what: str, kind: str) -> DataError:
    return DataError(
        f"The column {name.removeprefix('.')} has {what}, and {kind} cannot keep that. Give another --output-format, "
        "or drop or convert the column first."
    )
