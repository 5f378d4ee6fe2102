"""The map side: reads a split, and cuts it into blocks by partition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from partitioners.engine.blocks import Block, Tally
from partitioners.engine.pieces import read_pieces
from partitioners.engine.planning import ROW_OVERHEAD_NBYTES, Plan, Split
from partitioners.formats.base import Format
from partitioners.order.kernels import group_by_partition
from partitioners.order.keys import Indices
from partitioners.units import MIB

# Skew can send a whole batch to one partition. The JVM holds a block in one array, and a reducer takes it whole.
_LARGEST_BLOCK_NBYTES = 4 * MIB
_MOST_PARTS = 128  # that wait to be joined, as one of many columns takes much memory however few its rows


class Stretch(NamedTuple):
    """Neighbouring rows of one piece."""

    piece: int
    first: int  # the first one's place in the piece
    rows: int
    positions: tuple[float, float]  # before and after them: the number of a piece plus the progress in it


class Placement(Protocol):
    def place(self, form: Any, rows: Any, origin: Sequence[Stretch]) -> Indices:
        """Each row's partition, the same on every attempt."""


@dataclass(frozen=True)
class Mapper:
    form: Format[Any]
    placement: Placement | None  # None sends every row to every partition
    plan: Plan

    def blocks(self, split: Split, tally: Tally) -> Iterator[tuple[int, Block]]:
        """The split's blocks with their partitions. Each is the same on every attempt."""
        sequence = 0
        for rows, origin in self._batches(split, tally):
            before = tally.nbytes
            tally.add(self.form, rows)
            counts: Indices = np.array([len(rows)])
            if self.placement and self.plan.partitions > 1:
                partitions = self.placement.place(self.form, rows, origin)
                if partitions.min() < partitions.max():
                    order, counts = group_by_partition(partitions, self.plan.partitions)
                    rows = self.form.take(rows, order)
                else:
                    counts = np.bincount(partitions[:1]) * len(rows)
            footprint = tally.nbytes - before + ROW_OVERHEAD_NBYTES * len(rows)
            most_rows = max(1, len(rows) * _LARGEST_BLOCK_NBYTES // footprint)
            filled = np.flatnonzero(counts)
            end = 0
            for partition, count in zip(filled.tolist(), counts[filled].tolist(), strict=True):
                first, end = end, end + count
                for start in range(first, end, most_rows):
                    stop = min(end, start + most_rows)
                    content = self.form.encode(self.form.slice(rows, start, stop))
                    block = Block(split.first, sequence, stop - start, len(content), content)
                    for target in [partition] if self.placement else range(self.plan.partitions):
                        yield target, block
                    sequence += 1

    def _batches(self, split: Split, tally: Tally) -> Iterator[tuple[Any, list[Stretch]]]:
        """Joins the batches of small pieces, so that their blocks are not small too."""
        parts: list[Any] = []
        origin: list[Stretch] = []
        position, nbytes, firsts = float(split.first), 0, [0] * len(split.pieces)
        # Grouping takes arrays with an item for each row, which outweigh rows that are tiny.
        most_rows, rows = self.plan.run_nbytes // ROW_OVERHEAD_NBYTES, 0
        for place, batch in read_pieces(self.form, split.pieces, self.plan.batch_nbytes, most_rows):
            tally.skipped += batch.skipped
            if not len(batch.rows):
                continue
            piece, added = split.first + place, self.form.nbytes(batch.rows)
            if parts and (nbytes + added > self.plan.batch_nbytes or rows + len(batch.rows) > most_rows):
                yield self._join(parts), origin
                origin, nbytes, rows = [], 0, 0
            if len(parts) == _MOST_PARTS:
                parts.append(self._join(parts))
            parts.append(batch.rows)
            rows += len(batch.rows)
            origin.append(Stretch(piece, firsts[place], len(batch.rows), (position, piece + batch.progress)))
            position, nbytes = piece + batch.progress, nbytes + added
            firsts[place] += len(batch.rows)
            del batch
            if 2 * nbytes > self.plan.batch_nbytes:
                yield self._join(parts), origin
                origin, nbytes, rows = [], 0, 0
        if parts:
            yield self._join(parts), origin

    def _join(self, parts: list[Any]) -> Any:
        rows = self.form.concatenate(parts)
        parts.clear()
        return rows
