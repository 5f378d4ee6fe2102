"""The storage protocol, and a path that knows its storage."""

import posixpath
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import BinaryIO, Protocol


@dataclass(frozen=True)
class Entry:
    path: str
    size: int
    is_folder: bool
    modified_ns: int
    is_link: bool = False
    oddity: str | None = None  # what it is if neither a file nor a folder, such as "a pipe"
    replicas: int = 0  # of a file in HDFS
    block_nbytes: int = 0

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Storage(Protocol):
    """A file system. Values are picklable and comparable, and connect on first use in each process.

    Paths are absolute, with no scheme. Failures are `OSError`s: `FileNotFoundError`, `FileExistsError` and
    `PermissionError` where those fit. Methods may be called from several threads.
    """

    def uri(self, path: str) -> str:
        """The path as Spark and Hadoop take it."""

    def stat(self, path: str) -> Entry | None:
        """None where nothing is there."""

    def children(self, path: str) -> Sequence[Entry]: ...

    def open(self, path: str) -> BinaryIO:
        """A seekable, unbuffered reader. `readinto` fetches just the range asked for."""

    def create(self, path: str) -> BinaryIO:
        """A new or emptied file in a folder that exists. `write` takes any contiguous buffer, whole."""

    def make_folder(self, path: str) -> None:
        """With its parents. An existing folder is fine."""

    def rename(self, source: str, target: str) -> None:
        """Atomic. Raises `FileExistsError` where the target exists, be it a file or a folder."""

    def delete(self, path: str, recursive: bool = True) -> None:
        """A missing path is fine. Without `recursive`, a folder that holds anything raises `OSError`."""


@dataclass(frozen=True)
class Location:
    storage: Storage
    path: str

    def __str__(self) -> str:
        return self.uri.removeprefix("file://")

    def __truediv__(self, name: str) -> Location:
        return Location(self.storage, posixpath.join(self.path, name))

    @property
    def uri(self) -> str:
        return self.storage.uri(self.path)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Location:
        return Location(self.storage, posixpath.dirname(self.path))

    def stat(self) -> Entry | None:
        return self.storage.stat(self.path)

    def children(self) -> Sequence[Entry]:
        return self.storage.children(self.path)

    def open(self) -> BinaryIO:
        return self.storage.open(self.path)

    def create(self) -> BinaryIO:
        return self.storage.create(self.path)

    def make_folder(self) -> None:
        self.storage.make_folder(self.path)

    def rename(self, target: Location) -> None:
        self.storage.rename(self.path, target.path)

    def delete(self, recursive: bool = True) -> None:
        self.storage.delete(self.path, recursive)

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def write_bytes(self, content: bytes) -> None:
        with self.create() as stream:
            stream.write(content)


def in_parallel[T, R](action: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map`, for calls that mostly wait for a server or a disk."""
    if len(items) < 2:
        return list(map(action, items))
    with ThreadPoolExecutor(16) as threads:
        return list(threads.map(action, items))
