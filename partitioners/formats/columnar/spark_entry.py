"""The footer entry in which Spark keeps its own schema, with the types that Parquet and ORC have no words for."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyarrow import types

from partitioners.errors import DAMAGE
from partitioners.formats.columnar.widening import LABEL, match_names
from partitioners.order.instants import INT96

SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
SPARK_VERSION = b"org.apache.spark.version"

_NAMES = {
    pa.int8(): "byte",
    pa.int16(): "short",
    pa.int32(): "integer",
    pa.int64(): "long",
    pa.uint8(): "short",
    pa.uint16(): "integer",
    pa.uint32(): "long",
    pa.uint64(): "decimal(20,0)",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.bool_(): "boolean",
    pa.date32(): "date",
    pa.string(): "string",
    pa.binary(): "binary",
    INT96: "timestamp",
}


def merge_spark_schemas(table: pa.Schema, files: Sequence[tuple[pa.Schema, bytes]]) -> bytes | None:
    """`files` has each stored schema with its entry. None if Spark has no name for some column's type."""
    found: list[list[tuple[pa.Field, dict[str, Any]]]] = [[] for _ in table]
    for stored, entry in files:
        with suppress(*DAMAGE):  # Spark ignores an entry that it cannot parse
            described = {field["name"]: field for field in json.loads(entry)["fields"] if field["type"]}
            for column, place in zip(found, match_names(table.names, stored.names), strict=True):
                if place is not None and (own := stored.field(place)).name in described:
                    column.append((own, described[own.name]))
    try:
        fields = list(map(_field, table, found, strict=True))
    except KeyError:
        return None
    return json.dumps({"type": "struct", "fields": fields}, separators=(",", ":")).encode()


def has_collation(entry: bytes | None, path: Sequence[int]) -> bool:
    """Whether the entry gives a collation to the column or field."""
    if not entry or b"__COLLATIONS" not in entry:
        return False
    field: Any = {"type": json.loads(entry)}
    for index in path:
        if "fields" not in field["type"] or index >= len(field["type"]["fields"]):
            return False
        field = field["type"]["fields"][index]
    return "__COLLATIONS" in field.get("metadata", {})


def _field(field: pa.Field, found: Sequence[tuple[pa.Field, dict[str, Any]]]) -> dict[str, Any]:
    fitting = [described["type"] for own, described in found if own.type == field.type]
    first, *others = [described.get("metadata") or {} for _, described in found] or [{}]
    # A comment may be new in the later files, but a length or a collation holds only if it does for all.
    shared = {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}
    comments = {name: each[name] for each in (first, *others) for name in each.keys() & {"comment"}}
    kind = fitting[0] if fitting else _type(field)
    return {"name": field.name, "type": kind, "nullable": field.nullable, "metadata": shared | comments}


def _type(field: pa.Field) -> Any:
    kind = field.type
    if (label := (field.metadata or {}).get(LABEL)) and not types.is_string(kind):
        return {b"VARIANT": "variant"}[label]
    if types.is_struct(kind):
        return {"type": "struct", "fields": [_field(child, []) for child in kind]}
    if types.is_map(kind):
        key, value = _type(kind.key_field), _type(kind.item_field)
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": kind.item_field.nullable}
    if types.is_list(kind):
        return {"type": "array", "elementType": _type(kind.value_field), "containsNull": kind.value_field.nullable}
    if types.is_decimal128(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if types.is_timestamp(kind) and kind.unit != "ns":
        return "timestamp" if kind.tz else "timestamp_ntz"
    return "binary" if types.is_fixed_size_binary(kind) else _NAMES[kind]
