"""What the clients of a Hadoop cluster share: who they are, their errors, and how long they wait."""

import atexit
import errno
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, islice
from queue import SimpleQueue
from typing import Any

from partitioners.errors import UsageError
from partitioners.units import parse_size

_EXIT_SECONDS = 5
_READERS, _MOST_IN_SHARE, _SHARE_SECONDS = 16, 16, 60

# Worth another try, perhaps at another server.
PASSING = (ConnectionError, TimeoutError)

_ERRNO_BY_EXCEPTION = {
    "FileNotFoundException": errno.ENOENT,
    "FileAlreadyExistsException": errno.EEXIST,
    "AlreadyBeingCreatedException": errno.EEXIST,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "PathIsNotEmptyDirectoryException": errno.ENOTEMPTY,
    "AccessControlException": errno.EACCES,
    "AccessDeniedException": errno.EACCES,
    "AuthorizationException": errno.EACCES,
    "SecurityException": errno.EACCES,
    "InvalidToken": errno.EACCES,
    "DSQuotaExceededException": errno.EDQUOT,
    "NSQuotaExceededException": errno.EDQUOT,
    "StandbyException": errno.ECONNREFUSED,
    "RetriableException": errno.ECONNREFUSED,
    "NotReplicatedYetException": errno.ECONNREFUSED,
    "RecoveryInProgressException": errno.ECONNREFUSED,
    "ConnectException": errno.ECONNREFUSED,
    "SocketTimeoutException": errno.ETIMEDOUT,
}
# HDFS reports these under a class that says too little.
_ERRNO_BY_PHRASE = {
    "Support for ACLs has been disabled": errno.ENOTSUP,
    "is not a directory": errno.ENOTDIR,
    "must both be directories": errno.EEXIST,
    "Failed to find datanode": errno.ECONNREFUSED,
    "could only be written to": errno.ENOSPC,
}


def hadoop_error(java_class: str, message: str, uri: str) -> OSError:
    """The `OSError` that stands for one of Hadoop's exceptions, without its stack trace."""
    name = java_class.replace("$", ".").rpartition(".")[2]
    message = message.strip().partition("\n")[0] or name
    by_phrase = (number for phrase, number in _ERRNO_BY_PHRASE.items() if phrase in message)
    return OSError(next(by_phrase, _ERRNO_BY_EXCEPTION.get(name, errno.EIO)), message, uri)


@dataclass(frozen=True)
class Login:
    """Who a job is to one file system."""

    user: str
    token: str | None = field(default=None, repr=False)  # a delegation token, in Hadoop's form for URLs


@dataclass(frozen=True)
class FileOptions:
    """How new files are made. None leaves the choice to the NameNode."""

    replication: int | None
    block_nbytes: int | None
    umask: int
    syncs: bool = True  # whether closing a file waits for the DataNodes' disks

    @classmethod
    def of(cls, hadoop: Mapping[str, str]) -> FileOptions:
        replication, block = hadoop.get("dfs.replication"), hadoop.get("dfs.blocksize")
        if replication and not (replication.isdecimal() and 0 < int(replication) < 1 << 15):
            raise UsageError(f"dfs.replication is {replication!r}. Set it to a number of copies, such as 3.")
        block_nbytes = parse_size(block) if block else None
        if block_nbytes is not None and (block_nbytes <= 0 or block_nbytes % 512):
            raise UsageError(f"dfs.blocksize is {block!r}. Set it to a multiple of 512 bytes, such as 256m.")
        umask = int(hadoop.get("fs.permissions.umask-mode", "022"), 8)
        return cls(int(replication) if replication else None, block_nbytes, umask)

    @property
    def file_mode(self) -> int:
        return 0o666 & ~self.umask

    @property
    def folder_mode(self) -> int:
        return 0o777 & ~self.umask


@dataclass(frozen=True)
class Patience:
    seconds: float  # of silence, after which a server is given up
    tries: int

    @classmethod
    def of(cls, hadoop: Mapping[str, str], namenodes: int) -> Patience:
        """A lone NameNode gets a few seconds to come back, and a pair as long as Hadoop's own client gives it."""
        milliseconds = int(hadoop.get("dfs.client.socket-timeout", "0")) or 60_000
        tries = int(hadoop.get("dfs.client.failover.max.attempts", "15")) if namenodes > 1 else 0
        return cls(milliseconds / 1000, max(8, tries + 1))

    def retry[T](self, action: Callable[[], T]) -> T:
        silences = 0
        for number in range(self.tries - 1):
            try:
                return action()
            except PASSING as error:
                silences += isinstance(error, TimeoutError)
                if silences == 3:
                    raise
                time.sleep(min(15, 0.025 * 2**number))
        return action()


# Starting a thread costs more than a call to the NameNode does, so each waits at its queue for more work.
_idle_threads: list[SimpleQueue[Callable[[], None]]] = []
_unfinished: set[Future[Any]] = set()
_watched = threading.local()  # whether another thread limits the time of all that this one does
os.register_at_fork(after_in_child=_idle_threads.clear)
os.register_at_fork(after_in_child=_unfinished.clear)


def in_background[T](action: Callable[[], T]) -> Future[T]:
    """Unlike a pool's, these threads cannot keep the process alive if an action never returns."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(action())
        except BaseException as error:
            future.set_exception(error)
        _unfinished.discard(future)

    try:
        queue = _idle_threads.pop()
    except IndexError:
        queue = SimpleQueue()
        threading.Thread(target=_serve, args=[queue], name="partitioners-storage", daemon=True).start()
    _unfinished.add(future)
    queue.put(run)
    return future


def _serve(queue: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        queue.get()()
        _idle_threads.append(queue)


@atexit.register
def _let_threads_end() -> None:
    """A thread that comes back from Rust while Python shuts down aborts the process, as one that closes a file may."""
    wait(_unfinished.copy(), _EXIT_SECONDS)


def silence(seconds: float, uri: str) -> TimeoutError:
    return TimeoutError(errno.ETIMEDOUT, f"No answer in {seconds:g} s (see dfs.client.socket-timeout)", uri)


def within[T](seconds: float, uri: str, action: Callable[[], T]) -> T:
    """Puts a time limit on a call that has none. After a `TimeoutError` the call may still take effect."""
    if getattr(_watched, "is_on", False):
        return action()
    future = in_background(action)
    try:
        future.exception(seconds)
    except TimeoutError:
        raise silence(seconds, uri) from None
    return future.result()


def read_each[T, R](read: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` in threads, for very many short calls that change nothing.

    A time limit on each call would cost more than the call does. So a share of them has one, and if that runs out, the
    share is done again with the usual limits.
    """

    def watched(share: Sequence[T]) -> list[R]:
        _watched.is_on = True
        try:
            return list(map(read, share))
        finally:
            _watched.is_on = False

    shares = batched(items, min(_MOST_IN_SHARE, 1 + len(items) // _READERS), strict=False)
    started = ((share, in_background(partial(watched, share))) for share in shares)
    running = deque(islice(started, _READERS))
    while running:
        share, future = running.popleft()
        results = future.result() if wait([future], _SHARE_SECONDS).done else map(read, share)
        running.extend(islice(started, 1))
        yield from results


def rename_once(patience: Patience, rename: Callable[[], object], has_happened: Callable[[], bool]) -> None:
    """A rename whose answer was lost may have happened, and then fails when it is tried again."""
    tries = 0

    def attempt() -> None:
        nonlocal tries
        tries += 1
        try:
            rename()
        except FileNotFoundError, FileExistsError:
            if tries == 1 or not has_happened():
                raise

    patience.retry(attempt)


def namenode_ids(hadoop: Mapping[str, str], authority: str) -> list[str]:
    """Empty unless the authority is the name of a group of NameNodes."""
    return hadoop.get(f"dfs.ha.namenodes.{authority}", "").replace(",", " ").split()
