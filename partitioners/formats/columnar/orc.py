"""ORC tables. A piece counts in stripes."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa
from pyarrow import orc

from partitioners.formats.base import Piece, closing_writer
from partitioners.formats.columnar import orc_schema
from partitioners.formats.columnar.table import TableFormat, choose_model, completed
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import reporting_damage
from partitioners.order.key_spec import Key
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

CODECS = {"gzip": "zlib", "none": "uncompressed"}  # where ORC's names differ from Parquet's

_EVERY_STRIPE = -1
_SMALL_FILE_NBYTES = MIB  # not worth opening on the driver
# Nothing says where in a stripe its large rows are. This is as many as Spark itself reads at once.
_MOST_STEP_ROWS = 4096


@contextmanager
def open_orc(file: InputFile) -> Iterator[orc.ORCFile]:
    with io.BufferedReader(file.location.open(), 128 * 1024) as stream, reporting_damage(file):  # type: ignore[type-var]
        try:
            yield orc.ORCFile(pa.PythonFile(stream, mode="r"))
        except (pa.ArrowException, OSError) as error:
            # Arrow's timestamps end in 2262, and it needs the system's files of time zones.
            if re.search("out of range for nanosecond|[Tt]ime ?zone", str(error)):
                raise NeedsSpark(f"Arrow cannot read the timestamps of {file}") from None
            raise


class OrcFormat(TableFormat):
    suffix = ".orc"
    write_nbytes = 4 * MIB

    def __init__(self, files: Sequence[InputFile], keys: Sequence[Key], compression: str | None, site: Site) -> None:
        model = choose_model(files, _shape)
        with open_orc(model) as reader:
            self._in_files, rows = reader.schema, reader.nrows
        orc_schema.check_plain(self._in_files, model, site.is_utc)
        leaves = [leaf for field in self._in_files for leaf in orc_schema.leaf_fields(field)]
        super().__init__(files, keys, model, orc_schema.spark_schema(self._in_files), len(leaves))
        self._compression = CODECS.get(compression or "snappy", compression or "snappy")
        self._probe(Piece(model, 0, _EVERY_STRIPE, 0, 0))
        self._expansion = max(1.0, rows * self._row_nbytes / model.size)

    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        if file.size <= _SMALL_FILE_NBYTES:
            return [Piece(file, 0, _EVERY_STRIPE, round(file.size * self._expansion), 0)] if file.size else []
        with open_orc(file) as reader:
            stripes, held = reader.nstripes, max(reader.nrows * self._row_nbytes, file.size)
        step = max(1, nbytes * stripes // held)
        spans = ((start, min(stripes, start + step)) for start in range(0, stripes, step))
        return [Piece(file, a, b, held * (b - a) // stripes, file.size * a // stripes) for a, b in spans]

    @contextmanager
    def writer(self, stream: BinaryIO) -> Iterator[Callable[[pa.RecordBatch], object]]:
        schema = pa.schema([*self._in_files, *self._folders])
        file = orc.ORCWriter(
            pa.PythonFile(stream, mode="w"),
            batch_size=_MOST_STEP_ROWS,
            compression=self._compression,
            compression_block_size=256 * 1024,
            dictionary_key_size_threshold=0.8,
        )
        with closing_writer(file):
            file.write(schema.empty_table())
            yield lambda rows: file.write(pa.Table.from_batches([_as_stored(rows, schema)]))

    def _has_large_rows(self, piece: Piece) -> bool:
        with open_orc(piece.file) as reader:
            return reader.content_length * self._expansion > 1.3 * self._row_nbytes * reader.nrows + 64 * 1024

    def _read(self, piece: Piece, columns: Sequence[int], nbytes: int) -> Iterator[tuple[pa.RecordBatch, float, float]]:
        schema = pa.schema([self._schema.field(column) for column in columns])
        with open_orc(piece.file) as reader:
            self._check_schema(piece.file, found := reader.schema)
            stored = [column for column in columns if column < len(found)]
            constants = self._constants(piece.file, len(found), columns)
            stripes = range(piece.start, reader.nstripes if piece.end == _EVERY_STRIPE else piece.end)
            total, done = reader.nrows, 0
            if len(stripes) < reader.nstripes:
                total = sum(map(len, reader.iter_batches(1 << 20, stripes, [])))
            row_nbytes = max(self._row_nbytes, reader.content_length // max(1, reader.nrows))
            step = min(_MOST_STEP_ROWS, nbytes // row_nbytes + 1)
            steps = reader.iter_batches(step, stripes, None if len(stored) == len(found) else stored)
            for rows in _joined(steps, nbytes // 4):
                if rows.schema.names != schema.names[: len(stored)]:
                    raise NeedsSpark(f"Arrow cannot tell the columns of {piece.file} apart")
                for values in rows.columns:
                    orc_schema.check_values(values, piece.file)
                done += len(rows)
                yield completed(rows, constants, schema), (done - len(rows)) / total, min(1, done / total)
            if done != total:
                raise OSError(f"it has {done:,} rows where its footer says {total:,}")

    def _check_schema(self, file: InputFile, found: pa.Schema) -> None:
        # Hive writes files of no rows with no columns.
        if len(found) and not found.equals(self._in_files, check_metadata=True):
            stored = orc_schema.spark_schema(found)
            orc_schema.check_plain(found, file, is_utc=True)
            self._check_alike(file, stored, list(found) == list(self._in_files)[: len(found)])


def _shape(file: InputFile) -> tuple[int, int]:
    with open_orc(file) as reader:
        return reader.nrows, len(reader.schema)


def _joined(steps: Iterator[pa.RecordBatch], nbytes: int) -> Iterator[pa.RecordBatch]:
    """Batches of at least `nbytes`, as each one costs the steps that follow much the same whatever its size."""
    parts, held = [], 0
    for rows in filter(len, steps):
        parts.append(rows)
        held += rows.get_total_buffer_size() + len(rows)
        if held >= nbytes:
            yield pa.concat_batches(parts)
            parts, held = [], 0
    if parts:
        yield pa.concat_batches(parts)


def _as_stored(rows: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The schema's attributes, which hold Spark's types, replace those of the rows."""
    return pa.RecordBatch.from_arrays(completed(rows, [], schema).columns, schema=schema)
