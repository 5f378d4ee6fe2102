"""Finds the columns that hold every value of files whose columns differ."""

from collections.abc import Sequence

import pyarrow as pa
from pyarrow import types

from partitioners.errors import DataError
from partitioners.formats.table_schema import inner_fields, with_inner_fields
from partitioners.order import arrow_buffers as buffers
from partitioners.order.instants import INT96, TICKS_A_SECOND

# In a field's metadata: how a file stores it, and how it stores all that lies inside it. They hold for that type alone.
FORM, TREE = b"partitioners:form", b"partitioners:tree"
# What its values mean beyond their Arrow type, such as `UUID`.
LABEL = b"partitioners:label"

# What Spark and ORC, which have no unsigned numbers, hold them in.
SIGNED_FOR = {pa.uint8(): pa.int16(), pa.uint16(): pa.int32(), pa.uint32(): pa.int64(), pa.uint64(): pa.decimal128(20)}
_FLOATS = {16: pa.float16(), 32: pa.float32(), 64: pa.float64()}
_SIGNED = {8: pa.int8(), 16: pa.int16(), 32: pa.int32(), 64: pa.int64()}


class ColumnClash(DataError):
    column = ""  # at the top


class _Clash(Exception):
    def __init__(self, *kinds: str) -> None:
        self.kinds, self.path = kinds, list[str]()


def merge_schemas(schemas: Sequence[tuple[object, pa.Schema]], is_case_sensitive: bool) -> pa.Schema:
    """Each schema comes with a file that has it. Columns are in the order in which they first appear."""
    merged = list(schemas[0][1])
    for place, (file, schema) in enumerate(schemas[1:], 1):
        try:
            merged = _merge_fields(merged, list(schema), is_case_sensitive)
        except _Clash as found:
            clash, other = found, schemas[0][0]
            # The type so far may be no one file's, so look for the file that clashes by itself.
            for candidate, earlier in reversed(schemas[:place]):
                try:
                    _merge_fields(list(earlier), list(schema), is_case_sensitive)
                except _Clash as alone:
                    clash, other = alone, candidate
            error = ColumnClash(
                f"The column {'.'.join(clash.path)} is {clash.kinds[1]} in {file}, but {clash.kinds[0]} in {other}, "
                "and no type holds both. Rewrite one of the files with the other's type, or move it out of the input."
            )
            error.column = clash.path[0]
            raise error from None
    return pa.schema(merged)


def match_names(wanted: Sequence[str], names: Sequence[str], is_case_sensitive: bool = False) -> list[int | None]:
    """For each wanted name, its place among `names`. Letter case counts only between two that match."""
    places: list[int | None] = [None] * len(wanted)
    for fold in (str,) if is_case_sensitive else (str, str.lower):
        taken, free = set(places), dict[str, list[int]]()
        for place, name in enumerate(names):
            if place not in taken:
                free.setdefault(fold(name), []).append(place)
        for index, name in enumerate(wanted):
            if places[index] is None and free.get(fold(name)):
                places[index] = free[fold(name)].pop(0)
    return places


def bare(field: pa.Field) -> pa.Field:
    """With no metadata at any depth."""
    inner = [bare(child) for child in inner_fields(field.type)]
    return pa.field(field.name, with_inner_fields(field.type, inner) if inner else field.type, field.nullable)


def common_metadata(fields: Sequence[pa.Field]) -> dict[bytes, bytes]:
    first, *others = (field.metadata or {} for field in fields)
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}


def type_name(field: pa.Field) -> str:
    """For messages."""
    label = (field.metadata or {}).get(LABEL)
    return label.decode(errors="replace")[:200] if label else "timestamp" if field.type == INT96 else str(field.type)


def logical_name(field: pa.Field) -> str:
    """The same for types that differ only in width or in how they are stored."""
    kind = field.type
    if LABEL in (field.metadata or {}) and not (types.is_string(kind) or types.is_timestamp(kind)):
        return type_name(field)
    if types.is_struct(kind):
        return f"struct<{', '.join(f'{child.name}: {logical_name(child)}' for child in kind)}>"
    if kind.num_fields:
        return f"{str(kind).partition('<')[0]}<{', '.join(map(logical_name, inner_fields(kind)))}>"
    if types.is_decimal(kind):
        return f"decimal with scale {kind.scale}"
    if kind == INT96 or types.is_timestamp(kind):
        return "timestamp" if kind == INT96 or kind.tz else "timestamp without time zone"
    return "integer" if types.is_integer(kind) else "float" if types.is_floating(kind) else str(kind)


def _merge_fields(ours: list[pa.Field], theirs: list[pa.Field], is_case_sensitive: bool) -> list[pa.Field]:
    places = match_names([field.name for field in ours], [field.name for field in theirs], is_case_sensitive)
    merged = []
    for field, place in zip(ours, places, strict=True):
        try:
            merged.append(_optional(field) if place is None else _merge(field, theirs[place], is_case_sensitive))
        except _Clash as clash:
            clash.path.insert(0, field.name)
            raise
    taken = set(places)
    return merged + [_optional(field) for place, field in enumerate(theirs) if place not in taken]


def _optional(field: pa.Field) -> pa.Field:
    return field.with_nullable(True)


def _merge(one: pa.Field, other: pa.Field, is_case_sensitive: bool) -> pa.Field:
    if one.equals(other, check_metadata=True):
        return one
    if types.is_null(one.type) or types.is_null(other.type):
        return _optional(other.with_name(one.name) if types.is_null(one.type) else one)
    kind: pa.DataType | None
    inner = inner_fields(one.type), inner_fields(other.type)
    if types.is_struct(one.type) and types.is_struct(other.type):
        kind = pa.struct(_merge_fields(*inner, is_case_sensitive))
    elif one.type.id == other.type.id and 0 < len(inner[0]) == len(inner[1]):
        kind = with_inner_fields(one.type, [_merge(*pair, is_case_sensitive) for pair in zip(*inner, strict=True)])
    else:
        kind = one.type if one.type == other.type else _wider(one.type, other.type) or _wider(other.type, one.type)
    labels = {(field.metadata or {}).get(LABEL) for field in (one, other)}
    # Any text is a string, and any bytes are binary.
    is_general = kind is not None and (types.is_string(kind) or (None in labels and _is_binary(kind)))
    if kind is None or (len(labels) > 1 and not is_general):
        raise _Clash(type_name(one), type_name(other))
    metadata = common_metadata([one, other])
    for field in (other, one):
        own = field.metadata or {}
        if own.get(LABEL) == metadata.get(LABEL):
            is_same = field.type.equals(kind, check_metadata=bool(kind.num_fields))
            kept = (FORM, TREE) if is_same else (FORM,) if kind.num_fields else ()
            metadata |= {name: own[name] for name in kept if name in own}
    return pa.field(one.name, kind, one.nullable or other.nullable, metadata or None)


def _is_binary(kind: pa.DataType) -> bool:
    return buffers.is_bytes(kind) or types.is_fixed_size_binary(kind)


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """It need only know each pair in one order. The few values that its type cannot hold are refused when read."""
    if types.is_integer(one) and types.is_integer(other):
        if types.is_signed_integer(one) == types.is_signed_integer(other):
            return max(one, other, key=lambda kind: kind.bit_width)
        bits = max(kind.bit_width * (1 + types.is_unsigned_integer(kind)) for kind in (one, other))
        return _SIGNED.get(bits, pa.decimal128(20, 0))
    if types.is_floating(one) and types.is_floating(other):
        return _FLOATS[max(one.bit_width, other.bit_width)]
    if types.is_floating(one) and types.is_integer(other):  # pandas makes floats of whole numbers with a null
        return _FLOATS[min(64, max(one.bit_width, 2 * other.bit_width))]
    if types.is_decimal(one) and (types.is_decimal(other) or types.is_integer(other)):
        if types.is_integer(other):
            other = pa.decimal128(len(str(2 ** (other.bit_width - types.is_signed_integer(other)))), 0)
        scale = max(one.scale, other.scale)
        digits = scale + max(one.precision - one.scale, other.precision - other.scale)
        # Spark and Hive read no more than 38 digits.
        is_long = max(one.precision, other.precision) > 38
        return pa.decimal256(min(digits, 76), scale) if is_long else pa.decimal128(min(digits, 38), scale)
    if _is_binary(one) and _is_binary(other):
        return pa.binary()
    if types.is_timestamp(other) and (one == INT96 or (types.is_date(one) and not other.tz)):
        return one if one == INT96 else other
    are_timestamps = types.is_timestamp(one) and types.is_timestamp(other) and bool(one.tz) == bool(other.tz)
    if are_timestamps or any(check(one) and check(other) for check in (types.is_time, types.is_duration)):
        return max(one, other, key=lambda kind: TICKS_A_SECOND[kind.unit])
    return None
