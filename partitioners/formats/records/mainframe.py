"""Fixed-width records with typed keys, as mainframe extracts have."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from partitioners.errors import DataError, UsageError
from partitioners.formats.base import Batch, Format, Piece, Sample
from partitioners.formats.compression import check_readable, codec_of, open_content, whole_piece
from partitioners.formats.keyed import KeyedFormat
from partitioners.formats.records.fields import MOST_RECORD_NBYTES, RecordKeys
from partitioners.formats.records.fixed import FixedFormat
from partitioners.order.key_codec import KeyCodec
from partitioners.order.key_spec import Key
from partitioners.order.keys import Bytes, Keys
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import fill


@dataclass(frozen=True)
class MainframeFormat(FixedFormat, KeyedFormat[Bytes]):
    """A compressed file is one piece, which counts in the file's bytes."""

    sort_keys: Sequence[Key] = ()
    null_values: Sequence[str] = ()
    is_packed: bool = False  # whether any file is compressed
    listing_notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.record_nbytes <= MOST_RECORD_NBYTES:
            raise UsageError(f"A record takes from 1 byte to 16 MiB, not {self.record_nbytes:,} bytes.")
        object.__setattr__(self, "samples_cheaply", not self.is_packed)
        self.codec  # noqa: B018 (it refuses wrong keys)

    @property
    def codec(self) -> KeyCodec:
        return self._keys.codec

    def notes(self) -> list[str]:
        return [*self.listing_notes, *self._keys.notes()]

    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        check_readable(file)
        return whole_piece(file) if codec_of(file) else super().pieces(file, nbytes)

    def read(self, piece: Piece, nbytes: int) -> Iterator[Batch[Bytes]]:
        return self._unpacked(piece, nbytes) if codec_of(piece.file) else super().read(piece, nbytes)

    def sample(self, piece: Piece, count: int, runs: int, random: np.random.Generator) -> Iterator[Sample]:
        return (Format if codec_of(piece.file) else FixedFormat).sample(self, piece, count, runs, random)

    def check(self, rows: Bytes, file: InputFile, record_number: Callable[[int], int]) -> None:
        for is_bad, problem in self._keys.faults(partial(_cut, rows)):
            raise DataError(f"{file}: record {record_number(int(is_bad.argmax()))} (counting from 0) {problem}")

    def key_values(self, rows: Bytes) -> list[pa.Array]:
        return self._keys.values(partial(_cut, rows))

    def keys(self, rows: Bytes) -> Keys:
        return self._keys.encoded(partial(_cut, rows))

    @cached_property
    def _keys(self) -> RecordKeys:
        return RecordKeys(self.sort_keys, self.record_nbytes, self.null_values)

    def _unpacked(self, piece: Piece, nbytes: int) -> Iterator[Batch[Bytes]]:
        done, step = 0, max(1, nbytes // self.record_nbytes) * self.record_nbytes
        with open_content(piece.file) as (content, stream):
            while filled := fill(content, data := np.empty(step, np.uint8)):
                self.count_records(replace(piece.file, size=filled))
                rows = (data if filled == step else data[:filled].copy()).reshape(-1, self.record_nbytes)
                self.check(rows, piece.file, done.__add__)
                done += len(rows)
                yield Batch(rows, min(1, stream.tell() / piece.end))


def _cut(rows: Bytes, offset: int, nbytes: int) -> Bytes:
    return rows[:, offset : offset + nbytes]
