"""Parquet tables. A piece counts in row groups."""

import io
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import accumulate
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from partitioners.errors import DataError
from partitioners.formats.arrow_rows import fixed_size
from partitioners.formats.base import Piece
from partitioners.formats.columnar import parquet_footer as footers
from partitioners.formats.columnar.parquet_writer import plan_output
from partitioners.formats.columnar.table import PROBED_ROWS, TableFormat, choose_model, completed
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import reporting_damage
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_spec import Key
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

_EVERY_ROW_GROUP = -1
_TINY_GROUP_ROWS = 1000
_MOST_STEP_ROWS = 64 * 1024
# Nothing says where in a row group its large rows are. In one too large to hold, we feel our way in short steps.
_HOLDABLE_NBYTES = 128 * MIB
_CAUTIOUS_STEP_ROWS = 1024
_READ_BUFFERS_NBYTES = 16 * MIB  # for all columns together


class ParquetFormat(TableFormat):
    """With `is_sorted`, the footers that it writes say that the rows are in the keys' order."""

    suffix = ".parquet"
    write_nbytes = 32 * MIB  # a row group

    def __init__(
        self, files: Sequence[InputFile], keys: Sequence[Key], compression: str | None, is_sorted: bool, site: Site
    ) -> None:
        model = choose_model(files, footers.shape)
        metadata = footers.read_footer(model).metadata
        entries = metadata.metadata or {}
        super().__init__(files, keys, model, footers.spark_schema(metadata, model), metadata.num_columns)
        self._spark_json = entries.get(footers.SPARK_SCHEMA)
        for key, path in zip(keys, self._paths, strict=True):
            if footers.has_collation(self._spark_json, path):
                raise NeedsSpark(f"the key {key.column} has a collation")
        footers.check_plain(metadata, model)
        self._signatures = {footers.signature(metadata)}
        # Tasks check the other small files. A schema that changed over time shows here, before any work is lost.
        for file in (files[0], files[-1]):
            if file.size:
                self._checked_footer(file)
        self._first_leaves = [0, *accumulate(map(footers.leaf_count, self._stored.types))]
        self._chosen: dict[tuple[tuple[int, ...], int], _Chosen] = {}
        first = self._probe(Piece(model, 0, _EVERY_ROW_GROUP, 0, 0))
        order = list(zip(keys, self._paths, strict=True)) if is_sorted else []
        self._output = plan_output(first, self._folders, entries, order, compression or "snappy")
        self._learn_from_model(metadata)

    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        if not file.size:  # Spark skips these too
            return []
        if file.size <= footers.SMALL_FILE_NBYTES and file != self._model:
            return [Piece(file, 0, _EVERY_ROW_GROUP, round(file.size * self._expansion), 0)]
        metadata = self._checked_footer(file).metadata
        pieces, start, held, before = [], 0, 0, 0
        sizes = [self._estimate(metadata.row_group(index)) for index in range(metadata.num_row_groups)]
        total = max(1, sum(sizes))
        for end, size in enumerate(sizes, 1):
            held += size
            if held >= nbytes or end == len(sizes):
                pieces.append(Piece(file, start, end, held, file.size * before // total))
                start, held, before = end, 0, before + held
        return pieces

    def writer(self, stream: BinaryIO) -> AbstractContextManager[Callable[[pa.RecordBatch], object]]:
        return self._output.writer(self, stream)

    def _has_large_rows(self, piece: Piece) -> bool:
        groups = self._row_groups(piece, self._checked_footer(piece.file).metadata)
        return any(group.total_byte_size > 1.3 * self._row_nbytes * group.num_rows + 64 * 1024 for group in groups)

    def _learn_from_model(self, metadata: pq.FileMetaData) -> None:
        """Finds how much files grow when read, and the strings with so few values that they travel as dictionaries."""
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self._expansion = max(1.0, sum(map(self._estimate, groups)) / self._model.size)
        largest = max(groups, key=lambda group: group.num_rows, default=None)
        if largest is None or largest.num_rows < PROBED_ROWS:
            return
        for index, field in enumerate(self._stored):
            is_key = any(path[0] == index for path in self._paths)
            if buffers.is_bytes(field.type) and not is_key and self._has_few_values(largest, index):
                self._schema = self._schema.set(index, field.with_type(pa.dictionary(pa.int32(), field.type)))
        self._chosen.clear()

    def _has_few_values(self, group: pq.RowGroupMetaData, column: int) -> bool:
        """About a thousand at most, as then each takes 10 bits."""
        return group.column(self._first_leaves[column]).total_uncompressed_size < 1.3 * group.num_rows

    def _estimate(self, group: pq.RowGroupMetaData) -> int:
        return max(group.total_byte_size, group.num_rows * self._row_nbytes)

    def _checked_footer(self, file: InputFile) -> footers.Footer:
        footer = footers.read_footer(file)
        signature = footers.signature(footer.metadata)
        if signature not in self._signatures:
            stored = footers.spark_schema(footer.metadata, file)
            own = (footer.metadata.metadata or {}).get(footers.SPARK_SCHEMA)
            self._check_alike(file, stored, footers.describes_start_of(own, self._spark_json))
            footers.check_plain(footer.metadata, file)
            self._signatures.add(signature)
        return footer

    def _row_groups(self, piece: Piece, metadata: pq.FileMetaData) -> list[pq.RowGroupMetaData]:
        end = metadata.num_row_groups if piece.end == _EVERY_ROW_GROUP else piece.end
        return [metadata.row_group(index) for index in range(piece.start, end)]

    def _read(self, piece: Piece, columns: Sequence[int], nbytes: int) -> Iterator[tuple[pa.RecordBatch, float, float]]:
        footer = self._checked_footer(piece.file)
        groups = self._row_groups(piece, footer.metadata)
        place = _Place(piece, list(accumulate(group.num_rows for group in groups)))
        total = place.ends[-1] if groups else 0
        if not total:
            return
        present = bisect_left(self._first_leaves, footer.metadata.num_columns)
        schema, leaves, varying, fixed_nbytes, _ = chosen = self._choose(tuple(columns), present)
        constants = self._constants(piece.file, present, columns)
        largest = max(group.total_byte_size for group in groups) if varying else 0
        most_rows = _CAUTIOUS_STEP_ROWS if largest > _HOLDABLE_NBYTES else _MOST_STEP_ROWS
        # At worst, every row repeats one value that takes the whole row group.
        step = min(most_rows, max(64, _HOLDABLE_NBYTES // max(1, largest)), nbytes // self._row_nbytes + 1)
        with ExitStack() as stack, reporting_damage(place):
            reader = self._open(piece.file, footer, groups, chosen.dictionaries, stack)
            numbers = range(piece.start, piece.start + len(groups))
            for rows in reader.iter_batches(place.next_step(step), numbers, column_indices=leaves, use_threads=False):
                count, rows = len(rows), completed(rows, constants, schema)
                place.row += count
                if place.row < total:
                    held = fixed_nbytes * count + sum(rows.column(index).get_total_buffer_size() for index in varying)
                    step = max(1, min(most_rows, 8 * step, 3 * nbytes * count // max(1, 4 * held)))
                    reader.set_batch_size(place.next_step(step))
                yield rows, (place.row - count) / total, min(1, place.row / total)
        if place.row != total:
            raise DataError(f"{place} is damaged: it ends before its last row. Restore the file.")

    def _choose(self, columns: tuple[int, ...], present: int) -> _Chosen:
        """Worked out once, as it would cost a small file more than its reading does."""
        if (columns, present) not in self._chosen:
            schema = pa.schema([self._schema.field(column) for column in columns])
            stored = [column for column in columns if column < present]
            self._chosen[columns, present] = _Chosen(
                schema,
                [leaf for column in stored for leaf in range(*self._first_leaves[column : column + 2])],
                [index for index, kind in enumerate(schema.types) if fixed_size(kind) is None],
                sum(fixed_size(kind) or 0 for kind in schema.types),
                [column for column in stored if pa.types.is_dictionary(self._schema.field(column).type)],
            )
        return self._chosen[columns, present]

    def _open(
        self,
        file: InputFile,
        footer: footers.Footer,
        groups: Sequence[pq.RowGroupMetaData],
        dictionaries: Sequence[int],
        stack: ExitStack,
    ) -> pq.ParquetReader:
        if footer.content is None:
            # The buffer makes one request of many tiny row groups.
            source = pa.PythonFile(stack.enter_context(io.BufferedReader(file.location.open(), 128 * 1024)), mode="r")  # type: ignore[type-var]
        else:
            source = pa.BufferReader(footer.content)
        # Arrow's dictionary for a row group grows with its values, however short the steps are.
        large = [group for group in groups if group.total_byte_size > MIB]
        small = [column for column in dictionaries if all(self._has_few_values(group, column) for group in large)]
        reader = pq.ParquetReader()
        reader.open(
            source,
            metadata=footer.metadata,
            read_dictionary=[self._first_leaves[column] for column in small],
            buffer_size=max(64 * 1024, _READ_BUFFERS_NBYTES // footer.metadata.num_columns) if large else 0,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        return reader


class _Chosen(NamedTuple):
    """Some of the columns."""

    schema: pa.Schema
    leaves: list[int]
    varying: list[int]  # by their places among the chosen
    fixed_nbytes: int  # of the others, in each row
    dictionaries: list[int]  # by their places in the file


@dataclass
class _Place:
    """Where reading has got to, for messages."""

    piece: Piece
    ends: list[int]  # of the piece's row groups, in rows
    row: int = 0
    step: int = 1

    def next_step(self, rows: int) -> int:
        """Stops at the end of a row group, unless they are tiny."""
        group = bisect_right(self.ends, self.row)
        is_tiny = self.ends[group] - (self.ends[group - 1] if group else 0) < _TINY_GROUP_ROWS
        self.step = rows if is_tiny else min(rows, self.ends[group] - self.row)
        return self.step

    def __str__(self) -> str:
        rows = (min(row, self.ends[-1] - 1) for row in (self.row, self.row + self.step - 1))
        first, last = (self.piece.start + bisect_right(self.ends, row) for row in rows)
        groups = f"Row group {first}" if first == last else f"One of the row groups {first} to {last}"
        return f"{groups} of {self.piece.file}"
