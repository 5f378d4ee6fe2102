"""Turns rows of CSV into columns: strings, but for the keys whose stated type holds every value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from partitioners.errors import DataError
from partitioners.formats.conversion.numbers import Numbers
from partitioners.formats.text.csv import CsvFormat
from partitioners.formats.text.values import parse_values, with_nulls

_TIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?"
_TIMESTAMPS = {f"{_TIME}$": pa.timestamp("us"), f"{_TIME}Z$": pa.timestamp("us", "UTC")}

# For each typed column: what its numbers need, or the patterns that all its timestamps match.
type _Found = dict[int, Numbers | frozenset[str]]


@dataclass(frozen=True)
class CsvColumns:
    """A field with nothing in it is null, and `""` is the empty string."""

    form: CsvFormat

    @property
    def needs_survey(self) -> bool:
        return bool({"int", "number", "timestamp"} & {*self._stated.values()})

    def survey(self, rows: pa.RecordBatch) -> _Found:
        columns = [column for column, kind in self._stated.items() if kind in ("int", "number", "timestamp")]
        found: _Found = {}
        for column, fields in zip(columns, self.form.split(rows.column(0), columns), strict=True):
            fields = with_nulls(fields, self.form.spelling).drop_null()
            if self._stated[column] == "timestamp":
                fitting = (
                    each for each in _TIMESTAMPS if pc.all(pc.match_substring_regex(fields, each), min_count=0).as_py()
                )
                found[column] = frozenset(fitting)
            elif self.form.spelling.decimal_mark == "," and pc.any(pc.match_substring(fields, ".")).as_py():
                found[column] = Numbers(False, False, False)  # a thousands mark
            else:
                found[column] = Numbers.of(fields)
        return found

    @staticmethod
    def merge(first: _Found | None, second: _Found | None) -> _Found | None:
        if first is None or second is None:
            return first or second
        return {
            column: one | other if isinstance(one, Numbers) else one & other  # type: ignore[operator]
            for (column, one), other in zip(first.items(), second.values(), strict=True)
        }

    def settled(self, found: _Found | None) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
        types = {column: pa.date32() for column, kind in self._stated.items() if kind == "date"}
        for column, each in (found or {}).items():
            kinds = [each.type] if isinstance(each, Numbers) else [_TIMESTAMPS[pattern] for pattern in sorted(each)]
            if kinds and kinds[0] is not None:
                types[column] = kinds[0]
        names, _ = self.form.spark_reading()
        return partial(self._convert, pa.schema((name, types.get(at, pa.string())) for at, name in enumerate(names)))

    @property
    def _stated(self) -> dict[int, str | None]:
        return {column: key.type for column, key in zip(self.form.key_columns, self.form.codec.keys, strict=True)}

    def _convert(self, schema: pa.Schema, rows: pa.RecordBatch) -> pa.RecordBatch:
        columns = self.form.split(rows.column(0), range(len(schema)))
        return pa.RecordBatch.from_arrays(list(map(self._typed, columns, schema, strict=True)), schema=schema)

    def _typed(self, fields: pa.Array, column: pa.Field) -> pa.Array:
        if column.type == pa.date32():
            return parse_values(fields.fill_null(b""), "date", self.form.spelling)
        if column.type != pa.string():
            return with_nulls(fields, self.form.spelling).view(pa.string()).cast(column.type)
        try:
            return fields.cast(pa.string())
        except pa.ArrowInvalid:
            raise DataError(
                f"The column {column.name} holds text that is not UTF-8, so it cannot be converted. Give the input's "
                "encoding, as with --encoding windows-1252."
            ) from None
