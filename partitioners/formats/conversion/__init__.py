"""Writes the rows of one format as files of another, and refuses what would lose a value."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, BinaryIO

import pyarrow as pa

from partitioners.errors import UsageError
from partitioners.formats.arrow_rows import ArrowFormat
from partitioners.formats.base import Format, Piece
from partitioners.formats.columnar.conforming import plain_rows
from partitioners.formats.columnar.output import plan_output
from partitioners.formats.conversion.from_csv import CsvColumns
from partitioners.formats.conversion.from_json import JsonColumns
from partitioners.formats.conversion.to_text import text_writer
from partitioners.formats.site import Site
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
        order = list(zip(form.codec.keys, getattr(form, "key_paths", ()), strict=False)) if is_sorted else []
        output = plan_output(kind, first, order, compression, site)
        suffix, writer = output.suffix, output.writer
    return suffix, _Converting(form, convert, writer) if convert else writer


@dataclass(frozen=True)
class _Converting:
    form: ArrowFormat
    convert: Callable[[pa.RecordBatch], pa.RecordBatch]
    writer: Writer

    @contextmanager
    def __call__(self, stream: BinaryIO) -> Iterator[Callable[[pa.RecordBatch], None]]:
        def write_in_steps(rows: pa.RecordBatch) -> None:
            """Converted rows can take many times the memory."""
            step = max(1, len(rows) * _STEP_NBYTES // max(1, self.form.nbytes(rows)))
            for start in range(0, len(rows), step):
                write(self.convert(rows.slice(start, step)))

        with self.writer(stream) as write:
            yield write_in_steps


def _survey(form: TextFormat, columns: CsvColumns | JsonColumns, pieces: Sequence[Piece]) -> Any:
    batches = (batch.rows for piece in pieces for batch in form.read(piece, _STEP_NBYTES) if len(batch.rows))
    return reduce(columns.merge, map(columns.survey, batches), None)
