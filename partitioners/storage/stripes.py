"""Reads a file that may be erasure coded, of which hdfs-native fetches whole stripes however little is asked for."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

from partitioners.storage.encrypted_file import EncryptedFile
from partitioners.storage.streams import RangeReader
from partitioners.storage.whole_reads import read_exactly
from partitioners.units import GIB

_MOST_KEPT_NBYTES = GIB


@dataclass
class _Stripe:
    start: int
    content: memoryview
    unread_nbytes: int


class StripeReader(RangeReader):
    """Keeps the stripes that are read in part: the last in memory, and the others in a temporary file.

    A columnar reader comes back to each stripe once for every column in it. `find_stripe_nbytes` gives 0 for a file
    with no stripes. It costs calls to the NameNode, so only a second read asks.
    """

    def __init__(self, size: int, fetch: Callable[[int, memoryview], None], find_stripe_nbytes: Callable[[], int]):
        super().__init__(size, fetch)
        self._find_stripe_nbytes, self._stripe_nbytes, self._reads = find_stripe_nbytes, 0, 0
        self._last: _Stripe | None = None
        self._kept: EncryptedFile | None = None
        self._places: dict[int, int] = {}  # of each stripe in that file, by its start

    def close(self) -> None:
        super().close()
        self._last = None
        if self._kept:
            self._kept.close()

    def _read_range(self, offset: int, view: memoryview) -> None:
        self._reads += 1
        if self._reads == 2:
            self._stripe_nbytes = self._find_stripe_nbytes()
        while len(view):
            start = offset - offset % self._stripe_nbytes if self._stripe_nbytes else offset
            nbytes = len(view) - len(view) % max(1, self._stripe_nbytes) if start == offset else 0
            if nbytes:
                self._fill(offset, view[:nbytes])
            else:
                nbytes = min(len(view), start + self._stripe_nbytes - offset)
                self._read_in_stripe(start, offset - start, view[:nbytes])
            offset, view = offset + nbytes, view[nbytes:]

    def _read_in_stripe(self, start: int, offset: int, view: memoryview) -> None:
        if start in self._places:
            read_exactly(self._kept, self._places[start] + offset, view, "A temporary file")
            return
        if not self._last or self._last.start != start:
            self._keep_last()
            content = memoryview(bytearray(min(self._stripe_nbytes, self._size - start)))
            self._fill(start, content)
            self._last = _Stripe(start, content, len(content))
        view[:] = self._last.content[offset : offset + len(view)]
        self._last.unread_nbytes -= len(view)

    def _keep_last(self) -> None:
        last, self._last = self._last, None
        if last and last.unread_nbytes > 0 and len(self._places) * self._stripe_nbytes < _MOST_KEPT_NBYTES:
            folder = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0] or None
            self._kept = self._kept or EncryptedFile(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
            place = self._kept.seek(0, os.SEEK_END)
            self._kept.write(last.content)
            self._places[last.start] = place
