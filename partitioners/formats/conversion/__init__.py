"""Writes the rows of one format as files of another, and refuses what would lose a value."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, BinaryIO

import pyarrow as pa

from partitioners.errors import DataError, UsageError
from partitioners.formats.arrow_rows import ArrowFormat
from partitioners.formats.base import Format, Piece
from partitioners.formats.columnar.conforming import plain_rows
from partitioners.formats.columnar.output import plan_output
from partitioners.formats.conversion.from_csv import CsvColumns
from partitioners.formats.conversion.from_json import JsonColumns
from partitioners.formats.conversion.to_text import text_writer
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import leaf_fields
from partitioners.formats.text.base import TextFormat
from partitioners.formats.text.csv import CsvFormat
from partitioners.formats.text.json_lines import JsonFormat
from partitioners.units import MIB

type Writer = Callable[[BinaryIO], AbstractContextManager[Callable[[pa.RecordBatch], object]]]
# Calls a function on each share of the input's pieces, in tasks, and gives the results in input order.
type MapPieces = Callable[[Callable[[Sequence[Piece]], Any]], Sequence[Any]]

_STEP_NBYTES = MIB


def converted_writer(
    form: Format[Any], kind: str, compression: str | None, site: Site, map_pieces: MapPieces, is_sorted: bool = True
) -> tuple[str, Writer]:
    """The suffix and the picklable writer for parquet, orc, csv or json. `form` must be of another kind.

    The columns of JSON, and the types of CSV's keys, take one pass over the input to find.
    """
    if not isinstance(form, ArrowFormat) or (
        isinstance(form, TextFormat) and not isinstance(form, CsvFormat | JsonFormat)
    ):
        raise UsageError(
            "Lines and records have no columns to convert. Leave out --output-format, or give --format csv."
        )
    if compression and kind in ("csv", "json"):
        raise UsageError(f"--compression is for Parquet and ORC, and the output is {kind}. Leave it out.")
    convert: Callable[[pa.RecordBatch], pa.RecordBatch] | None
    if isinstance(form, CsvFormat | JsonFormat):
        columns = CsvColumns(form) if isinstance(form, CsvFormat) else JsonColumns()
        shares = map_pieces(partial(_survey, form, columns)) if columns.needs_survey else []
        convert = columns.settled(reduce(columns.merge, shares, None))
    else:
        convert = plain_rows if kind in ("csv", "json") else None
    first = pa.RecordBatch.from_arrays([pa.nulls(0, each) for each in form.schema.types], schema=form.schema)
    first = form.first_rows() if hasattr(form, "first_rows") else first
    first = convert(first) if convert else first
    if kind in ("csv", "json"):
        suffix, writer = f".{kind}", text_writer(kind, first.schema)
    else:
        for column in first.schema if kind == "orc" else ():
            if any(pa.types.is_duration(leaf.type) for leaf in leaf_fields(pa.schema([column]))):
                raise DataError(
                    f"ORC cannot keep the unit of the durations in {column.name}. Give another --output-format."
                )
        order = list(zip(form.codec.keys, getattr(form, "key_paths", ()), strict=False)) if is_sorted else []
        with _refusing(kind, first):
            output = plan_output(kind, first, order, compression, site)
        suffix, writer = output.suffix, output.writer
    return suffix, _Converting(form, kind, convert, writer)


@dataclass(frozen=True)
class _Converting:
    form: ArrowFormat
    kind: str
    convert: Callable[[pa.RecordBatch], pa.RecordBatch] | None
    writer: Writer

    @contextmanager
    def __call__(self, stream: BinaryIO) -> Iterator[Callable[[pa.RecordBatch], None]]:
        def write_in_steps(rows: pa.RecordBatch) -> None:
            """Converted rows can take many times the memory."""
            step = max(1, len(rows) * _STEP_NBYTES // max(1, self.form.nbytes(rows)))
            for start in range(0, len(rows), step):
                some = self.convert(rows.slice(start, step)) if self.convert else rows.slice(start, step)
                with _refusing(self.kind, some):
                    write(some)

        with self.writer(stream) as write:
            yield write_in_steps


@contextmanager
def _refusing(kind: str, rows: pa.RecordBatch) -> Iterator[None]:
    """Spark would write what Arrow's writers cannot, but it does not say what it loses."""
    try:
        yield
    except NeedsSpark as reason:
        which = "A column"
        for index, name in enumerate(rows.schema.names):
            try:
                with plan_output(kind, rows.select([index]), [], None, Site()).writer(io.BytesIO()) as write:
                    write(rows.select([index]))
            except NeedsSpark:
                which = f"The column {name}"
                break
        raise DataError(f"{which} cannot be converted, as {reason}. Give another --output-format.") from None


def _survey(form: TextFormat, columns: CsvColumns | JsonColumns, pieces: Sequence[Piece]) -> Any:
    batches = (batch.rows for piece in pieces for batch in form.read(piece, _STEP_NBYTES) if len(batch.rows))
    return reduce(columns.merge, map(columns.survey, batches), None)
