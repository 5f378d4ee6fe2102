"""Sorts blocks of any total size within a memory budget: in one run if they fit, else by spilling and merging."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from partitioners.engine.blocks import Block, groups_within, load, store
from partitioners.engine.planning import ROW_OVERHEAD_NBYTES
from partitioners.engine.spill import spill_file
from partitioners.formats.base import Format
from partitioners.units import MIB

_MOST_RUNS_MERGED = 128
_CACHED_MERGE_NBYTES = 24 * MIB


@dataclass(frozen=True)
class _Chunk:
    """Some neighbouring rows of a sorted run. The block's `split` is the run's number."""

    bound: bytes  # at most its first key, and at least the last key of the chunk before
    block: Block


@dataclass(frozen=True)
class RunSorter:
    form: Format[Any]
    run_nbytes: int
    scratch: str | None
    encrypts: bool = False

    def sort(self, blocks: Sequence[Block]) -> Iterator[Any]:
        """The blocks' rows in stable key order, a part at a time. The blocks are in input order."""
        groups = list(groups_within(blocks, self.run_nbytes))
        if len(groups) <= 1:
            yield from self._sorted_parts(load(self.form, blocks), self.form.write_nbytes) if blocks else ()
            return
        # A merge holds up to one chunk of each run, beside those that it has just loaded.
        chunk_nbytes = min(self.run_nbytes // (3 * min(len(groups), _MOST_RUNS_MERGED)), 4 * self.form.block_nbytes)
        bounds: dict[bytes, bytes] = {}  # long keys that are equal share their memory
        with ExitStack() as stack:
            file = stack.enter_context(spill_file(self.scratch, self.encrypts))
            runs = [
                self._spill(self._sorted_parts(load(self.form, blocks[group]), chunk_nbytes), number, file, bounds)
                for number, group in enumerate(groups)
            ]
            while len(runs) > _MOST_RUNS_MERGED:
                merged, file = file, stack.enter_context(spill_file(self.scratch, self.encrypts))
                runs = [
                    self._spill(self._merge(runs[start : start + _MOST_RUNS_MERGED], chunk_nbytes), start, file, bounds)
                    for start in range(0, len(runs), _MOST_RUNS_MERGED)
                ]
                merged.close()
            yield from self._merge(runs, self.form.write_nbytes)

    def _sorted_parts(self, rows: Any, part_nbytes: int) -> Iterator[Any]:
        order = self.form.order(rows)
        sizes = self.form.sizes(rows)
        largest = int(sizes.max()) + ROW_OVERHEAD_NBYTES
        cuts: Any = range(0, len(order), max(1, part_nbytes // largest))
        if largest > 1.25 * (sizes.mean() + ROW_OVERHEAD_NBYTES):
            running = np.cumsum(sizes[order] + ROW_OVERHEAD_NBYTES)
            cuts = np.unique(np.searchsorted(running, np.arange(0, running[-1], part_nbytes), "right")).tolist()
        for start, end in zip(cuts, [*cuts[1:], len(order)], strict=True):
            yield self.form.take(rows, order[start:end])

    def _spill(self, parts: Iterable[Any], run: int, file: IO[bytes], bounds: dict[bytes, bytes]) -> list[_Chunk]:
        chunks, last_key = [], None
        for sequence, rows in enumerate(parts):
            content = self.form.encode(rows)
            block = store(Block(run, sequence, len(rows), len(content), content), file)
            bound = _shortest_above(last_key, self._key_at(rows, 0))
            chunks.append(_Chunk(bounds.setdefault(bound, bound), block))
            last_key = self._key_at(rows, len(rows) - 1)
        return chunks

    def _key_at(self, rows: Any, row: int) -> bytes:
        return self.form.keys(self.form.slice(rows, row, row + 1))[0]

    def _merge(self, runs: Sequence[Sequence[_Chunk]], part_nbytes: int) -> Iterator[Any]:
        """Loads chunks by their bounds. Rows that come before the next chunk's bound are final, so they go out."""
        chunks = sorted((chunk for run in runs for chunk in run), key=lambda chunk: (chunk.bound, chunk.block[:2]))
        blocks = [chunk.block for chunk in chunks]
        step_nbytes = min(self.run_nbytes // 3, max(_CACHED_MERGE_NBYTES, 2 * len(runs) * blocks[0].footprint))
        # Of each run's loaded chunks, only the last can hold rows that are not final.
        waiting: dict[int, list[Any]] = {}
        for group in groups_within(blocks, step_nbytes):
            for block in blocks[group]:
                waiting.setdefault(block.split, []).append(load(self.form, [block]))
            following = chunks[group.stop] if group.stop < len(chunks) else None
            final: list[Any] = []
            for run in sorted(waiting):
                *whole, last = waiting.pop(run)
                cut = len(last)
                if following:
                    # Equal keys of earlier runs come first.
                    search = bisect_right if run <= following.block.split else bisect_left
                    cut = search(self.form.keys(last), following.bound)
                final += [*whole, self.form.slice(last, 0, cut)] if cut else whole
                if cut < len(last):
                    waiting[run] = [self.form.slice(last, cut, len(last))]
            if final:
                rows = self.form.concatenate(final)
                del final, whole
                yield from self._sorted_parts(rows, part_nbytes)
                del rows


def _shortest_above(before: bytes | None, key: bytes) -> bytes:
    """The shortest start of the key that is greater than the one before it. All of it where none is."""
    if before is None:
        return key
    return key[: bisect_right(range(len(key)), before, key=lambda nbytes: key[:nbytes])]
