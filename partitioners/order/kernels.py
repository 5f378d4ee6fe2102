"""Sorting and comparing arrays of keys with no Python code per key."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from partitioners.order.keys import WORD_NBYTES, Indices, Keys, Words

# With fewer keys or deeper ties than these, comparing whole keys in Python beats a pass of NumPy for each word.
_FEW_KEYS = 48
_DEEPEST_NBYTES = 512


def stable_order(keys: Keys) -> Indices:
    """The rows in key order, equal keys in row order.

    Each round packs a row's group of ties, its next key bits and its place into one word. NumPy sorts plain words
    several times faster than it finds an order. Rows that still tie go on to the next round.
    """
    order: Indices = np.arange(len(keys))
    tied: Indices | None = None  # places in `order`; None is all of them
    groups = np.zeros(len(keys), np.uint64)
    bit = 0
    while len(groups) >= _FEW_KEYS:
        rows = None if tied is None else order[tied]
        last_bit = 8 * min(int(keys.lengths(rows).max()), _DEEPEST_NBYTES)
        if bit >= last_bit:
            break
        place_bits = (len(groups) - 1).bit_length()
        packed, bit = _pack_key_bits(keys, rows, groups, bit, last_bit, 64 - place_bits - int(groups[-1]).bit_length())
        packed <<= np.uint64(place_bits)
        packed |= order.view(np.uint64) if tied is None else np.arange(len(packed), dtype=np.uint64)
        packed.sort()
        places: Indices = (packed & np.uint64((1 << place_bits) - 1)).view(np.int64)
        if rows is None:
            rows = order = places
        else:
            rows = order[tied] = rows[places]
        packed >>= np.uint64(place_bits)
        places, groups = _open_ties(packed, keys, rows, bit)
        tied = places if tied is None else tied[places]
    rest = slice(None) if tied is None else tied
    if len(groups) >= _FEW_KEYS and last_bit < 8 * _DEEPEST_NBYTES:
        # Every bit was read, so the keys of a group differ at most in how many zero bytes end them.
        lengths = keys.lengths(None if tied is None else order[tied])
        if lengths.min() < lengths.max():
            order[rest] = order[rest][np.lexsort((lengths, groups))]
        return order
    unsettled = order[rest].tolist()
    order[rest] = [
        row for *_, row in sorted(zip(groups.tolist(), map(keys.__getitem__, unsettled), unsettled, strict=True))
    ]
    return order


def _pack_key_bits(
    keys: Keys, rows: Indices | None, groups: Words, bit: int, last_bit: int, room: int
) -> tuple[Words, int]:
    """Appends to each group number the next `room` key bits that can tell rows apart. Returns the bit reached too."""
    packed = groups.copy()
    same_group = True if groups[-1] == 0 else groups[1:] == groups[:-1]
    while room and bit < last_bit:
        offset = bit // 8
        words = keys.word(offset, rows)
        changes = words[1:] ^ words[:-1]
        changes *= same_group
        varying = int(np.bitwise_or.reduce(changes)) & ((1 << (64 - bit % 8)) - 1)
        bit = 8 * (offset + WORD_NBYTES)
        for high, low in _stretches(varying):
            width = min(high - low, room)
            packed <<= np.uint64(width)
            packed |= (words >> np.uint64(high - width)) & np.uint64((1 << width) - 1)
            room -= width
            if not room:
                bit -= high - width
                break
    return packed, bit


def _stretches(varying: int) -> Iterator[tuple[int, int]]:
    """The stretches of set bits that whole clear bytes separate, highest first, as (one past the top, bottom)."""
    while varying:
        high = varying.bit_length()
        floor = (high - 1) // 8 * 8
        while floor and (varying >> (floor - 8)) & 0xFF:
            floor -= 8
        stretch = varying >> floor
        yield high, floor + (stretch & -stretch).bit_length() - 1
        varying &= (1 << floor) - 1


def _open_ties(packed: Words, keys: Keys, rows: Indices, bit: int) -> tuple[Indices, Words]:
    """The places whose sorted words tie and whose keys may still differ, with a group number for each."""
    ties_next = packed[1:] == packed[:-1]
    is_tied = np.append(ties_next, False)
    is_tied[1:] |= ties_next
    places = np.flatnonzero(is_tied)
    if not len(places):
        return places, packed[:0]
    is_first = np.append(True, ~ties_next[places[:-1]])
    lengths = keys.lengths(rows[places])
    if 8 * lengths.min() <= bit:
        firsts = np.flatnonzero(is_first)
        longest = np.maximum.reduceat(lengths, firsts)
        is_open = (8 * longest > bit) | (np.minimum.reduceat(lengths, firsts) < longest)
        kept = np.repeat(is_open, np.diff(firsts, append=len(places)))
        places, is_first = places[kept], is_first[kept]
    return places, np.cumsum(is_first, dtype=np.uint64) - np.uint64(1)


def compare_neighbours(keys: Keys, order: Indices | None = None) -> NDArray[np.int8]:
    """For each key but the first: 1 if it is greater than the one before, 0 if equal, -1 if less."""

    def sign(before: Indices, after: Indices) -> NDArray[np.int8]:
        return (after > before).view(np.int8) - (after < before).view(np.int8)

    words = keys.word(0, order)
    signs = sign(words[:-1], words[1:])
    pairs = np.flatnonzero(signs == 0)
    offset = WORD_NBYTES
    while True:
        before, after = (pairs, pairs + 1) if order is None else (order[pairs], order[pairs + 1])
        if len(pairs) < _FEW_KEYS or offset > _DEEPEST_NBYTES:
            for pair, left, right in zip(
                pairs, map(keys.__getitem__, before.tolist()), map(keys.__getitem__, after.tolist()), strict=True
            ):
                signs[pair] = (right > left) - (right < left)
            return signs
        found = sign(keys.word(offset, before), keys.word(offset, after))
        offset += WORD_NBYTES
        lengths = keys.lengths(before), keys.lengths(after)
        ended = np.minimum(*lengths) <= offset
        signs[pairs] = np.where((found == 0) & ended, sign(*lengths), found)
        pairs = pairs[(found == 0) & ~ended]


def group_by_partition(partitions: Indices, count: int) -> tuple[Indices, Indices]:
    """The rows by partition, each partition's in row order, and how many each has."""
    if count <= 1 << 16:
        # NumPy's stable sort of 8- and 16-bit numbers is a radix sort.
        order = np.argsort(partitions.astype(np.min_scalar_type(count - 1)), kind="stable")
    else:
        order = np.sort(partitions.astype(np.int64) << 32 | np.arange(len(partitions))) & 0xFFFFFFFF
    return order, np.bincount(partitions, minlength=count)
