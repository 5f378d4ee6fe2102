"""Draws a seeded sample of keys from all over the input."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from partitioners.engine.planning import in_shares
from partitioners.engine.runner import Runner
from partitioners.formats.base import Format, Piece, Sample
from partitioners.order.sampling import MOST_SAMPLE_NBYTES, sample_size, spread_indices
from partitioners.storage.listing import blaming_changes
from partitioners.storage.local import LocalStorage
from partitioners.units import MIB

# Neighbouring rows are often alike, so balance depends on the number of runs, not only of keys. Sorted input needs
# the fewest. More are read while they stay cheap beside reading everything.
_FEWEST_RUNS_PER_PARTITION = 24
_MOST_RUNS_PER_PARTITION = 500
_ENOUGH_WHOLE_PIECES = 500


@dataclass(frozen=True)
class _Seeks:
    nbytes: int  # the input that pays for one
    trivial: int  # so many are too quick to matter
    most_on_driver: int
    threads: int


_LOCAL_SEEKS = _Seeks(MIB // 4, trivial=4000, most_on_driver=60_000, threads=1)
_REMOTE_SEEKS = _Seeks(16 * MIB, trivial=400, most_on_driver=5_000, threads=8)


@dataclass(frozen=True)
class _Draw:
    index: int
    piece: Piece
    count: int
    runs: int
    scale: float  # how many pieces like it this one stands for


def sample_input(
    runner: Runner, form: Format[Any], pieces: Sequence[Piece], partitions: int, seed: int
) -> list[Sample]:
    """Samples in input order, whose progress is a position in the whole input."""
    if not pieces:
        return []
    seeks = _LOCAL_SEEKS if isinstance(pieces[0].file.location.storage, LocalStorage) else _REMOTE_SEEKS
    count = sample_size(partitions)
    affordable = min(sum(piece.nbytes for piece in pieces) // seeks.nbytes, _MOST_RUNS_PER_PARTITION * partitions)
    runs = min(count, max(seeks.trivial, affordable, _FEWEST_RUNS_PER_PARTITION * partitions))
    # Where files are tiny, each run opens one, which costs several seeks.
    runs = max(min(runs, runs * runs // len(pieces)), runs // 4, min(runs, _FEWEST_RUNS_PER_PARTITION * partitions))
    if form.samples_whole_pieces and len(pieces) > 2 * _ENOUGH_WHOLE_PIECES:
        runs = min(runs, max(_ENOUGH_WHOLE_PIECES, 4 * _FEWEST_RUNS_PER_PARTITION * partitions))
    draws = _allot(pieces, count, runs, np.random.default_rng(seed))
    on_driver = form.samples_cheaply and runs <= seeks.most_on_driver
    shares = in_shares(draws, seeks.threads if on_driver else runner.resources.slots)
    with blaming_changes(list({draw.piece.file: None for draw in draws})):
        if on_driver:
            with ThreadPoolExecutor(seeks.threads) as threads:
                results = list(threads.map(partial(_draw, form, seed, MOST_SAMPLE_NBYTES // count), shares))
        else:
            results = runner.map(
                "sample",
                partial(_draw, form, seed, MOST_SAMPLE_NBYTES // count),
                shares,
                needs=[pieces[0].file.location],
            )
    return [sample for result in results for sample in result]


def _allot(pieces: Sequence[Piece], count: int, runs: int, random: np.random.Generator) -> list[_Draw]:
    """Shares out the runs by size. Of the pieces too small for one, an evenly spread few stand for the rest."""
    sizes = np.array([max(1, piece.nbytes) for piece in pieces], float)
    due = sizes * (runs / sizes.sum())
    running = np.cumsum(np.where(due < 1, due, 0))
    ticks = np.arange(math.ceil(running[-1]))
    hits = np.bincount(np.searchsorted(running, ticks + random.random(len(ticks)), "right"), minlength=len(pieces) + 1)
    taken = np.where(due < 1, hits[:-1], np.ceil(due)).astype(int)
    keys_per_run = count / min(runs, max(1, taken.sum()))
    return [
        _Draw(index, pieces[index], math.ceil(n * keys_per_run), n, n / due[index] if due[index] < 1 else 1.0)
        for index, n in enumerate(taken.tolist())
        if n
    ]


def _draw(form: Format[Any], seed: int, key_nbytes: int, draws: Sequence[_Draw]) -> list[Sample]:
    """Where keys are longer than `key_nbytes`, fewer stay, and each stands for more rows."""
    samples = []
    for draw in draws:
        random = np.random.default_rng([seed, draw.index])
        for each in form.sample(draw.piece, draw.count, draw.runs, random):
            count, scale = len(each.keys), draw.scale
            # Where there are fewer rows than were asked for, they have the room of the others too.
            room = key_nbytes * max(count, int(draw.count * np.ptp(each.progress))) if count else 0
            if (nbytes := int(each.keys.lengths().sum())) > room:
                kept = spread_indices(count, max(1, count * room // nbytes), random)
                each = Sample(each.keys.take(kept), each.progress[kept], each.rows[kept], each.nbytes[kept])
                scale *= count / len(kept)
            samples.append(Sample(each.keys, draw.index + each.progress, each.rows * scale, each.nbytes * scale))
    return samples
