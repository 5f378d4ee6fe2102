"""The storage protocol over the JVM's Hadoop client, which reaches every scheme that Spark does."""

from __future__ import annotations

import errno
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from py4j.protocol import Py4JJavaError
from pyspark.errors import IllegalArgumentException

from partitioners.errors import UsageError
from partitioners.spark import internals
from partitioners.storage.base import Entry, Location
from partitioners.storage.hdfs_features import NO_ERASURE_CODING, Access, Policies, Usage
from partitioners.storage.remote import hadoop_error
from partitioners.storage.streams import RangeReader, flat_view
from partitioners.units import MIB

if TYPE_CHECKING:
    from pyspark import SparkContext

PROXY_PROVIDER = "dfs.client.failover.proxy.provider."
_CALL_NBYTES = 4 * MIB  # Py4J sends bytes as one line of base 64
_PERMISSIONS = "org.apache.hadoop.fs.permission"
_STATUS_START = re.compile(r"\{path=[\w+.-]+:(?=/)")  # no name holds a slash, so none can pass for this
_STATUS = re.compile(
    r"(?://[^/]*)?(?P<path>.*); isDirectory=(?P<folder>true|false)"
    r"(?:; length=(?P<size>\d+); replication=(?P<copies>\d+); blocksize=(?P<block>\d+))?"
    r"; modification_time=(?P<time>-?\d+)",
    re.DOTALL,
)


def java_path(uri: str) -> Any:
    return internals.java_class("org.apache.hadoop.fs.Path")(uri)


def file_system(context: SparkContext, uri: str) -> Any:
    return java_path(uri if uri.count("/") > 2 else f"{uri}/").getFileSystem(internals.hadoop_configuration(context))


@contextmanager
def java_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        cause = error.java_exception
        name = cause.getClass().getName()
        if name.endswith("RemoteException"):
            name = cause.getClassName()
        raise hadoop_error(name, cause.getMessage() or "", uri) from None
    except IllegalArgumentException as error:  # Spark SQL converts this one
        raise hadoop_error("IllegalArgumentException", str(error), uri) from None


@dataclass(frozen=True)
class JvmStorage:
    """It works on the driver alone, and suits listing and small files. Renames are as atomic as the file system's."""

    root: str  # scheme and authority
    system: Any = field(compare=False, repr=False)

    @staticmethod
    def locate(context: SparkContext, text: str) -> Location:
        try:
            with java_errors(text):
                path = java_path(text)
                system = path.getFileSystem(internals.hadoop_configuration(context))
                uri = system.makeQualified(path).toUri()
        except OSError as error:
            raise UsageError(
                f"Spark cannot open {text}: {str(error.strerror).rstrip('.')}. Check the scheme, and that its "
                "connector is among Spark's jars."
            ) from None
        kind = JvmHdfsStorage if uri.getScheme() in ("hdfs", "webhdfs", "swebhdfs") else JvmStorage
        return Location(kind(f"{uri.getScheme()}://{uri.getAuthority() or ''}", system), uri.getPath() or "/")

    def uri(self, path: str) -> str:
        return self.root + path

    def stat(self, path: str) -> Entry | None:
        try:
            return _entry(self._call("getFileStatus", path))
        except FileNotFoundError, NotADirectoryError:
            return None

    def children(self, path: str) -> list[Entry]:
        statuses = self._call("listStatus", path)
        # As one text, since walking the objects takes several calls into the JVM for each file.
        text = internals.java_class("scala.runtime.ScalaRunTime").stringOf(statuses)
        described = [_STATUS.match(part) for part in _STATUS_START.split(text)[1:]]
        if len(described) != len(statuses) or not all(described):  # viewfs wraps a status, and prints none of it
            return [_entry(status) for status in statuses]
        return [_described_entry(status) for status in described if status]

    def open(self, path: str) -> BinaryIO:
        entry = _entry(self._call("getFileStatus", path))
        if entry.is_folder:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), self.uri(path))

        def fill(offset: int, view: memoryview) -> None:
            stream = self._call("open", path)
            with java_errors(self.uri(path)):
                try:
                    stream.seek(offset)
                    for start in range(0, len(view), _CALL_NBYTES):
                        part = view[start : start + _CALL_NBYTES]
                        content = stream.readNBytes(len(part))
                        if len(content) < len(part):
                            raise OSError(errno.ESTALE, "The file got shorter while it was read", self.uri(path))
                        part[:] = content
                finally:
                    stream.close()

        return cast(BinaryIO, RangeReader(entry.size, fill))

    def create(self, path: str) -> BinaryIO:
        self._call("getFileStatus", os.path.dirname(path))  # Hadoop would make the folder
        return cast(BinaryIO, io.BufferedWriter(_Writer(self._call("create", path), self.uri(path)), _CALL_NBYTES))

    def make_folder(self, path: str) -> None:
        if not self._call("mkdirs", path):
            raise OSError(errno.EIO, "The folder could not be made", self.uri(path))

    def rename(self, source: str, target: str) -> None:
        # A folder at the target would take the source in.
        if self.stat(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), self.uri(target))
        if not self._call("rename", source, java_path(self.uri(target))):
            is_there = self.stat(source) and self.stat(os.path.dirname(target))
            raise OSError(errno.EIO if is_there else errno.ENOENT, f"Cannot rename it to {target}", self.uri(source))

    def delete(self, path: str, recursive: bool = True) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            if not self._call("delete", path, recursive) and self.stat(path):
                raise OSError(errno.EIO, "It could not be deleted", self.uri(path))

    def _call(self, method: str, path: str, *arguments: object) -> Any:
        with java_errors(self.uri(path)):
            return getattr(self.system, method)(java_path(self.uri(path)), *arguments)


@dataclass(frozen=True)
class JvmHdfsStorage(JvmStorage):
    def usage(self, path: str) -> Usage:
        summary = self._call("getContentSummary", path)
        return Usage(
            summary.getSpaceConsumed(), summary.getFileAndDirectoryCount(), summary.getSpaceQuota(), summary.getQuota()
        )

    def access(self, path: str) -> Access:
        status = self._call("getFileStatus", path)
        acl = self._call("getAclStatus", path).getEntries() if status.hasAcl() else ()
        return Access(status.getPermission().toShort(), status.getGroup(), tuple(entry.toString() for entry in acl))

    def set_group(self, path: str, group: str) -> None:
        self._call("setOwner", path, None, group)

    def set_mode(self, path: str, mode: int) -> None:
        self._call("setPermission", path, internals.java_class(f"{_PERMISSIONS}.FsPermission")(f"{mode:04o}"))

    def set_acl(self, path: str, entries: Sequence[str]) -> None:
        self._call(
            "setAcl", path, internals.java_class(f"{_PERMISSIONS}.AclEntry").parseAclSpec(",".join(entries), True)
        )

    def policies(self, path: str) -> Policies:
        coding = self._call("getErasureCodingPolicy", path)
        return Policies(coding and coding.getName(), self._call("getStoragePolicy", path).getName())

    def set_erasure_coding(self, path: str, policy: str | None) -> None:
        self._call("setErasureCodingPolicy", path, policy or NO_ERASURE_CODING)

    def set_storage_policy(self, path: str, policy: str) -> None:
        self._call("setStoragePolicy", path, policy)

    def catch_up(self) -> None:
        """Makes this JVM's next reads from an Observer NameNode see all that has been written so far."""
        if self._reads_observers:
            with java_errors(self.root):
                self.system.msync()

    @cached_property
    def _reads_observers(self) -> bool:
        provider = self.system.getConf().get(PROXY_PROVIDER + self.root.partition("//")[2], "")
        return self.root.startswith("hdfs:") and "Observer" in provider

    def _call(self, method: str, path: str, *arguments: object) -> Any:
        if method.startswith(("get", "list", "open")):
            self.catch_up()
        return super()._call(method, path, *arguments)


class _Writer(io.RawIOBase):
    def __init__(self, stream: Any, uri: str) -> None:
        self._stream, self._uri = stream, uri

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._stream.getPos()

    def write(self, buffer: Any) -> int:
        part = bytes(flat_view(buffer)[:_CALL_NBYTES])
        with java_errors(self._uri):
            self._stream.write(part)
        return len(part)

    def close(self) -> None:
        if not self.closed:
            super().close()
            with java_errors(self._uri):
                self._stream.close()


def _entry(status: Any) -> Entry:
    path, modified_ns = status.getPath().toUri().getPath(), status.getModificationTime() * 1_000_000
    if status.isDirectory():
        return Entry(path, 0, True, modified_ns)
    replicas, block_nbytes = status.getReplication(), status.getBlockSize()
    return Entry(path, status.getLen(), False, modified_ns, replicas=replicas, block_nbytes=block_nbytes)


def _described_entry(status: re.Match[str]) -> Entry:
    size, modified_ms, replicas, block_nbytes = (int(status[name] or 0) for name in ("size", "time", "copies", "block"))
    is_folder = status["folder"] == "true"
    return Entry(status["path"], size, is_folder, modified_ms * 1_000_000, replicas=replicas, block_nbytes=block_nbytes)
