"""Samples text from short runs of bytes. Every row that touches a run is taken, so large rows are seen too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from partitioners.formats.base import Piece, Sample
from partitioners.formats.compression import read_head
from partitioners.formats.text.scan import BadRow, Layout, Scan
from partitioners.order.sampling import spread_indices
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import read_range

if TYPE_CHECKING:
    from partitioners.formats.text.base import TextFormat

_PROBE_NBYTES = 16 * 1024
_MOST_NBYTES = 32 * 1024 * 1024  # of all runs together
_GLANCED_FILES = 8
_GLANCES = 32  # at each file
_GLANCE_NBYTES = 4096


class _Run(NamedTuple):
    place: int  # in the file
    start: int  # of `text`
    text: bytes  # whole rows that cover the run


def sample_runs(
    form: TextFormat, piece: Piece, layout: Layout, count: int, runs: int, random: np.random.Generator
) -> Sample | None:
    """None where the runs would be much of the piece, or hold a fault, which reading all of it will report."""
    start = max(piece.start, layout.start)
    most_nbytes = min((piece.end - start) // 2, _MOST_NBYTES)
    if most_nbytes < _PROBE_NBYTES:
        return None
    with piece.file.location.open() as stream:
        row_nbytes = _PROBE_NBYTES // (read_range(stream, start, _PROBE_NBYTES).count(form.terminator) + 1) + 1
        run_nbytes = min(-(-count // runs) * row_nbytes, most_nbytes // (2 * runs) + 1)
        places = start + spread_indices(piece.end - start - run_nbytes, runs, random)
        margin = 2 * row_nbytes + 64
        # Rows that do not parse may have been cut inside a long quoted field, which a longer look back reveals.
        while runs * (run_nbytes + margin) < most_nbytes:
            found, room = [], most_nbytes
            for place in places.tolist():
                run = _read_run(form, stream, layout, place, run_nbytes, margin, room)
                if run is None:
                    return None
                found.append(run)
                room -= len(run.text)
            with suppress(BadRow):
                return _weigh(form, found, piece, run_nbytes, (piece.end - start) / len(found), count, random)
            margin *= 16
    return None


def glance(form: TextFormat, files: Sequence[InputFile]) -> Iterator[Scan]:
    """Some rows from all over the input, for the driver. Faults are left to the tasks, which name their lines."""
    filled = [file for file in files if file.size]
    for file in filled[:: max(1, -(-len(filled) // _GLANCED_FILES))]:
        if (layout := form.layout(file)) is None:
            continue
        nbytes = _GLANCES * _GLANCE_NBYTES
        if form.is_streamed(file) or file.size <= layout.start + nbytes:
            head = read_head(file, layout.start + nbytes, form.encoding)[layout.start :]
            texts = [head + layout.newline * (len(head) < nbytes and not head.endswith(form.terminator))]
        else:
            places = np.linspace(layout.start, file.size - _GLANCE_NBYTES - 1, _GLANCES, dtype=np.int64).tolist()
            with file.location.open() as stream:
                runs = [_read_run(form, stream, layout, place, _GLANCE_NBYTES, 256, nbytes) for place in places]
            texts = [run.text for run in runs if run]
        for text in texts:
            with suppress(BadRow):
                yield form.scan(np.frombuffer(text, np.uint8), len(text))


def _read_run(
    form: TextFormat, stream: BinaryIO, layout: Layout, place: int, nbytes: int, margin: int, room: int
) -> _Run | None:
    while nbytes + margin < room:
        first = max(layout.start, place - 2 * margin)
        wanted = place - first + nbytes + margin
        text = read_range(stream, first, wanted)
        if len(text) < wanted and not text.endswith(form.terminator):
            text += layout.newline
        start = 0 if first == layout.start else form.row_after(text, margin)
        end = form.row_after(text, place - first + nbytes)
        if start is not None and end is not None and first + start <= place:
            return _Run(place, first + start, text[start:end])
        margin *= 4
    return None


def _weigh(
    form: TextFormat,
    runs: list[_Run],
    piece: Piece,
    run_nbytes: int,
    stretch: float,
    count: int,
    random: np.random.Generator,
) -> Sample:
    """`stretch` is the bytes of the piece for each run."""
    data = np.frombuffer(b"".join(run.text for run in runs), np.uint8)
    scan = form.scan(data, len(data))
    if scan.nbytes < len(data):
        raise BadRow(scan.nbytes, "was cut inside quotes")
    rows = form.rows_of(data, scan, piece.file)
    firsts = np.cumsum([0, *(len(run.text) for run in runs[:-1])])
    owners = np.searchsorted(firsts, scan.starts, "right") - 1
    starts = scan.starts + (np.array([run.start for run in runs]) - firsts)[owners]
    sizes = scan.ends - scan.starts
    chosen = np.flatnonzero(starts + sizes > np.array([run.place for run in runs])[owners])
    weights = stretch / (run_nbytes + sizes[chosen] - 1)
    if len(chosen) > 2 * count:
        # Rows here are shorter than at the piece's start. Thinning spares the large ones.
        chances = np.minimum(1, count * (1 / len(chosen) + sizes[chosen] / sizes[chosen].sum()) / 2)
        kept = random.random(len(chosen)) < chances
        chosen, weights = chosen[kept], (weights / chances)[kept]
    # A large row can touch two runs.
    middles = np.maximum.accumulate(starts[chosen] + sizes[chosen] / 2)
    progress = np.clip((middles - piece.start) / (piece.end - piece.start), 0, 1)
    return Sample(form.keys(rows).take(chosen), progress, weights, weights * form.sizes(rows)[chosen])
