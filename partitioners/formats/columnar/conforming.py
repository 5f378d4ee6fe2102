"""Gives values another type that means the same, at any depth."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from pyarrow import types

from partitioners.errors import DataError
from partitioners.formats.columnar.widening import match_names
from partitioners.formats.table_schema import inner_fields, retyped
from partitioners.order import arrow_buffers as buffers
from partitioners.order.instants import INT96, SPARK_TIMESTAMP, from_int96, to_int96


def convert_scalars(values: pa.Array, kind: pa.DataType) -> pa.Array:
    own = values.type
    if types.is_dictionary(kind) and not types.is_dictionary(own):
        return conform(values, kind.value_type).dictionary_encode()
    if types.is_dictionary(own) and not types.is_dictionary(kind):
        return conform(values.dictionary_decode(), kind)
    if kind == INT96:
        return to_int96(values) if types.is_timestamp(own) else pa.ExtensionArray.from_storage(kind, values)
    if own == INT96:
        return from_int96(values, kind)
    if types.is_integer(own) and types.is_decimal(kind):  # Arrow wants room for more digits than the type has
        values = values.cast(pa.decimal128(20, 0))
    # Bytes that are no UTF-8 pass through, as they do in Spark.
    return values.view(kind) if buffers.is_bytes(own) and buffers.is_bytes(kind) else values.cast(kind)


def conform(
    values: pa.Array, kind: pa.DataType, convert: Callable[[pa.Array, pa.DataType], pa.Array] = convert_scalars
) -> pa.Array:
    """Fields of structs match by name, and missing ones are null. Raises `ArrowInvalid` where a value would change."""
    if values.type == kind:
        return values
    if types.is_null(values.type):
        return nulls(len(values), pa.field("", kind))
    if not kind.num_fields:
        return convert(values, kind)
    fields, validity = inner_fields(kind), buffers.validity_of(values)
    if types.is_struct(kind):
        places = match_names([field.name for field in fields], [field.name for field in values.type])
        children = [
            nulls(len(values), field) if place is None else conform(values.field(place), field.type, convert)
            for field, place in zip(fields, places, strict=True)
        ]
        return pa.Array.from_buffers(kind, len(values), [validity], children=children)
    if types.is_union(kind):
        children = [conform(values.field(place), field.type, convert) for place, field in enumerate(fields)]
        return pa.Array.from_buffers(
            kind, len(values), [None, pa.py_buffer(buffers.tags_of(values))], children=children
        )
    offsets = buffers.offsets_of(values)
    items = values.values[offsets[0] : offsets[-1]]
    if types.is_map(kind):
        pair = [conform(items.field(place), field.type, convert) for place, field in enumerate(fields)]
        items = pa.Array.from_buffers(kind.field(0).type, len(items), [None], children=pair)
    else:
        items = conform(items, kind.value_type, convert)
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(offsets - offsets[0])], children=[items])


def conform_rows(
    rows: pa.RecordBatch, schema: pa.Schema, convert: Callable[[pa.Array, pa.DataType], pa.Array] = convert_scalars
) -> pa.RecordBatch:
    """The columns are in the schema's order."""
    if rows.schema == schema:
        return rows
    columns = []
    for values, field in zip(rows.columns, schema, strict=True):
        try:
            columns.append(conform(values, field.type, convert))
        except pa.ArrowInvalid as error:
            raise DataError(
                f"The column {field.name} cannot be written as {field.type} ({error}). Keep the input's format."
            ) from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """In types that any library knows: with no INT96 and no dictionary."""

    def plain(leaf: pa.Field) -> pa.DataType:
        kind = leaf.type
        return SPARK_TIMESTAMP if kind == INT96 else kind.value_type if types.is_dictionary(kind) else kind

    return pa.schema([retyped(field, plain) for field in schema])


def plain_rows(rows: pa.RecordBatch) -> pa.RecordBatch:
    return conform_rows(rows, plain_schema(rows.schema))


def nulls(count: int, field: pa.Field) -> pa.Array:
    """Unlike Arrow's, its required fields hold zeros, as Parquet's writer takes no nulls there."""
    kind = field.type
    if types.is_struct(kind):
        validity = pa.py_buffer(np.zeros(count // 8 + 1, np.uint8)) if field.nullable else None
        return pa.Array.from_buffers(kind, count, [validity], children=[nulls(count, child) for child in kind])
    if kind == INT96:
        return pa.ExtensionArray.from_storage(kind, nulls(count, field.with_type(kind.storage_type)))
    values = pa.nulls(count, kind)
    if field.nullable:
        return values
    content = values.buffers()[1 : kind.num_buffers]
    return pa.Array.from_buffers(kind, count, [None, *content], children=[values.values] if kind.num_fields else None)
