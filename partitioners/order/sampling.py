"""How many keys to sample, which ones, and which of them become boundaries."""

import numpy as np
from numpy.typing import NDArray

from partitioners.order.keys import Indices

DEFAULT_SEED = 0
FEWEST_SAMPLE_KEYS = 100_000
# A partition's share varies by 1/sqrt(this), so the largest of thousands stays within a tenth of the mean.
SAMPLE_KEYS_PER_PARTITION = 2_500
# The driver holds the sample. Past 2,000 partitions, or for long keys, balance gives way to its memory.
MOST_SAMPLE_KEYS = 5_000_000
MOST_SAMPLE_NBYTES = 128 << 20  # of the keys themselves


def sample_size(partitions: int) -> int:
    return min(max(FEWEST_SAMPLE_KEYS, SAMPLE_KEYS_PER_PARTITION * partitions), MOST_SAMPLE_KEYS)


def spread_indices(population: int, count: int, random: np.random.Generator) -> Indices:
    """One random index from each of `count` equal stretches, ascending. Periodic data cannot fool it."""
    if count >= population:
        return np.arange(population)
    edges = (np.arange(count + 1) * (population / max(count, 1))).astype(np.int64)
    return random.integers(edges[:-1], np.maximum(edges[1:], edges[:-1] + 1))


def boundary_indices(weights: NDArray[np.floating], partitions: int) -> Indices:
    """The `partitions - 1` places in a sorted sample that cut its weight evenly. Each ends its own partition.

    Places repeat where the sample is small or one weight is large. An empty sample has none.
    """
    if not len(weights):
        return np.empty(0, np.int64)
    running = np.cumsum(weights, dtype=np.float64)
    # The nudge keeps rounding from pushing an exact cut one key further.
    targets = np.arange(1, partitions) * (running[-1] / partitions) * (1 - 1e-10)
    return np.minimum(np.searchsorted(running, targets), len(weights) - 1)
