"""Sorts rows by their places on a curve, which travel with them as a last column that no file gets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import BinaryIO, cast

import numpy as np
import pyarrow as pa

from partitioners.engine.planning import cut_pieces, in_shares
from partitioners.engine.runner import Runner
from partitioners.formats.arrow_rows import ArrowFormat
from partitioners.formats.base import Batch, Piece, Sample
from partitioners.order import arrow_buffers as buffers
from partitioners.order.coded_keys import decoded
from partitioners.order.curve import Curve
from partitioners.order.key_codec import KeyCodec, as_keys
from partitioners.order.key_spec import Key
from partitioners.order.sampling import SAMPLE_KEYS_PER_PARTITION, sample_size, spread_indices
from partitioners.storage.listing import InputFile

_PLACE = pa.field("place on the curve", pa.uint32(), nullable=False)
_NBYTES_PER_SAMPLE = 16 * 1024
_FEWEST_SAMPLES = 256  # of each folder

# Some rows of one piece: their keys' values, the progress at each, and how many rows each stands for.
type _Drawn = tuple[list[pa.Array], np.ndarray, np.ndarray]


@dataclass(frozen=True)
class _CurvedPiece(Piece):
    """It carries its folder's curve, so that a task gets only the curves that it needs."""

    curve: Curve = field(compare=False)


class ClusteredFormat(ArrowFormat):
    """Each folder has a curve of its own, as a column's values may differ much from one partition to the next.

    Making one reads the keys' columns once, for the ranks. The engine's sample comes from that pass too.
    """

    samples_cheaply = True

    def __init__(self, inner: ArrowFormat, folders: Mapping[InputFile, str], file_nbytes: int, runner: Runner) -> None:
        self._inner, self._schema = inner, inner.schema.append(_PLACE)
        self._codec = KeyCodec((Key(_PLACE.name),), (_PLACE.type,), nullable=False)
        self.suffix, self.block_nbytes, self.write_nbytes = inner.suffix, inner.block_nbytes, inner.write_nbytes
        pieces = cut_pieces(inner, list(folders))
        by_folder: dict[str, list[Piece]] = {}
        for piece in pieces:
            by_folder.setdefault(folders[piece.file], []).append(piece)
        due = [pair for own in by_folder.values() for pair in _sample_counts(own, file_nbytes)]
        shares = in_shares(due, runner.resources.slots)
        found = runner.map("rank", partial(_draw, inner), shares, needs=[piece.file.location for piece in pieces[:1]])
        drawn = (each for share in found for each in share)
        self._drawn = {(piece.file, piece.start): own for (piece, _), own in zip(due, drawn, strict=True)}
        self._pieces: dict[InputFile, list[Piece]] = {file: [] for file in folders}
        for own in by_folder.values():
            columns = zip(*(self._drawn[piece.file, piece.start][0] for piece in own), strict=True)
            curve = Curve(inner.codec.keys, list(map(pa.concat_arrays, columns)))
            for piece in own:
                self._pieces[piece.file].append(_CurvedPiece(**vars(piece), curve=curve))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_drawn": {}, "_pieces": {}}

    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        return self._pieces[file]

    def read(self, piece: Piece, nbytes: int) -> Iterator[Batch[pa.RecordBatch]]:
        def placed(batch: Batch[pa.RecordBatch]) -> Batch[pa.RecordBatch]:
            places = _places(piece, self._inner.coded_values(batch.rows))
            return Batch(batch.rows.append_column(_PLACE, places), batch.progress)

        return map(placed, self._inner.read(piece, nbytes))

    def sample(self, piece: Piece, count: int, runs: int, random: np.random.Generator) -> Iterator[Sample]:
        columns, progress, rows = self._drawn.get((piece.file, piece.start)) or _draw(self._inner, [(piece, count)])[0]
        if len(rows):
            keys = as_keys(self._codec.encode([_places(piece, columns)]))
            yield Sample(keys.take(np.arange(len(rows))), progress, rows, rows * piece.nbytes / rows.sum())

    def key_values(self, rows: pa.RecordBatch) -> list[pa.Array]:
        return [rows.column(rows.num_columns - 1)]

    @contextmanager
    def writer(self, stream: BinaryIO) -> Iterator[Callable[[pa.RecordBatch], object]]:
        with self._inner.writer(stream) as write:
            yield lambda rows: write(rows.remove_column(rows.num_columns - 1))


def _places(piece: Piece, columns: Sequence[pa.Array]) -> pa.Array:
    return buffers.from_numpy(cast("_CurvedPiece", piece).curve(columns))


def _sample_counts(pieces: Sequence[Piece], file_nbytes: int) -> list[tuple[Piece, int]]:
    nbytes = max(1, sum(piece.nbytes for piece in pieces))
    files = 2 * sum(file.size for file in {piece.file for piece in pieces}) // file_nbytes
    for_ranks = min(_FEWEST_SAMPLES + nbytes // _NBYTES_PER_SAMPLE, sample_size(1))
    count = max(for_ranks, min(files * SAMPLE_KEYS_PER_PARTITION, sample_size(files // 2)))
    return [(piece, 1 + count * piece.nbytes // nbytes) for piece in pieces]


def _draw(form: ArrowFormat, due: Sequence[tuple[Piece, int]]) -> list[_Drawn]:
    random, drawn = np.random.default_rng(0), []
    for piece, count in due:
        columns, progress, rows = [[pa.nulls(0, kind)] for kind in form.codec.types], [np.empty(0)], [np.empty(0)]
        for keys, before, after in form.key_batches(piece):
            if length := len(keys[0]):
                chosen = spread_indices(length, max(1, round(count * (after - before))), random)
                for column, values in zip(columns, decoded([buffers.take(key, chosen) for key in keys]), strict=True):
                    column.append(values)
                progress.append(before + (after - before) * (chosen + 0.5) / length)
                rows.append(np.full(len(chosen), length / len(chosen)))
        drawn.append((list(map(pa.concat_arrays, columns)), np.concatenate(progress), np.concatenate(rows)))
    return drawn
