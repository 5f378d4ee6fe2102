"""Keeps the rows that a reader of tables holds at once within a worker's memory."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa

from partitioners.errors import DataError
from partitioners.formats.arrow_rows import value_sizes
from partitioners.order.arrow_buffers import offsets_of
from partitioners.units import MIB

# Where nothing says how large each row is, a step still fits if its rows are this many times the mean.
SKEW = 256
# The map task and the reducer's writer each hold a row several times over.
_COPIES_OF_A_ROW = 6


def step_nbytes(worker_nbytes: int) -> int:
    """The most that one step of a reader may decode."""
    return worker_nbytes // 8


def too_large(what: str, nbytes: int, worker_nbytes: int) -> DataError:
    """`worker_nbytes` is the budget that would do."""
    return DataError(
        f"{what} of {nbytes / MIB:,.0f} MiB, which must fit in memory whole. "
        f"Give --memory {-(-worker_nbytes // MIB)}MiB or more."
    )


def cut(
    nbytes: int, worker_nbytes: int, file: object, rows: pa.RecordBatch, is_packed: bool = False
) -> Iterator[pa.RecordBatch]:
    """Batches of about `nbytes`. `is_packed` says that dictionaries inside columns may hide the rows' size."""
    largest = worker_nbytes // _COPIES_OF_A_ROW
    dictionaries = (
        rows.column(n).dictionary for n, kind in enumerate(rows.schema.types) if pa.types.is_dictionary(kind)
    )
    longest = sum(int(np.diff(offsets_of(values)).max(initial=0)) for values in dictionaries)
    is_packed = is_packed or longest * len(rows) > 2 * nbytes
    if not rows.num_columns or (not is_packed and rows.get_total_buffer_size() <= min(2 * nbytes, largest)):
        yield rows
        return
    sizes = sum(map(value_sizes, rows.columns), np.zeros(len(rows), np.int64))
    if (size := int(sizes.max())) > largest:
        raise too_large(f"{file} has a row", size, size * _COPIES_OF_A_ROW)
    running = np.cumsum(sizes)
    starts = np.unique(np.searchsorted(running, np.arange(0, running[-1], nbytes), "right")).tolist()
    for start, end in pairwise([0, *starts[1:], len(rows)]):
        yield pa.concat_batches([rows.slice(start, end - start)])  # a copy, which keeps no other rows alive


def return_freed_memory() -> None:
    """ORC's library touches little of its large buffers, but other parts each time, which glibc would all keep."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def bands_within(sizes: Sequence[int], most: int) -> list[slice]:
    """Neighbouring columns whose sizes add up to about `most`."""
    bands = np.cumsum(sizes) // most
    return [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(np.diff(bands)) + 1).tolist(), len(sizes)])]


def in_bands(
    read: Callable[[slice], Iterator[pa.RecordBatch]], bands: Sequence[slice], steps: int
) -> Iterator[pa.RecordBatch]:
    """Rows of more columns than can be open at once. `read` gives the same steps for any band of them.

    Readers cannot skip, so every step decodes those before it again. That is slow, but takes no scratch space.
    """

    def whole(step: int) -> pa.RecordBatch:
        parts = [rows for band in bands for rows in islice(read(band), step, step + 1)]
        if len(parts) < len(bands):
            raise OSError("it ends before its last row")
        schema = pa.schema([field for rows in parts for field in rows.schema])
        return pa.RecordBatch.from_arrays([column for rows in parts for column in rows.columns], schema=schema)

    return map(whole, range(steps))
