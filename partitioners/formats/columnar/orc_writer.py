"""Writes rows as ORC, with the types and the footer entries that Arrow's writer leaves out."""

import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import orc

from partitioners.formats.arrow_rows import content_nbytes
from partitioners.formats.columnar import orc_schema
from partitioners.formats.columnar import orc_tail as tails
from partitioners.formats.columnar.calendars import check_modern
from partitioners.formats.columnar.conforming import conform_rows
from partitioners.formats.columnar.orc_tail import Tail
from partitioners.formats.columnar.protobuf import Message, first, message_bytes, read_message
from partitioners.formats.columnar.steps import bands_within, return_freed_memory
from partitioners.formats.columnar.table_output import EndingSink, TableOutput
from partitioners.formats.columnar.widening import FORM
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import leaf_fields, leaf_values
from partitioners.order import arrow_buffers as buffers
from partitioners.order.instants import TICKS_A_SECOND
from partitioners.units import GIB, MIB

CODECS = {"gzip": "zlib", "none": "uncompressed"}  # where ORC's names differ from Parquet's

_COLUMN_NBYTES = 768 * 1024  # what Arrow's writer holds for each column, however few the rows
_FEW_COLUMNS = 32
_VALUES, _HAS_NULL = 1, 10  # fields of a column's statistics


@dataclass(frozen=True)
class OrcHeritage:
    """What the output takes over from its inputs, beside their columns."""

    codec: str
    entries: Mapping[bytes, bytes] = field(default_factory=dict)
    filtered: Collection[int] = ()  # the leaves with Bloom filters
    calendar: int | None = None  # of the values as they come; None if they are not from ORC


class OrcOutput(TableOutput):
    suffix = ".orc"
    write_nbytes = 4 * MIB

    def __init__(self, table: pa.Schema, heritage: OrcHeritage, site: Site) -> None:
        """`table` has the metadata that `widening` defines."""
        for column in table:
            if not site.is_utc and any(map(orc_schema.is_clock_time, leaf_fields([column]))):
                raise NeedsSpark(f"the column {column.name} has ORC's timestamps, and Spark does not run in UTC")
        self._heritage, self._stripe_nbytes = heritage, min(64 * MIB, site.worker_nbytes // 4)
        self._schema = pa.schema(list(map(orc_schema.field_to_write, table)))
        numbered = list(enumerate(orc_schema.in_order(table), 1))
        self._forms = {number: own.metadata[FORM] for number, own in numbered if FORM in (own.metadata or {})}
        leaves = [number for number, own in numbered if not own.type.num_fields]
        self._filtered = [leaves[leaf] for leaf in heritage.filtered]
        counts = [len(list(orc_schema.in_order([column]))) for column in table]
        self._ids_before = [0, *accumulate(counts)]
        is_wide = len(numbered) * _COLUMN_NBYTES > site.worker_nbytes // 2
        self._bands = bands_within(counts, max(1, site.worker_nbytes // 4 // _COLUMN_NBYTES)) if is_wide else None
        self._timed = [n for n, own in enumerate(table) if any(_is_timed(leaf.type) for leaf in leaf_fields([own]))]

    def writer(self, stream: BinaryIO) -> AbstractContextManager[Callable[[pa.RecordBatch], object]]:
        return self._wide_writer(stream, self._bands) if self._bands else self._usual_writer(stream)

    def as_stored(self, rows: pa.RecordBatch) -> pa.Table:
        """Raises `NeedsSpark` for values that Spark would not read back."""
        rows = conform_rows(rows, self._schema)
        timed = [rows.column(column) for column in self._timed]
        if self._heritage.calendar is None:
            check_modern(timed, "the input")
        for values in (leaf for column in timed for leaf in leaf_values(column) if pa.types.is_timestamp(leaf.type)):
            ticks = buffers.to_numpy(values.drop_null(), np.int64)
            if (ticks[ticks < 0] % TICKS_A_SECOND[values.type.unit]).any():
                raise NeedsSpark("Arrow writes fractions of a second before 1970 as ORC that Spark cannot read")
        # The schema's attributes, which hold Spark's types, replace those of the rows.
        return pa.Table.from_arrays(rows.columns, schema=self._schema)

    def _open(self, sink: Any, band: slice, stripe_nbytes: int, rows: int = 4096) -> orc.ORCWriter:
        before, last = self._ids_before[band.start], self._ids_before[band.stop]
        if not (is_narrow := self._ids_before[-1] <= _FEW_COLUMNS):
            return_freed_memory()
        return orc.ORCWriter(
            pa.PythonFile(sink, mode="w"),
            batch_size=max(1, min(rows, 4096)),
            stripe_size=stripe_nbytes,
            compression=CODECS.get(self._heritage.codec, self._heritage.codec),
            compression_block_size=(256 if is_narrow else 64) * 1024,
            dictionary_key_size_threshold=0.8,
            bloom_filter_columns=[number - before for number in self._filtered if before < number <= last],
            bloom_filter_fpp=0.01,
        )

    @contextmanager
    def _usual_writer(self, stream: BinaryIO) -> Iterator[Callable[[pa.RecordBatch], object]]:
        def edit(end: bytearray) -> None:
            # Arrow reads a tail by itself, if something comes before it.
            tail = Tail.of(orc.ORCFile(pa.BufferReader(tails.MAGIC + bytes(end[-self._tail_nbytes(end) :]))))
            end[-tail.nbytes(end[-1]) :] = self._edited(tail)

        sink = EndingSink(stream)
        file = self._open(sink, slice(0, len(self._schema)), self._stripe_nbytes)
        with sink.closing(file, edit):
            file.write(pa.Table.from_batches([], self._schema))
            yield lambda rows: file.write(self.as_stored(rows))

    def _tail_nbytes(self, end: bytearray) -> int:
        postscript = read_message(bytes(end[-1 - end[-1] : -1]))
        return Tail(postscript, {}).nbytes(end[-1]) + first(postscript, tails.METADATA_NBYTES)

    @contextmanager
    def _wide_writer(self, stream: BinaryIO, bands: Sequence[slice]) -> Iterator[Callable[[pa.RecordBatch], object]]:
        """Has Arrow write a file for each band of a stripe's columns, and puts their streams side by side."""
        stripes: list[Message] = []
        statistics: list[list[bytes]] = []
        waiting: list[pa.Table] = []
        waiting_nbytes, offset = 0, stream.write(tails.MAGIC)
        last: list[Tail] = []

        def flush() -> None:
            nonlocal waiting_nbytes, offset
            table = pa.concat_tables(waiting) if waiting else pa.Table.from_batches([], self._schema)
            waiting.clear()
            waiting_nbytes = 0
            files = [self._band_file(table, band) for band in bands]
            last[:] = [tail for _, tail in files]
            if len(table):
                parts = _joined_stripe(files, [self._ids_before[band.start] for band in bands])
                sizes = dict(
                    zip((tails.INDEX_NBYTES, tails.DATA_NBYTES, tails.STRIPE_FOOTER_NBYTES), parts, strict=True)
                )
                stripes.append({tails.OFFSET: [offset], tails.STRIPE_ROWS: [len(table)]})
                for number, pieces in sizes.items():
                    stripes[-1][number] = [sum(map(stream.write, pieces))]
                    offset += stripes[-1][number][0]
                statistics.append(_side_by_side([tail.footer[tails.STATISTICS] for tail in last]))

        def write(rows: pa.RecordBatch) -> None:
            nonlocal waiting_nbytes
            waiting.append(self.as_stored(rows))
            waiting_nbytes += content_nbytes(rows) + 512 * rows.num_columns
            if waiting_nbytes >= self._stripe_nbytes:
                flush()

        yield write
        if waiting or not last:
            flush()
        metadata = last[0].framed(message_bytes({1: [message_bytes({1: each}) for each in statistics]}))
        empty = _side_by_side([tail.footer[tails.STATISTICS] for tail in last])
        footer: Message = {
            **last[0].footer,
            tails.CONTENT_NBYTES: [offset],
            tails.STRIPES: list(map(message_bytes, stripes)),
            tails.TYPES: orc_schema.joined_types([tail.footer[tails.TYPES] for tail in last]),
            tails.ROWS: [sum(first(stripe, tails.STRIPE_ROWS) for stripe in stripes)],
            tails.STATISTICS: list(map(_summed, zip(*statistics, strict=True))) or empty,
        }
        stream.write(
            metadata + self._edited(Tail(last[0].postscript | {tails.METADATA_NBYTES: [len(metadata)]}, footer))
        )

    def _band_file(self, table: pa.Table, band: slice) -> tuple[pa.Buffer, Tail]:
        sink = io.BytesIO()
        with self._open(sink, band, 4 * GIB, len(table)) as file:
            file.write(table.select(range(band.start, band.stop)))
        content = pa.py_buffer(sink.getvalue())
        return content, Tail.of(orc.ORCFile(pa.BufferReader(content)))

    def _edited(self, tail: Tail) -> bytes:
        written = enumerate(tail.footer[tails.TYPES])
        changes: Message = {
            tails.TYPES: [orc_schema.with_form(own, self._forms[n]) if n in self._forms else own for n, own in written],
            tails.ENTRIES: [message_bytes({1: [name], 2: [value]}) for name, value in self._heritage.entries.items()],
            tails.CALENDAR: [self._heritage.calendar] if self._heritage.calendar else [],
        }
        return Tail(tail.postscript, tail.footer | changes).to_bytes()


def _is_timed(kind: pa.DataType) -> bool:
    return pa.types.is_temporal(kind) or isinstance(kind, pa.OpaqueType)


def _side_by_side(bands: Sequence[Sequence[bytes]]) -> list[bytes]:
    """Of lists with an item for each column id. Every band's first is for the root."""
    return [bands[0][0], *(item for band in bands for item in band[1:])]


def _joined_stripe(files: Sequence[tuple[pa.Buffer, Tail]], shifts: Sequence[int]) -> list[list[Any]]:
    """The pieces of its index, of its data and of its footer."""
    pieces: tuple[list[Any], list[Any]] = [], []
    streams: tuple[list[bytes], list[bytes]] = [], []
    footers = []
    for (content, tail), shift in zip(files, shifts, strict=True):
        (stripe,) = tail.stripes
        footers.append(tail.stripe_footer(pa.BufferReader(content), stripe))
        at = first(stripe, tails.OFFSET)
        data_start = at + first(stripe, tails.INDEX_NBYTES)
        for own in map(read_message, footers[-1][tails.STREAMS]):
            column, nbytes = first(own, tails.STREAM_COLUMN), first(own, tails.STREAM_NBYTES)
            if column or not shift:
                pieces[at >= data_start].append(memoryview(content)[at : at + nbytes])
                streams[at >= data_start].append(message_bytes(own | {tails.STREAM_COLUMN: [column + shift]}))
            at += nbytes
    encodings = _side_by_side([footer[tails.ENCODINGS] for footer in footers])
    footer = footers[0] | {tails.STREAMS: streams[0] + streams[1], tails.ENCODINGS: encodings}
    return [*pieces, [files[0][1].framed(message_bytes(footer))]]


def _summed(statistics: Sequence[bytes]) -> bytes:
    """A column's in the file, from those in its stripes. Of several, only the counts stay."""
    if len(statistics) == 1:
        return statistics[0]
    counts = [[first(each, _VALUES), first(each, _HAS_NULL)] for each in map(read_message, statistics)]
    values, has_null = zip(*counts, strict=True)
    return message_bytes({_VALUES: [sum(values)], _HAS_NULL: [max(has_null)]})
