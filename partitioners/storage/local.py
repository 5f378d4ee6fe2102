"""Files on this machine, or on a mount that every node shares."""

import errno
import os
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from partitioners.storage.base import Entry


def _entry(path: str) -> Entry:
    status = os.stat(path)
    return Entry(path, status.st_size, stat.S_ISDIR(status.st_mode), status.st_mtime_ns)


@dataclass(frozen=True)
class LocalStorage:
    def uri(self, path: str) -> str:
        return f"file://{path}"

    def stat(self, path: str) -> Entry | None:
        try:
            return _entry(path)
        except FileNotFoundError, NotADirectoryError:
            return None

    def children(self, path: str) -> list[Entry]:
        entries = []
        for name in os.listdir(path):
            child = os.path.join(path, name)
            try:
                entries.append(_entry(child))
            except FileNotFoundError:
                # A link to nothing may stand for data that is missing; a file that just went does not.
                if os.path.islink(child) and not name.startswith(("_", ".")):
                    raise
        return entries

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb", buffering=0)

    def create(self, path: str) -> BinaryIO:
        return open(path, "wb")

    def make_folder(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def rename(self, source: str, target: str) -> None:
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
        os.rename(source, target)

    def delete(self, path: str, recursive: bool = True) -> None:
        with suppress(FileNotFoundError):
            if os.path.islink(path) or not os.path.isdir(path):
                os.unlink(path)
            elif recursive:
                shutil.rmtree(path)
            else:
                os.rmdir(path)
