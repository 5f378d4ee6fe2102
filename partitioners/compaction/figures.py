"""What a file's footer says of its rows, and the least and greatest values that the footer leaves out."""

import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from partitioners.compaction.goal import Path
from partitioners.errors import DAMAGE
from partitioners.formats.columnar import parquet_schema
from partitioners.formats.columnar.parquet_footer import Head, check_chunks, read_footer
from partitioners.formats.columnar.parquet_writer import SORT_ORDER
from partitioners.formats.columnar.protobuf import first, read_message
from partitioners.formats.columnar.widening import bare
from partitioners.formats.table_schema import inner_fields, leaf_fields, leaf_names, reporting_damage
from partitioners.order import instants
from partitioners.order.key_codec import is_orderable
from partitioners.storage.listing import InputFile
from partitioners.units import GIB, MIB

FIELD_ID = b"PARQUET:field_id"
_STEP_ROWS = 128 * 1024
_PROBES_A_FILE = 64
_ORC_STATISTICS = {2: types.is_integer, 4: types.is_string, 7: types.is_date32}  # by their fields in orc_proto.proto
_ORC_HAS_NULL = 10

# For each field: its name, its id, and its type or the shape of what is inside it.
type Shape = tuple[tuple[str, int | None, Any], ...]


class Span(NamedTuple):
    """Strings are bytes here, dates are days, and times are microseconds."""

    low: Any  # None where there are only nulls and NaN
    high: Any
    nulls: int  # in ORC, only whether there are any
    has_nan: bool = False


@dataclass(frozen=True)
class Figures:
    rows: int
    shape: Shape
    spans: Mapping[Path, Span]  # of those wanted columns that the file has
    sorted_by: Sequence[str] = ()  # the keys, where one of our sorts wrote it
    filtered: frozenset[Path] = frozenset()  # the columns with Bloom filters
    codec: str = ""


def shape_of(fields: Sequence[pa.Field], are_named: bool = True) -> Shape:
    def one(field: pa.Field) -> tuple[str, int | None, Any]:
        kind, number = field.type, (field.metadata or {}).get(FIELD_ID)
        kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) and kind != instants.INT96 else kind
        if kind.num_fields:
            inside: Any = int(kind.id), shape_of(inner_fields(kind), types.is_struct(kind))
        elif types.is_decimal(kind):
            inside = f"decimal({kind.precision},{kind.scale})"
        else:
            inside = str(instants.SPARK_TIMESTAMP if kind == instants.INT96 else kind)
        return field.name * are_named, None if number is None else int(number), inside

    return tuple(map(one, fields))


def has_path(shape: Shape, path: Path) -> bool:
    inside = next((inside for name, _, inside in shape if name.lower() == path[0]), None)
    return inside is not None and (len(path) == 1 or (isinstance(inside, tuple) and has_path(inside[1], path[1:])))


def measure(file: InputFile, kind: str, paths: Sequence[Path], is_exact: bool = False) -> Figures:
    """With `is_exact`, it reads floats, whose footers may say nothing of NaN."""
    with reporting_damage(file, DAMAGE):
        figures, leaves = _orc_figures(file, paths) if kind == "orc" else _parquet_figures(file, paths)
        spans = {path: span for path, span in figures.spans.items() if not (is_exact and type(span.low) is float)}
        unknown = [path for path in paths if path in leaves and path not in spans and _has_order(leaves[path])]
        found: list[list[Span]] = [[] for _ in unknown]
        for columns in _read(file, kind, unknown) if unknown else ():
            for own, values in zip(found, columns, strict=True):
                own.append(_span_of(values))
    spans |= {path: _joined(own) for path, own in zip(unknown, found, strict=True)}
    return replace(figures, spans=spans)


def probe(file: InputFile, kind: str, paths: Sequence[Path], seed: int) -> list[list[Any]]:
    """Some values of each column, from one place in the file."""
    random = np.random.default_rng(seed)
    with reporting_damage(file, DAMAGE):
        for columns in _read(file, kind, paths, lambda count: [int(random.integers(count))]):
            rows = random.integers(len(columns[0]), size=_PROBES_A_FILE).tolist()
            drawn = ([values[row].as_py() for row in rows] for values in columns)
            return [[value for value in own if value is not None and value == value] for own in drawn]
    return [[] for _ in paths]


@lru_cache(maxsize=64)
def _parquet_columns(head: Head) -> tuple[Shape, dict[Path, tuple[int, pa.DataType]]]:
    schema = pa.struct(list(map(bare, parquet_schema.describe(head.elements))))
    leaves = zip(leaf_names(schema), leaf_fields(schema), strict=True)
    shape = shape_of(parquet_schema.open_schema(_with_plain_int96(head)).schema_arrow)
    return shape, {path: (number, leaf.type) for number, (path, leaf) in enumerate(leaves)}


def _with_plain_int96(head: Head) -> list[Any]:
    """Arrow would take INT96 for nanoseconds, or as the reader has it, for bytes. To a table it is a timestamp."""
    micros = parquet_schema.arrow_elements(pa.schema([("time", instants.SPARK_TIMESTAMP)]), is_legacy=False)[1]
    form = {number: field for number, field in micros.items() if number not in (3, parquet_schema.NAME)}
    pairs = zip(head.elements, parquet_schema.readable(head.elements), strict=True)
    return [own | form if own.get(parquet_schema.PHYSICAL, (0, 0))[1] == 3 else plain for own, plain in pairs]


def _parquet_figures(file: InputFile, paths: Sequence[Path]) -> tuple[Figures, dict[Path, pa.DataType]]:
    footer = read_footer(file)
    check_chunks(footer, file)
    metadata, (shape, leaves) = footer.metadata, _parquet_columns(footer.head)
    groups = [group for number in range(metadata.num_row_groups) if (group := metadata.row_group(number)).num_rows]
    spans: dict[Path, Span] = {}
    for path in paths:
        # The footer has INT96 as bytes, and asking for its statistics would then end the process.
        if path in leaves and is_orderable(leaves[path][1]):
            leaf, kind = leaves[path]
            own = [_footer_span(group.column(leaf).statistics, group.num_rows, kind) for group in groups]
            spans |= {path: _joined(list(filter(None, own)))} if all(own) else {}
    filtered = (path for path, (leaf, _) in leaves.items() if groups and groups[0].column(leaf).bloom_filter_offset)
    sorted_by = []
    with suppress(*DAMAGE):
        sorted_by = list(json.loads((metadata.metadata or {})[SORT_ORDER])["keys"])
    codec = groups[0].column(0).compression if groups else ""
    figures = Figures(metadata.num_rows, shape, spans, sorted_by, frozenset(filtered), codec)
    return figures, {path: kind for path, (_, kind) in leaves.items()}


def _footer_span(found: pq.Statistics | None, rows: int, kind: pa.DataType) -> Span | None:
    if found is None or not found.has_null_count or types.is_float16(kind):
        return None
    if not found.has_min_max:
        return Span(None, None, rows) if found.null_count == rows else None
    is_converted = types.is_decimal(kind) or types.is_unsigned_integer(kind)
    ends = (found.min, found.max) if is_converted else (found.min_raw, found.max_raw)
    if types.is_timestamp(kind):
        ends = (ends[0] * 10**6 // (rate := instants.TICKS_A_SECOND[kind.unit]), ends[1] * 10**6 // rate)
    return Span(*ends, found.null_count) if ends[0] <= ends[1] else None


def _orc_figures(file: InputFile, paths: Sequence[Path]) -> tuple[Figures, dict[Path, pa.DataType]]:
    from partitioners.formats.columnar import orc_schema, orc_tail
    from partitioners.formats.columnar.orc_file import open_orc

    with open_orc(file) as opened:
        schema, rows, stored = opened.schema, opened.reader.nrows, opened.tail.footer.get(orc_tail.STATISTICS, ())
    fields = (
        (number, own.type) for number, own in enumerate(orc_schema.in_order(schema), 1) if not own.type.num_fields
    )
    leaves, spans = dict(zip(leaf_names(pa.struct(schema)), fields, strict=False)), {}
    for path in paths:
        if path in leaves and leaves[path][0] < len(stored):
            column = read_message(stored[leaves[path][0]])
            for number, is_of_type in _ORC_STATISTICS.items():
                own = read_message(first(column, number, b"")) if is_of_type(leaves[path][1]) else {}
                if own.keys() >= {1, 2}:
                    low, high = (
                        end if isinstance(end, bytes) else end >> 1 ^ -(end & 1) for (end,) in (own[1], own[2])
                    )
                    spans[path] = Span(low, high, first(column, _ORC_HAS_NULL))
    return Figures(rows, shape_of(schema), spans), {path: kind for path, (_, kind) in leaves.items()}


def _read(
    file: InputFile, kind: str, paths: Sequence[Path], choose: Callable[[int], Sequence[int]] = range
) -> Iterator[list[pa.Array]]:
    """Batches of the columns' plain values, from the row groups or stripes that `choose` takes of so many."""
    tops = {path[0] for path in paths}
    if kind == "orc":
        from partitioners.formats.columnar.orc_file import open_orc

        with open_orc(file) as opened:
            columns = [number for number, name in enumerate(opened.schema.names) if name.lower() in tops]
            names = [opened.schema.names[number] for number in columns]
            for stripe in choose(len(opened.stripe_rows)) if opened.stripe_rows else ():
                for rows in filter(len, opened.read(range(stripe, stripe + 1), columns, 4 * MIB, GIB, None)):
                    yield [_plain(rows.rename_columns(names), path) for path in paths]
        return
    with io.BufferedReader(file.location.open()) as stream:  # type: ignore[type-var]
        reader = pq.ParquetReader()
        reader.open(pa.PythonFile(stream, mode="r"), coerce_int96_timestamp_unit="us", buffer_size=MIB)
        leaves = [number for number, path in enumerate(reader.column_paths) if tuple(map(str.lower, path)) in paths]
        groups = list(choose(reader.num_row_groups)) if reader.num_row_groups else []
        for rows in filter(len, reader.iter_batches(_STEP_ROWS, groups, leaves, use_threads=False)):
            yield [_plain(rows, path) for path in paths]


def _plain(rows: pa.RecordBatch, path: Path) -> pa.Array:
    values = rows.to_struct_array()
    for name in path:
        values = pc.struct_field(values, [field.name.lower() for field in values.type].index(name))
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    values = values.dictionary_decode() if types.is_dictionary(values.type) else values
    kind = values.type
    if types.is_timestamp(kind):
        return values.cast(pa.timestamp("us", kind.tz), safe=False).view(pa.int64())
    if types.is_temporal(kind):
        return values.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    return values.cast(pa.binary()) if "string" in str(kind) or "binary" in str(kind) else values


def _has_order(kind: pa.DataType) -> bool:
    return (is_orderable(kind) or kind == instants.INT96) and not types.is_float16(kind)


def _span_of(values: pa.Array) -> Span:
    has_nan = types.is_floating(values.type) and bool(pc.any(pc.is_nan(values)).as_py())
    low, high = (end.as_py() for end in pc.min_max(values).values())
    return Span(low, high, values.null_count, has_nan) if low == low else Span(None, None, values.null_count, has_nan)


def _joined(spans: Sequence[Span]) -> Span:
    filled = [span for span in spans if span.low is not None]
    low, high = min((span.low for span in filled), default=None), max((span.high for span in filled), default=None)
    return Span(low, high, sum(span.nulls for span in spans), any(span.has_nan for span in spans))
