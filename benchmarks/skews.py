"""Keys that are hard to partition evenly. Each function gives a matrix of 10-byte keys, the same on every call."""

import numpy as np


def uniform(rows: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (rows, 10), np.uint8)


def _heavy(rows: int, where: object) -> np.ndarray:
    keys = uniform(rows)
    keys[where] = 0x80
    return keys


SKEWS = {
    "one key": lambda rows: _heavy(rows, slice(None)),
    "half, scattered": lambda rows: _heavy(rows, np.random.default_rng(1).random(rows) < 0.5),
    "half, in one stretch": lambda rows: _heavy(rows, slice(rows // 3, rows // 3 + rows // 2)),
    "Zipf": lambda rows: uniform(100_000)[np.random.default_rng(1).zipf(1.3, rows) % 100_000],
    "two values": lambda rows: uniform(2)[np.random.default_rng(1).integers(0, 2, rows)],
    "9 shared bytes": lambda rows: _heavy(rows, (slice(None), slice(9))),
}


def lines(nbytes: int, large_nbytes: int) -> list[bytes]:
    """Lines of 50 bytes with as many bytes again in lines of `large_nbytes`, which all sort after the short ones."""
    random = np.random.default_rng(0)
    counts = nbytes // 100, nbytes // 2 // large_nbytes
    is_large = (random.permutation(sum(counts)) >= counts[0]).tolist()
    tails = b"x" * 32 + b"\n", b"x" * (large_nbytes - 18) + b"\n"
    numbers = random.integers(0, 2**63, sum(counts)).tolist()
    return [b"%d%016x%s" % (large, number, tails[large]) for large, number in zip(is_large, numbers, strict=True)]
