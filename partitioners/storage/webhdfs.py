"""HDFS over HTTP, for where only its web ports can be reached."""

from __future__ import annotations

import errno
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from partitioners.errors import UsageError
from partitioners.storage.base import Entry
from partitioners.storage.hdfs_features import NO_ERASURE_CODING, Access, Policies, Usage
from partitioners.storage.remote import FileOptions, Login, Patience, namenode_ids, rename_once
from partitioners.storage.streams import RangeReader, Send, resuming_writer

if TYPE_CHECKING:
    from partitioners.storage.webhdfs_client import WebClient


@dataclass(frozen=True)
class WebHdfsStorage:
    scheme: str
    authority: str
    urls: tuple[str, ...] = field(compare=False, repr=False)  # one for each NameNode
    login: Login = field(compare=False, repr=False)
    options: FileOptions = field(compare=False, repr=False)
    patience: Patience = field(compare=False, repr=False)

    @classmethod
    def of(cls, scheme: str, authority: str, hadoop: Mapping[str, str], login: Login) -> WebHdfsStorage:
        protocol, default_port = ("https", 9871) if scheme == "swebhdfs" else ("http", 9870)
        keys = [f"dfs.namenode.{protocol}-address.{authority}.{name}" for name in namenode_ids(hadoop, authority)]
        if missing := [key for key in keys if key not in hadoop]:
            raise UsageError(f"{scheme}://{authority} has no address. Set {missing[0]} in hdfs-site.xml.")
        if not keys and not re.search(r":\d+$", authority):
            authority += f":{default_port}"
        urls = tuple(f"{protocol}://{address}" for address in [hadoop[key] for key in keys] or [authority])
        return cls(scheme, authority, urls, login, FileOptions.of(hadoop), Patience.of(hadoop, len(urls)))

    def uri(self, path: str) -> str:
        return f"{self.scheme}://{self.authority}{path}"

    def stat(self, path: str) -> Entry | None:
        try:
            return _entry(path, self._status(path))
        except FileNotFoundError, NotADirectoryError:
            return None

    def children(self, path: str) -> list[Entry]:
        statuses = self._ask("list_status", path).json()["FileStatuses"]["FileStatus"]
        return [_entry(posixpath.join(path, status["pathSuffix"]), status) for status in statuses]

    def open(self, path: str) -> BinaryIO:
        entry = self.stat(path)
        if entry is None or entry.is_folder:
            raise OSError(errno.EISDIR if entry else errno.ENOENT, "There is no such file", self.uri(path))

        def fill(offset: int, view: memoryview) -> None:
            self.patience.retry(lambda: self._client().fill(path, offset, view))

        return cast(BinaryIO, RangeReader(entry.size, fill))

    def create(self, path: str) -> BinaryIO:
        def resume(earliest: int) -> tuple[int, Send]:
            # There is no way to take over a half-written file, only to start it again.
            return 0, self.sender(path)

        return resuming_writer(self.uri(path), self.patience, self.sender(path), resume)

    def sender(self, path: str, append: bool = False) -> Send:
        creation = {
            "overwrite": True,
            "createparent": False,
            "permission": f"{self.options.file_mode:o}",
            "unmaskedpermission": "666",
            "createflag": "create,overwrite,sync_block" if self.options.syncs else None,
            "replication": self.options.replication,
            "blocksize": self.options.block_nbytes,
        }

        def send(chunks: Iterator[bytes]) -> None:
            self._client().send(path, chunks, None if append else creation)

        return send

    def make_folder(self, path: str) -> None:
        self._ask("mkdirs", path, permission=f"{self.options.folder_mode:o}", unmaskedpermission="777")

    def rename(self, source: str, target: str) -> None:
        # Without options, a folder at the target would take the source in.
        rename_once(
            self.patience,
            lambda: self._client().ask("rename", source, destination=target, renameoptions="NONE"),
            lambda: self.stat(source) is None and self.stat(target) is not None,
        )

    def delete(self, path: str, recursive: bool = True) -> None:
        with suppress(NotADirectoryError):
            self._ask("delete", path, recursive=recursive)

    def usage(self, path: str) -> Usage:
        summary = self._ask("get_content_summary", path).json()["ContentSummary"]
        names = summary["fileCount"] + summary["directoryCount"]
        return Usage(summary["spaceConsumed"], names, summary["spaceQuota"], summary["quota"])

    def access(self, path: str) -> Access:
        status = self._status(path)
        acl = self._ask("get_acl_status", path).json()["AclStatus"]["entries"] if status.get("aclBit") else ()
        return Access(int(status["permission"], 8) & 0o1777, status["group"], tuple(acl))

    def set_group(self, path: str, group: str) -> None:
        self._ask("set_owner", path, group=group)

    def set_mode(self, path: str, mode: int) -> None:
        self._ask("set_permission", path, permission=f"{mode:o}")

    def set_acl(self, path: str, entries: Sequence[str]) -> None:
        self._ask("set_acl", path, aclspec=",".join(entries))

    def policies(self, path: str) -> Policies:
        storage = self._ask("get_storage_policy", path).json()["BlockStoragePolicy"]["name"]
        return Policies(self._status(path).get("ecPolicy"), storage)

    def set_erasure_coding(self, path: str, policy: str | None) -> None:
        self._ask("set_ec_policy", path, ecpolicy=policy or NO_ERASURE_CODING)

    def set_storage_policy(self, path: str, policy: str) -> None:
        self._ask("set_storage_policy", path, storagepolicy=policy)

    def _status(self, path: str) -> dict[str, Any]:
        return self._ask("get_file_status", path).json()["FileStatus"]

    def _ask(self, operation: str, path: str, **parameters: object) -> Any:
        return self.patience.retry(lambda: self._client().ask(operation, path, **parameters))

    def _client(self) -> WebClient:
        from partitioners.storage.webhdfs_client import connect

        return connect(self.uri(""), self.urls, self.login, self.patience.seconds)


def _entry(path: str, status: Mapping[str, Any]) -> Entry:
    is_folder, modified_ns = status["type"] == "DIRECTORY", status["modificationTime"] * 1_000_000
    replicas, block_nbytes = status["replication"], status["blockSize"]
    return Entry(path, status["length"], is_folder, modified_ns, replicas=replicas, block_nbytes=block_nbytes)
