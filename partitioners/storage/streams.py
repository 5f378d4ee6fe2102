"""File objects over a remote file system's ranged reads and streamed writes."""

import errno
import io
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, cast

from partitioners.storage.remote import PASSING, Patience, in_background, silence
from partitioners.units import MIB

_CHUNK_NBYTES = 2 * MIB
# How far a writer may run ahead of the DataNodes, which pause at the end of each block.
_AHEAD_NBYTES = 16 * MIB
# What is kept once sent, to send it again. hdfs-native has at most 200 packets of 64 KiB unconfirmed.
_BEHIND_NBYTES = 16 * MIB

# Writes chunks to a file and closes it.
Send = Callable[[Iterator[bytes]], None]


class RangeReader(io.RawIOBase):
    """`fill(offset, view)` fetches a range that lies inside the file, whole."""

    def __init__(self, size: int, fill: Callable[[int, memoryview], None]) -> None:
        self._size, self._fill, self._position = size, fill, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = int(offset) + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "Cannot seek before the start of a file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = flat_view(buffer)[: max(0, self._size - self._position)]
        if len(view):
            self._read_range(self._position, view)
        self._position += len(view)
        return len(view)

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position))

    def _read_range(self, offset: int, view: memoryview) -> None:
        self._fill(offset, view)


def flat_view(buffer: Any) -> memoryview:
    view = memoryview(buffer)
    return view.cast("B") if view.nbytes else memoryview(bytearray())


class _Transfer:
    """Feeds chunks to a `Send` that runs in another thread."""

    def __init__(self, send: Send, chunks: list[bytes], seconds: float, uri: str) -> None:
        self._seconds, self._uri = seconds, uri
        self._waiting: deque[bytes | None] = deque(chunks)
        self._waiting_nbytes = sum(map(len, chunks))
        self._change = threading.Condition()
        self._is_abandoned = False
        self._sending = in_background(lambda: send(iter(self._take, None)))
        self._sending.add_done_callback(lambda _: self._announce())

    def put(self, chunk: bytes | None) -> None:
        """None ends the file, and waits until it is closed."""
        with self._change:
            self._waiting.append(chunk)
            self._waiting_nbytes += len(chunk or b"")
            self._change.notify_all()
            while not self._sending.done() and (chunk is None or self._waiting_nbytes > _AHEAD_NBYTES):
                if not self._change.wait(self._seconds):
                    raise silence(self._seconds, self._uri)
        if self._sending.done():
            self._sending.result()

    def abandon(self) -> None:
        self._is_abandoned = True
        self._announce()

    def _announce(self) -> None:
        with self._change:
            self._change.notify_all()

    def _take(self) -> bytes | None:
        with self._change:
            self._change.wait_for(lambda: self._waiting or self._is_abandoned)
            if self._is_abandoned:
                raise InterruptedError
            chunk = self._waiting.popleft()
            self._waiting_nbytes -= len(chunk or b"")
            self._change.notify_all()
            return chunk


class _ResumingWriter(io.RawIOBase):
    def __init__(self, uri: str, patience: Patience, send: Send, resume: Callable[[int], tuple[int, Send]]) -> None:
        self._uri, self._patience, self._resume = uri, patience, resume
        self._recent: deque[bytes] = deque()
        self._recent_offset = self._position = 0
        self._failure: BaseException | None = None
        self._transfer = self._start(send, [])

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, buffer: Any) -> int:
        view = flat_view(buffer)
        for start in range(0, len(view), _CHUNK_NBYTES):
            chunk = bytes(view[start : start + _CHUNK_NBYTES])
            self._recent.append(chunk)
            self._position += len(chunk)
            self._put(chunk)
            while self._position - self._recent_offset > _AHEAD_NBYTES + _BEHIND_NBYTES:
                self._recent_offset += len(self._recent.popleft())
        return len(view)

    def close(self) -> None:
        try:
            if not self.closed:
                self._put(None)
        finally:
            self._recent.clear()
            super().close()

    def _start(self, send: Send, chunks: list[bytes]) -> _Transfer:
        # The client below waits for a DataNode first, and may then get round it by itself.
        return _Transfer(send, chunks, 3 * self._patience.seconds, self._uri)

    def _put(self, chunk: bytes | None) -> None:
        if self._failure:
            raise self._failure
        try:
            try:
                self._transfer.put(chunk)
            except PASSING:
                self._patience.retry(lambda: self._go_on(is_last=chunk is None))
        except BaseException as error:
            self._transfer.abandon()
            self._failure = error
            raise

    def _go_on(self, is_last: bool) -> None:
        self._transfer.abandon()
        stored, send = self._resume(self._recent_offset)
        if not self._recent_offset <= stored <= self._position:
            raise OSError(errno.EIO, "A server failed while this file was written. Run the job again", self._uri)
        chunks, offset = [], self._recent_offset
        for chunk in self._recent:
            chunks.append(chunk[max(0, stored - offset) :])
            offset += len(chunk)
        self._transfer = self._start(send, chunks)
        self._transfer.put(None if is_last else b"")


def resuming_writer(uri: str, patience: Patience, send: Send, resume: Callable[[int], tuple[int, Send]]) -> BinaryIO:
    """A file that is sent in the background, and goes on where a server fails.

    `resume` is told the first offset that can be sent again. It returns how much of the file is safely stored, and
    the way to add the rest.
    """
    return cast(BinaryIO, io.BufferedWriter(_ResumingWriter(uri, patience, send, resume), 256 * 1024))
