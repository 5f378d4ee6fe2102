"""Swaps files in a folder that has no log, so that a crash at any point loses and doubles nothing for good.

A journal names the old and the new files. The new ones go in, the journal is renamed, and the old ones go. So every row
is in the table at all times. Whoever finds a journal takes the new files out if it was not renamed, and otherwise the
old ones. Neither brings back a file that somebody has since deleted.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from partitioners.errors import DAMAGE, DataError, StorageError
from partitioners.storage import local, protection
from partitioners.storage.base import Location, in_parallel
from partitioners.storage.listing import InputFile, check_unchanged
from partitioners.storage.local import mapped

_BEGUN, _DECIDED = "_compaction-begun.json", "_compaction-decided.json"


class Arrival(NamedTuple):
    written: Location
    final: Location
    like: Location  # an old file, whose access it gets


def swap(root: Location, old: Sequence[InputFile], new: Sequence[Arrival], work: Location) -> bool:
    """False, with nothing changed, if an old file is no longer as it was read."""
    inside = root.path.rstrip("/") + "/"
    journal = {
        "version": 1,
        "old": [(file.location.path.removeprefix(inside), file.size, file.modified_ns) for file in old],
        "new": [each.final.path.removeprefix(inside) for each in new],
    }
    (draft := work / "journal").write_bytes(json.dumps(journal).encode())
    _sync([draft, *(each.written for each in new)])
    draft.rename(root / _BEGUN)
    try:
        _sync([root])
        mapped(root, _move_in, new)
        _sync({each.final.parent for each in new})
        try:
            check_unchanged(old)
        except DataError:
            return False
        (root / _BEGUN).rename(root / _DECIDED)
        _sync([root])
    finally:
        settle(root)
    return True


def is_unsettled(root: Location) -> bool:
    return any((root / name).stat() for name in (_BEGUN, _DECIDED))


def settle(root: Location) -> None:
    """Ends a swap, one way or the other. It can itself be cut short at any point."""
    for name in (_BEGUN, _DECIDED):
        if (journal := root / name).stat():
            old, new = _read(journal)
            doomed = new if name == _BEGUN else list(filter(None, mapped(root, _if_unchanged, old)))
            mapped(root, _delete, doomed)
            _sync({location.parent for location in doomed if location.parent.stat()})
            journal.delete()


def _move_in(arrival: Arrival) -> None:
    if protection.has_protection(arrival.like) and arrival.like.stat():
        protection.copy_access(arrival.like, arrival.written)
    arrival.written.rename(arrival.final)


def _delete(location: Location) -> None:
    if local.is_local(location):  # Hadoop's checksum of it
        (location.parent / f".{location.name}.crc").delete(recursive=False)
    location.delete(recursive=False)


def _if_unchanged(file: InputFile) -> Location | None:
    """A file of another size is a new one under the old name."""
    entry = file.location.stat()
    if entry is None or entry.size != file.size:
        return None
    if entry.modified_ns // 10**6 != file.modified_ns // 10**6:
        raise StorageError(
            f"A compaction that died had already copied the rows of {file}, whose time has changed since. If it still "
            "holds the same rows, delete it, and otherwise rename it. Then run the job again."
        )
    return file.location


def _read(journal: Location) -> tuple[list[InputFile], list[Location]]:
    def inside(path: str) -> Location:
        if {"", ".", ".."} & set(path.split("/")):
            raise ValueError(path)
        return journal.parent / path

    try:
        content = json.loads(journal.read_bytes())
        if content["version"] != 1:
            raise ValueError(content["version"])
        return [InputFile(inside(path), *rest) for path, *rest in content["old"]], list(map(inside, content["new"]))
    except DAMAGE:
        raise DataError(
            f"{journal} is damaged, or from a later release, and it says which files a compaction had doubled. "
            "Restore it, or run the release that wrote it."
        ) from None


def _sync(locations: Sequence[Location] | set[Location]) -> None:
    in_parallel(local.sync, [location.path for location in locations if local.is_local(location)])
