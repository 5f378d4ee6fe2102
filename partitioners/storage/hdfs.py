"""HDFS over its own wire protocol, through hdfs-native: no JVM, libhdfs or class path."""

from __future__ import annotations

import errno
import io
import itertools
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from partitioners.errors import StorageError, UsageError
from partitioners.storage.base import Entry, Storage
from partitioners.storage.hdfs_client import ClientSettings, translated_errors
from partitioners.storage.hdfs_features import Access, Hdfs, Policies, Usage
from partitioners.storage.hdfs_syncing import synced
from partitioners.storage.remote import (
    FileOptions,
    Login,
    Patience,
    in_background,
    namenode_ids,
    rename_once,
    silence,
    within,
)
from partitioners.storage.streams import Send, resuming_writer
from partitioners.storage.stripes import StripeReader
from partitioners.storage.webhdfs import WebHdfsStorage
from partitioners.units import MIB

if TYPE_CHECKING:
    from hdfs_native import Client, FileReader, FileStatus, FileWriter


_HEARTBEAT_SECONDS = 3  # HDFS's default
_WHOLE_NBYTES = 128 * 1024  # one call fetches this much in about the time of the shortest
_REPORT_SECONDS = 0.02  # for a DataNode to tell the NameNode of a block

# The driver's way to the same file system through its JVM.
JVM_CLIENTS: dict[HdfsStorage, Callable[[], Hdfs]] = {}
os.register_at_fork(after_in_child=JVM_CLIENTS.clear)


@dataclass(frozen=True)
class HdfsStorage:
    authority: str  # `host:port`, or the name of a group of NameNodes
    settings: ClientSettings = field(compare=False, repr=False)
    options: FileOptions = field(compare=False, repr=False)
    patience: Patience = field(compare=False, repr=False)
    # hdfs-native cannot ask for another DataNode when the NameNode offers a dead one, which it does for ten minutes.
    # A DataNode can, so a write that fails goes on through WebHDFS, or on the driver through the JVM.
    detour: WebHdfsStorage | None = field(compare=False, repr=False)

    @classmethod
    def of(cls, authority: str, hadoop: Mapping[str, str], login: Login) -> HdfsStorage:
        namenodes = namenode_ids(hadoop, authority)
        if not namenodes and not re.search(r":\d+$", authority):
            authority += ":8020"
        return cls(
            authority,
            ClientSettings.of(authority, hadoop, login),
            FileOptions.of(hadoop),
            Patience.of(hadoop, len(namenodes)),
            _detour(authority, hadoop, login),
        )

    def uri(self, path: str) -> str:
        return f"hdfs://{self.authority}{path}"

    def stat(self, path: str) -> Entry | None:
        try:
            return _entry(self._status(path))
        except FileNotFoundError, NotADirectoryError:
            return None

    def children(self, path: str) -> list[Entry]:
        return self._call(path, lambda client: [_entry(status) for status in client.list_status(path)])

    def open(self, path: str) -> BinaryIO:
        file = _OpenFile(self, path)
        if 0 < file.size <= _WHOLE_NBYTES:
            file.fill(0, content := memoryview(bytearray(file.size)))
            return io.BytesIO(content)
        return cast(BinaryIO, StripeReader(file.size, file.fill, lambda: self._stripe_nbytes(path)))

    def _stripe_nbytes(self, path: str) -> int:
        """0 without erasure coding. hdfs-native does not tell the policy, but the share of parity gives it away."""
        entry = self.stat(path)
        if not entry or entry.replicas > 1 or (stored := self.usage(path).nbytes) <= entry.size:
            return 0
        # RS-10-4's stripe, or else one that holds whole stripes of RS-6-3, RS-3-2 and XOR-2-1.
        return 10 * MIB if stored < 1.5 * entry.size else 6 * MIB

    def create(self, path: str) -> BinaryIO:
        writer = self._call(path, lambda client: self._create(client, path))
        resumptions = itertools.count()

        def resume(earliest: int) -> tuple[int, Send]:
            detour = self.detour if next(resumptions) % 4 < 3 else None  # WebHDFS may be out of reach
            if earliest == 0:
                if detour:
                    return 0, detour.sender(path)
                if self in JVM_CLIENTS:
                    return 0, partial(_write, JVM_CLIENTS[self](), path)
                return 0, self._sender(path, self._call(path, lambda client: self._create(client, path)), 0)
            stored = self._seal(path)
            if detour:
                return stored, detour.sender(path, append=True)
            return stored, self._sender(path, self._call_once(path, lambda client: client.append(path)), stored)

        return resuming_writer(self.uri(path), self.patience, self._sender(path, writer, 0, is_retry=False), resume)

    def make_folder(self, path: str) -> None:
        self._call(path, lambda client: client.mkdirs(path, 0o777, create_parent=True))

    def rename(self, source: str, target: str) -> None:
        rename_once(
            self.patience,
            lambda: self._call_once(source, lambda client: client.rename(source, target)),
            lambda: self.stat(source) is None and self.stat(target) is not None,
        )

    def delete(self, path: str, recursive: bool = True) -> None:
        with suppress(NotADirectoryError):
            self._call(path, lambda client: client.delete(path, recursive))

    def usage(self, path: str) -> Usage:
        summary = self._call(path, lambda client: client.get_content_summary(path))
        # hdfs-native gives the -1 of no quota without its sign.
        quotas = (-1 if quota >= 1 << 63 else quota for quota in (summary.space_quota, summary.quota))
        return Usage(summary.space_consumed, summary.file_count + summary.directory_count, *quotas)

    def access(self, path: str) -> Access:
        status = self._status(path)
        return Access(
            status.permission & 0o1777, status.group, self._call(path, lambda client: self._acl(client, path))
        )

    def set_group(self, path: str, group: str) -> None:
        self._call(path, lambda client: client.set_owner(path, None, group))

    def set_mode(self, path: str, mode: int) -> None:
        self._call(path, lambda client: client.set_permission(path, mode))

    def set_acl(self, path: str, entries: Sequence[str]) -> None:
        from hdfs_native import AclEntry

        fields: list[Any] = [entry.split(":") for entry in entries]
        acl = [AclEntry(kind, "access", rights, name or None) for kind, name, rights in fields]
        self._call(path, lambda client: client.set_acl(path, acl))

    def policies(self, path: str) -> Policies:
        return self._fuller_client(path).policies(path)

    def set_erasure_coding(self, path: str, policy: str | None) -> None:
        self._fuller_client(path).set_erasure_coding(path, policy)

    def set_storage_policy(self, path: str, policy: str) -> None:
        self._fuller_client(path).set_storage_policy(path, policy)

    def _fuller_client(self, path: str) -> Hdfs:
        """hdfs-native knows nothing of policies."""
        if client := JVM_CLIENTS[self]() if self in JVM_CLIENTS else self.detour:
            return client
        raise StorageError(
            f"Cannot learn the erasure coding of {self.uri(path)} without Spark or WebHDFS. Start a SparkSession first."
        )

    def _call[T](self, path: str, action: Callable[[Client], T]) -> T:
        return self.patience.retry(lambda: self._call_once(path, action))

    def _call_once[T](self, path: str, action: Callable[[Client], T]) -> T:
        with translated_errors(self.uri(path), self.settings.login):
            client = self.settings.connect()
            try:
                return within(self.patience.seconds, self.uri(path), lambda: action(client))
            except TimeoutError as error:
                if error.errno:  # the library's own time limits give none
                    self.settings.give_up(client)
                raise

    def _create(self, client: Client, path: str) -> FileWriter:
        from hdfs_native import WriteOptions

        return client.create(
            path, WriteOptions(self.options.block_nbytes, self.options.replication, 0o666, True, False)
        )

    def _acl(self, client: Client, path: str) -> tuple[str, ...]:
        try:
            with translated_errors(self.uri(path), self.settings.login):
                entries = client.get_acl_status(path).entries
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            return ()
        return tuple(
            f"{'default:' * (each.scope == 'default')}{each.type}:{each.name or ''}:{each.permissions}"
            for each in entries
        )

    def _sender(self, path: str, writer: FileWriter, offset: int, is_retry: bool = True) -> Send:
        # The wrapper would close a broken file when it is collected, and wait for the servers there.
        file, writer.close = writer.inner, lambda: None  # type: ignore[method-assign]

        def send(chunks: Iterator[bytes]) -> None:
            if self.options.syncs:
                block_nbytes = _entry(self._status(path)).block_nbytes
                chunks = synced(chunks, offset, block_nbytes, file.hsync, self.uri(path), is_retry)
            with translated_errors(self.uri(path), self.settings.login):
                self._close(path, file.close, offset + sum(map(file.write, chunks)))

        return send

    def _close(self, path: str, close: Callable[[], None], size: int) -> None:
        """Closes a file without the half second that hdfs-native sleeps if it asks before a DataNode has reported.

        The NameNode shows the full size once every DataNode has confirmed the last block. A moment later, giving up the
        lease closes the file just as well. If the report is later still, that starts a recovery, which loses nothing.
        """
        # A sync shows the full size before the last block is confirmed, so that gets some time.
        closing, pause = in_background(close), 0.1 if self.options.syncs else 0.01
        while not wait([closing], pause).done:
            pause *= 1.2
            if size and self._size(path) == size and not wait([closing], _REPORT_SECONDS).done:
                if (self._size(path) if self._release(path) else self._seal(path)) != size:
                    raise ConnectionError(errno.ECONNRESET, "The last block was cut short", self.uri(path))
                return
        closing.result()

    def _seal(self, path: str) -> int:
        """Closes a file whose writer has failed. Returns how much of it is stored."""
        deadline = time.monotonic() + 3 * self.patience.seconds
        # The DataNode that was heard from last leads the recovery, so the living ones get a heartbeat in first.
        time.sleep(_HEARTBEAT_SECONDS + 0.5)
        while not self._release(path):
            if time.monotonic() > deadline:
                raise silence(3 * self.patience.seconds, self.uri(path))
            time.sleep(_HEARTBEAT_SECONDS + 0.5)
        return self._size(path)

    def _release(self, path: str) -> bool:
        try:
            return self._call(path, lambda client: client.recover_lease(path))
        except FileExistsError:  # no DataNode has reported the last block yet
            return False

    def _status(self, path: str) -> FileStatus:
        return self._call(path, lambda client: client.get_file_info(path))

    def _size(self, path: str) -> int:
        return self._status(path).length


class _OpenFile:
    def __init__(self, storage: HdfsStorage, path: str) -> None:
        self._storage, self._path = storage, path
        self._reader: FileReader | None = storage._call(path, lambda client: client.read(path))
        self._has_read = False
        self.size = self._reader.size

    def fill(self, offset: int, view: memoryview) -> None:
        self._storage.patience.retry(lambda: self._fill_once(offset, view))

    def _fill_once(self, offset: int, view: memoryview) -> None:
        uri = self._storage.uri(self._path)
        # After a failure the file is opened again, to learn where its blocks are now.
        reader, self._reader = self._reader, None
        if reader is None:
            reader = self._storage._call(self._path, lambda client: client.read(self._path))
        if reader.size < offset + len(view):
            raise OSError(errno.ESTALE, "The file got shorter while it was read", uri)
        with translated_errors(uri, self._storage.settings.login):
            packets: Iterator[bytes]
            if len(view) <= _WHOLE_NBYTES:  # one call, where a stream takes three
                packets = map(partial(reader.read_range, offset), [len(view)])
            else:
                packets = reader.read_range_stream(offset, len(view))
            if not self._has_read:
                # DataNodes have a time limit already, but a first read also calls the NameNode.
                first = within(3 * self._storage.patience.seconds, uri, packets.__next__)
                packets = itertools.chain([first], packets)
            end = 0
            for packet in packets:
                start, end = end, end + len(packet)
                view[start:end] = packet
        if end != len(view):
            raise ConnectionError(errno.ECONNRESET, "HDFS sent less than was asked for", uri)
        self._reader, self._has_read = reader, True


def _write(storage: Storage, path: str, chunks: Iterator[bytes]) -> None:
    with storage.create(path) as stream:
        stream.writelines(chunks)


def _entry(status: FileStatus) -> Entry:
    modified_ns, replicas, block_nbytes = status.modification_time * 1_000_000, status.replication, status.blocksize
    return Entry(
        status.path, status.length, status.isdir, modified_ns, replicas=replicas or 0, block_nbytes=block_nbytes or 0
    )


def _detour(authority: str, hadoop: Mapping[str, str], login: Login) -> WebHdfsStorage | None:
    """The same file system over WebHDFS, unless that would send in the clear what HDFS may encrypt."""
    has_tls = hadoop.get("dfs.http.policy", "HTTP_ONLY").upper() != "HTTP_ONLY"
    encrypts = (
        hadoop.get("dfs.encrypt.data.transfer", "").lower() == "true"
        or "privacy" in hadoop.get("dfs.data.transfer.protection", "") + hadoop.get("hadoop.rpc.protection", "")
        or hadoop.get("hadoop.security.key.provider.path")
    )
    if (encrypts or login.token) and not has_tls:
        return None
    if not namenode_ids(hadoop, authority):
        if hadoop.get("fs.defaultFS", "").rstrip("/") not in (f"hdfs://{authority}", f"hdfs://{authority[:-5]}"):
            return None
        address = hadoop.get("dfs.namenode.https-address" if has_tls else "dfs.namenode.http-address", "")
        port = address.rpartition(":")[2] or ("9871" if has_tls else "9870")
        authority = f"{authority.rpartition(':')[0]}:{port}"
    try:
        return WebHdfsStorage.of("swebhdfs" if has_tls else "webhdfs", authority, hadoop, login)
    except UsageError:
        return None
