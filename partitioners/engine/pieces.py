"""Reads a task's pieces, from files that are as they were listed until their last rows are read."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, repeat
from typing import Any

from partitioners.engine.planning import neighbours_within
from partitioners.formats.base import Batch, Format, Piece
from partitioners.storage.listing import staying_unchanged
from partitioners.units import MIB

_TOGETHER_NBYTES = MIB
_MOST_ROWS = 1 << 20


def read_pieces(
    form: Format[Any], pieces: Sequence[Piece], nbytes: int, most_rows: int = _MOST_ROWS
) -> Iterator[tuple[int, Batch[Any]]]:
    """Batches of about `nbytes` and at most `most_rows` in order, each with its piece's place among those given."""
    for span in neighbours_within([piece.nbytes for piece in pieces], _TOGETHER_NBYTES):
        some, group = pieces[span], range(span.start, span.stop)
        with ExitStack() as stack:
            for piece in some:  # one by one, as a listing of their folder could be far longer
                stack.enter_context(staying_unchanged([piece.file]))
            if batches := len(some) > 1 and form.read_together(some):
                yield from zip(group, batches, strict=True)
                continue
            for index in group:
                # A loop or `zip` would keep each batch alive until the next.
                yield from map(
                    lambda *pair: pair, repeat(index), _within(form, form.read(pieces[index], nbytes), most_rows)
                )


def _within(form: Format[Any], batches: Iterator[Batch[Any]], most_rows: int) -> Iterator[Batch[Any]]:
    before = 0.0

    def parts(batch: Batch[Any]) -> list[Batch[Any]]:
        nonlocal before
        start, before, count = before, batch.progress, len(batch.rows)
        if count <= most_rows:
            return [batch]
        spans = ((first, min(count, first + most_rows)) for first in range(0, count, most_rows))
        return [
            Batch(form.slice(batch.rows, a, b), start + (before - start) * b / count, batch.skipped * (not a))
            for a, b in spans
        ]

    return chain.from_iterable(map(parts, batches))
