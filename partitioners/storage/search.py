"""Finds the files that one file, folder or glob stands for, and refuses what cannot be read as plain files."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from partitioners.errors import DataError
from partitioners.storage.base import Entry, Location
from partitioners.storage.hdfs_features import open_files
from partitioners.storage.local import DANGLING, is_local, mapped, resolved
from partitioners.storage.names import SIDE_FILE, UNFINISHED, is_hidden, is_partition, some_of
from partitioners.storage.tables import Table, folders_above, table_at, table_by_probing

_WILDCARD = re.compile(r"[*?[{]")
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")
# These mean something else in each process, or have no size.
_SYSTEM_FILE = re.compile(r"/dev/(std(in|out|err)|fd/.*)|/(proc|sys)/.*")
_NEVER_DATA = re.compile(r"\.DS_Store|\._.*|\.git.*|\.ipynb_checkpoints|\..*\.tera(-output)?|\.tera-.*|_logs")


class _Folder(NamedTuple):
    path: str
    identity: str  # its path with the links of the input's own path followed, and no others
    real_paths: tuple[str, ...]  # of the folders that the search came through, and last its own


class Search:
    def __init__(self, source: Location, probed: set[Location]) -> None:
        """`probed` has the folders that are known to be no tables."""
        self.source, self._probed = source, probed
        self.files: list[tuple[Entry, str]] = []  # each with a path that is the same whichever input leads to it
        self.skipped: list[Location] = []
        self.fixed_folder = ""  # the part of the path that has no wildcard
        if is_local(source) and _SYSTEM_FILE.fullmatch(source.path):
            raise _odd_input(source, "a stream")
        try:
            roots = self._roots()
            self._walk(roots)
        except PermissionError as error:
            raise DataError(
                f"The input {source} cannot be listed whole: {error}. Get access to that, or name the rest with a glob."
            ) from error
        chosen = [
            root.path.removeprefix(self.fixed_folder).split("/")[: None if root.is_folder else -1] for root in roots
        ]
        self.chooses_partitions = any(is_partition(step) for steps in chosen for step in steps)
        self.is_bare_glob = (
            self.chooses_partitions
            and "=" not in source.path.removeprefix(self.fixed_folder)
            and not any(root.is_folder for root in roots)
        )
        if self.skipped and not any(entry.size for entry, _ in self.files):
            raise DataError(
                f"The input {source} has no data but {some_of(self.skipped)}. Spark and this job skip names that start "
                "with _ or a dot, and unfinished copies. Rename what is data, or give its full path."
            )
        if not roots:
            raise DataError(f"The input {source} does not exist, or matches nothing. Check the path and its scheme.")

    @classmethod
    def all_of(cls, sources: Sequence[Location]) -> list[Search]:
        probed: set[Location] = set()
        return mapped(sources[0], lambda source: cls(source, probed), sources) if sources else []

    def _at(self, path: str) -> Location:
        return Location(self.source.storage, path)

    def _roots(self) -> list[Entry]:
        fixed, patterns = self.source, []
        while not (entry := fixed.stat()) and _WILDCARD.search(fixed.path):
            patterns.append(fixed.name)
            fixed = fixed.parent
        roots = [entry] if entry else []
        self.fixed_folder = (fixed.path if entry and entry.is_folder else fixed.parent.path).rstrip("/")
        for pattern in reversed(patterns):
            if dangling := next((root for root in roots if root.oddity == DANGLING), None):
                raise _odd_input(self._at(dangling.path), DANGLING)
            folders = [self._at(root.path) for root in roots if root.is_folder]
            roots = []
            for folder, children in zip(folders, mapped(fixed, Location.children, folders), strict=True):
                matches = [child for child in children if child.name == pattern or _matches(child.name, pattern)]
                if matches:
                    self._refuse(table_at(folder, children))
                    _refuse_unfinished(folder, children)
                roots += [child for child in matches if child.name == pattern or self._is_visible(child)]
        return roots

    def _walk(self, roots: Sequence[Entry]) -> None:
        self._probe_above(roots)
        self._check_files(None, [root for root in roots if not root.is_folder], ())
        folders, real = [], cache(lambda path: resolved(self._at(path)).path.rstrip("/"))
        for root in roots:
            if root.is_folder:
                folders.append(_Folder(root.path, real(root.path), (real(root.path),)))
            else:
                self.files.append((root, f"{real(posixpath.dirname(root.path))}/{root.name}"))
        while folders:
            folders = [inner for some in mapped(self.source, self._visit, folders) for inner in some]
        self.skipped.sort(key=lambda location: location.path)

    def _visit(self, folder: _Folder) -> list[_Folder]:
        location = self._at(folder.path)
        children = location.children()
        self._refuse(table_at(location, children))
        _refuse_unfinished(location, children)
        visible = list(filter(self._is_visible, children))
        self._probe_above(child for child in visible if child.is_link)
        files = [child for child in visible if not child.is_folder]
        self._check_files(location, files, children)
        self.files.extend([(file, f"{folder.identity}/{file.name}") for file in files])
        return [self._below(folder, child) for child in visible if child.is_folder]

    def _below(self, folder: _Folder, child: Entry) -> _Folder:
        location = self._at(child.path)
        real_path = resolved(location).path if child.is_link else f"{folder.real_paths[-1]}/{child.name}"
        if any(f"{path}/".startswith(real_path.rstrip("/") + "/") for path in folder.real_paths):
            raise DataError(
                f"{location} links back to {real_path}, so the input has no end. Remove the link, or name the files "
                "with a glob."
            )
        return _Folder(child.path, f"{folder.identity}/{child.name}", (*folder.real_paths, real_path))

    def _is_visible(self, entry: Entry) -> bool:
        name = entry.name
        if not is_hidden(name):
            return True
        if (entry.size or entry.is_folder) and not (SIDE_FILE.fullmatch(name) or _NEVER_DATA.fullmatch(name)):
            self.skipped.append(self._at(entry.path))
        return False

    def _check_files(self, folder: Location | None, files: Sequence[Entry], children: Sequence[Entry]) -> None:
        if odd := next((file for file in files if file.oddity), None):
            raise _odd_input(self._at(odd.path), str(odd.oddity))
        if unfinished := open_files(self.source.storage, files, folder, children):
            raise DataError(
                f"{self._at(unfinished[0].path)} is still open for writing, so its last rows are not known. Wait for "
                "its writer to close it. If that has died, run: hdfs debug recoverLease -path FILE"
            )

    def _probe_above(self, entries: Iterable[Entry]) -> None:
        # One file stands for all the others in its folder, unless it is a link.
        samples = {entry.path if entry.is_link else posixpath.dirname(entry.path): entry for entry in entries}
        above = folders_above(self._at(entry.path) for entry in samples.values())
        folders = [folder for folder in above if folder not in self._probed]
        for table in mapped(self.source, table_by_probing, folders):
            self._refuse(table)
        self._probed.update(folders)

    def _refuse(self, table: Table | None) -> None:
        if table:
            raise DataError(
                f"{table.seen_from(self.source)}, so only its log knows which files and rows count. Give the table's "
                'name in the catalog with --format table (format="table" in Python).'
            )


def _refuse_unfinished(folder: Location, children: Sequence[Entry]) -> None:
    if any(child.name == UNFINISHED for child in children):
        raise DataError(
            f"{folder} is not whole: a job is publishing it, or died while it did. Wait for that job, or run it again."
        )


def _odd_input(location: Location, what: str) -> DataError:
    if what == DANGLING:
        return DataError(f"{location} is {what}, so data may be missing. Mend the link, or remove it.")
    return DataError(
        f"{location} is {what}, and a job reads its input more than once. Save it to a file, and name that."
    )


def _matches(name: str, pattern: str) -> bool:
    if group := _ALTERNATIVES.search(pattern):
        before, after = pattern[: group.start()], pattern[group.end() :]
        return any(_matches(name, before + choice + after) for choice in group[1].split(","))
    return fnmatchcase(name, pattern.replace("[^", "[!"))
