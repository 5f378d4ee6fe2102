"""Files on this machine, or on a mount that every node shares."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from partitioners.storage.base import Entry, Location, in_parallel

DANGLING = "a link to nothing"
_ODDITIES = {stat.S_IFIFO: "a pipe", stat.S_IFCHR: "a device", stat.S_IFBLK: "a device", stat.S_IFSOCK: "a socket"}
_ACL = "system.posix_acl_access"


def _entry(path: str) -> Entry:
    status = os.lstat(path)
    if is_link := stat.S_ISLNK(status.st_mode):
        try:
            status = os.stat(path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
            return Entry(path, 0, False, status.st_mtime_ns, is_link, DANGLING)
    oddity = _ODDITIES.get(stat.S_IFMT(status.st_mode))
    return Entry(path, status.st_size, stat.S_ISDIR(status.st_mode), status.st_mtime_ns, is_link, oddity)


def is_local(location: Location) -> bool:
    return isinstance(location.storage, LocalStorage)


def resolved(location: Location) -> Location:
    """With its symbolic links followed."""
    return Location(location.storage, os.path.realpath(location.path)) if is_local(location) else location


def mapped[T, R](place: Location, action: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """In threads where each call waits for a server. On a local disk they would only take turns."""
    return list(map(action, items)) if is_local(place) else in_parallel(action, items)


def attribute(path: str, name: str) -> bytes | None:
    """None also where the system has no extended attributes."""
    with suppress(OSError, AttributeError):
        return os.getxattr(path, name)
    return None


def sync(path: str) -> None:
    """Waits until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts cannot
            raise
    finally:
        os.close(descriptor)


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
            with suppress(FileNotFoundError):  # it has just gone
                entries.append(_entry(os.path.join(path, name)))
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

    def set_mode(self, path: str, mode: int) -> None:
        with suppress(PermissionError):  # a mount with one mode for all
            os.chmod(path, mode)

    def copy_access(self, model: str, path: str) -> None:
        wanted, acl = os.stat(model), attribute(model, _ACL)
        mode = stat.S_IMODE(wanted.st_mode)
        if acl:
            os.setxattr(path, _ACL, acl)
        elif attribute(path, _ACL):
            os.removexattr(path, _ACL)
        if os.stat(path).st_gid != wanted.st_gid:
            try:
                os.chown(path, -1, wanted.st_gid)
            except PermissionError:
                mode &= ~stat.S_IRWXG
        self.set_mode(path, mode | (stat.S_IRWXU if os.path.isdir(path) else 0))
        if os.geteuid() == 0 and not os.path.isdir(path):
            with suppress(OSError):
                os.chown(path, wanted.st_uid, -1)
