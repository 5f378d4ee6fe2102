"""An RDD's elements in batches of a bounded size, and a place to keep them."""

import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pyspark import cloudpickle

from partitioners.engine.worker import scratch_folder

_FIRST_ROWS = 16
_ROWS_WEIGHED = 64
# A reference and an object's header, which a short pickle does not show.
_LEAST_ROW_NBYTES = 16


def pack(rows: list[Any]) -> bytes:
    try:
        return pickle.dumps(rows, pickle.HIGHEST_PROTOCOL)
    except pickle.PicklingError, AttributeError, TypeError:
        return cloudpickle.dumps(rows)  # such as classes of the user's script, which a worker cannot import


def take(rows: Iterator[Any], nbytes: int) -> list[Any]:
    """The next rows that make about `nbytes` of pickles, going by a few of them. Empty only at the end."""
    taken: list[Any] = []
    count, used = _FIRST_ROWS, 0.0
    while used < 0.9 * nbytes and (more := list(islice(rows, count))):
        row_nbytes = _row_nbytes(more)
        used += row_nbytes * len(more)
        taken += more
        # It grows by steps, and weighs each, since later rows may be larger.
        count = min(16 * len(more), 65_536, int((nbytes - used) / row_nbytes) + 1)
    return taken


def cut(rows: Iterable[Any], nbytes: int) -> Iterator[list[Any]]:
    rest = iter(rows)
    while batch := take(rest, nbytes):
        yield batch


def _row_nbytes(rows: list[Any]) -> float:
    some = rows[:: max(1, len(rows) // _ROWS_WEIGHED)]
    return max(_LEAST_ROW_NBYTES, len(pack(some)) / len(some))


class Spool:
    """Holds packed batches, in memory up to a size and then in one of Spark's local directories."""

    def __init__(self, memory_nbytes: int) -> None:
        self._file = tempfile.SpooledTemporaryFile(max(1, memory_nbytes), dir=scratch_folder())  # noqa: SIM115

    def __enter__(self) -> Spool:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, packed: bytes | memoryview) -> tuple[int, int]:
        """Gives the place to read it from."""
        return self._file.seek(0, os.SEEK_END), self._file.write(packed)

    def rows(self, place: tuple[int, int]) -> list[Any]:
        self._file.seek(place[0])
        return pickle.loads(self._file.read(place[1]))
