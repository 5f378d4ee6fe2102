"""Chooses which files of one partition to rewrite.

Files that are in order and of the right size are settled, and lie in layers whose files do not overlap. The others are
loose. They are sorted together with the settled files that they overlap, from the smallest layer up, for as long as
that costs only a few times their own size. Past that they become a layer of their own, which later appends grow until
it pays to merge it. So a row is rewritten a few times in all, however many appends follow it.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from partitioners.compaction.goal import TOLERANCE, Goal
from partitioners.compaction.table import Rewrite, TableFile

_MOST_GROWTH = 4  # how many times their own size loose files may have rewritten with them
_CHEAP_FILES = 2.5  # so much may be rewritten for any append, unless it is most of the partition

# The least and the greatest of a file's first key.
type _Extent = tuple[Any, Any]
_LEAST, _GREATEST = (-2,), (3,)


def choose(files: Sequence[TableFile], goal: Goal, everything: bool = False) -> list[Rewrite]:
    """Once these are made, it chooses nothing more until the partition changes."""
    if everything:
        return [Rewrite(files)]
    extents = _extents(files, goal)
    settled = {each for each in files if _is_settled(each, goal)}
    if extents:  # what `tera sort` wrote is as good as our own
        settled |= set(_chain([each for each in files if each not in settled and _looks_settled(each, goal)], extents))
    chosen = [each for each in files if each not in settled]
    if not chosen:
        return []
    cheap = min(_CHEAP_FILES * goal.file_nbytes, max((1 + TOLERANCE) * goal.file_nbytes, _nbytes(files) / 2))
    home: list[TableFile] = []
    for layer in sorted(_layers([each for each in files if each in settled], extents, goal), key=_nbytes):
        met = _overlapping(layer, chosen, extents) if extents else layer
        if _nbytes(met) > max(_MOST_GROWTH * _nbytes(chosen), cheap):
            break
        chosen, home = chosen + met, layer
    groups = _between(chosen, home, extents, goal) if extents else [chosen]
    return [Rewrite(group) for group in groups if not _would_stay(group, goal)]


def _nbytes(files: Iterable[TableFile]) -> int:
    return sum(each.file.size for each in files)


def _is_settled(each: TableFile, goal: Goal) -> bool:
    """One that missed this very size is as near to it as its rows allowed."""
    mark = goal.mark_of(each.file.location.name)
    return bool(mark and not each.has_deletes and (mark.file_nbytes == goal.file_nbytes or goal.fits(each.file.size)))


def _looks_settled(each: TableFile, goal: Goal) -> bool:
    wanted = [str(key).lower() for key in goal.keys]
    own = [key.lower() for key in each.figures.sorted_by] if each.figures else []
    return own[: len(wanted)] == wanted and goal.fits(each.file.size) and not each.has_deletes


def _would_stay(group: Sequence[TableFile], goal: Goal) -> bool:
    (first, *others), is_one_file = group, goal.count_for(_nbytes(group)) == 1
    return not others and is_one_file and not first.has_deletes and bool(goal.mark_of(first.file.location.name))


def _extents(files: Sequence[TableFile], goal: Goal) -> dict[TableFile, _Extent]:
    """Empty where the least and greatest values of files say nothing of the order."""
    key, path = goal.keys[0], goal.searched[0]
    spans = {each: each.figures.spans.get(path) if each.figures else None for each in files}
    kinds = {isinstance(span.low, bytes) for span in spans.values() if span and span.low is not None}
    if goal.cluster or key.ebcdic or not key.case_sensitive or len(kinds) > 1:
        return {}
    null = (-1,) if key.nulls_first != key.descending else (2,)
    extents: dict[TableFile, _Extent] = dict.fromkeys(files, (_LEAST, _GREATEST))
    for each, span in spans.items():
        if span:
            ends: list[Any] = [null] * bool(span.nulls) + [(1,)] * span.has_nan
            ends += [] if span.low is None else [(0, span.low), (0, span.high)]
            extents[each] = min(ends, default=null), max(ends, default=null)
    return extents


def _chain(files: Sequence[TableFile], extents: Mapping[TableFile, _Extent]) -> list[TableFile]:
    """The most bytes among them that do not overlap, in order. Neighbours may share a value."""
    files = sorted(files, key=lambda each: extents[each][::-1])
    highs = [extents[each][1] for each in files]
    before = [min(index, bisect_right(highs, extents[each][0])) for index, each in enumerate(files)]
    best = [0]
    for each, start in zip(files, before, strict=True):
        best.append(max(best[-1], best[start] + each.file.size))
    chain, end = [], len(files)
    while end:
        is_taken = best[end] > best[end - 1]
        chain += [files[end - 1]] * is_taken
        end = before[end - 1] if is_taken else end - 1
    return chain[::-1]


def _layers(files: list[TableFile], extents: Mapping[TableFile, _Extent], goal: Goal) -> list[list[TableFile]]:
    if not extents:
        runs: dict[str | None, list[TableFile]] = {}
        for each in files:
            mark = goal.mark_of(each.file.location.name)
            runs.setdefault(mark and mark.run, []).append(each)
        return list(runs.values())
    layers = []
    while files:
        layers.append(_chain(files, extents))
        taken = set(layers[-1])
        files = [each for each in files if each not in taken]
    return layers


def _overlapping(
    layer: Sequence[TableFile], others: Sequence[TableFile], extents: Mapping[TableFile, _Extent]
) -> list[TableFile]:
    lows, highs = zip(*sorted(extents[each] for each in others), strict=True)
    reaches = [_LEAST, *accumulate(highs, max)]
    return [each for each in layer if reaches[bisect_right(lows, extents[each][1])] >= extents[each][0]]


def _between(
    chosen: Sequence[TableFile], layer: Sequence[TableFile], extents: Mapping[TableFile, _Extent], goal: Goal
) -> list[list[TableFile]]:
    """Groups the chosen by the gap that each lies in among the layer's other files, so that none of those is spanned.

    A group takes in neighbours until it makes files of the right size.
    """
    taken = set(chosen)
    kept = [each for each in layer if each not in taken]
    lows = [extents[each][0] for each in kept]
    gaps: list[list[TableFile]] = [[] for _ in range(len(kept) + 1)]
    for each in chosen:
        gaps[bisect_left(lows, extents[each][0])].append(each)
    place = 0
    while place < len(gaps):
        nbytes = _nbytes(gaps[place])
        if not (nbytes and kept) or goal.fits(nbytes / goal.count_for(nbytes), 0.75 * TOLERANCE):
            place += 1
            continue
        place = min({max(place - 1, 0), min(place, len(kept) - 1)}, key=lambda side: kept[side].file.size)
        gaps[place : place + 2] = [[*gaps[place], kept.pop(place), *gaps[place + 1]]]
    return list(filter(None, gaps))
