"""Works out the output's footer from those of all the inputs, and says what it leaves out."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from partitioners.errors import DAMAGE
from partitioners.formats.columnar.arrow_entry import Categories, declared_fields, merge_declared
from partitioners.formats.columnar.geo_entry import GEO, measured_columns, merge_geo
from partitioners.formats.columnar.pandas_entry import PANDAS, IndexColumn, merge_pandas
from partitioners.formats.columnar.parquet_footer import ARROW_SCHEMA, read_footer
from partitioners.formats.columnar.parquet_reader import open_rows
from partitioners.formats.columnar.parquet_survey import Surveyed, Variant
from partitioners.formats.columnar.parquet_writer import SORT_ORDER, Heritage
from partitioners.formats.columnar.spark_entry import SPARK_SCHEMA, SPARK_VERSION, merge_spark_schemas
from partitioners.formats.columnar.table import survey
from partitioners.formats.columnar.table_output import shared_entries
from partitioners.formats.columnar.widening import bare, match_names
from partitioners.formats.site import Site
from partitioners.formats.table_schema import leaf_fields, leaf_names, listed, reporting_damage
from partitioners.order import arrow_buffers as buffers
from partitioners.order.instants import INT96
from partitioners.storage.listing import InputFile

_LEGACY_DATES, _LEGACY_INT96 = b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96"
_LEGACY_ZONE = b"org.apache.spark.timeZone"
CALENDAR_MARKS = (SPARK_VERSION, _LEGACY_DATES, _LEGACY_INT96, _LEGACY_ZONE)
# The starts of the names of entries that describe the columns, and of those that describe one file's rows.
_OF_THE_COLUMNS = (b"parquet.avro.schema", b"avro.schema", b"iceberg.schema", b"parquet.proto.", b"thrift.")
_OF_ONE_FILE = (b"hoodie_", b"org.apache.hudi.", b"content_defined_chunking")
WRITABLE_CODECS = {"UNCOMPRESSED": "none", "SNAPPY": "snappy", "GZIP": "gzip", "ZSTD": "zstd", "BROTLI": "brotli"}
WRITABLE_CODECS |= {"LZ4": "lz4", "LZ4_RAW": "lz4"}
_MOST_GROUPS_FOR_CATEGORIES = 20_000  # of an unordered column, as the driver reads a page of each


def calendar_of(entries: dict[bytes, bytes], site: Site) -> tuple[bool, bool, bytes | None] | None:
    """Whether Spark takes dates, and INT96, to be in the legacy calendar, and of which zone. None if neither."""
    if (version := entries.get(SPARK_VERSION)) is None:
        names = (f"spark.sql.parquet.{kind}RebaseModeInRead" for kind in ("datetime", "int96"))
        dates, int96 = (site.settings.get(name, "").upper() == "LEGACY" for name in names)
    else:  # Spark compares versions as text too
        dates, int96 = version < b"3.0.0" or _LEGACY_DATES in entries, version < b"3.1.0" or _LEGACY_INT96 in entries
    return (dates, int96, entries.get(_LEGACY_ZONE)) if dates or int96 else None


def has_int96(schema: pa.Schema) -> bool:
    return any(leaf.type == INT96 for leaf in leaf_fields(schema))


def inherit(
    table: pa.Schema,
    found: Sequence[Surveyed],
    main: Variant,
    indices: Sequence[IndexColumn],
    compression: str | None,
    site: Site,
) -> tuple[Heritage, list[str]]:
    """With notes. Where the files differ in what only one can settle, such as the calendar, `main` does."""
    variants = list({id(each.variant): each.variant for each in found}.values())
    layouts = list(dict.fromkeys(variant.layout for variant in variants))
    notes: list[str] = []

    def with_entry(name: bytes) -> list[tuple[pa.Schema, bytes]]:
        pairs = ((variant.layout, value) for variant in variants for own, value in variant.entries if own == name)
        return [(layout.schema, value) for layout, value in dict.fromkeys(pairs)]

    categories = _read_categories(table, found, site)
    declared = merge_declared(table, [(layout.schema, layout.declared) for layout in layouts], categories)
    notes += _category_notes(declared, variants, categories)
    worked_out: dict[bytes, bytes | None] = {name: dict(main.entries).get(name) for name in CALENDAR_MARKS}
    worked_out |= {ARROW_SCHEMA: None, SORT_ORDER: None}
    if (described := with_entry(SPARK_SCHEMA)) and (entry := merge_spark_schemas(table, described)):
        worked_out[SPARK_SCHEMA] = entry
    if described := with_entry(PANDAS):
        worked_out[PANDAS], more = merge_pandas(table, declared, described, indices)
        notes += more
    geo = _geo(variants, notes)
    if geo:
        worked_out[GEO] = None
    plain = pa.schema(list(map(bare, table)))
    is_unchanged = all(pa.schema(list(map(bare, layout.schema))) == plain for layout in layouts)
    outdated = _OF_ONE_FILE if is_unchanged else _OF_ONE_FILE + _OF_THE_COLUMNS
    entries, more = shared_entries([variant.entries for variant in variants], worked_out, outdated)
    notes += more
    timed = [variant for variant in variants if has_int96(variant.layout.schema)]
    is_from_java = bool(timed) and max(timed, key=lambda variant: variant.nbytes).is_from_java
    if any(variant.is_from_java != is_from_java for variant in timed):
        notes.append(
            "Only some files are from Java's Parquet writer, whose INT96 timestamps Hive reads in its own time zone. "
            f"Hive will read {'all' if is_from_java else 'none'} of the output's so."
        )
    codecs, filtered = _by_leaf(table, variants, compression, notes)
    heritage = Heritage(
        codecs,
        entries,
        filtered,
        declared if any(layout.declared for layout in layouts) else None,
        {column: known.values for column, known in categories.items() if known and len(known.values)},
        geo,
        main.layout.head.elements[0],
        is_from_java,
    )
    return heritage, notes


def _geo(variants: Sequence[Variant], notes: list[str]) -> dict[str, Any] | None:
    files = {value: variant.files[0] for variant in variants for name, value in variant.entries if name == GEO}
    with suppress(*DAMAGE):
        geo = merge_geo([(file, value) for value, file in files.items()])
        if lost := {name for name, column in geo["columns"].items() if "bbox" in column} - {*measured_columns(geo)}:
            notes.append(f"The footer entry geo loses the bbox of {listed(lost)}.")
        return geo
    return None


def _by_leaf(
    table: pa.Schema, variants: Sequence[Variant], compression: str | None, notes: list[str]
) -> tuple[list[str], set[int]]:
    """The codec of each leaf, which is that of most bytes, and the leaves that have a Bloom filter in any file."""
    weights: dict[tuple[str, ...], Counter[str]] = {}
    overall, filtered = Counter[str](), set()
    sizes = Counter[tuple[Any, ...]]()
    for variant in variants:
        sizes[variant.layout._replace(blank=()), variant.codecs, variant.filtered] += variant.nbytes
    for (layout, codecs, own_filtered), nbytes in sizes.items():
        names = leaf_names(pa.struct(layout.schema))
        filtered |= {names[leaf] for leaf in own_filtered}
        for name, codec in zip(names, codecs, strict=False):
            weights.setdefault(name, Counter())[codec] += nbytes
            overall[codec] += nbytes
    names = leaf_names(pa.struct(table))
    usual = [(weights.get(name) or overall or Counter(["SNAPPY"])).most_common(1)[0][0] for name in names]
    # What Arrow has no name for, and reads, is Hadoop's old framing of LZ4.
    chosen = [compression or WRITABLE_CODECS.get(codec, "lz4") for codec in usual]
    if not compression and any(len(counts) > 1 for counts in weights.values()):
        notes.append(f"The files differ in their codecs. The output has {listed(set(chosen))}.")
    elif not compression and set(usual) - WRITABLE_CODECS.keys():
        notes.append("The output has the codec LZ4_RAW, which has replaced Hadoop's LZ4.")
    return chosen, {leaf for leaf, name in enumerate(names) if name in filtered}


def _categorical(table: pa.Schema, variant: Variant) -> dict[int, tuple[int, bool] | None]:
    """For the columns that it has typed: the leaf of each that is categorical, and whether that is ordered."""
    layout = variant.layout
    fields, result = declared_fields(layout.schema, layout.declared), {}
    for column, place in enumerate(match_names(table.names, layout.schema.names)):
        if place is not None and not pa.types.is_null(stored := layout.schema.field(place).type):
            is_coded = pa.types.is_dictionary(kind := fields[place].type) and buffers.is_bytes(stored)
            result[column] = (layout.leaves[place][0], kind.ordered) if is_coded else None
    return result


def _read_categories(table: pa.Schema, found: Sequence[Surveyed], site: Site) -> dict[int, Categories | None]:
    """For each column that is categorical in all files. None where they are too many to know."""
    by_layout = {each.variant.layout: each.variant for each in found}
    coded = {layout: _categorical(table, variant) for layout, variant in by_layout.items()}
    pairs = [pair for own in coded.values() for pair in own.items()]
    columns = {column for column, _ in pairs} - {column for column, leaf in pairs if leaf is None}
    known: dict[int, Categories | None] = {c: Categories(pa.nulls(0, table.field(c).type)) for c in columns}
    if sum(each.groups for each in found) > _MOST_GROUPS_FOR_CATEGORIES:
        known |= {column: None for column, leaf in pairs if column in columns and leaf and not leaf[1]}
    if not any(known.values()):
        return known
    layouts = {each.file: each.variant.layout for each in found}

    def look(file: InputFile) -> dict[int, Categories | None]:
        footer, own = read_footer(file), dict[int, Categories | None]()
        with open_rows(file, footer, site.worker_nbytes) as reader, reporting_damage(file):
            for column, leaf in coded[layouts[file]].items():
                if leaf and known.get(column):
                    kind = table.field(column).type
                    own[column] = Categories(pa.nulls(0, kind))
                    for group in range(footer.metadata.num_row_groups):
                        if (so_far := own[column]) and footer.metadata.row_group(group).num_rows:
                            values = reader.categories(group, leaf[0])
                            own[column] = None if values is None else so_far.joined(Categories(values.view(kind)))
        return own

    for own in survey(list(layouts), look):
        for column, more in own.items():
            so_far = known[column]
            known[column] = so_far.joined(more) if so_far and more else None
    return known


def _category_notes(
    declared: pa.Schema, variants: Sequence[Variant], categories: dict[int, Categories | None]
) -> list[str]:
    layouts = {variant.layout: variant for variant in variants}.values()
    pairs = (pair for variant in layouts for pair in _categorical(declared, variant).items())
    ordered = {column for column, leaf in pairs if leaf and leaf[1]}
    lost = {declared.field(c).name for c in ordered if not getattr(declared.field(c).type, "ordered", False)}
    unknown = {declared.field(column).name for column, known in categories.items() if known is None}
    notes = [f"The categories of {listed(lost)} have no one order in all files, so they are now unordered."] * bool(
        lost
    )
    return notes + [f"The categories of {listed(unknown)} are now those that each file's rows use."] * bool(unknown)
