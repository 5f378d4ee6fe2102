"""The statistics of a file as Delta's log has them. A value that a reader might take wrongly is left out."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types

from partitioners.compaction.figures import Figures, Span
from partitioners.compaction.spark_reading import LOGICAL_NAME
from partitioners.order.key_spec import split_name

_PREFIX = 32  # the characters of a string that Delta keeps
_LAST_CHARACTER = "\U0010ffff"
_FIRST_YEAR = 1900  # before it, a file may count days and times in the legacy calendar

# By their stored names.
type Columns = Mapping[tuple[str, ...], pa.DataType]


def indexed_columns(schema: pa.Schema, properties: Mapping[str, str]) -> Columns:
    leaves = list(_leaves(list(schema), (), ()))
    if named := properties.get("delta.dataSkippingStatsColumns"):
        wanted = [tuple(split_name(name.strip().lower())) for name in re.findall(r"(?:`[^`]*`|[^`,])+", named)]
        leaves = [leaf for leaf in leaves if any(leaf[1][: len(path)] == path for path in wanted)]
    elif (count := int(properties.get("delta.dataSkippingNumIndexedCols", 32))) >= 0:
        leaves = leaves[:count]
    return {stored: kind for stored, _, kind in leaves if not kind.num_fields}


def _leaves(
    fields: Sequence[pa.Field], stored: tuple[str, ...], logical: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], tuple[str, ...], pa.DataType]]:
    for field in fields:
        paths = (*stored, field.name), (*logical, field.metadata[LOGICAL_NAME].decode().lower())
        yield from _leaves(list(field.type), *paths) if types.is_struct(field.type) else [(*paths, field.type)]


def statistics(figures: Figures, columns: Columns, are_tight: bool) -> str:
    """`are_tight` says so, as a table that may have deletion vectors needs."""
    found: dict[str, Any] = {"numRecords": figures.rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    for path, kind in columns.items():
        if span := figures.spans.get(tuple(map(str.lower, path))):
            values = dict(zip(("minValues", "maxValues"), _ends(span, kind), strict=False)) | {"nullCount": span.nulls}
            for name, value in values.items():
                place = found[name]
                for step in path[:-1]:
                    place = place.setdefault(step, {})
                place[path[-1]] = value
    return _as_json(found | ({"tightBounds": True} if are_tight else {}))


def _ends(span: Span, kind: pa.DataType) -> Sequence[Any]:
    low, high = span.low, span.high
    if low is None or span.has_nan:
        return ()
    if types.is_integer(kind) or types.is_decimal(kind) or types.is_floating(kind):
        return (low, high) if math.isfinite(low) and math.isfinite(high) else ()
    with suppress(OverflowError, UnicodeDecodeError):
        if types.is_string(kind):
            low, high = low.decode(), high.decode()
            is_cut = len(high) > _PREFIX and high[_PREFIX] != _LAST_CHARACTER
            return low[:_PREFIX], high[:_PREFIX] + _LAST_CHARACTER if is_cut else high
        if types.is_date(kind):
            days = [date(1970, 1, 1) + timedelta(days) for days in (low, high)]
            return list(map(str, days)) if days[0].year >= _FIRST_YEAR else ()
        if types.is_timestamp(kind):
            times = [datetime(1970, 1, 1) + timedelta(milliseconds=count) for count in (low // 1000, -(-high // 1000))]
            texts = [time.isoformat(timespec="milliseconds") + "Z" * bool(kind.tz) for time in times]
            return texts if times[0].year >= _FIRST_YEAR else ()
    return ()


def _as_json(value: Any) -> str:
    """A decimal is a number with all its digits."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(name)}:{_as_json(each)}" for name, each in value.items()) + "}"
    return f"{value:f}" if isinstance(value, Decimal) else json.dumps(value)
