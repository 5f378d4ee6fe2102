"""Writes sorted rows as Parquet that says how it is sorted and that readers can skip through."""

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from partitioners.formats.arrow_rows import ArrowFormat
from partitioners.formats.base import closing_writer
from partitioners.formats.columnar import parquet_footer as footers
from partitioners.formats.partition_folders import spark_type_name
from partitioners.formats.table_schema import column_at
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_spec import Key

SORT_ORDER = b"partitioners.sort_order"
# Past this, a column has too many values for a dictionary to pay for its hashing.
_DICTIONARY_NBYTES = 256 * 1024


@dataclass(frozen=True)
class ParquetOutput:
    compression: str
    entries: dict[bytes, bytes]  # for the footer
    sorted_leaves: tuple[tuple[int, bool, bool], ...]  # each with `descending` and `nulls_first`
    statistics: tuple[str, ...]  # the paths of the leaves that get them
    dictionaries: tuple[str, ...]  # and of those that start with a dictionary
    float_key: tuple[int, ...] | None  # the path of the first key, if it can be NaN

    @contextmanager
    def writer(self, form: ArrowFormat, stream: BinaryIO) -> Iterator[Callable[[pa.RecordBatch], None]]:
        file = pq.ParquetWriter(
            pa.PythonFile(stream, mode="w"),
            form.schema,
            compression=self.compression,
            data_page_version="1.0",
            use_dictionary=list(self.dictionaries),
            dictionary_pagesize_limit=_DICTIONARY_NBYTES,
            write_batch_size=4096,
            store_decimal_as_integer=True,
            store_schema=False,
            write_statistics=list(self.statistics),
            write_page_index=True,
            write_page_checksum=True,
            sorting_columns=[pq.SortingColumn(*leaf) for leaf in self.sorted_leaves] or None,
        )
        waiting: list[pa.RecordBatch] = []
        waiting_nbytes = 0

        def flush() -> None:
            nonlocal waiting_nbytes
            for rows in self._row_groups(form.concatenate(waiting)) if waiting else ():
                file.write_batch(rows, row_group_size=len(rows))
            waiting.clear()
            waiting_nbytes = 0

        def write(rows: pa.RecordBatch) -> None:
            nonlocal waiting_nbytes
            waiting.append(rows)
            waiting_nbytes += form.nbytes(rows)
            if 2 * waiting_nbytes >= form.write_nbytes:
                flush()

        with closing_writer(file):
            yield write
            flush()
            file.add_key_value_metadata(self.entries)

    def _row_groups(self, rows: pa.RecordBatch) -> list[pa.RecordBatch]:
        """Gives NaN keys a row group of their own, which then has no least and greatest value."""
        edges = [0, len(rows)]
        if self.float_key:
            is_nan = buffers.to_mask(pc.is_nan(column_at(rows, self.float_key)).fill_null(False))
            edges[1:1] = (np.flatnonzero(is_nan[1:] != is_nan[:-1]) + 1).tolist()
        return [rows.slice(start, end - start) for start, end in pairwise(edges) if end > start]


def plan_output(
    first: pa.RecordBatch,
    added: Sequence[pa.Field],
    source: dict[bytes, bytes],
    order: Sequence[tuple[Key, tuple[int, ...]]],
    compression: str,
) -> ParquetOutput:
    """From an input's first rows and its footer's entries, `source`. `added` are the columns that come from folders.

    `order` has the keys that the rows will be sorted by, if any, each with its path.
    """
    keys, paths = [key for key, _ in order], [path for _, path in order]
    schema, sink = first.schema, pa.BufferOutputStream()
    pq.ParquetWriter(sink, schema).close()
    leaves = list(pq.read_metadata(pa.BufferReader(sink.getvalue())).schema)
    key_leaves = [_leaf_index(schema, path) for path in paths]
    # Arrow leaves NaN out of a greatest value, so Spark, to which NaN is the greatest, would skip rows that match.
    floats = {index for index, leaf in enumerate(leaves) if leaf.physical_type in ("FLOAT", "DOUBLE")}
    statistics = tuple(leaf.path for index, leaf in enumerate(leaves) if index not in floats - {*key_leaves[:1]})
    columns = set(range(len(schema))) - {path[0] for path in paths[:1]}
    plain = {_leaf_index(schema, [index]) for index in columns if _hardly_repeats(first.column(index))}
    dictionaries = tuple(leaf.path for index, leaf in enumerate(leaves) if index not in plain)
    sorted_leaves = []
    for key, leaf in zip(keys, key_leaves, strict=True):
        if key.ebcdic or not key.case_sensitive:
            break
        sorted_leaves.append((leaf, key.descending, bool(key.nulls_first)))
    entries = _kept_entries(source, added)
    if keys:
        entries[SORT_ORDER] = json.dumps({"version": 1, "keys": [str(key) for key in keys]}).encode()
    float_key = paths[0] if floats & {*key_leaves[:1]} else None
    return ParquetOutput(compression, entries, tuple(sorted_leaves), statistics, dictionaries, float_key)


def _hardly_repeats(column: pa.Array) -> bool:
    """Then trying a dictionary would double the time to write the column, and save nothing."""
    values = len(column) - column.null_count
    is_countable = not (pa.types.is_nested(column.type) or pa.types.is_float16(column.type))
    return is_countable and values > 500 and len(column.unique()) > 0.98 * values


def _leaf_index(schema: pa.Schema, path: Sequence[int]) -> int:
    index, kind = 0, pa.struct(list(schema))
    for place in path:
        index += sum(footers.leaf_count(kind.field(before).type) for before in range(place))
        kind = kind.field(place).type
    return index


def _kept_entries(source: dict[bytes, bytes], added: Sequence[pa.Field]) -> dict[bytes, bytes]:
    """The entries that tell Spark, Arrow and pandas the columns' types. Others may describe that one file's rows."""
    entries = {name: source[name] for name in (footers.SPARK_VERSION, b"pandas") if name in source}
    # Readers ignore an entry that they cannot parse, and so do we.
    with suppress(LookupError, ValueError, TypeError):
        described = json.loads(source[footers.SPARK_SCHEMA])
        described["fields"] += [
            {"name": field.name, "type": spark_type_name(field.type), "nullable": True, "metadata": {}}
            for field in added
        ]
        entries[footers.SPARK_SCHEMA] = json.dumps(described, separators=(",", ":")).encode()
    with suppress(LookupError, ValueError, OSError):
        stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(source[footers.HIDDEN_ARROW_SCHEMA])))
        entries[footers.ARROW_SCHEMA] = base64.b64encode(pa.schema([*stored, *added], entries).serialize())
    return entries
