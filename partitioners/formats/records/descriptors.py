"""Finds records by their descriptor words (RDWs): two bytes of length, which counts the word too, and two of zero."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from partitioners.order.keys import Bytes, Indices

RDW_NBYTES = 4
MOST_NBYTES = 32760  # of a record, on z/OS


def candidates(data: Bytes) -> tuple[Indices, Indices]:
    """Every place that looks like a descriptor, and where its record would end."""
    is_zero = data == 0
    is_pair = is_zero[:-1] & is_zero[1:]
    places = np.flatnonzero(is_pair[2:] > is_pair[:-2])
    lengths = data.take(places).astype(np.uint16) << 8 | data[1:].take(places)
    is_valid = (lengths >= RDW_NBYTES) & (lengths <= MOST_NBYTES)
    if not is_valid.all():
        places, lengths = places.compress(is_valid), lengths.compress(is_valid)
    return places, places + lengths


def leading_on(places: Indices, ends: Indices, nbytes: int, steps: int) -> tuple[Indices, Indices]:
    """The candidates that so many more follow end to end, unless the `nbytes` of data end first."""
    is_place = np.zeros(nbytes + 1, bool)
    is_place[max(0, nbytes - RDW_NBYTES + 1) :] = True
    is_place[places] = True
    for _ in range(steps):
        if (is_kept := is_place.take(ends, mode="clip")).all():
            break
        is_place[places[~is_kept]] = False
        places, ends = places[is_kept], ends[is_kept]
    return places, ends


def record_edges(data: Bytes) -> Indices:
    """0, and the end of each record, up to the first that is cut or has no descriptor. `data` begins with a record."""
    places, ends = candidates(data)
    if not len(places) or places[0]:
        return np.zeros(1, np.int64)
    # Fields of binary numbers look like descriptors too, but few of them are where another record ends.
    is_end = np.zeros(len(data) + MOST_NBYTES, bool)
    for _ in range(2):
        is_end[ends] = is_end[0] = True
        kept = np.flatnonzero(is_end.take(places))
        if len(kept) == len(places):
            break
        is_end[ends] = False
        places, ends = places.take(kept), ends.take(kept)
    ends = ends if (ends[:-1] == places[1:]).all() else ends[_followed(places, ends)]
    return np.append(0, ends[: np.searchsorted(ends, len(data), "right")])


def _followed(places: Indices, ends: Indices) -> NDArray[np.bool_]:
    """Which candidates the first leads to. Python steps only from each stretch of neighbours to the next."""
    lasts = np.flatnonzero(np.append(ends[:-1] != places[1:], True))
    nexts = np.minimum(np.searchsorted(places, ends[lasts]), len(places) - 1)
    goes_on, stretches = (places[nexts] == ends[lasts]).tolist(), np.searchsorted(lasts, nexts).tolist()
    taken = [0]
    while goes_on[taken[-1]]:
        taken.append(stretches[taken[-1]])
    changes = np.zeros(len(places) + 1, np.int8)
    changes[np.append(0, nexts[taken[:-1]])] += 1
    changes[lasts[taken] + 1] -= 1
    return np.cumsum(changes[:-1], dtype=np.int8) > 0


def is_blocked(data: Bytes) -> bool:
    """Whether the first records are really blocks of them, whose descriptor words (BDWs) have the same form."""
    edges = record_edges(data)[:9].tolist()
    inner = [data[start + RDW_NBYTES : end] for start, end in pairwise(edges)]
    return bool(inner) and all(len(block) and record_edges(block)[-1] == len(block) for block in inner)
