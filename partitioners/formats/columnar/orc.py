"""ORC tables. A piece counts in stripes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from partitioners.errors import DAMAGE, DataError
from partitioners.formats.base import Piece
from partitioners.formats.columnar import orc_schema
from partitioners.formats.columnar.calendars import check_modern
from partitioners.formats.columnar.conforming import conform
from partitioners.formats.columnar.orc_file import OrcFile, open_orc
from partitioners.formats.columnar.orc_tail import CALENDAR
from partitioners.formats.columnar.orc_writer import OrcHeritage, OrcOutput
from partitioners.formats.columnar.protobuf import first
from partitioners.formats.columnar.spark_entry import SPARK_VERSION
from partitioners.formats.columnar.table import WHOLE_FILE, Selection, TableFormat, survey
from partitioners.formats.columnar.table_output import shared_entries
from partitioners.formats.columnar.widening import merge_schemas
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import column_at, leaf_fields, leaf_names, leaf_values, reporting_damage
from partitioners.order.instants import EXACT_KEY
from partitioners.order.key_spec import Key
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

_SMALL_FILE_NBYTES = MIB  # not worth opening again on the driver
_OF_ONE_FILE = (b"hive.acid.", b"hoodie_", b"org.apache.hudi.")  # the starts of the names of such entries
_JULIAN = 1  # which is also the calendar of a file that names none


class _Variant(NamedTuple):
    """Files whose footers differ only in their rows."""

    types: tuple[bytes, ...]
    entries: tuple[tuple[bytes, bytes], ...]
    codec: str
    filtered: frozenset[int]
    calendar: int


class OrcSurvey:
    """What all the footers of an input say. Files with no rows have no say, and Hive gives those no columns."""

    def __init__(self, files: Sequence[InputFile]) -> None:
        self._schemas: dict[tuple[bytes, ...], pa.Schema] = {}
        known: dict[_Variant, _Variant] = {}
        found = [(file, rows, known.setdefault(own, own)) for file, rows, own in survey(files, self._look)]
        found = [each for each in found if each[1]] or found
        self.model = max((file for file, _, _ in found), key=lambda file: file.size)
        self._sizes = Counter[_Variant]()
        examples: dict[tuple[bytes, ...], InputFile] = {}
        for file, _, variant in found:
            self._sizes[variant] += file.size
            examples.setdefault(variant.types, file)
        self.schemas = [(file, self._schemas[types]) for types, file in examples.items()]

    def inherit(self, table: pa.Schema, compression: str | None) -> tuple[OrcHeritage, list[str]]:
        """With notes."""
        main, codecs, filtered = self._sizes.most_common(1)[0][0], Counter[str](), set()
        for variant, nbytes in self._sizes.items():
            codecs[variant.codec] += nbytes
            schema = self._schemas[variant.types]
            ids = (number for number, own in enumerate(orc_schema.in_order(schema), 1) if not own.type.num_fields)
            named = zip(ids, leaf_names(pa.struct(schema)), strict=False) if variant.filtered else ()
            filtered |= {name for number, name in named if number in variant.filtered}
        codec = compression or codecs.most_common(1)[0][0].replace("lzo", "snappy")
        worked_out = {SPARK_VERSION: dict(main.entries).get(SPARK_VERSION)}
        entries, notes = shared_entries([variant.entries for variant in self._sizes], worked_out, _OF_ONE_FILE)
        if not compression and set(codecs) != {codec}:
            notes.append(f"The input has the codecs {', '.join(sorted(codecs))}. The output has {codec}.")
        leaves = {leaf for leaf, name in enumerate(leaf_names(pa.struct(table))) if name in filtered}
        return OrcHeritage(codec, entries, leaves, main.calendar), notes

    def _look(self, file: InputFile) -> tuple[InputFile, int, _Variant]:
        with open_orc(file) as opened, reporting_damage(file, DAMAGE):
            self._schemas.setdefault(opened.types, opened.schema)
            entries = tuple(sorted(opened.entries().items()))
            variant = _Variant(opened.types, entries, opened.tail.codec, opened.filtered(), _calendar(opened))
            return file, opened.reader.nrows, variant


class OrcFormat(TableFormat):
    """With no `compression`, the output has the input's."""

    suffix = OrcOutput.suffix
    write_nbytes = OrcOutput.write_nbytes

    def __init__(self, files: Sequence[InputFile], keys: Sequence[Key], compression: str | None, site: Site) -> None:
        found = OrcSurvey(files)
        stored = merge_schemas(found.schemas, site.is_on("spark.sql.caseSensitive"))
        super().__init__(files, keys, found.model, stored, site)
        for key, path in zip(keys, self.key_paths, strict=True):
            field = pa.field("", pa.struct(self._described))
            for place in path:
                field = field.type.field(place)
            if any(b"collat" in value.lower() for pair in (field.metadata or {}).items() for value in pair):
                raise NeedsSpark(f"the key {key.column} has a collation")
        self._note_widening([schema for _, schema in found.schemas])
        heritage, notes = found.inherit(self._described, compression)
        self._notes += notes
        self._calendar, self._selections = heritage.calendar, dict[tuple[Any, ...], Selection]()
        self._output = output = OrcOutput(self._described, heritage, site)
        output.as_stored(self._probe())  # to learn of what only Spark can write before any work is lost
        with open_orc(found.model) as opened:
            self._expansion = self._estimate(opened) / found.model.size

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_selections": {}}

    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        if file.size <= _SMALL_FILE_NBYTES:
            return [Piece(file, 0, WHOLE_FILE, round(file.size * self._expansion), 0)] if file.size else []
        with open_orc(file) as opened:
            stripes, held = len(opened.stripe_rows), self._estimate(opened)
        step = max(1, nbytes * stripes // held)
        spans = ((start, min(stripes, start + step)) for start in range(0, stripes, step))
        return [Piece(file, a, b, held * (b - a) // stripes, file.size * a // stripes) for a, b in spans]

    def _estimate(self, opened: OrcFile) -> int:
        return max(opened.reader.nrows * self._row_nbytes, opened.nbytes)

    def _key_type(self, kind: pa.DataType) -> pa.DataType:
        return EXACT_KEY if kind == orc_schema.EXACT_TIME else kind

    def _has_large_rows(self, piece: Piece) -> bool:
        with open_orc(piece.file) as opened:
            return opened.nbytes > 1.3 * self._row_nbytes * opened.reader.nrows + 64 * 1024

    def _read(
        self, piece: Piece, columns: Sequence[int], nbytes: int, most_rows: int | None = None
    ) -> Iterator[tuple[pa.RecordBatch, float, float]]:
        file = piece.file
        with open_orc(file) as opened:
            stripes = range(piece.start, len(opened.stripe_rows) if piece.end == WHOLE_FILE else piece.end)
            total, done = sum(opened.stripe_rows[stripes.start : stripes.stop]), 0
            if not total:
                return
            if (known_as := (opened.types, tuple(columns))) not in self._selections:
                self._selections[known_as] = self._select(opened.schema, columns)
            selection = self._selections[known_as]
            present = [opened.schema.field(place) for place in selection.present]
            unscaled = [n for n, own in enumerate(present) if any(map(_is_unscaled, leaf_fields([own])))]
            is_foreign = self._is_for_other_format or _calendar(opened) != self._calendar
            paths = [(columns.index(path[0]), *path[1:]) for path in self.key_paths]

            def completed(rows: pa.RecordBatch) -> tuple[pa.RecordBatch, float, float]:
                nonlocal done
                start, done = done, done + len(rows)
                for place in unscaled:
                    rows = rows.set_column(place, selection.own[place], _rescaled(rows, place, selection, file))
                rows = self._completed(rows, selection, file)
                # Hashes and range maps take a key for what Spark reads.
                checked = rows.columns if is_foreign else (column_at(rows, path) for path in paths)
                check_modern((v for each in checked for v in leaf_values(each) if pa.types.is_date(v.type)), file)
                return rows, start / total, min(1, done / total)

            yield from map(
                completed, opened.read(stripes, selection.present, nbytes, self._site.worker_nbytes, most_rows)
            )
            if done != total:
                raise OSError(f"it has {done:,} rows where its footer says {total:,}")


def _calendar(opened: OrcFile) -> int:
    return first(opened.tail.footer, CALENDAR) or _JULIAN


def _is_unscaled(leaf: pa.Field) -> bool:
    return orc_schema.UNSCALED in (leaf.metadata or {})


def _rescaled(rows: pa.RecordBatch, place: int, selection: Selection, file: InputFile) -> pa.Array:
    try:
        return conform(rows.column(place), selection.own[place].type)
    except pa.ArrowInvalid:
        raise DataError(
            f"The column {selection.own[place].name} of {file} has decimals of Hive 0.11 with over 20 digits "
            "before the point or 10 after it, which a copy would change. Have Hive rewrite it with a stated scale."
        ) from None
