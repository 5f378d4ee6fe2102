"""Parquet tables. A piece counts in row groups."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from partitioners.errors import DataError
from partitioners.formats.base import Piece
from partitioners.formats.columnar import pandas_entry
from partitioners.formats.columnar.calendars import check_modern
from partitioners.formats.columnar.conforming import conform_rows
from partitioners.formats.columnar.parquet_footer import ARROW_SCHEMA, SMALL_FILE_NBYTES, read_footer
from partitioners.formats.columnar.parquet_heritage import calendar_of, has_int96, inherit
from partitioners.formats.columnar.parquet_reader import open_rows
from partitioners.formats.columnar.parquet_survey import Layout, Surveyed, footer_indices, layout_of, survey_footers
from partitioners.formats.columnar.parquet_writer import ParquetOutput
from partitioners.formats.columnar.spark_entry import SPARK_SCHEMA, has_collation
from partitioners.formats.columnar.steps import too_large
from partitioners.formats.columnar.table import PROBED_ROWS, WHOLE_FILE, Selection, TableFormat
from partitioners.formats.columnar.widening import ColumnClash, match_names, merge_schemas
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import column_at, leaf_count, leaf_fields
from partitioners.order import arrow_buffers as buffers
from partitioners.order.instants import EXACT_KEY
from partitioners.order.key_spec import Key
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

_COLUMN_NBYTES = 20 * 1024  # what footers, readers and blocks take for a column, however few its rows


class ParquetFormat(TableFormat):
    """With `is_sorted`, the footers that it writes say that the rows are in the keys' order.

    With no `compression`, each column keeps its codec.
    """

    suffix = ParquetOutput.suffix
    write_nbytes = ParquetOutput.write_nbytes
    _output: ParquetOutput

    def __init__(
        self, files: Sequence[InputFile], keys: Sequence[Key], compression: str | None, is_sorted: bool, site: Site
    ) -> None:
        self._binary_as_string, self._doubted = site.is_on("spark.sql.parquet.binaryAsString"), set[str]()
        found, stored = self._survey(files, site)
        if (leaves := sum(map(leaf_count, stored.types))) * _COLUMN_NBYTES > site.worker_nbytes:
            needed = leaves * _COLUMN_NBYTES
            raise too_large(f"{found[0].file} has {leaves:,} columns, with figures and buffers", needed, needed)
        variants = list({id(each.variant): each.variant for each in found}.values())
        indices = footer_indices(found, stored.names)
        stored = _with_indices(stored, indices)
        self._labels = {stored.names.index(index.field_name): index.labels for index in indices}
        model = max(found, key=lambda each: each.file.size).file
        main = max(variants, key=lambda variant: variant.nbytes)
        self._calendar = calendar_of(dict(main.entries), site)
        self._selections: dict[tuple[Any, ...], Selection] = {}
        super().__init__(files, keys, model, stored, site)
        self._note_widening([layout.schema for layout in dict.fromkeys(variant.layout for variant in variants)])
        heritage, notes = inherit(self._described, found, main, indices, compression, site)
        self._notes += notes
        for key, path in zip(keys, self.key_paths, strict=True):
            if has_collation(heritage.entries.get(SPARK_SCHEMA), path):
                raise NeedsSpark(f"the key {key.column} has a collation")
        self._shifted = self._find_shifted(found)
        first = self._probe()
        self._learn_from_model()
        order = list(zip(keys, self.key_paths, strict=True)) if is_sorted else []
        self._output = ParquetOutput(self._described, conform_rows(first, self._schema), order, heritage, site)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_selections": {}}

    def for_other_format(self) -> ParquetFormat:
        if self._shifted:
            raise NeedsSpark(f"Spark moves the INT96 timestamps of {self._shifted} to its time zone")
        return super().for_other_format()

    def add_filters(self, leaves: Sequence[int]) -> None:
        self._output.add_filters(leaves)

    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        if not file.size:  # Spark skips these too
            return []
        if file.size <= SMALL_FILE_NBYTES and file != self._model:
            return [Piece(file, 0, WHOLE_FILE, round(file.size * self._expansion), 0)]
        metadata = read_footer(file).metadata
        pieces, start, held, before = [], 0, 0, 0
        sizes = [self._estimate(metadata.row_group(index)) for index in range(metadata.num_row_groups)]
        total = max(1, sum(sizes))
        for end, size in enumerate(sizes, 1):
            held += size
            if held >= nbytes or end == len(sizes):
                pieces.append(Piece(file, start, end, held, file.size * before // total))
                start, held, before = end, 0, before + held
        return pieces

    def _survey(self, files: Sequence[InputFile], site: Site) -> tuple[list[Surveyed], pa.Schema]:
        """A writer that saw only nulls in a column guessed its type. Such files are sought once types clash."""
        while True:
            found = survey_footers(files, self._binary_as_string, self._doubted)
            examples: dict[Layout, InputFile] = {}
            for each in found:
                examples.setdefault(each.variant.layout, each.file)
            try:
                schemas = [(file, layout.schema) for layout, file in examples.items()]
                return found, merge_schemas(schemas, site.is_on("spark.sql.caseSensitive"))
            except ColumnClash as clash:
                if clash.column.lower() in self._doubted:
                    raise DataError(str(clash)) from None
                self._doubted.add(clash.column.lower())

    def _find_shifted(self, found: Sequence[Surveyed]) -> InputFile | None:
        """A file whose INT96 Spark reads as clock times. A copy means the same only if all times are of that kind."""
        if not self._site.is_on("spark.sql.parquet.int96TimestampConversion"):
            return None
        layouts = {(each.variant.layout, each.variant.is_from_java): each.file for each in found}
        timed = [(file, is_from_java) for (layout, is_from_java), file in layouts.items() if has_int96(layout.schema)]
        shifted = next((file for file, is_from_java in timed if not is_from_java), None)
        is_mixed = any(is_from_java for _, is_from_java in timed) or any(
            pa.types.is_timestamp(leaf.type) for layout, _ in layouts for leaf in leaf_fields(layout.schema)
        )
        if shifted and (is_mixed or EXACT_KEY in self._codec.types):
            raise NeedsSpark(f"Spark moves the INT96 timestamps of {shifted} to its time zone")
        return shifted

    def _has_large_rows(self, piece: Piece) -> bool:
        metadata = read_footer(piece.file, with_content=True).metadata
        groups = map(metadata.row_group, _row_groups(piece, metadata))
        return any(group.total_byte_size > 1.3 * self._row_nbytes * group.num_rows + 64 * 1024 for group in groups)

    def _learn_from_model(self) -> None:
        """Finds how much files grow when read, and the strings with so few values that they travel as dictionaries."""
        footer = read_footer(self._model, with_content=True)
        groups = [footer.metadata.row_group(index) for index in range(footer.metadata.num_row_groups)]
        self._expansion = max(1.0, sum(map(self._estimate, groups)) / self._model.size)
        largest = max(groups, key=lambda group: group.num_rows, default=None)
        if largest is None or largest.num_rows < PROBED_ROWS:
            return
        layout = layout_of(footer, None, self._binary_as_string, ())
        fields = list(self._schema)
        for column, place in enumerate(match_names(self._schema.names[: self._stored_count], layout.schema.names)):
            if place is None or not buffers.is_bytes(fields[column].type):
                continue
            if self._has_few_values(largest, layout.leaves[place][0], column):
                fields[column] = fields[column].with_type(pa.dictionary(pa.int32(), fields[column].type))
        self._schema = pa.schema(fields)
        self._selections.clear()

    def _has_few_values(self, group: pq.RowGroupMetaData, leaf: int, column: int) -> bool:
        """About a thousand at most, as then each takes 10 bits. A key may have more, as it gains more."""
        nbytes = 3 if (column,) in self.key_paths else 1.3
        return group.column(leaf).total_uncompressed_size < nbytes * group.num_rows

    def _estimate(self, group: pq.RowGroupMetaData) -> int:
        return max(group.total_byte_size, group.num_rows * self._row_nbytes)

    def _read(
        self, piece: Piece, columns: Sequence[int], nbytes: int, most_rows: int | None = None
    ) -> Iterator[tuple[pa.RecordBatch, float, float]]:
        file, footer = piece.file, read_footer(piece.file, with_content=True)
        numbers = _row_groups(piece, footer.metadata)
        groups = [footer.metadata.row_group(number) for number in numbers]
        if not (total := sum(group.num_rows for group in groups)):
            return
        entries = footer.entries()
        layout = layout_of(footer, entries.get(ARROW_SCHEMA), self._binary_as_string, self._doubted)
        known_as = layout, columns if isinstance(columns, range) else tuple(columns)
        if known_as not in self._selections:  # it would cost a small file more than its reading does
            self._selections[known_as] = self._select(layout.schema, columns)
        selection = self._selections[known_as]
        leaves = [layout.leaves[place] for place in selection.present]
        # Arrow's dictionary for a row group grows with its values, however short the steps are.
        large = [group for group in groups if group.total_byte_size > MIB]
        coded = ((leaves[source][0], column) for source, column in selection.coded.items())
        dictionaries = {leaf for leaf, column in coded if all(self._has_few_values(g, leaf, column) for g in large)}
        calendar = calendar_of(entries, self._site)
        is_foreign = calendar != (None if self._is_for_other_format else self._calendar)
        labels = {column: own[file.location.path] for column, own in self._labels.items() if file.location.path in own}
        skipped = sum(footer.metadata.row_group(number).num_rows for number in range(piece.start)) if labels else 0
        done = 0

        def completed(rows: pa.RecordBatch) -> tuple[pa.RecordBatch, float, float]:
            nonlocal done
            start, done = done, done + len(rows)
            made = {column: _as_array(own[skipped + start : skipped + done]) for column, own in labels.items()}
            rows = self._completed(rows, selection, file, made)
            if is_foreign or calendar:
                # Hashes and range maps take a key for what Spark reads.
                paths = [(columns.index(path[0]), *path[1:]) for path in self.key_paths]
                check_modern(rows.columns if is_foreign else (column_at(rows, path) for path in paths), file)
            return rows, start / total, min(1, done / total)

        with open_rows(file, footer, self._site.worker_nbytes) as reader:
            step = nbytes // self._row_nbytes + 1
            yield from map(completed, reader.read(numbers, leaves, dictionaries, nbytes, step, most_rows))


def _row_groups(piece: Piece, metadata: pq.FileMetaData) -> range:
    return range(piece.start, metadata.num_row_groups if piece.end == WHOLE_FILE else piece.end)


def _with_indices(stored: pa.Schema, indices: Sequence[pandas_entry.IndexColumn]) -> pa.Schema:
    for index in indices:
        if index.field_name not in stored.names:
            stored = stored.append(pa.field(index.field_name, pa.int64()))
            continue
        place, own = stored.names.index(index.field_name), pa.schema([(index.field_name, pa.int64())])
        pair = [
            ("the files that store pandas' index", pa.schema([stored.field(place)])),
            (next(iter(index.labels)), own),
        ]
        stored = stored.set(place, merge_schemas(pair, is_case_sensitive=True).field(0))
    return stored


def _as_array(labels: range) -> pa.Array:
    return buffers.from_numpy(labels.start + labels.step * np.arange(len(labels), dtype=np.int64))
