"""Reads the row groups of one Parquet file in steps that fit a worker's memory."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from partitioners.formats.columnar.parquet_footer import Footer, Leaf
from partitioners.formats.columnar.parquet_pages import Footprint, measure, read_pages
from partitioners.formats.columnar.steps import bands_within, cut, in_bands, step_nbytes
from partitioners.formats.table_schema import leaf_values, reporting_damage
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

_TINY_GROUP_ROWS = 1000
_MOST_STEP_ROWS = 64 * 1024
_READ_BUFFERS_NBYTES = 16 * MIB  # for all columns together


@contextmanager
def open_rows(file: InputFile, footer: Footer, worker_nbytes: int) -> Iterator[RowReader]:
    if footer.content is not None:
        yield RowReader(file, footer, pa.BufferReader(footer.content), worker_nbytes)
        return
    # The buffer makes one request of many tiny row groups.
    with io.BufferedReader(file.location.open(), 128 * 1024) as stream:  # type: ignore[type-var]
        yield RowReader(file, footer, pa.PythonFile(stream, mode="r"), worker_nbytes)


class RowReader:
    def __init__(self, file: InputFile, footer: Footer, source: pa.NativeFile, worker_nbytes: int) -> None:
        self._file, self._footer, self._source, self._worker_nbytes = file, footer, source, worker_nbytes
        self._metadata = footer.metadata
        self._readers: dict[frozenset[int], pq.ParquetReader] = {}
        self._step = 1

    def read(
        self,
        groups: range,
        columns: Sequence[range],
        dictionaries: Collection[int],
        nbytes: int,
        first_step: int,
        most_rows: int | None,
    ) -> Iterator[pa.RecordBatch]:
        """Batches of about `nbytes`. `columns` are given by their leaves, as are those to read as `dictionaries`."""
        self._step = first_step
        leaves = {leaf: self._footer.head.leaves[leaf] for column in columns for leaf in column}
        for run, footprint in self._runs(groups, leaves, dictionaries):
            place = f"Row group {run[0]}" if len(run) == 1 else f"One of the row groups {run[0]} to {run[-1]}"
            with reporting_damage(f"{place} of {self._file}"):
                reader = self._reader(frozenset({*dictionaries, *footprint.packed}))
                if sum(footprint.held) > self._worker_nbytes * 3 // 4:
                    steps = self._in_bands(reader, run, columns, footprint, most_rows)
                else:
                    steps = self._in_steps(reader, run, list(leaves), footprint, nbytes)
                cutting = partial(cut, nbytes, self._worker_nbytes, self._file, is_packed=bool(footprint.packed))
                yield from chain.from_iterable(map(cutting, steps))

    def dictionary(self, group: int, leaf: int) -> pa.Array:
        """The values in a leaf's dictionary page, in their order."""
        rows = next(self._dictionary_reader.iter_batches(1, [group], [leaf], use_threads=False), None)
        if rows is None:
            raise OSError("it ends before its last row")
        values = next(leaf_values(rows.column(0)))
        return values.dictionary if pa.types.is_dictionary(values.type) else pa.nulls(0)

    def categories(self, group: int, leaf: int) -> pa.Array | None:
        """The dictionary, if it is modest and has every value."""
        pages = read_pages(self._source, self._metadata.row_group(group).column(leaf))
        is_whole = all(page.nbytes <= 8 * MIB if page.is_dictionary else page.is_coded for page in pages)
        return self.dictionary(group, leaf) if is_whole else None

    def _runs(
        self, groups: range, leaves: dict[int, Leaf], dictionaries: Collection[int]
    ) -> Iterator[tuple[list[int], Footprint]]:
        """Row groups with rows, alone or, where they are tiny and their rows surely small, several together."""
        run: list[int] = []
        rows = nbytes = 0
        allowed = step_nbytes(self._worker_nbytes) // 2
        for number in groups:
            with reporting_damage(f"Row group {number} of {self._file}"):
                group = self._metadata.row_group(number)
                if not group.num_rows:
                    continue
                peek = partial(self.dictionary, number)
                own = measure(self._source, group, leaves, dictionaries, peek, self._worker_nbytes, self._file)
            size = own.nbytes[-1] + group.total_byte_size
            is_tiny = group.num_rows < _TINY_GROUP_ROWS and size <= allowed and not own.packed
            is_tiny = is_tiny and sum(own.held) <= self._worker_nbytes // 4
            if run and (not is_tiny or nbytes > allowed):
                yield run, Footprint([], (0, rows), (0, nbytes), rows, set())
                run, rows, nbytes = [], 0, 0
            if is_tiny:
                run.append(number)
                rows, nbytes = rows + group.num_rows, nbytes + size
            else:
                yield [number], own
        if run:
            yield run, Footprint([], (0, rows), (0, nbytes), rows, set())

    def _in_steps(
        self, reader: pq.ParquetReader, run: list[int], leaves: list[int], footprint: Footprint, nbytes: int
    ) -> Iterator[pa.RecordBatch]:
        """Aims each step at `nbytes` by the one before it, within what the footprint allows."""
        row, total = 0, footprint.rows[-1]

        def next_step() -> int:
            safe = footprint.step(row, step_nbytes(self._worker_nbytes))
            return max(1, min(self._step, safe, footprint.most_rows, _MOST_STEP_ROWS))

        def seen(rows: pa.RecordBatch) -> pa.RecordBatch:
            nonlocal row
            row += len(rows)
            if row < total or len(rows) == self._step:
                aim = 3 * nbytes * len(rows) // max(1, 4 * rows.get_total_buffer_size())
                aim = max(aim, _TINY_GROUP_ROWS) if footprint.packed else aim  # each batch has the whole dictionary
                self._step = max(1, min(8 * self._step, aim, _MOST_STEP_ROWS))
                reader.set_batch_size(next_step())
            return rows

        yield from map(seen, reader.iter_batches(next_step(), run, leaves, use_threads=False))
        if row != total:
            raise OSError(f"it has {row:,} rows where its footer says {total:,}")

    def _in_bands(
        self,
        reader: pq.ParquetReader,
        run: list[int],
        columns: Sequence[range],
        footprint: Footprint,
        most_rows: int | None,
    ) -> Iterator[pa.RecordBatch]:
        held = iter(footprint.held)
        bands = bands_within([sum(next(held) for _ in column) for column in columns], self._worker_nbytes // 4)
        if len(bands) == 1:
            return self._in_steps(reader, run, list(chain(*columns)), footprint, step_nbytes(self._worker_nbytes))
        steps, row = [], 0
        while row < footprint.rows[-1]:
            steps.append(min(footprint.step(row, self._worker_nbytes // 2), most_rows or footprint.rows[-1]))
            row += steps[-1]

        def read(band: slice) -> Iterator[pa.RecordBatch]:
            batches = reader.iter_batches(steps[0], run, list(chain(*columns[band])), use_threads=False)
            for rows, size, following in zip(batches, steps, [*steps[1:], 1], strict=False):
                if len(rows) != size:
                    raise OSError("it ends before its last row")
                reader.set_batch_size(following)
                yield rows

        return in_bands(read, bands, len(steps))

    @cached_property
    def _dictionary_reader(self) -> pq.ParquetReader:
        return self._open([number for number, leaf in enumerate(self._footer.head.leaves) if leaf.is_bytes], 16 * 1024)

    def _reader(self, dictionaries: frozenset[int]) -> pq.ParquetReader:
        if dictionaries not in self._readers:
            buffer_nbytes = max(16 * 1024, _READ_BUFFERS_NBYTES // max(1, self._metadata.num_columns))
            self._readers = {dictionaries: self._open(dictionaries, buffer_nbytes)}
        return self._readers[dictionaries]

    def _open(self, dictionaries: Collection[int], buffer_nbytes: int) -> pq.ParquetReader:
        reader = pq.ParquetReader()
        reader.open(
            self._source,
            metadata=self._metadata,
            read_dictionary=list(dictionaries),
            buffer_size=buffer_nbytes if self._footer.content is None else 0,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        return reader
