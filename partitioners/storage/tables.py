"""Recognises tables in which a log, and not the folder, says which files count."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from partitioners.storage.base import Entry, Location
from partitioners.storage.local import mapped, resolved

_LOGS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a stream",
    "metadata": "an Iceberg table",
}
_ICEBERG_VERSION = re.compile(r"(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?")
_ACID_FOLDER = re.compile(r"(base_\d{7}|(delete_)?delta_\d{7}_\d{7}(_\d{4})?)(_v\d+)?")
_ACID = "a transactional Hive table"


@dataclass(frozen=True)
class Table:
    folder: Location
    kind: str
    log: str

    def seen_from(self, path: Location) -> str:
        """The start of a sentence about a path that is, holds or lies in the table."""
        if path == self.folder:
            return f"{path} is {self.kind} (it has {self.log})"
        verb = "holds" if self.folder.path.startswith(path.path.rstrip("/") + "/") else "lies in"
        return f"{path} {verb} {self.folder}, which is {self.kind} (it has {self.log})"


def table_at(folder: Location, children: Iterable[Entry]) -> Table | None:
    for name in (child.name for child in children if child.is_folder):
        if _ACID_FOLDER.fullmatch(name):
            return Table(folder, _ACID, name)
        if name in _LOGS and (name != "metadata" or _has_iceberg_versions(folder / name)):
            return Table(folder, _LOGS[name], name)
    return None


def folders_above(locations: Iterable[Location]) -> list[Location]:
    """Each once, by the paths as given and with their links followed."""
    folders: dict[Location, None] = {}
    for given in locations:
        for location in (given, resolved(given)):
            while (location := location.parent) not in folders:
                folders[location] = None
    return list(folders)


def table_by_probing(folder: Location) -> Table | None:
    """Asks for each log by name, as a folder above a path may be huge or closed to listing."""
    if _ACID_FOLDER.fullmatch(folder.name):
        return Table(folder.parent, _ACID, folder.name)
    with suppress(PermissionError):
        return table_at(folder, filter(None, mapped(folder, Location.stat, [folder / name for name in _LOGS])))
    return None


def _has_iceberg_versions(folder: Location) -> bool:

    return any(_ICEBERG_VERSION.fullmatch(child.name) for child in folder.children())
