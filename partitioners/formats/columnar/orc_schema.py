"""ORC's types to and from Arrow fields that remember how they were stored."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyarrow import types

from partitioners.formats.columnar.protobuf import Message, first, message_bytes, read_message, unpacked
from partitioners.formats.columnar.varints import varint
from partitioners.formats.columnar.widening import FORM, LABEL, SIGNED_FOR, TREE
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import inner_fields, with_inner_fields
from partitioners.order.instants import INT96

# In a field's metadata: that it is a decimal of Hive 0.11, each of whose values has a scale of its own.
UNSCALED = b"partitioners:unscaled"
EXACT_TIME = pa.timestamp("ns", "UTC")
_SPARK_TYPE = b"spark.sql.catalyst.type"
_INSTANT_LABEL = b"timestamp with local time zone"
# The numbers of fields and values in orc_proto.proto.
_KIND, _SUBTYPES, _NAMES, _LENGTH, _PRECISION, _SCALE, _ATTRIBUTES = range(1, 8)
_BINARY, _STRUCT, _DECIMAL, _INSTANT = 8, 12, 14, 18
_SHORT_STRINGS = {16: "varchar", 17: "char"}
_SHAPES = {19: "geometry", 20: "geography"}
# Spark reads them at the first scale. We read them at the second, to see any digit that this would lose.
_OLD_DECIMAL, _OLD_SCALE_READ = pa.decimal128(38, 10), 18
_WIDER = SIGNED_FOR | {pa.float16(): pa.float32(), pa.null(): pa.string()}


def readable(stored: Sequence[bytes]) -> list[bytes]:
    """Types for the same streams, which Arrow reads with no loss."""
    result = list(stored)
    for place, own in enumerate(map(read_message, stored)):
        names = own.get(_NAMES, [])
        # Arrow chooses columns by their names, and takes a dot for a step into a struct.
        if not place and (len(set(names)) < len(names) or not all(name and b"." not in name for name in names)):
            result[place] = message_bytes(own | {_NAMES: [b"c%d" % number for number in range(len(names))]})
        elif _is_unscaled(own):
            result[place] = message_bytes(own | {_PRECISION: [38], _SCALE: [_OLD_SCALE_READ]})
        elif first(own, _KIND) in _SHAPES:
            result[place] = message_bytes({_KIND: [_BINARY], _ATTRIBUTES: own.get(_ATTRIBUTES, [])})
    return result


def describe(stored: Sequence[bytes], as_read: pa.Schema) -> pa.Schema:
    """The columns as Spark sees them, but with all nanoseconds, and with the metadata that `widening` defines."""
    messages = map(read_message, stored)

    def described(field: pa.Field) -> pa.Field:
        own, kind, metadata = next(messages), field.type, dict(field.metadata or {})
        number, spark_type = first(own, _KIND), metadata.get(_SPARK_TYPE, b"")
        if kind.num_fields:
            kind = with_inner_fields(kind, list(map(described, inner_fields(kind))))
        elif _is_unscaled(own):
            kind, metadata[UNSCALED] = _OLD_DECIMAL, b""
        elif number in _SHORT_STRINGS or number in _SHAPES:
            metadata[FORM] = message_bytes({part: values for part, values in own.items() if part != _ATTRIBUTES})
            metadata[LABEL] = (_SHAPES.get(number) or f"{_SHORT_STRINGS[number]}({first(own, _LENGTH)})").encode()
        elif types.is_timestamp(kind):
            kind = EXACT_TIME
            metadata |= {LABEL: _INSTANT_LABEL} if number == _INSTANT else {}
        elif spark_type == b"timestamp_ntz" and kind == pa.int64():
            kind = pa.timestamp("us")
        elif spark_type.startswith((b"interval", b"time(")):
            metadata[LABEL] = spark_type
        return pa.field(field.name, kind, field.nullable, metadata or None)

    names = [name.decode() for name in next(messages).get(_NAMES, ())]
    return pa.schema([described(field).with_name(name) for field, name in zip(as_read, names, strict=True)])


def is_clock_time(leaf: pa.Field) -> bool:
    """Whether it is an instant that ORC stores as a clock time, which Spark reads in its JVM's zone."""
    is_instant = leaf.type == INT96 or (types.is_timestamp(leaf.type) and bool(leaf.type.tz))
    return is_instant and (leaf.metadata or {}).get(LABEL) != _INSTANT_LABEL


def with_spark_types(field: pa.Field, spark_type: Any) -> pa.Field:
    """Adds the attributes by which Spark knows the types that ORC lacks. `spark_type` is from Spark's JSON."""
    if isinstance(spark_type, str):
        is_rare = spark_type.startswith(("timestamp_ntz", "interval"))
        return field.with_metadata({_SPARK_TYPE: spark_type}) if is_rare else field
    inner = [each["type"] for each in spark_type.get("fields", ())]
    inner += [spark_type[part] for part in ("elementType", "keyType", "valueType") if part in spark_type]
    if not inner or len(inner) != len(fields := inner_fields(field.type)):
        return field
    return field.with_type(with_inner_fields(field.type, list(map(with_spark_types, fields, inner, strict=True))))


def field_to_write(field: pa.Field) -> pa.Field:
    """In a type that Arrow stores as the input did, or as Spark would. Its metadata becomes ORC's attributes."""
    kind, metadata = field.type, field.metadata or {}
    kind = kind.value_type if types.is_dictionary(kind) else _WIDER.get(kind, kind)
    if kind.num_fields:
        kind = with_inner_fields(kind, list(map(field_to_write, inner_fields(kind))))
    elif types.is_duration(kind) or metadata.get(_SPARK_TYPE) == b"timestamp_ntz":
        kind = pa.int64()
    elif is_clock_time(field):
        kind = pa.timestamp("ns" if kind == INT96 else kind.unit)
    elif types.is_time(kind) or types.is_interval(kind) or types.is_decimal256(kind):
        raise NeedsSpark(f"ORC has no type for {field.name}, which is {kind}")
    attributes = {name: value for name, value in metadata.items() if name not in (FORM, LABEL, TREE, UNSCALED)}
    return pa.field(field.name, kind, field.nullable, attributes or None)


def in_order(fields: Iterable[pa.Field]) -> Iterator[pa.Field]:
    """All fields at any depth, in the order of ORC's column ids, which start from 1."""
    for field in fields:
        yield field
        yield from in_order(inner_fields(field.type))


def with_form(written: bytes, form: bytes) -> bytes:
    """The input's type in the place of the one that Arrow wrote."""
    return message_bytes(read_message(form) | {_ATTRIBUTES: read_message(written).get(_ATTRIBUTES, [])})


def joined_types(bands: Sequence[Sequence[bytes]]) -> list[bytes]:
    """Those of a file that has the columns of these files side by side."""
    columns, names, result = list[int](), list[bytes](), list[bytes]()
    for root, *inner in ([*map(read_message, band)] for band in bands):
        shift = len(result)
        columns += [number + shift for number in unpacked(root[_SUBTYPES])]
        names += root[_NAMES]
        for own in inner:
            result.append(message_bytes(own | _subtypes(number + shift for number in unpacked(own.get(_SUBTYPES, [])))))
    return [message_bytes({_KIND: [_STRUCT], _NAMES: names, **_subtypes(columns)}), *result]


def _subtypes(numbers: Iterable[int]) -> Message:
    packed = b"".join(map(varint, numbers))
    return {_SUBTYPES: [packed] if packed else []}


def _is_unscaled(own: Message) -> bool:
    return first(own, _KIND) == _DECIMAL and not first(own, _PRECISION)
