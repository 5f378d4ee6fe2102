"""Plans Parquet or ORC files for rows that come from Spark, or from files of another format."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from itertools import accumulate

import pyarrow as pa

from partitioners.errors import DataError
from partitioners.formats.columnar.conforming import plain_schema
from partitioners.formats.columnar.parquet_heritage import CALENDAR_MARKS, has_int96, inherit
from partitioners.formats.columnar.parquet_schema import has_legacy_decimals
from partitioners.formats.columnar.parquet_survey import Surveyed, survey_footers
from partitioners.formats.columnar.parquet_writer import Heritage, ParquetOutput
from partitioners.formats.columnar.spark_entry import SPARK_SCHEMA, SPARK_VERSION
from partitioners.formats.columnar.table_output import Order, TableOutput
from partitioners.formats.columnar.widening import FORM, LABEL, SIGNED_FOR, bare, match_names, merge_schemas
from partitioners.formats.site import Site
from partitioners.formats.table_schema import (
    inner_fields,
    leaf_count,
    leaf_names,
    listed,
    retyped,
    with_inner_fields,
)
from partitioners.order.instants import INT96
from partitioners.storage.listing import InputFile

_SPARK_CODECS = {"uncompressed": "none", "zlib": "gzip", "lz4_raw": "lz4", "lzo": "snappy"}


def plan_output(
    kind: str,
    first: pa.RecordBatch,
    order: Order,
    compression: str | None,
    site: Site,
    spark_json: str | None = None,
    like: Sequence[InputFile] = (),
) -> TableOutput:
    """`first` has some rows, or none, in the schema of all. `spark_json` is Spark's record of that schema.

    `like` are the files that Spark read the rows from. If they are of this kind, the output takes over their codec,
    physical types, Bloom filters and footer entries. A field's `PARQUET:field_id` is kept.
    """
    codec = site.settings.get(f"spark.sql.{kind}.compression.codec", "snappy").lower()
    plan = _orc_output if kind == "orc" else _parquet_output
    examples = [file for file in like if file.size]
    return plan(first, order, compression, _SPARK_CODECS.get(codec, codec), site, spark_json, examples)


def spark_options(kind: str, like: Sequence[InputFile], site: Site) -> tuple[dict[str, str], list[str]]:
    """What has Spark's own writer store rows as these files do, so far as it can, and a note on what it cannot.

    Names that start with `spark.` are settings of the session.
    """
    options, entries = dict[str, str](), set[bytes]()
    with suppress(DataError):
        if kind == "orc" and like:
            from partitioners.formats.columnar.orc import OrcSurvey
            from partitioners.formats.columnar.orc_writer import CODECS

            found = OrcSurvey(like)
            table = merge_schemas(found.schemas, False)
            own, _ = found.inherit(table, None)
            options, entries = {"compression": CODECS.get(own.codec, own.codec)}, set(own.entries)
            if filtered := list(filter(str.isidentifier, _top_names(table, own.filtered))):
                options["orc.bloom.filter.columns"] = ",".join(filtered)
        elif kind == "parquet" and like:
            footers, table = _surveyed(like)
            heritage, _ = inherit(table, footers, footers[0].variant, [], None, site)
            codec, entries = heritage.codecs[0], set(heritage.entries)
            options = {"compression": "lz4_raw" if codec == "lz4" else codec}
            options |= {f"parquet.bloom.filter.enabled#{name}": "true" for name in _top_names(table, heritage.filtered)}
            if has_int96(table):
                options["spark.sql.parquet.outputTimestampType"] = "INT96"
            if has_legacy_decimals(table):
                options["spark.sql.parquet.writeLegacyFormat"] = "true"
    dropped = {name for name in entries if not name.startswith(b"org.apache.spark.")}
    return options, [f"Spark's writer drops these footer entries: {listed(dropped)}."] * bool(dropped)


def _top_names(table: pa.Schema, leaves: Collection[int]) -> list[str]:
    firsts = accumulate(map(leaf_count, table.types), initial=0)
    return [own.name for own, leaf in zip(table, firsts, strict=False) if leaf in leaves and not own.type.num_fields]


def _surveyed(files: Sequence[InputFile]) -> tuple[list[Surveyed], pa.Schema]:
    found = survey_footers(files, False, ())
    layouts = {each.variant.layout: each.file for each in found}
    return found, merge_schemas([(file, layout.schema) for layout, file in layouts.items()], False)


def _parquet_output(
    first: pa.RecordBatch,
    order: Order,
    compression: str | None,
    usual_codec: str,
    site: Site,
    spark_json: str | None,
    like: Sequence[InputFile],
) -> TableOutput:
    asked = site.settings.get("spark.sql.parquet.outputTimestampType", "").upper()

    def time_type(leaf: pa.Field) -> pa.DataType:
        kind = leaf.type.value_type if pa.types.is_dictionary(leaf.type) else leaf.type
        # Spark reads nanoseconds only as INT96.
        is_int96 = pa.types.is_timestamp(kind) and kind.tz and (asked == "INT96" or kind.unit == "ns")
        return INT96 if is_int96 else kind

    table = pa.schema([retyped(field, time_type) for field in first.schema])
    heritage, notes = Heritage([compression or usual_codec] * sum(map(leaf_count, table.types))), list[str]()
    with suppress(DataError):  # files that only Spark reads, or of another format, leave the defaults
        if like:
            found, stored = _surveyed(like)
            table = pa.schema(_stored_like(list(table), list(stored)))
            if set(leaf_names(pa.struct(stored))) <= set(leaf_names(pa.struct(table))):
                heritage, notes = inherit(table, found, found[0].variant, [], compression, site)
            else:
                codecs = [compression or inherit(stored, found, found[0].variant, [], None, site)[0].codecs[0]]
                heritage = Heritage(codecs * len(heritage.codecs), is_from_java=found[0].variant.is_from_java)
    entries = {name: value for name, value in heritage.entries.items() if name not in (*CALENDAR_MARKS, SPARK_SCHEMA)}
    if spark_json:
        entries |= {SPARK_SCHEMA: spark_json.encode(), SPARK_VERSION: version("pyspark").encode()}
    # Spark has already moved the INT96 of other writers to its own zone.
    is_moved = site.is_on("spark.sql.parquet.int96TimestampConversion")
    heritage = replace(heritage, entries=entries, is_from_java=heritage.is_from_java or is_moved)
    output = ParquetOutput(table, first, order, heritage, site)
    output.notes = notes
    return output


def _orc_output(
    first: pa.RecordBatch,
    order: Order,
    compression: str | None,
    usual_codec: str,
    site: Site,
    spark_json: str | None,
    like: Sequence[InputFile],
) -> TableOutput:
    from partitioners.formats.columnar.orc import OrcSurvey
    from partitioners.formats.columnar.orc_schema import with_spark_types
    from partitioners.formats.columnar.orc_writer import OrcHeritage, OrcOutput

    table, heritage = pa.schema(list(map(bare, first.schema))), OrcHeritage(compression or usual_codec)
    notes: list[str] = []
    if spark_json:
        table = pa.schema(with_spark_types(pa.field("", pa.struct(table)), json.loads(spark_json)).type)
    with suppress(DataError):
        if like:
            found = OrcSurvey(like)
            table = pa.schema(_stored_like(list(table), list(merge_schemas(found.schemas, False))))
            heritage, notes = found.inherit(table, compression)
    output = OrcOutput(table, replace(heritage, calendar=None), site)
    output.notes = notes
    return output


def _stored_like(fields: list[pa.Field], examples: list[pa.Field]) -> list[pa.Field]:
    """Each scalar is stored as the example of its name is, where that has the same type to Spark."""
    places = match_names([field.name for field in fields], [example.name for example in examples])
    return [field if n is None else _like(field, examples[n]) for field, n in zip(fields, places, strict=True)]


def _like(field: pa.Field, example: pa.Field) -> pa.Field:
    kind, inner = field.type, (inner_fields(field.type), inner_fields(example.type))
    if kind.num_fields and kind.id == example.type.id:
        return field.with_type(
            with_inner_fields(
                kind, _stored_like(*inner) if pa.types.is_struct(kind) else list(map(_like, *inner, strict=True))
            )
        )
    if kind.num_fields or _to_spark(field) != _to_spark(example):
        return field
    kept = (
        {name: value for name, value in example.metadata.items() if name in (FORM, LABEL)} if example.metadata else {}
    )
    return pa.field(field.name, example.type, field.nullable, (field.metadata or {}) | kept or None)


def _to_spark(field: pa.Field) -> pa.DataType:
    """The type that Spark hands over for a stored scalar."""
    kind = plain_schema(pa.schema([field])).types[0]
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC") if kind.unit != "ns" else kind
    if pa.types.is_duration(kind):
        return pa.int64()
    return pa.binary() if pa.types.is_fixed_size_binary(kind) else SIGNED_FOR.get(kind, kind)
