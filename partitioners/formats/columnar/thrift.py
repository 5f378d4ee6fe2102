"""Thrift's compact protocol, for the parts of Parquet's footers and page headers that Arrow does not show.

It needs no definitions, so fields that are newer than this code pass through. Damage raises one of `errors.DAMAGE`.
"""

from typing import Any

from partitioners.formats.columnar.varints import read_varint, varint

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, _MAP, STRUCT = range(1, 13)

# By its number, each field's wire type and value. That of a list is its items' wire type and the items.
type Struct = dict[int, tuple[int, Any]]


def value_of(struct: Struct, number: int, default: Any = None) -> Any:
    return struct[number][1] if number in struct else default


def read_struct(data: bytes, at: int = 0, depth: int = 1, last: int | None = None) -> tuple[Struct, int]:
    """A struct, and where it ends. Those more than `depth` inside it stay bytes. It stops after the field `last`."""
    struct: Struct = {}
    number = 0
    while head := data[at]:
        if head >> 4:
            number, at = number + (head >> 4), at + 1
        else:
            number, at = _read_value(data, at + 1, I16, 0)
        kind = head & 15
        value, at = (None, at) if kind in (TRUE, FALSE) else _read_value(data, at, kind, depth)
        struct[number] = kind, value
        if number == last:
            return struct, at
    return struct, at + 1


def struct_bytes(struct: Struct) -> bytes:
    parts, before = [], 0
    for number, (kind, value) in sorted(struct.items()):
        is_near = 0 < number - before < 16
        parts.append(bytes([(number - before) << 4 | kind]) if is_near else bytes([kind]) + _value_bytes(I16, number))
        parts.append(b"" if kind in (TRUE, FALSE) else _value_bytes(kind, value))
        before = number
    return b"".join([*parts, b"\0"])


def _read_value(data: bytes, at: int, kind: int, depth: int) -> tuple[Any, int]:
    if I16 <= kind <= I64:
        number, at = read_varint(data, at)
        return number >> 1 ^ -(number & 1), at
    if kind == STRUCT:
        struct, end = read_struct(data, at, depth - 1)
        return struct if depth > 0 else data[at:end], end
    if kind in (LIST, SET):
        head = data[at]
        count, at = read_varint(data, at + 1) if head >> 4 == 15 else (head >> 4, at + 1)
        items = []
        for _ in range(count):
            item, at = _read_value(data, at, head & 15, depth)
            items.append(item)
        return (head & 15, items), at
    if not TRUE <= kind <= BINARY:
        raise ValueError(f"it has a value of the unknown kind {kind}")
    nbytes, at = read_varint(data, at) if kind == BINARY else (8 if kind == DOUBLE else 1, at)
    if at + nbytes > len(data):
        raise IndexError("it ends inside a value")
    return data[at : at + nbytes], at + nbytes


def _value_bytes(kind: int, value: Any) -> bytes:
    if I16 <= kind <= I64:
        return varint(value << 1 ^ value >> 63)
    if kind in (LIST, SET):
        inner, items = value
        head = bytes([len(items) << 4 | inner]) if len(items) < 15 else bytes([0xF0 | inner]) + varint(len(items))
        return head + b"".join(_value_bytes(inner, item) for item in items)
    if kind == BINARY:
        return varint(len(value)) + value
    return struct_bytes(value) if isinstance(value, dict) else value
