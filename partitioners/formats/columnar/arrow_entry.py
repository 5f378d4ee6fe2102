"""The footer entry in which Arrow, pandas and Polars keep the types that Parquet has no words for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from partitioners.formats.columnar.widening import LABEL, bare, common_metadata, match_names
from partitioners.formats.table_schema import inner_fields, retyped, with_inner_fields
from partitioners.order import arrow_buffers as buffers
from partitioners.order.instants import INT96
from partitioners.units import MIB

_EXTENSION_NAME, _EXTENSION_DETAILS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_MOST_CATEGORY_NBYTES = 8 * MIB


class Categories(NamedTuple):
    """Those of one column in all files. Readers take them, and their order, from the dictionary pages."""

    values: pa.Array
    is_one_order: bool = True

    def joined(self, more: Categories) -> Categories | None:
        """None if they are too many to put in every row group."""
        if more.is_one_order and more.values.equals(self.values):
            return self
        longer, shorter = sorted([self.values, more.values], key=len, reverse=True)
        values = pa.concat_arrays([longer, shorter]).unique()
        places = buffers.to_numpy(pc.index_in(shorter, values), "<i4")
        is_within = len(values) == len(longer) and bool((places[1:] > places[:-1]).all())
        is_one_order = self.is_one_order and more.is_one_order and is_within
        return Categories(values, is_one_order) if values.nbytes <= _MOST_CATEGORY_NBYTES else None


def declared_fields(stored: pa.Schema, declared: bytes | None) -> list[pa.Field]:
    """A file's columns as Arrow's readers see them."""
    fields = list(pa.ipc.read_schema(pa.py_buffer(declared))) if declared else []
    return fields if [field.name for field in fields] == stored.names else list(map(_as_read, stored))


def with_meanings(stored: pa.Schema, declared: bytes | None) -> list[pa.Field]:
    """Adds what the entry says of the values' meaning: that integers are durations, or of an extension type."""
    return list(map(_with_meaning, stored, declared_fields(stored, declared), strict=True) if declared else stored)


def merge_declared(
    table: pa.Schema, files: Sequence[tuple[pa.Schema, bytes | None]], categories: Mapping[int, Categories | None]
) -> pa.Schema:
    """`files` has each stored schema with its entry. `categories` has, by column, what is known of those."""
    pairs: list[list[tuple[pa.Field, pa.Field]]] = [[] for _ in table]
    for stored, declared in files:
        fields = declared_fields(stored, declared)
        for found, place in zip(pairs, match_names(table.names, stored.names), strict=True):
            if place is not None and not types.is_null(stored.field(place).type):
                found.append((stored.field(place), fields[place]))
    merged = []
    for column, (field, found) in enumerate(zip(table, pairs, strict=True)):
        declared_field = _merged(field, found)
        if types.is_dictionary(kind := declared_field.type) and (known := categories.get(column)):
            indices = [own.type.index_type for _, own in found if types.is_dictionary(own.type)]
            index = max(indices, key=lambda index: index.bit_width)
            # pandas keeps one code for null.
            while len(known.values) >= 2 ** (index.bit_width - 1) - 1 and index.bit_width < 32:
                index = pa.int16() if index.bit_width == 8 else pa.int32()
            is_ordered = known.is_one_order and all(getattr(own.type, "ordered", False) for _, own in found)
            declared_field = declared_field.with_type(pa.dictionary(index, kind.value_type, is_ordered))
        merged.append(declared_field)
    return pa.schema(merged)


def _as_read(field: pa.Field) -> pa.Field:
    return retyped(bare(field), lambda leaf: pa.timestamp("ns") if leaf.type == INT96 else leaf.type)


def _storage(kind: pa.DataType) -> pa.DataType:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _extension(field: pa.Field) -> bytes | None:
    """The same whether or not this process knows the type. Arrow's own types are told by Parquet's."""
    kind, metadata = field.type, field.metadata or {}
    name, details = metadata.get(_EXTENSION_NAME), metadata.get(_EXTENSION_DETAILS, b"")
    if isinstance(kind, pa.ExtensionType):
        name, details = kind.extension_name.encode(), kind.__arrow_ext_serialize__()
    return b" ".join([name, details]).strip() if name and not name.startswith((b"arrow.", b"geoarrow.")) else None


def _with_meaning(field: pa.Field, declared: pa.Field) -> pa.Field:
    kind, own = field.type, _storage(declared.type)
    if kind.num_fields and len(inner_fields(kind)) == len(inner_fields(own)):
        field = field.with_type(
            with_inner_fields(kind, list(map(_with_meaning, inner_fields(kind), inner_fields(own), strict=True)))
        )
    elif kind == pa.int64() and types.is_duration(own):
        field = field.with_type(own)
    extension = _extension(declared)
    return field.with_metadata({LABEL: extension} | field.metadata) if extension else field


def _merged(field: pa.Field, found: Sequence[tuple[pa.Field, pa.Field]]) -> pa.Field:
    """`found` has each file's stored and declared field."""
    found = [pair for pair in found if not types.is_null(pair[0].type)]
    if not found:
        return _as_read(field)
    declared = [own for _, own in found]
    first, metadata = declared[0].type, common_metadata(declared)
    is_unchanged = all(stored.type == field.type and own.type == first for stored, own in found)
    if is_unchanged and isinstance(first, pa.BaseExtensionType):
        kind = first
    elif field.type.num_fields:
        inner = [
            _merged(child, _inner_pairs(field.type, place, found))
            for place, child in enumerate(inner_fields(field.type))
        ]
        is_same_shape = is_unchanged and len(inner_fields(first)) == len(inner)
        kind = with_inner_fields(first if is_same_shape else field.type, inner)
    elif all(types.is_dictionary(own.type) for own in declared):
        # The output's row groups mix the values of the input's, which may need wider codes.
        index = first.index_type if is_unchanged and first.index_type.bit_width >= 32 else pa.int32()
        kind = pa.dictionary(index, first.value_type if is_unchanged else _as_read(field).type)
    elif is_unchanged:
        kind = first
    else:
        kind = _as_read(field).type
        zones = {getattr(own.type, "tz", None) for own in declared}
        if types.is_timestamp(kind) and kind.tz and len(zones) == 1:
            kind = pa.timestamp(kind.unit, zones.pop() or kind.tz)
    if not is_unchanged:
        metadata = {name: value for name, value in metadata.items() if not name.startswith(b"ARROW:extension")}
    return pa.field(field.name, kind, field.nullable, metadata or None)


def _inner_pairs(
    kind: pa.DataType, place: int, found: Sequence[tuple[pa.Field, pa.Field]]
) -> list[tuple[pa.Field, pa.Field]]:
    pairs = []
    for stored, declared in found:
        inner, own = inner_fields(stored.type), inner_fields(_storage(declared.type))
        is_struct = types.is_struct(kind)
        index = (
            match_names([child.name for child in kind], [child.name for child in inner])[place] if is_struct else place
        )
        if index is not None:
            pairs.append((inner[index], own[index] if len(own) == len(inner) else _as_read(inner[index])))
    return pairs
