"""What Parquet and ORC share: typed columns that can be read apart, and more columns from partition folders."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from partitioners.errors import UsageError
from partitioners.formats.arrow_rows import ArrowFormat, fixed_size, value_sizes
from partitioners.formats.base import Batch, Piece, Sample, draw_sample
from partitioners.formats.partition_folders import folder_fields, folder_values, typed_value
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import check_same_type, column_at, find_key
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_codec import KeyCodec, as_keys, is_orderable
from partitioners.order.key_spec import Key
from partitioners.order.keys import Keys
from partitioners.order.sampling import spread_indices
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

PROBED_ROWS = 1024
_BLOCK_NBYTES_PER_COLUMN = 8 * 1024


class TableFormat(ArrowFormat):
    """Files with the columns of a model file, and then those of their partition folders. Making one reads its start.

    A file from before the last columns were added has nulls for them. Raises `NeedsSpark`, also later from a task,
    where the files differ otherwise or follow one of Spark's rarer rules.
    """

    def __init__(
        self, files: Sequence[InputFile], keys: Sequence[Key], model: InputFile, stored: pa.Schema, leaves: int
    ) -> None:
        self._model, self._stored, self._folders = model, stored, folder_fields(files)
        self._schema = pa.schema([*stored, *self._folders])
        if {field.name.lower() for field in self._folders} & {name.lower() for name in stored.names}:
            raise NeedsSpark(f"{model} has a column that its partition folders name too")
        found = [find_key(self._schema, key, model) for key in keys]
        self._paths = [path for path, _ in found]
        self._codec = KeyCodec(tuple(keys), tuple(kind for _, kind in found))
        for key, (_, kind) in zip(keys, found, strict=True):
            _check_key(key, kind)
        self.block_nbytes = max(MIB // 2, _BLOCK_NBYTES_PER_COLUMN * leaves)
        self._row_nbytes = 64 * 1024  # cautious, until the first rows are seen

    def read(self, piece: Piece, nbytes: int) -> Iterator[Batch[pa.RecordBatch]]:
        for rows, _, progress in self._read(piece, range(len(self._schema)), nbytes):
            yield Batch(rows, progress)

    def sample(self, piece: Piece, count: int, runs: int, random: np.random.Generator) -> Iterator[Sample]:
        """Reads the keys' columns and, where rows differ much in size, the columns that make them differ."""
        is_uneven = self._is_uneven or self._has_large_rows(piece)
        columns = sorted({*(path[0] for path in self._paths), *(self.varying if is_uneven else ())})
        paths = [(columns.index(path[0]), *path[1:]) for path in self._paths]

        def keys_of(rows: pa.RecordBatch) -> Keys:
            return as_keys(self._codec.encode([column_at(rows, path) for path in paths]))

        for rows, before, after in self._read(piece, columns, 8 * MIB):
            wanted = max(1, round(count * (after - before)))
            if is_uneven:
                sizes = sum(value_sizes(column) for column in rows.columns if fixed_size(column.type) is None)
                sizes = np.full(len(rows), self.fixed_nbytes) + sizes
                yield draw_sample(keys_of(rows), sizes, wanted, before, after, random)
                continue
            chosen = spread_indices(len(rows), wanted, random)
            keys = keys_of(buffers.take(rows, chosen))
            weights = np.full(len(chosen), len(rows) / len(chosen))
            progress = before + (after - before) * (chosen + 0.5) / len(rows)
            yield Sample(keys.take(np.arange(len(keys))), progress, weights, weights * self._row_nbytes)

    def columns(self) -> list[tuple[str, str]]:
        plain = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in self._schema.types)
        return list(zip(self._schema.names, map(str, plain), strict=True))

    def key_values(self, rows: pa.RecordBatch) -> list[pa.Array]:
        return [column_at(rows, path) for path in self._paths]

    @abstractmethod
    def _read(self, piece: Piece, columns: Sequence[int], nbytes: int) -> Iterator[tuple[pa.RecordBatch, float, float]]:
        """Some columns, in steps of about `nbytes`, each with the progress before and after it."""

    @abstractmethod
    def _has_large_rows(self, piece: Piece) -> bool:
        """Whether the footer shows that the piece's rows are larger than the first ones were."""

    def _probe(self, whole_model: Piece) -> pa.RecordBatch:
        """Reads the first rows, and learns from them how large rows are."""
        parts = [pa.RecordBatch.from_pylist([], self._schema)]
        for batch in self.read(whole_model, 4 * MIB):
            parts.append(batch.rows)
            if sum(map(len, parts)) >= PROBED_ROWS or sum(map(self.nbytes, parts)) > 8 * MIB:
                break
        first = self.concatenate(parts).slice(0, PROBED_ROWS)
        sizes = self.sizes(first) if len(first) else np.ones(1)
        self._row_nbytes = max(1, int(np.median(sizes)))
        self._is_uneven = bool(sizes.std() > 0.75 * sizes.mean())
        return first

    def _check_alike(self, file: InputFile, stored: pa.Schema, is_described_alike: bool) -> None:
        for key, kind in zip(self._codec.keys, self._codec.types, strict=True):
            check_same_type(key, find_key(pa.schema([*stored, *self._folders]), key, file)[1], file, kind, self._model)
        usual, count = list(self._stored), len(stored)
        if not (is_described_alike and list(stored) == usual[:count] and all(each.nullable for each in usual[count:])):
            raise NeedsSpark(f"{file} and {self._model} have different schemas, which need merging")

    def _constants(self, file: InputFile, present: int, columns: Sequence[int]) -> list[pa.Scalar]:
        """The values of those columns that come after the `present` ones, which the file itself has."""
        texts = [*[None] * (len(self._stored) - present), *folder_values(file).values()]
        types = [*self._stored.types[present:], *(field.type for field in self._folders)]
        values = enumerate(zip(texts, types, strict=True), present)
        return [typed_value(text, kind) for column, (text, kind) in values if column in columns]


def choose_model(files: Sequence[InputFile], shape: Callable[[InputFile], tuple[int, int]]) -> InputFile:
    """The largest file, unless the first or last has more columns. `shape` gives a file's rows and columns."""

    def width(file: InputFile) -> int:
        rows, columns = shape(file) if file.size else (0, 0)
        return columns * bool(rows)

    return max([max(files, key=lambda file: file.size), files[-1], files[0]], key=width)


def completed(rows: pa.RecordBatch, constants: Sequence[pa.Scalar], schema: pa.Schema) -> pa.RecordBatch:
    """The rows with a column for each constant, all in the schema's types."""
    if not constants and rows.schema == schema:
        return rows
    arrays = [*rows.columns, *(pa.repeat(value, len(rows)) for value in constants)]
    return pa.RecordBatch.from_arrays(list(map(_as_type, arrays, schema.types, strict=True)), schema=schema)


def _as_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if pa.types.is_dictionary(kind) and not pa.types.is_dictionary(column.type):
        return column.cast(kind.value_type).dictionary_encode()
    return column.cast(kind)


def _check_key(key: Key, kind: pa.DataType) -> None:
    if key.type:
        raise UsageError(f"Parquet and ORC have types of their own, and {key.column} is {kind}. Leave out :{key.type}.")
    if (key.ebcdic or not key.case_sensitive) and not pa.types.is_string(kind):
        raise UsageError(f"nocase and ebcdic are for strings, and {key.column} is {kind}. Leave them out.")
    if not is_orderable(kind):
        raise NeedsSpark(f"the key {key.column} is not a scalar")
