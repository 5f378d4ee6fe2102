"""Reads every footer of an input, and sorts the files into the few variants that there are."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from partitioners.errors import DAMAGE
from partitioners.formats.columnar import arrow_entry, pandas_entry
from partitioners.formats.columnar import parquet_schema as schemas
from partitioners.formats.columnar.pandas_entry import IndexRange
from partitioners.formats.columnar.parquet_footer import ARROW_SCHEMA, Footer, Head, check_chunks, footer_in, read_tail
from partitioners.formats.columnar.table import survey
from partitioners.formats.table_schema import leaf_count, reporting_damage
from partitioners.order.instants import INT96
from partitioners.storage.listing import InputFile


class Layout(NamedTuple):
    """All that decides a file's columns."""

    head: Head
    declared: bytes | None  # Arrow's own record of them
    binary_as_string: bool
    blank: tuple[int, ...]  # columns with only nulls, whose type says nothing

    @property
    def schema(self) -> pa.Schema:
        return _schema(self)

    @property
    def leaves(self) -> list[range]:
        """Those of each column."""
        return _leaves(self.head)


@dataclass(frozen=True)
class Variant:
    """Files whose footers differ only in their rows."""

    layout: Layout
    entries: tuple[tuple[bytes, bytes], ...]
    codecs: tuple[str, ...]  # of each leaf
    filtered: frozenset[int]  # the leaves with Bloom filters
    is_from_java: bool
    files: list[InputFile] = field(default_factory=list, compare=False)

    @property
    def nbytes(self) -> int:
        return sum(file.size for file in self.files)


class Surveyed(NamedTuple):
    file: InputFile
    rows: int
    groups: int
    variant: Variant
    labels: IndexRange | None


def layout_of(footer: Footer, declared: bytes | None, binary_as_string: bool, doubted: Collection[str]) -> Layout:
    """`doubted` names, in lower case, the columns to take as untyped if they have only nulls."""
    layout = Layout(footer.head, declared, binary_as_string, ())
    if not doubted:
        return layout
    groups = [footer.metadata.row_group(number) for number in range(footer.metadata.num_row_groups)]
    blank = []
    for place, (column, leaves) in enumerate(zip(layout.schema, layout.leaves, strict=True)):
        if column.name.lower() in doubted and not column.type.num_fields and column.type != INT96:
            counts = ((group.column(leaves[0]).statistics, group.num_rows) for group in groups if group.num_rows)
            blank += [place] * all(found is not None and found.null_count == rows for found, rows in counts)
    return layout._replace(blank=tuple(blank))


def survey_footers(files: Sequence[InputFile], binary_as_string: bool, doubted: Collection[str]) -> list[Surveyed]:
    """Files with no rows have no say in the table, as their writers often had to guess its types."""

    def look(file: InputFile, tail: bytearray) -> Surveyed:
        footer = footer_in(tail, file)
        with reporting_damage(f"The footer of {file}", DAMAGE):
            metadata, entries = footer.metadata, footer.entries()
            groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
            _check_shape(metadata, groups, footer.head)
            check_chunks(footer, file)
            layout = layout_of(footer, entries.get(ARROW_SCHEMA), binary_as_string, doubted)
            layout.schema  # noqa: B018
            groups = [group for group in groups if group.num_rows]
            leaves = range(metadata.num_columns)
            some = [[group.column(leaf) for leaf in leaves] for group in groups[:1] + groups[1:][-1:]]
            filtered = frozenset(leaf for chunks in some for leaf in leaves if chunks[leaf].bloom_filter_offset)
            codecs = tuple(chunk.compression for chunks in some[:1] for chunk in chunks)
            index = pandas_entry.take_range(entries)
            # Hive and Spark read the INT96 of other writers in another way.
            is_from_java = (metadata.created_by or "").startswith("parquet-mr")
            variant = Variant(layout, tuple(sorted(entries.items())), codecs, filtered, is_from_java)
            return Surveyed(file, sum(group.num_rows for group in groups), len(groups), variant, index)

    variants: dict[Variant, Variant] = {}
    # Threads only fetch. If they parsed too, their turns at the interpreter would take longer than the work.
    seen = starmap(look, survey(files, lambda file: (file, read_tail(file))))
    found = [each._replace(variant=variants.setdefault(each.variant, each.variant)) for each in seen]
    found = [each for each in found if each.rows] or found
    for each in found:
        each.variant.files.append(each.file)
    return found


def footer_indices(found: Sequence[Surveyed], names: Sequence[str]) -> list[pandas_entry.IndexColumn]:
    """The columns that pandas keeps only in the footers."""
    variants = {id(each.variant): each.variant for each in found}.values()
    described = {value for variant in variants for name, value in variant.entries if name == pandas_entry.PANDAS}
    return pandas_entry.index_columns([(each.file, each.rows, each.labels) for each in found], list(described), names)


def _check_shape(metadata: pq.FileMetaData, groups: Sequence[pq.RowGroupMetaData], head: Head) -> None:
    if any(group.num_columns != metadata.num_columns or group.num_rows < 0 for group in groups):
        raise ValueError("a row group does not fit the schema")
    if sum(map(len, _leaves(head))) != metadata.num_columns:
        raise ValueError("a group of the schema has no fields")
    # Early writers in Rust left the total at 0.
    if metadata.num_rows not in (0, rows := sum(group.num_rows for group in groups)):
        raise ValueError(f"it counts {metadata.num_rows:,} rows, and its row groups {rows:,}")


@lru_cache(maxsize=256)
def _schema(layout: Layout) -> pa.Schema:
    stored = schemas.describe(layout.head.elements, layout.binary_as_string)
    fields = enumerate(arrow_entry.with_meanings(stored, layout.declared))
    return pa.schema([pa.field(field.name, pa.null()) if place in layout.blank else field for place, field in fields])


@lru_cache(maxsize=256)
def _leaves(head: Head) -> list[range]:
    kinds = schemas.open_schema(schemas.readable(head.elements)).schema_arrow.types
    return [range(*ends) for ends in pairwise([0, *accumulate(map(leaf_count, kinds))])]
