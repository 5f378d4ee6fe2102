"""Opens one ORC file, and reads its stripes in steps that fit a worker's memory."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain

import pyarrow as pa
from pyarrow import orc

from partitioners.errors import DAMAGE
from partitioners.formats.columnar import orc_schema
from partitioners.formats.columnar import orc_tail as tails
from partitioners.formats.columnar.orc_tail import Tail, WithTail
from partitioners.formats.columnar.protobuf import first, read_message
from partitioners.formats.columnar.steps import (
    SKEW,
    bands_within,
    cut,
    in_bands,
    return_freed_memory,
    step_nbytes,
    too_large,
)
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import leaf_count, reporting_damage
from partitioners.storage.listing import InputFile

_MOST_STEP_ROWS = 4096  # as many as Spark itself reads at once
_READER_NBYTES = 48 * 1024  # what Arrow holds for a column beside its blocks
_BLOCKS_PER_COLUMN = 6  # of three streams, as stored and as decompressed
_DICTIONARY, _BLOOM_FILTERS = 3, (7, 8)  # kinds of streams
_LENGTH_SUMS = {4: 3, 8: 1}  # the fields of the statistics of strings and of binaries, and those of their total lengths


@contextmanager
def open_orc(file: InputFile) -> Iterator[OrcFile]:
    with io.BufferedReader(file.location.open(), 128 * 1024) as stream, reporting_damage(file):  # type: ignore[type-var]
        try:
            source = pa.PythonFile(stream, mode="r")
            with reporting_damage(f"The footer of {file}", DAMAGE):
                reader = orc.ORCFile(source)
                tail = Tail.of(reader)
                if tails.ENCRYPTION in tail.footer:
                    raise NeedsSpark(f"{file} is encrypted")
                stored = tuple(tail.footer[tails.TYPES])
                if (readable := _readable(stored)) != stored:
                    start = file.size - tail.nbytes(source.read_at(1, file.size - 1)[0])
                    other = Tail(tail.postscript, tail.footer | {tails.TYPES: list(readable)}).to_bytes()
                    reader = orc.ORCFile(pa.PythonFile(WithTail(stream, start, other), mode="r"))
                opened = OrcFile(file, source, reader, tail, stored)
                opened.schema  # noqa: B018
                if sum(opened.stripe_rows) != reader.nrows:
                    raise ValueError(f"it counts {reader.nrows:,} rows, and its stripes {sum(opened.stripe_rows):,}")
            yield opened
        except (pa.ArrowException, OSError) as error:
            # Arrow's timestamps end in 2262, and it needs the system's files of time zones.
            if re.search("out of range for nanosecond|[Tt]ime ?zone", str(error)):
                raise NeedsSpark(f"Arrow cannot read the timestamps of {file}") from None
            raise


_readable = lru_cache(maxsize=64)(lambda stored: tuple(orc_schema.readable(stored)))
_schemas: dict[tuple[bytes, ...], tuple[pa.Schema, list[str]]] = {}


@dataclass(frozen=True)
class OrcFile:
    file: InputFile
    source: pa.NativeFile
    reader: orc.ORCFile
    tail: Tail
    types: tuple[bytes, ...]  # as stored

    @property
    def schema(self) -> pa.Schema:
        """With the metadata that `widening` defines."""
        return self._described[0]

    @cached_property
    def stripe_rows(self) -> list[int]:
        return [first(stripe, tails.STRIPE_ROWS) for stripe in self.tail.stripes]

    @cached_property
    def nbytes(self) -> int:
        """About what all rows take in memory, by the footer's statistics."""
        total = 0
        with reporting_damage(f"The footer of {self.file}", DAMAGE):
            for column in map(read_message, self.tail.footer.get(tails.STATISTICS, ())[1:]):
                sums = (first(read_message(first(column, own, b"")), part) for own, part in _LENGTH_SUMS.items())
                total += 4 * max(first(column, 1), self.reader.nrows) + sum(sums) // 2  # the sums carry a sign
        return max(total, self.file.size)

    def entries(self) -> dict[bytes, bytes]:
        items = map(read_message, self.tail.footer.get(tails.ENTRIES, ()))
        return {first(item, 1, b""): first(item, 2, b"") for item in items}

    def filtered(self) -> frozenset[int]:
        """The ids of the columns with Bloom filters."""
        if not self.stripe_rows or self.tail.codec == "lzo":
            return frozenset()
        streams = map(read_message, self.tail.stripe_footer(self.source, self.tail.stripes[0]).get(tails.STREAMS, ()))
        return frozenset(
            first(s, tails.STREAM_COLUMN) for s in streams if first(s, tails.STREAM_KIND) in _BLOOM_FILTERS
        )

    def read(
        self, stripes: range, columns: Sequence[int], nbytes: int, worker_nbytes: int, most_rows: int | None
    ) -> Iterator[pa.RecordBatch]:
        """Batches of about `nbytes`."""
        names, allowed = [self._described[1][column] for column in columns], step_nbytes(worker_nbytes)
        mean = max(1, self.nbytes // max(1, self.reader.nrows))
        # Nothing says where in a stripe its large rows are.
        step = min(
            _MOST_STEP_ROWS, nbytes // mean + 1, allowed // (SKEW * mean) + 1 if self.nbytes > allowed else 1 << 30
        )
        counts = [leaf_count(self.schema.field(column).type) for column in columns]
        # Each step costs much the same for a column however few its rows, and so many columns even out.
        step = max(step, min(16, len(columns) // 16))

        def read_stripe(stripe: int) -> Iterator[pa.RecordBatch]:
            rows = self.stripe_rows[stripe]
            if self.nbytes > worker_nbytes or len(columns) == len(self.schema):
                self._check_streams(stripe, worker_nbytes)
            blocks = min(_BLOCKS_PER_COLUMN * self.tail.block_nbytes, 3 * mean * rows // max(1, len(self.types)))
            held = [count * (_READER_NBYTES + blocks) for count in counts]
            if sum(held) > allowed:
                return_freed_memory()
            if sum(held) <= worker_nbytes * 3 // 4:
                steps = self.reader.reader.iter_batches(max(1, min(step, rows)), [stripe], names)
                return _joined(steps, nbytes // 4)
            window = max(1, min(rows, most_rows or rows, worker_nbytes // 8 // mean))

            def read_band(band: slice) -> Iterator[pa.RecordBatch]:
                return_freed_memory()
                return self.reader.reader.iter_batches(window, [stripe], names[band])

            return in_bands(read_band, bands_within(held, worker_nbytes // 4), -(-rows // window))

        steps = chain.from_iterable(map(read_stripe, stripes))
        return chain.from_iterable(map(partial(cut, nbytes, worker_nbytes, self.file), steps))

    def _check_streams(self, stripe: int, worker_nbytes: int) -> None:
        """Arrow makes up values for a stream with an empty block, and loads a stripe's dictionaries whole."""
        if self.tail.codec == "lzo":
            return
        entry = self.tail.stripes[stripe]
        at, nbytes = first(entry, tails.OFFSET), 0
        with reporting_damage(f"Stripe {stripe} of {self.file}", DAMAGE):
            for stream in map(read_message, self.tail.stripe_footer(self.source, entry).get(tails.STREAMS, ())):
                stored = first(stream, tails.STREAM_NBYTES)
                least = self.tail.least_nbytes(self.source, at, stored)
                at, nbytes = at + stored, nbytes + least * (first(stream, tails.STREAM_KIND) == _DICTIONARY)
        if nbytes > worker_nbytes:
            raise too_large(f"Stripe {stripe} of {self.file} has dictionaries", nbytes, nbytes)

    @cached_property
    def _described(self) -> tuple[pa.Schema, list[str]]:
        """With the names that Arrow knows the columns by. Files of one table mostly have the same."""
        if (found := _schemas.get(self.types)) is None:
            if len(_schemas) > 64:
                _schemas.clear()
            as_read = self.reader.schema
            found = _schemas[self.types] = orc_schema.describe(self.types, as_read), as_read.names
        return found


def _joined(steps: Iterator[pa.RecordBatch], nbytes: int) -> Iterator[pa.RecordBatch]:
    """Batches of at least `nbytes`, as each one costs the steps that follow much the same whatever its size."""
    parts, held = [], 0
    for rows in filter(len, steps):
        parts.append(rows)
        held += rows.get_total_buffer_size() + len(rows) + 256 * rows.num_columns
        if held >= nbytes:
            yield pa.concat_batches(parts) if len(parts) > 1 else rows
            parts, held = [], 0
    if parts:
        yield pa.concat_batches(parts)
