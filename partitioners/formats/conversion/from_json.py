"""Turns JSON lines into columns, in types that every line fits. A member that a line lacks becomes null."""

import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from partitioners.errors import DataError
from partitioners.formats.conversion.numbers import Numbers
from partitioners.formats.text.json_fields import arrow_table

_MOST_MEMBERS = 10_000
# Arrow would round such a number to a double, and say nothing.
_LONG_NUMBER = r"[:,\[]\s*-?([0-9.]{16}|[0-9.]+[eE])"
_KINDS = {
    str: "strings",
    bool: "booleans",
    Numbers: "numbers",
    list: "arrays",
    dict: "objects",
}

# What the values of a member are: None where all are null, "", True, Numbers, [shape] or {name: shape}.
type _Shape = Any


class _Spelt(str):
    """A number as it is written."""


@dataclass(frozen=True)
class JsonColumns:
    needs_survey = True

    @staticmethod
    def survey(rows: pa.RecordBatch) -> _Shape:
        lines = rows.column(0)
        if not pc.any(pc.match_substring_regex(lines, _LONG_NUMBER)).as_py():
            with suppress(pa.ArrowException, UnicodeDecodeError):
                return _shape_of_type(pa.struct(arrow_table(lines, None).schema))
        return _shape_of_values(_parsed(lines), "")

    @staticmethod
    def merge(first: _Shape, second: _Shape, name: str = "") -> _Shape:
        if first is None or second is None:
            return second if first is None else first
        if type(first) is not type(second):
            raise _refusal(name, f"both {_KINDS[type(first)]} and {_KINDS[type(second)]}")
        if isinstance(first, dict):
            names = _few(first | second, name)
            return {each: JsonColumns.merge(first.get(each), second.get(each), f"{name}.{each}") for each in names}
        if isinstance(first, list):
            return [JsonColumns.merge(first[0], second[0], name)]
        return first | second if isinstance(first, Numbers) else first

    @staticmethod
    def settled(shape: _Shape) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
        if not shape:
            raise DataError("No line of the input has a member, so there are no columns. Leave out --output-format.")
        return partial(_convert, pa.schema(_type_of(shape, "")))


def _convert(schema: pa.Schema, rows: pa.RecordBatch) -> pa.RecordBatch:
    if len(rows):
        with suppress(pa.ArrowException):  # such as for NaN, which is no JSON but which Python writes
            return arrow_table(rows.column(0), schema).combine_chunks().to_batches()[0]
    kind = pa.struct(schema)
    return pa.RecordBatch.from_pylist([_typed(row, kind) for row in _parsed(rows.column(0))], schema)


def _parsed(lines: pa.Array) -> list[Any]:
    decoder = json.JSONDecoder(parse_int=_Spelt, parse_float=_Spelt, parse_constant=_Spelt, object_pairs_hook=_object)
    return [decoder.decode(line.decode()) for line in lines.to_pylist()]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise _refusal(max(members, key=names.count), "two values in one object")
    return members


def _typed(value: Any, kind: pa.DataType) -> Any:
    if isinstance(value, dict):
        return {name: _typed(each, kind.field(name).type) for name, each in value.items()}
    if isinstance(value, list):
        return [_typed(each, kind.value_type) for each in value]
    return {pa.int64(): int, pa.float64(): float}.get(kind, Decimal)(value) if isinstance(value, _Spelt) else value


def _shape_of_values(values: list[Any], name: str) -> _Shape:
    values = [value for value in values if value is not None]
    kind, *others = dict.fromkeys(map(type, values)) or [None]
    if others:
        both = (_KINDS[Numbers if each is _Spelt else each] for each in (kind, others[0]))  # type: ignore[index]
        raise _refusal(name, f"both {' and '.join(both)}")
    if kind is dict:
        members = defaultdict(list)
        for member, each in (pair for value in values for pair in value.items()):
            members[member].append(each)
        return {member: _shape_of_values(each, f"{name}.{member}") for member, each in _few(members, name).items()}
    if kind is list:
        return [_shape_of_values([each for value in values for each in value], name)]
    if kind in (None, bool):
        return kind and True
    try:
        texts = pa.array(values, pa.string())
    except UnicodeEncodeError:
        raise _refusal(name, "half of a surrogate pair, which is no character") from None
    return Numbers.of(texts) if kind is _Spelt else ""


def _shape_of_type(kind: pa.DataType) -> _Shape:
    if pa.types.is_struct(kind):
        return {field.name: _shape_of_type(field.type) for field in kind}
    if pa.types.is_list(kind):
        return [_shape_of_type(kind.value_type)]
    if kind in (pa.int64(), pa.float64()):
        return Numbers.short(kind == pa.int64())
    return {pa.null(): None, pa.bool_(): True}.get(kind, "")  # Arrow takes some strings for timestamps


def _type_of(shape: _Shape, name: str) -> pa.DataType:
    if isinstance(shape, dict):
        if not shape:
            raise _refusal(name, "only empty objects")
        return pa.struct([(each, _type_of(inner, f"{name}.{each}")) for each, inner in _few(shape, name).items()])
    if isinstance(shape, list):
        return pa.list_(_type_of(shape[0], name))
    if not isinstance(shape, Numbers):
        return pa.bool_() if shape else pa.string()
    if shape.type is None:
        raise _refusal(name, "numbers that neither a double nor a decimal of 38 digits keeps exactly")
    return shape.type


def _few[Value](members: dict[str, Value], name: str) -> dict[str, Value]:
    if len(members) > _MOST_MEMBERS:
        raise _refusal(name or "at the top", f"over {_MOST_MEMBERS:,} different members")
    return members


def _refusal(name: str, what: str) -> DataError:
    return DataError(
        f"The JSON field {name.removeprefix('.')} has {what}, and no column can hold that. Correct the lines, or leave "
        "out --output-format to keep them as they are."
    )
