"""Parquet's own schema, a list of elements, to and from Arrow fields that remember how they were stored.

Arrow's writer makes up an element from each Arrow type. We let it write values of the right physical type, and then put
the input's elements in the footer, so that types and layouts which Arrow cannot write pass through.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from partitioners.formats.columnar.thrift import (
    BINARY,
    I32,
    I64,
    LIST,
    STRUCT,
    Struct,
    read_struct,
    struct_bytes,
    value_of,
)
from partitioners.formats.columnar.widening import FORM, LABEL, TREE
from partitioners.formats.table_schema import inner_fields, leaf_fields, with_inner_fields
from partitioners.order.instants import INT96

MAGIC = b"PAR1"
# The numbers of fields and values in parquet.thrift.
SCHEMA, ROWS, ROW_GROUPS, ENTRIES, CREATED_BY = range(2, 7)
PHYSICAL, _LENGTH, _REPETITION, NAME, _CHILDREN, _CONVERTED = range(1, 7)
_FIELD_ID, _LOGICAL = 9, 10
_INT32, _INT64, _INT96, _BYTES, _FIXED_BYTES = 1, 2, 3, 6, 7
_OPTIONAL, _REPEATED = 1, 2
_AS_MAP, _AS_ENTRIES, _AS_LIST = 1, 2, 3
_CONVERTED_LABELS = {4: "ENUM", 19: "JSON", 20: "BSON", 21: "INTERVAL"}
_LOGICAL_LABELS = {4: "ENUM", 12: "JSON", 13: "BSON", 14: "UUID", 16: "VARIANT", 17: "GEOMETRY", 18: "GEOGRAPHY"}
_LOGICAL_IN_ARROW = {1, 2, 3, 5, 6, 7, 8, 10, 11, 15}
_ORDERED_AS_BYTES = {None, "ENUM", "JSON", "BSON", "UUID"}
_ARROW_ID = b"PARQUET:field_id"


def open_footer(footer: bytes) -> pq.ParquetReader:
    reader = pq.ParquetReader()
    reader.open(pa.BufferReader(MAGIC + footer + len(footer).to_bytes(4, "little") + MAGIC))
    return reader


def open_schema(elements: Sequence[Struct]) -> pq.ParquetReader:
    """A file of no rows."""
    lists = {SCHEMA: (LIST, (STRUCT, elements)), ROW_GROUPS: (LIST, (STRUCT, []))}
    return open_footer(struct_bytes({1: (I32, 1), ROWS: (I64, 0), **lists}))


def read_head(footer: bytes) -> tuple[Struct, int]:
    """A footer's fields up to its schema, and where they end."""
    return read_struct(footer, last=SCHEMA)


def head_with(head: Struct, elements: Sequence[Struct | bytes]) -> bytes:
    return struct_bytes(head | {SCHEMA: (LIST, (STRUCT, elements))})[:-1]


def readable(elements: Sequence[Struct]) -> list[Struct]:
    """Elements for the same pages, which Arrow reads with no loss."""
    result = []
    for place, element in enumerate(elements):
        if value_of(element, PHYSICAL) == _INT96 and not value_of(element, _CHILDREN):
            element = element | {PHYSICAL: (I32, _FIXED_BYTES), _LENGTH: (I32, 12)}
        elif label := _label(element):
            element = _unannotated(element) | ({_CONVERTED: (I32, 0)} if label in ("ENUM", "JSON") else {})
        elif _has_optional_keys(elements, place):
            element = _unannotated(element) | {_CONVERTED: (I32, _AS_LIST)}
        result.append(element)
    return result


def describe(elements: Sequence[Struct], binary_as_string: bool = False) -> pa.Schema:
    """The columns, with the metadata that `widening` defines."""
    # Arrow knows the many layouts of lists. Field ids tell us which element each of its fields came from.
    numbered = [element | {_FIELD_ID: (I32, place)} for place, element in enumerate(readable(elements))]
    leaves = (element for element in elements[1:] if not value_of(element, _CHILDREN))

    def described(field: pa.Field) -> pa.Field:
        kind, place = field.type, int((field.metadata or {}).get(_ARROW_ID, 0))
        if kind.num_fields:
            kind = with_inner_fields(kind, [described(child) for child in inner_fields(kind)])
            element = elements[place] if place else {}
        else:
            element = next(leaves)
            is_text = binary_as_string and types.is_binary(kind) and not _label(element)
            kind = INT96 if value_of(element, PHYSICAL) == _INT96 else pa.string() if is_text else kind
        # A repeated element with no group around it is both a list and its item.
        is_bare_list = value_of(element, _REPETITION) == _REPEATED and types.is_list(kind)
        metadata = {FORM: struct_bytes({} if is_bare_list else _without(element, NAME, _REPETITION, _CHILDREN))}
        metadata |= {LABEL: label.encode()} if (label := _label(element)) and not is_bare_list else {}
        return pa.field(field.name, kind, field.nullable, metadata)

    fields, start = [], 1
    for field in map(described, open_schema(numbered).schema_arrow):
        end = _end_of(elements, start)
        tree = struct_bytes({1: (LIST, (STRUCT, elements[start:end]))})
        fields.append(field.with_metadata(field.metadata | {TREE: tree}) if field.type.num_fields else field)
        start = end
    return pa.schema(fields)


def elements_of(schema: pa.Schema, root: Struct, is_legacy: bool) -> list[Struct]:
    """`is_legacy` asks for lists, maps and decimals as Spark's `writeLegacyFormat` writes them."""
    columns = (element for field in schema for element in _elements(field, field.name, is_legacy))
    return [{NAME: (BINARY, b"schema"), **root, _CHILDREN: (I32, len(schema))}, *columns]


def arrow_elements(schema: pa.Schema, is_legacy: bool) -> list[Struct]:
    """Those that Arrow makes up. With `is_legacy`, all decimals are bytes."""
    sink = pa.BufferOutputStream()
    pq.ParquetWriter(sink, schema, store_decimal_as_integer=not is_legacy, store_schema=False).close()
    return value_of(read_head(sink.getvalue().to_pybytes().removeprefix(MAGIC))[0], SCHEMA)[1]


def leaves_of(elements: Sequence[Struct]) -> Iterator[tuple[list[bytes], Struct]]:
    """Each with its path."""
    path: list[bytes] = []
    remaining = [value_of(elements[0], _CHILDREN, 0)]
    for element in elements[1:]:
        while not remaining[-1]:
            del remaining[-1], path[-1]
        remaining[-1] -= 1
        if children := value_of(element, _CHILDREN):
            remaining.append(children)
            path.append(value_of(element, NAME))
        else:
            yield [*path, value_of(element, NAME)], element


def type_to_write(kind: pa.DataType, leaf: Struct) -> pa.DataType:
    """One that Arrow stores as the element says. For a decimal, integers and bytes hold its unscaled value."""
    if not types.is_decimal(kind):
        return kind
    if (physical := value_of(leaf, PHYSICAL)) != _FIXED_BYTES:
        return {_INT32: pa.int32(), _INT64: pa.int64(), _BYTES: pa.binary()}[physical]
    digits = int(math.log10(2) * (8 * value_of(leaf, _LENGTH) - 1))
    return (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, kind.scale)


def can_have_statistics(kind: pa.DataType, leaf: Struct) -> bool:
    """Whether the order of the values as Arrow writes them is the element's."""
    return _label(leaf) in _ORDERED_AS_BYTES and kind != INT96 and can_be_filtered(kind, leaf)


def can_be_filtered(kind: pa.DataType, leaf: Struct) -> bool:
    """Whether values have the bytes that a reader would look for. A decimal of any length gets more than it needs."""
    is_padded = types.is_decimal(kind) and value_of(leaf, PHYSICAL) == _BYTES
    return not (is_padded or types.is_null(kind) or types.is_boolean(kind))


def _elements(field: pa.Field, name: str, is_legacy: bool, repetition: int | None = None) -> list[Struct]:
    kind, metadata = field.type, field.metadata or {}
    own = {NAME: (BINARY, name.encode()), _REPETITION: (I32, repetition or int(field.nullable))}
    own |= {_FIELD_ID: (I32, int(metadata[_ARROW_ID]))} if _ARROW_ID in metadata else {}
    if TREE in metadata and not is_legacy:
        top, *inner = value_of(read_struct(metadata[TREE])[0], 1)[1]
        if value_of(top, _REPETITION) != _REPEATED:
            return [top | own, *inner]
        if not field.nullable:
            return [top | {NAME: own[NAME]}, *inner]
    form = read_struct(metadata.get(FORM, b"\0"), depth=0)[0]
    if not kind.num_fields:
        if is_legacy and types.is_decimal(kind):
            form = _without(form, PHYSICAL, _LENGTH) | _usual_leaf(kind, is_legacy)
        return [(form if PHYSICAL in form else _usual_leaf(kind, is_legacy)) | own]
    if types.is_struct(kind):
        inner = [element for child in kind for element in _elements(child, child.name, is_legacy)]
        return [form | own | {_CHILDREN: (I32, kind.num_fields)}, *inner]
    is_map = types.is_map(kind)
    mark = {_CONVERTED: (I32, _AS_MAP if is_map else _AS_LIST), _LOGICAL: (STRUCT, {3 - is_map: (STRUCT, {})})}
    top = form | own | mark | {_CHILDREN: (I32, 1)}
    if is_legacy and not is_map and not kind.value_field.nullable:
        return [top, *_elements(kind.value_field, "array", is_legacy, _REPEATED)]
    list_names = ("bag", "array") if is_legacy else ("list", "element")
    middle, *names = ("key_value", "key", "value") if is_map else list_names
    group = {NAME: (BINARY, middle.encode()), _REPETITION: (I32, _REPEATED), _CHILDREN: (I32, len(names))}
    group |= {_CONVERTED: (I32, _AS_ENTRIES)} if is_map and is_legacy else {}
    children = zip(inner_fields(kind), names, strict=True)
    return [top, group, *(element for child, name in children for element in _elements(child, name, is_legacy))]


@cache
def _usual_leaf(kind: pa.DataType, is_legacy: bool) -> Struct:
    if kind == INT96:
        return {PHYSICAL: (I32, _INT96)}
    return _without(arrow_elements(pa.schema([("leaf", kind)]), is_legacy)[1], NAME, _REPETITION)


def _label(element: Struct) -> str | None:
    """For a logical type that Arrow has no plain type for."""
    logical = value_of(element, _LOGICAL, b"\0")
    members = read_struct(logical)[0] if isinstance(logical, bytes) else logical
    for number, (_, details) in members.items():
        if number not in _LOGICAL_IN_ARROW:
            label = _LOGICAL_LABELS.get(number, f"logical type {number}")
            # The default system of coordinates may be named or not, and so may the default shape of edges.
            given = [value for _, value in details.values() if value not in (b"OGC:CRS84", 0)]
            return f"{label} {given}" if given and label.startswith("GEO") else label
    return _CONVERTED_LABELS.get(value_of(element, _CONVERTED))


def _has_optional_keys(elements: Sequence[Struct], place: int) -> bool:
    """Presto and early Hive wrote such maps, which Arrow refuses. To it they are then lists of pairs."""
    element = elements[place]
    is_map = value_of(element, _CONVERTED) in (_AS_MAP, _AS_ENTRIES) and value_of(element, _CHILDREN) == 1
    return is_map and value_of(elements[place + 2], _REPETITION) == _OPTIONAL


def _end_of(elements: Sequence[Struct], start: int) -> int:
    waiting = 1
    while waiting:
        waiting += value_of(elements[start], _CHILDREN, 0) - 1
        start += 1
    return start


def _unannotated(element: Struct) -> Struct:
    return _without(element, _CONVERTED, _LOGICAL)


def _without(element: Struct, *numbers: int) -> Struct:
    return {number: field for number, field in element.items() if number not in numbers}


def has_legacy_decimals(table: pa.Schema) -> bool:
    """Whether one that would fit an integer is stored in bytes, as Hive needs it."""
    stored = zip(leaf_fields(table), leaves_of(elements_of(table, {}, False)), strict=True)
    short = (own for leaf, (_, own) in stored if types.is_decimal(leaf.type) and leaf.type.precision <= 18)
    return any(value_of(own, PHYSICAL) == _FIXED_BYTES for own in short)
