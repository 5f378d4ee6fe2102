"""What Parquet and ORC share: typed columns that can be read apart, and more columns from partition folders."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import starmap
from typing import BinaryIO, NamedTuple, Self

import numpy as np
import pyarrow as pa

from partitioners.errors import DataError, UsageError
from partitioners.formats.arrow_rows import ColumnKeyedFormat, fixed_size, value_sizes
from partitioners.formats.base import Batch, Piece, Sample, draw_sample, sampled_keys
from partitioners.formats.columnar.conforming import conform, nulls
from partitioners.formats.columnar.table_output import TableOutput
from partitioners.formats.columnar.widening import bare, logical_name, match_names, type_name
from partitioners.formats.partition_folders import folder_fields, folder_values, typed_value
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import column_at, find_key, leaf_count, listed
from partitioners.order import arrow_buffers as buffers
from partitioners.order import instants
from partitioners.order.coded_keys import decoded
from partitioners.order.key_codec import KeyCodec, as_keys, is_orderable
from partitioners.order.key_spec import Key
from partitioners.order.keys import Keys
from partitioners.order.sampling import spread_indices
from partitioners.storage.listing import InputFile
from partitioners.storage.local import LocalStorage
from partitioners.storage.remote import read_each
from partitioners.units import MIB

PROBED_ROWS = 1024
WHOLE_FILE = -1  # as the end of a piece
_BLOCK_NBYTES_PER_COLUMN = 8 * 1024


class Selection(NamedTuple):
    """Some of the table's columns, and where files of one schema have them."""

    columns: Sequence[int]  # by their places in the table
    schema: pa.Schema
    present: list[int]  # the files' columns to read, in order
    sources: list[int | None]  # for each chosen column, its place among those
    own: list[pa.Field]  # what each of those means
    coded: dict[int, int]  # those of them that become dictionaries, each with its place in the table


class TableFormat(ColumnKeyedFormat):
    """The columns that hold those of all files, and then those of the partition folders.

    Making one reads every footer and the start of the largest file. It raises `NeedsSpark`, also later from a task,
    where the files follow one of Spark's rarer rules.
    """

    samples_whole_pieces = True
    _output: TableOutput

    def __init__(
        self, files: Sequence[InputFile], keys: Sequence[Key], model: InputFile, stored: pa.Schema, site: Site
    ) -> None:
        """`stored` has the metadata that `widening` defines."""
        self._model, self._site, self._notes = model, site, list[str]()
        self._stored_count, self._is_for_other_format = len(stored), False
        folders = folder_fields(files, site)
        places = match_names([field.name for field in folders], stored.names)
        added = [field for field, place in zip(folders, places, strict=True) if place is None]
        self._described = pa.schema([*stored, *added])
        self._schema = pa.schema(list(map(bare, self._described)))
        # Some writers keep a partition column in the files too.
        after = iter(range(len(stored), len(self._schema)))
        self._folder_columns = [next(after) if place is None else place for place in places]
        found = [find_key(self._schema, key, model) for key in keys]
        self.key_paths = [path for path, _ in found]
        self._codec = KeyCodec(tuple(keys), tuple(self._key_type(kind) for _, kind in found))
        for key, (_, kind) in zip(keys, found, strict=True):
            _check_key(key, kind)
        self.block_nbytes = max(MIB // 2, _BLOCK_NBYTES_PER_COLUMN * sum(map(leaf_count, self._schema.types)))
        self._row_nbytes = 64 * 1024  # cautious, until the first rows are seen

    def read(self, piece: Piece, nbytes: int) -> Iterator[Batch[pa.RecordBatch]]:
        return starmap(lambda rows, _, after: Batch(rows, after), self._read(piece, range(len(self._schema)), nbytes))

    def sample(self, piece: Piece, count: int, runs: int, random: np.random.Generator) -> Iterator[Sample]:
        """Reads the keys' columns and, where rows differ much in size, the columns that make them differ."""
        is_uneven = self._is_uneven or self._has_large_rows(piece)
        columns = sorted({*(path[0] for path in self.key_paths), *(self.varying if is_uneven else ())})
        paths = [(columns.index(path[0]), *path[1:]) for path in self.key_paths]

        def keys_of(rows: pa.RecordBatch) -> Keys:
            return as_keys(self._codec.encode(decoded(self._keys_at(rows, paths))))

        for rows, before, after in self._read(piece, columns, 8 * MIB):
            wanted = max(1, round(count * (after - before)))
            if is_uneven:
                sizes = sum(value_sizes(column) for column in rows.columns if fixed_size(column.type) is None)
                sizes = np.full(len(rows), self.fixed_nbytes) + sizes
                yield draw_sample(keys_of(rows), sizes, wanted, before, after, random)
                continue
            chosen = spread_indices(len(rows), wanted, random)
            keys = sampled_keys(keys_of(buffers.take(rows, chosen)), np.arange(len(chosen)))
            weights = np.full(len(chosen), len(rows) / len(chosen))
            progress = before + (after - before) * (chosen + 0.5) / len(rows)
            yield Sample(keys, progress, weights, weights * self._row_nbytes)

    def coded_values(self, rows: pa.RecordBatch) -> list[pa.Array]:
        return self._keys_at(rows, self.key_paths)

    def key_batches(self, piece: Piece) -> Iterator[tuple[list[pa.Array], float, float]]:
        columns = sorted({path[0] for path in self.key_paths})
        paths = [(columns.index(path[0]), *path[1:]) for path in self.key_paths]
        for rows, before, after in self._read(piece, columns, 8 * MIB):
            yield self._keys_at(rows, paths), before, after

    def skip_by_keys(self) -> None:
        """For rows that will be clustered by the keys."""
        self._output.skip_by(self.key_paths)

    def notes(self) -> list[str]:
        return self._notes

    def columns(self) -> list[tuple[str, str]]:
        return [(field.name, logical_name(field)) for field in self._described]

    def key_values(self, rows: pa.RecordBatch) -> list[pa.Array]:
        return decoded(self._keys_at(rows, self.key_paths))

    def writer(self, stream: BinaryIO) -> AbstractContextManager[Callable[[pa.RecordBatch], object]]:
        return self._output.writer(stream)

    def first_rows(self, most: int = PROBED_ROWS) -> pa.RecordBatch:
        """From the largest file, and no more than some megabytes."""
        empty = pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in self._schema.types], schema=self._schema)
        parts, count, nbytes = [empty], 0, 0
        for rows, _, _ in self._read(Piece(self._model, 0, WHOLE_FILE, 0, 0), range(len(self._schema)), 4 * MIB, most):
            parts.append(rows)
            count, nbytes = count + len(rows), nbytes + self.nbytes(rows)
            if count >= most or nbytes > 8 * MIB:
                break
        return self.concatenate(parts).slice(0, most)

    def for_other_format(self) -> Self:
        """A copy to read with when the output is of another format, where no footer says how to read old dates."""
        other = copy.copy(self)
        other._is_for_other_format = True
        return other

    @abstractmethod
    def _read(
        self, piece: Piece, columns: Sequence[int], nbytes: int, most_rows: int | None = None
    ) -> Iterator[tuple[pa.RecordBatch, float, float]]:
        """Some columns, in steps of about `nbytes`, each with the progress before and after it.

        `most_rows` says that no more will be taken.
        """

    @abstractmethod
    def _has_large_rows(self, piece: Piece) -> bool:
        """Whether the footer shows that the piece's rows are larger than the first ones were."""

    def _key_type(self, kind: pa.DataType) -> pa.DataType:
        return instants.EXACT_KEY if kind == instants.INT96 else pa.int64() if pa.types.is_duration(kind) else kind

    def _keys_at(self, rows: pa.RecordBatch, paths: Sequence[Sequence[int]]) -> list[pa.Array]:
        """In the codec's types, or as dictionaries of those."""
        return [_as_key(column_at(rows, path), kind) for path, kind in zip(paths, self._codec.types, strict=True)]

    def _probe(self) -> pa.RecordBatch:
        """Reads the first rows, and learns from them how large rows are."""
        first = self.first_rows()
        sizes = self.sizes(first) if len(first) else np.ones(1)
        self._is_uneven = bool(sizes.std() > 0.75 * sizes.mean())
        self._row_nbytes = max(1, round(np.median(sizes) if self._is_uneven else sizes.mean()))
        return first

    def _note_widening(self, schemas: Sequence[pa.Schema]) -> None:
        widened = {}
        for own in schemas if len(schemas) > 1 else ():
            for field, place in zip(self._described, match_names(self._schema.names, own.names), strict=True):
                if place is not None and own.field(place).type not in (field.type, pa.null()):
                    widened[field.name] = f"{field.name} as {type_name(bare(field))}"
        if widened:
            self._notes.append(f"The files differ in their types. The output has {listed(widened.values())}.")

    def _select(self, own: pa.Schema, columns: Sequence[int]) -> Selection:
        places = match_names(self._schema.names[: self._stored_count], own.names)
        wanted = [places[column] if column < len(places) else None for column in columns]
        wanted = [None if place is None or pa.types.is_null(own.field(place).type) else place for place in wanted]
        present = sorted(place for place in wanted if place is not None)
        index = {place: number for number, place in enumerate(present)}
        schema = pa.schema([self._schema.field(column) for column in columns])
        sources = [None if place is None else index[place] for place in wanted]
        fields = [bare(own.field(place)) for place in present]
        coded = {
            source: column
            for source, column, kind in zip(sources, columns, schema.types, strict=True)
            if source is not None and pa.types.is_dictionary(kind) and fields[source].type == kind.value_type
        }
        return Selection(columns, schema, present, sources, fields, coded)

    def _completed(
        self, rows: pa.RecordBatch, selection: Selection, file: InputFile, made: dict[int, pa.Array] | None = None
    ) -> pa.RecordBatch:
        """A file's rows as the table's. `made` has values for columns that the file does not store."""
        if not self._folder_columns and rows.schema == selection.schema:
            return rows
        texts = dict(zip(self._folder_columns, folder_values(file).values(), strict=True))
        arrays = []
        for column, field, source in zip(selection.columns, selection.schema, selection.sources, strict=True):
            if source is not None:
                values = _widened(rows.column(source), selection.own[source].type, field, file)
            elif column >= self._stored_count:
                values = pa.repeat(typed_value(texts[column], field.type), len(rows))
            elif made and column in made:
                values = _widened(made[column], made[column].type, field, file)
            else:
                values = nulls(len(rows), field)
            if column < self._stored_count and column in texts and not _all_spell(values, texts[column]):
                raise NeedsSpark(f"the column {field.name} of {file} differs from its partition folder")
            arrays.append(values)
        return pa.RecordBatch.from_arrays(arrays, schema=selection.schema)


def survey[Found](files: Sequence[InputFile], look: Callable[[InputFile], Found]) -> Iterator[Found]:
    """Looks at the files in order, many at once where they are remote. Like Spark, it skips those of no bytes."""
    filled = [file for file in files if file.size] or files[:1]
    return map(look, filled) if isinstance(filled[0].location.storage, LocalStorage) else read_each(look, filled)


def _as_key(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind == instants.EXACT_KEY:
        return instants.exact_key(values)
    return values if pa.types.is_dictionary(values.type) else conform(values, kind)


def _widened(values: pa.Array, own: pa.DataType, field: pa.Field, file: InputFile) -> pa.Array:
    try:
        # Stored integers may be durations, whose unit only `own` knows.
        is_plain = pa.types.is_dictionary(field.type) or own == field.type
        return conform(values if is_plain else conform(values, own), field.type)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"The column {field.name} is {own} in {file}, and other files make it {field.type}, which cannot hold all "
            f"of its values ({error}). Rewrite the files with one type for it."
        ) from None


def _all_spell(values: pa.Array, text: str | None) -> bool:
    with suppress(pa.ArrowException):
        found = values.unique()
        kind = found.type.value_type if pa.types.is_dictionary(found.type) else found.type
        return found.cast(kind).equals(pa.repeat(pa.scalar(text, pa.string()), 1).cast(kind))
    return False


def _check_key(key: Key, kind: pa.DataType) -> None:
    name = type_name(pa.field("", kind))
    if key.type:
        raise UsageError(f"Parquet and ORC have types of their own, and {key.column} is {name}. Leave out :{key.type}.")
    if (key.ebcdic or not key.case_sensitive) and not pa.types.is_string(kind):
        raise UsageError(f"nocase and ebcdic are for strings, and {key.column} is {name}. Leave them out.")
    if not is_orderable(kind) and kind != instants.INT96:
        raise NeedsSpark(f"the key {key.column} is not a scalar")
