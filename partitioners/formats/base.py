"""What a kind of file supplies to the sort engine. No format imports Spark."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from partitioners.order.kernels import stable_order
from partitioners.order.keys import Bytes, Indices, Keys, describe_bytes
from partitioners.order.sampling import spread_indices
from partitioners.order.trie import RangePartitioner
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

# Any bytes make a right boundary, so a sample need not hold whole keys, which may be megabytes long.
_LONGEST_SAMPLED_KEY = 2048

# Some rows in memory, such as a matrix or an Arrow table. `len` counts them.


@dataclass(frozen=True)
class Piece:
    """A stretch of one file that can be read on its own."""

    file: InputFile
    start: int  # in the format's own unit, such as bytes or row groups
    end: int
    nbytes: int  # about how much memory its rows take
    offset: int  # a byte of the file that it lies at, to find the hosts that hold it


@dataclass(frozen=True)
class Batch[Rows: Any]:
    rows: Rows
    progress: float  # about how much of the piece is read once these rows are: never falls, and at most 1
    skipped: int = 0  # empty rows that were left out


@dataclass(frozen=True)
class Sample:
    """Keys drawn from one piece, in input order."""

    keys: Keys  # compact, as `Keys.take` gives them
    progress: NDArray[np.float64]  # where each lies in the piece, on the scale of `Batch.progress`
    rows: NDArray[np.float64]  # how many of the piece's rows each stands for
    nbytes: NDArray[np.float64]  # and how many bytes


class Format[Rows: Any](ABC):
    """A picklable description of some files and their sort key.

    Bad data raises `DataError` in `pieces`, `read` or `sample`, where the file is known, and nowhere else.
    """

    suffix = ""  # of the output files' names
    row_name = "record"  # for messages
    blank_key = b""  # stands for every boundary where there are no rows
    block_nbytes = 128 * 1024  # below this, a block's fixed cost shows
    write_nbytes = 1 * MIB  # the rows to gather for each write
    skipped_title_lines = 0  # above the headers of all the files
    samples_cheaply = False  # whether `sample` reads only the runs it is asked for, so that the driver may do it
    samples_whole_pieces = False  # whether `sample` reads all of a piece's keys, so that fewer pieces will do

    def with_key_values(self) -> Any:
        """A format of the same files whose rows give their keys' values, where this one's have only the bytes."""
        return self

    def for_other_format(self) -> Any:
        """What to read with when the output is of another format."""
        return self

    def columns(self) -> list[tuple[str, str]]:
        """The names and logical types, in order. They are equal for an input and a faithful copy of it."""
        return []

    @abstractmethod
    def pieces(self, file: InputFile, nbytes: int) -> list[Piece]:
        """Cuts a file, in order, into pieces of about `nbytes` where it can. Runs on the driver, in threads."""

    @abstractmethod
    def read(self, piece: Piece, nbytes: int) -> Iterator[Batch[Rows]]:
        """The piece's rows in order, in batches that take about `nbytes` of memory. The same on every call."""

    def read_together(self, pieces: Sequence[Piece]) -> list[Batch[Rows]] | None:
        """One batch for each of some small pieces, or None where `read` on each is as quick."""
        return None

    def sample(self, piece: Piece, count: int, runs: int, random: np.random.Generator) -> Iterator[Sample]:
        """About `count` keys from all over the piece, from about `runs` places. This form reads all of it."""
        before = 0.0
        for batch in self.read(piece, 16 * MIB):
            if len(batch.rows):
                wanted = max(1, round(count * (batch.progress - before)))
                sizes = self.sizes(batch.rows)
                chosen, rows = _draw_rows(sizes, wanted, random)
                keys = sampled_keys(self.keys(self.take(batch.rows, chosen)), np.arange(len(chosen)))
                progress = before + (batch.progress - before) * (chosen + 0.5) / len(sizes)
                yield Sample(keys, progress, rows, rows * sizes[chosen])
            before = batch.progress

    @abstractmethod
    def keys(self, rows: Rows) -> Keys:
        """Bytes whose unsigned order is the sort order."""

    def order(self, rows: Rows) -> Indices:
        """The rows in key order, equal keys in row order."""
        return stable_order(self.keys(rows))

    def search(self, partitioner: RangePartitioner, rows: Rows) -> tuple[NDArray[np.int32], Indices]:
        """Each row's partition, and the rows whose key equals that partition's boundary."""
        return partitioner.search(self.keys(rows))

    def describe_key(self, key: bytes) -> str:
        """A key for people to read."""
        return describe_bytes(key)

    @abstractmethod
    def sizes(self, rows: Rows) -> Indices:
        """About how many bytes each row takes."""

    @abstractmethod
    def nbytes(self, rows: Rows) -> int:
        """The bytes of content. The total must not change when rows are reordered, cut, joined or encoded."""

    @abstractmethod
    def take(self, rows: Rows, indices: Indices) -> Rows: ...

    def slice(self, rows: Rows, start: int, end: int) -> Rows:
        return rows[start:end]

    @abstractmethod
    def concatenate(self, parts: Sequence[Rows]) -> Rows:
        """One or more parts as one, laid out so that `take` is fast."""

    @abstractmethod
    def encode(self, rows: Rows) -> memoryview:
        """One block, as a flat view of bytes."""

    @abstractmethod
    def decode(self, data: Bytes, block_sizes: Sequence[int]) -> Rows:
        """The rows of one or more blocks that lie end to end, as `concatenate` would give them. May share `data`."""

    @abstractmethod
    def writer(self, stream: BinaryIO) -> AbstractContextManager[Callable[[Rows], object]]:
        """Writes one output file, which is valid with no rows too. It leaves the stream open."""

    @abstractmethod
    def checksum(self, rows: Rows) -> int:
        """The sum of a hash of every row, so that neither order nor batches matter."""


@contextmanager
def closing_writer(writer: Any) -> Iterator[None]:
    """Unlike `closing`, it never puts a failure to close in the place of an earlier one."""
    try:
        yield
    except BaseException:
        with suppress(Exception):
            writer.close()
        raise
    writer.close()


def sampled_keys(keys: Keys, chosen: Indices) -> Keys:
    return keys.shortened(_LONGEST_SAMPLED_KEY).take(chosen)


def draw_sample(
    keys: Keys, sizes: Indices, count: int, start: float, end: float, random: np.random.Generator
) -> Sample:
    """Samples rows that lie between two marks of progress."""
    chosen, rows = _draw_rows(sizes, count, random)
    progress = start + (end - start) * (chosen + 0.5) / len(keys)
    return Sample(sampled_keys(keys, chosen), progress, rows, rows * sizes[chosen])


def _draw_rows(sizes: Indices, count: int, random: np.random.Generator) -> tuple[Indices, NDArray[np.float64]]:
    """Half by row and half by byte, to see the large ones. Also how many rows each stands for."""
    if count >= len(sizes):
        return np.arange(len(sizes)), np.ones(len(sizes))
    chances = np.minimum(1.0, (count / 2) * (1 / len(sizes) + sizes / max(1, int(sizes.sum()))))
    running, ticks = np.cumsum(chances), 1 << 16
    draws = max(1, round(running[-1]))
    marks = spread_indices(draws * ticks, draws, random) * (running[-1] / (draws * ticks))
    chosen = np.minimum(np.searchsorted(running, marks, "right"), len(sizes) - 1)
    return chosen, 1 / (chances[chosen] * (draws / running[-1]))
