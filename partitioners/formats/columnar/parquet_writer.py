"""Writes rows as Parquet that says how it is sorted and that readers can skip through."""

import base64
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from partitioners.formats.arrow_rows import content_nbytes, joined
from partitioners.formats.columnar import parquet_schema as schemas
from partitioners.formats.columnar.conforming import conform, conform_rows, convert_scalars
from partitioners.formats.columnar.geo_entry import GEO, Shapes, geo_entry, measured_columns
from partitioners.formats.columnar.parquet_footer import ARROW_SCHEMA
from partitioners.formats.columnar.table_output import EndingSink, Order, TableOutput
from partitioners.formats.columnar.thrift import BINARY, LIST, STRUCT, Struct, read_struct, struct_bytes, value_of
from partitioners.formats.columnar.widening import LABEL, bare
from partitioners.formats.site import Site
from partitioners.formats.table_schema import column_at, leaf_count, leaf_fields, retyped
from partitioners.order import arrow_buffers as buffers
from partitioners.units import MIB

SORT_ORDER = b"partitioners.sort_order"
# Past this, a column has too many values for a dictionary to pay for its hashing.
_DICTIONARY_NBYTES = 256 * 1024
_COLUMNS, _CHUNK_METADATA, _CHUNK_TYPE, _CHUNK_PATH = 1, 3, 1, 3  # fields in parquet.thrift


@dataclass(frozen=True)
class Heritage:
    """What the output takes over from its inputs, beside their columns."""

    codecs: Sequence[str]  # of each leaf
    entries: Mapping[bytes, bytes] = field(default_factory=dict)
    filtered: Collection[int] = ()  # the leaves with Bloom filters
    declared: pa.Schema | None = None  # for Arrow's entry
    categories: Mapping[int, pa.Array] = field(default_factory=dict)  # by column
    geo: Mapping[str, Any] | None = None
    root: Struct = field(default_factory=dict)  # the schema's first element
    is_from_java: bool = False  # whether readers must take INT96 for that of Java's writer


class ParquetOutput(TableOutput):
    suffix = ".parquet"
    write_nbytes = 32 * MIB  # a row group

    def __init__(self, table: pa.Schema, first: pa.RecordBatch, order: Order, heritage: Heritage, site: Site) -> None:
        """`table` has the metadata that `widening` defines, and `first` some rows as they will come."""
        self._heritage, self._entries = heritage, dict(heritage.entries)
        is_legacy = site.is_on("spark.sql.parquet.writeLegacyFormat")
        elements = schemas.elements_of(table, heritage.root, is_legacy)
        self._elements, stored = list(map(struct_bytes, elements)), list(schemas.leaves_of(elements))
        leaves = list(leaf_fields(table))
        self._measured = {
            name: _leaf_index(table, [table.names.index(name)])
            for name in (measured_columns(heritage.geo) if heritage.geo else ())
            if name in table.names and pa.types.is_binary(table.field(table.names.index(name)).type)
        }
        shapes = {n for n, leaf in enumerate(leaves) if (leaf.metadata or {}).get(LABEL, b"").startswith(b"GEOMETRY")}
        shapes |= {*self._measured.values()}
        kinds = (
            Shapes() if number in shapes else schemas.type_to_write(leaf.type, stored[number][1])
            for number, leaf in enumerate(leaves)
        )
        fields = [retyped(bare(column), lambda _: next(kinds)) for column in table]
        for number, (column, own) in enumerate(zip(fields, first.schema.types, strict=True)):
            if (pa.types.is_dictionary(own) or number in heritage.categories) and buffers.is_bytes(column.type):
                fields[number] = column.with_type(pa.dictionary(pa.int32(), column.type))
        self._schema = pa.schema(fields)
        written = list(schemas.leaves_of(schemas.arrow_elements(self._schema, is_legacy=True)))
        self._changes = {
            number: {_CHUNK_TYPE: element[schemas.PHYSICAL], _CHUNK_PATH: (LIST, (BINARY, path))}
            for number, ((path, element), (own_path, own)) in enumerate(zip(stored, written, strict=True))
            if (path, element[schemas.PHYSICAL]) != (own_path, own[schemas.PHYSICAL])
        }
        paths = [b".".join(path).decode() for path, _ in written]
        is_ordered = [
            schemas.can_have_statistics(leaf.type, own) for leaf, (_, own) in zip(leaves, stored, strict=True)
        ]
        key_leaves = [_leaf_index(table, path) for _, path in order]
        # Arrow leaves NaN out of a greatest value, so Spark, to which NaN is the greatest, would skip rows that match.
        floats = {number for number, leaf in enumerate(leaves) if leaf.type in (pa.float32(), pa.float64())}
        self._float_keys = [order[0][1]] if floats & {*key_leaves[:1]} else []
        unordered = {n for n, is_so in enumerate(is_ordered) if not is_so} - shapes | floats - {*key_leaves[:1]}
        others = set(range(len(table))) - {path[0] for _, path in order[:1]} - set(heritage.categories)
        firsts = [0, *accumulate(map(leaf_count, table.types))]
        plain = {firsts[column] for column in others if _hardly_repeats(first.column(column))}
        group_rows = max(1, len(first)) * self.write_nbytes // max(1, content_nbytes(first))
        self._bloom_filter = {"ndv": max(1, min(group_rows, 1 << 20)), "fpp": 0.01}
        largest = max((values.nbytes for values in heritage.categories.values()), default=0)
        # Arrow goes by paths, which names with dots can share.
        without_statistics = {paths[number] for number in unordered}
        self._options: dict[str, Any] = {
            "compression": dict(zip(paths, heritage.codecs, strict=True)),
            "use_dictionary": [path for number, path in enumerate(paths) if number not in plain],
            "dictionary_pagesize_limit": max(_DICTIONARY_NBYTES, 2 * largest),
            "write_statistics": [path for path in paths if path not in without_statistics],
            "bloom_filter_options": {},
        }
        self._table, self._paths, self._floats = pa.schema(list(map(bare, table))), paths, floats
        self._filterable = {n for n, leaf in enumerate(leaves) if schemas.can_be_filtered(leaf.type, stored[n][1])}
        self._varied = (plain - floats) & self._filterable
        self.add_filters(heritage.filtered)
        self._sorted_leaves = []
        for (key, _), leaf in zip(order, key_leaves, strict=True):
            if key.ebcdic or not key.case_sensitive:
                break
            self._sorted_leaves.append((leaf, key.descending, bool(key.nulls_first)))
        if order:
            self._entries[SORT_ORDER] = json.dumps({"version": 1, "keys": [str(key) for key, _ in order]}).encode()

    def skip_by(self, paths: Sequence[tuple[int, ...]]) -> None:
        """A column of few values needs no Bloom filter, as readers look in its dictionary."""
        for path in paths:
            leaf = _leaf_index(self._table, path)
            if leaf in self._floats and self._paths.count(self._paths[leaf]) == 1:
                self._float_keys.append(path)
                self._options["write_statistics"].append(self._paths[leaf])
            elif leaf in self._varied:
                self.add_filters([leaf])

    def add_filters(self, leaves: Collection[int]) -> None:
        for leaf in self._filterable.intersection(leaves):
            self._options["bloom_filter_options"][self._paths[leaf]] = self._bloom_filter

    @contextmanager
    def writer(self, stream: BinaryIO) -> Iterator[Callable[[pa.RecordBatch], None]]:
        sink = EndingSink(stream)
        file = pq.ParquetWriter(
            pa.PythonFile(sink, mode="w"),
            self._schema,
            data_page_version="1.0",
            write_batch_size=4096,
            store_schema=False,
            write_page_index=True,
            write_page_checksum=True,
            sorting_columns=[pq.SortingColumn(*leaf) for leaf in self._sorted_leaves] or None,
            **self._options,
        )
        waiting: list[pa.RecordBatch] = []
        waiting_nbytes = 0

        def flush() -> None:
            nonlocal waiting_nbytes
            groups = self._row_groups(joined(waiting)) if waiting else []
            waiting.clear()
            waiting_nbytes = 0
            for rows in groups:
                file.write_batch(self._as_stored(rows), row_group_size=len(rows))

        def write(rows: pa.RecordBatch) -> None:
            nonlocal waiting_nbytes
            waiting.append(rows)
            waiting_nbytes += content_nbytes(rows)
            if 2 * waiting_nbytes >= self.write_nbytes:
                flush()

        with sink.closing(file, self._edit_footer):
            yield write
            flush()

    def _row_groups(self, rows: pa.RecordBatch) -> list[pa.RecordBatch]:
        """Gives NaN keys a row group of their own, which then has no least and greatest value."""
        masks = (buffers.nan_mask(column_at(rows, path)) for path in self._float_keys)
        edges = sorted({0, len(rows), *(row + 1 for mask in masks for row in np.flatnonzero(np.diff(mask)).tolist())})
        return [rows.slice(start, end - start) for start, end in pairwise(edges) if end > start]

    def _as_stored(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        for column, kind in enumerate(rows.schema.types):
            if pa.types.is_dictionary(kind):  # Arrow would write the values of other row groups too
                rows = rows.set_column(column, rows.field(column), buffers.compacted(rows.column(column)))
        for column, categories in self._heritage.categories.items():
            values = conform(rows.column(column), categories.type)
            codes = pc.index_in(values, categories)
            if codes.null_count == values.null_count:
                rows = rows.set_column(
                    column, self._schema.field(column), pa.DictionaryArray.from_arrays(codes, categories)
                )
        return conform_rows(rows, self._schema, _stored_scalars)

    def _edit_footer(self, end: bytearray) -> None:
        start = len(end) - 8 - int.from_bytes(end[-8:-4], "little")
        written = bytes(end[start:-8])
        footer, _ = read_struct(written)
        footer[schemas.SCHEMA] = LIST, (STRUCT, self._elements)
        for group in value_of(footer, schemas.ROW_GROUPS)[1]:
            chunks = value_of(group, _COLUMNS)[1]
            for leaf, changes in self._changes.items():
                chunks[leaf], _ = read_struct(chunks[leaf])
                value_of(chunks[leaf], _CHUNK_METADATA).update(changes)
        pairs = self._final_entries(written).items()
        entries: list[Struct] = [{1: (BINARY, name), 2: (BINARY, value)} for name, value in pairs]
        footer[schemas.ENTRIES] = LIST, (STRUCT, entries)
        if self._heritage.is_from_java:  # as Trino does, for the same reason
            footer[schemas.CREATED_BY] = BINARY, b"parquet-mr-" + value_of(footer, schemas.CREATED_BY)
        edited = struct_bytes(footer)
        end[start:] = edited + len(edited).to_bytes(4, "little") + schemas.MAGIC

    def _final_entries(self, footer: bytes) -> dict[bytes, bytes]:
        entries = dict(self._entries)
        if self._heritage.geo:
            metadata = schemas.open_footer(footer).metadata
            groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
            found = {name: [g.column(leaf).geo_statistics for g in groups] for name, leaf in self._measured.items()}
            entries[GEO] = geo_entry(self._heritage.geo, found)
        if self._heritage.declared is not None:
            entries[ARROW_SCHEMA] = base64.b64encode(self._heritage.declared.with_metadata(entries).serialize())
        return entries


def _stored_scalars(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """To a type that `type_to_write` gave."""
    if isinstance(kind, Shapes):
        return pa.ExtensionArray.from_storage(kind, conform(values, pa.binary()))
    if not pa.types.is_decimal(values.type):
        return convert_scalars(values, kind)
    if pa.types.is_decimal(kind):
        return values.view(kind) if kind.bit_width == values.type.bit_width else values.cast(kind)
    content = buffers.value_matrix(values)
    if pa.types.is_integer(kind):
        return buffers.like(values, content.view(f"<i{kind.byte_width}")[:, 0], kind)
    return buffers.like(values, content[:, ::-1], pa.binary(content.shape[1])).cast(kind)


def _hardly_repeats(column: pa.Array) -> bool:
    """Then trying a dictionary would double the time to write the column, and save nothing."""
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    values = len(column) - column.null_count
    is_countable = not (pa.types.is_nested(column.type) or pa.types.is_float16(column.type))
    return is_countable and values > 500 and len(column.unique()) > 0.98 * values


def _leaf_index(schema: pa.Schema, path: Sequence[int]) -> int:
    index, kinds = 0, schema.types
    for place in path:
        index += sum(map(leaf_count, kinds[:place]))
        kinds = [field.type for field in kinds[place]] if pa.types.is_struct(kinds[place]) else []
    return index
