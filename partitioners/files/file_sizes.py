"""Finds the number of files that gives each about the size that was asked for."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from partitioners.engine.reducer import Output
from partitioners.engine.runner import Runner
from partitioners.formats.base import Format, Piece
from partitioners.order.kernels import stable_order
from partitioners.units import MIB, MOST_PARTITIONS

USUAL_FILE_NBYTES = 256 * 10**6
_TOLERANCE = 0.2
_MOST_TRIES = 3
_TRIAL_NBYTES = 8 * MIB


@dataclass
class FileSizer:
    """How well rows compress once sorted shows only when they are written, so a wrong estimate costs another try."""

    file_nbytes: int
    total_nbytes: float
    tries: int = 1

    @classmethod
    def measure(
        cls, form: Format[Any], pieces: Sequence[Piece], output: Output, file_nbytes: int, runner: Runner
    ) -> FileSizer:
        """Sorts and writes the first rows of the largest piece."""
        largest = sorted(pieces, key=lambda piece: piece.nbytes)[-1:]
        needs = [piece.file.location for piece in largest]
        ratios = runner.map("measure", partial(_written_share, form, output, file_nbytes), largest, needs=needs)
        return cls(file_nbytes, sum(ratios) * sum(piece.nbytes for piece in pieces))

    @property
    def partitions(self) -> int:
        files = self.total_nbytes / self.file_nbytes
        fewer = min(max(1, int(files)), MOST_PARTITIONS - 1)
        return min(fewer, fewer + 1, key=lambda count: abs(files / count - 1))

    def missed(self, sizes: Sequence[int]) -> bool:
        """Whether another try could do better than the one that wrote these."""
        self.total_nbytes, self.tries = sum(sizes), self.tries + 1
        if self.tries > _MOST_TRIES or _are_near(sizes, self.file_nbytes):
            return False
        return self.partitions != len(sizes) or not _are_near(sizes, self.total_nbytes / len(sizes), _TOLERANCE / 4)


def _are_near(sizes: Sequence[int], nbytes: float, tolerance: float = _TOLERANCE) -> bool:
    return all(abs(size - nbytes) <= tolerance * nbytes for size in sizes)


def _written_share(form: Format[Any], output: Output, file_nbytes: int, piece: Piece) -> float:
    parts, progress = [], 0.0
    for batch in form.read(piece, _TRIAL_NBYTES):
        parts.append(batch.rows)
        progress = batch.progress
        if sum(map(form.nbytes, parts)) >= min(_TRIAL_NBYTES, 4 * file_nbytes):
            break
    sink = io.BytesIO()
    with output.writer(sink) as write:
        if sum(map(len, parts)):
            rows = form.concatenate(parts)
            write(form.take(rows, stable_order(form.keys(rows))))
    return sink.tell() / max(1, progress * piece.nbytes)
