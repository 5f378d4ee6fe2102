"""What HDFS has beyond files and folders, whichever client reaches it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from partitioners.storage.base import Entry, Location, Storage, in_parallel

NO_ERASURE_CODING = "replication"  # the policy that overrules an inherited one


@dataclass(frozen=True)
class Usage:
    """What a file or a whole folder counts for in a quota, and its own quotas, which are -1 if it has none."""

    nbytes: int  # with every replica
    names: int
    most_nbytes: int
    most_names: int


@dataclass(frozen=True)
class Access:
    mode: int
    group: str
    acl: tuple[str, ...]  # as HDFS lists it: entries such as `user:hive:r-x`, without those that the mode holds

    @property
    def whole_acl(self) -> list[str]:
        """As HDFS takes it. Where there is an ACL, the group's bits of the mode are its mask."""
        user, group, other = (
            "".join(letter if self.mode >> shift & bit else "-" for letter, bit in zip("rwx", (4, 2, 1), strict=True))
            for shift in (6, 3, 0)
        )
        entries = [entry for entry in self.acl if not entry.startswith("default:")]
        return [f"user::{user}", f"{'mask' if entries else 'group'}::{group}", f"other::{other}", *entries]


@dataclass(frozen=True)
class Policies:
    """How the bytes of new files in a folder are stored."""

    erasure_coding: str | None
    storage: str


@runtime_checkable
class Hdfs(Storage, Protocol):
    def usage(self, path: str) -> Usage: ...

    def access(self, path: str) -> Access: ...

    def set_group(self, path: str, group: str) -> None: ...

    def set_mode(self, path: str, mode: int) -> None: ...

    def set_acl(self, path: str, entries: Sequence[str]) -> None: ...

    def policies(self, path: str) -> Policies:
        """Those that apply, be they the path's own or inherited."""

    def set_erasure_coding(self, path: str, policy: str | None) -> None: ...

    def set_storage_policy(self, path: str, policy: str) -> None: ...


def open_files(
    storage: Storage, files: Sequence[Entry], folder: Location | None, children: Sequence[Entry]
) -> list[Entry]:
    """Those of the files that a writer has open, whose listed size lacks their last block.

    No client of ours can ask that. But a quota charges an unfinished block in full, and one call gives the charge for
    a whole `folder`, so files are asked about singly only where its `children` do not add up.
    """
    files = [file for file in files if file.replicas]
    if not files or not isinstance(storage, Hdfs):
        return []
    if folder is None and len(files) > 8:
        groups: dict[Location, list[Entry]] = {}
        for file in files:
            groups.setdefault(Location(storage, file.path).parent, []).append(file)
        found = in_parallel(lambda each: open_files(storage, groups[each], each, each.children()), list(groups))
        return [file for some in found for file in some]

    def is_overcharged(path: str, nbytes: int, entries: Sequence[Entry]) -> bool:
        if nbytes <= sum(_charge(entry, None) for entry in entries):
            return False
        # A coded file is listed with one replica.
        coding = storage.policies(path).erasure_coding if any(entry.replicas == 1 for entry in entries) else None
        return not coding or nbytes != sum(_charge(entry, coding) for entry in entries)

    def is_open(file: Entry) -> bool:
        nbytes = storage.usage(file.path).nbytes
        # Snapshots may add to the charge too, but not in whole blocks.
        return nbytes % file.block_nbytes == 0 and is_overcharged(file.path, nbytes, [file])

    inner = [child.path for child in children if child.is_folder]
    if folder and len(files) > 1 + len(inner):
        with suppress(PermissionError, FileNotFoundError):
            nbytes = storage.usage(folder.path).nbytes - sum(
                usage.nbytes for usage in in_parallel(storage.usage, inner)
            )
            if not is_overcharged(folder.path, nbytes, children):
                return []
    return [file for file, verdict in zip(files, in_parallel(is_open, files), strict=True) if verdict]


def _charge(entry: Entry, erasure_coding: str | None) -> int:
    """Of a closed file. A policy's name, such as RS-6-3-1024k, has its data cells, parity cells and their size."""
    if not erasure_coding or entry.replicas != 1:
        return entry.size * entry.replicas
    data, parity, cell_kib = map(int, erasure_coding.removesuffix("k").split("-")[-3:])
    stripes, rest = divmod(entry.size, data * cell_kib * 1024)
    return entry.size + parity * (stripes * cell_kib * 1024 + min(rest, cell_kib * 1024))
