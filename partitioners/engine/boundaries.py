"""Where a sort cuts its partitions, and how a sample decides that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partitioners.engine.mapper import Stretch
from partitioners.formats.base import Format, Sample
from partitioners.order.kernels import compare_neighbours, stable_order
from partitioners.order.keys import Indices, concatenate_keys
from partitioners.order.sampling import boundary_indices
from partitioners.order.trie import RangePartitioner

# A key that fills less of a partition than this stays in one, as that costs the balance little.
_HEAVY_SHARE = 0.02
_HEAVIEST_COUNT = 10


@dataclass(frozen=True)
class Boundaries:
    """A key equal to boundary i belongs to partition i, unless it lies past `positions[i]` in the input.

    A position is the number of a piece plus the progress in it. So a heavy key spans neighbouring partitions, and
    stays in input order. With no positions the rule is strict.
    """

    partitioner: RangePartitioner
    positions: NDArray[np.float64] | None = None

    @cached_property
    def _first_equal(self) -> Indices:
        """For each boundary, the first that has the same key."""
        return self.partitioner(list(self.partitioner.boundaries)).astype(np.int64)

    def place(self, form: Format[Any], rows: Any, origin: Sequence[Stretch]) -> Indices:
        partitions, equal = form.search(self.partitioner, rows)
        if self.positions is not None and len(equal):
            row_marks = np.cumsum([0, *(stretch.rows for stretch in origin)])
            position_marks = [origin[0].positions[0], *(stretch.positions[1] for stretch in origin)]
            first_row_past = np.ceil(np.interp(self.positions, position_marks, row_marks)).astype(np.int64)
            cuts = self._first_equal << 32 | first_row_past
            cuts = np.maximum.accumulate(cuts)  # stays in order even if a format's sampled positions do not
            partitions[equal] = np.searchsorted(cuts, partitions[equal].astype(np.int64) << 32 | equal, "right")
        return partitions


@dataclass(frozen=True)
class Choice:
    boundaries: Boundaries
    sampled_keys: int
    heaviest_keys: list[tuple[bytes, float]]  # with their estimated share of the rows


def choose_boundaries(samples: Sequence[Sample], partitions: int, spread: bool, blank_key: bytes = b"") -> Choice:
    """`samples` are in input order, with positions for progress. With no keys, every boundary is `blank_key`."""
    samples = [sample for sample in samples if len(sample.keys)]
    if not samples:
        return Choice(Boundaries(RangePartitioner([blank_key] * (partitions - 1))), 0, [])
    keys = concatenate_keys([sample.keys for sample in samples])
    order = stable_order(keys)
    rows = np.concatenate([sample.rows for sample in samples])[order]
    nbytes = np.concatenate([sample.nbytes for sample in samples])[order]
    row_shares = rows / rows.sum()
    # These add up to 2 at most, so each partition is within twice the mean of both rows and bytes.
    shares = np.maximum(row_shares, nbytes / max(nbytes.sum(), 1))
    shares /= shares.sum()
    cuts = boundary_indices(shares, partitions)
    partitioner = RangePartitioner([keys[row] for row in order[cuts].tolist()])

    firsts = np.flatnonzero(np.append(True, compare_neighbours(keys, order) != 0))
    repeats = np.diff(firsts, append=len(keys))
    key_row_shares = np.add.reduceat(row_shares, firsts)
    repeated = np.flatnonzero(repeats > 1)
    heaviest = repeated[np.argsort(-key_row_shares[repeated], kind="stable")[:_HEAVIEST_COUNT]]

    key_at_cut = np.searchsorted(firsts, cuts, "right") - 1
    is_heavy = (repeats[key_at_cut] > 1) & (np.add.reduceat(shares, firsts)[key_at_cut] * partitions > _HEAVY_SHARE)
    positions = None
    if spread and is_heavy.any():
        sampled = np.concatenate([sample.progress for sample in samples])[order[cuts]]
        positions = np.where(is_heavy, sampled, np.inf)
    return Choice(
        Boundaries(partitioner, positions),
        len(keys),
        [(keys[order[firsts[key]]], float(key_row_shares[key])) for key in heaviest],
    )


def weighed_by_partition(
    samples: Sequence[Sample], partitioner: RangePartitioner, sizes: Sequence[int]
) -> list[Sample]:
    """Samples whose weights in each partition add up to its size, so that new boundaries even those sizes out."""
    homes = [partitioner.search(sample.keys)[0] for sample in samples]
    held = sum(np.bincount(home, each.nbytes, len(sizes)) for home, each in zip(homes, samples, strict=True))
    # The partitions that a heavy key spans have no sampled keys of their own, and count with the first.
    firsts = np.maximum.accumulate(np.where(held, np.arange(len(sizes)), 0))
    scales = np.bincount(firsts, sizes, len(sizes)) / np.maximum(held, 1)
    weights = [each.nbytes * scales[home] for home, each in zip(homes, samples, strict=True)]
    return [replace(each, rows=weight, nbytes=weight) for each, weight in zip(samples, weights, strict=True)]
