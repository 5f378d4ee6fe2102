"""Finds the files that an input path stands for."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase

from partitioners.errors import DataError
from partitioners.storage.base import Entry, Location

_WILDCARD = re.compile(r"[*?[{]")
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True)
class InputFile:
    location: Location
    size: int
    modified_ns: int
    folders: tuple[str, ...] = ()  # those between the folder that the user named and the file, such as `day=3`

    def __str__(self) -> str:
        return str(self.location)

    def check_unchanged(self) -> None:
        entry = self.location.stat()
        if entry is None or (entry.size, entry.modified_ns) != (self.size, self.modified_ns):
            what = "vanished" if entry is None else "changed"
            raise DataError(f"{self} {what} while the job ran. Run the job again once nothing writes to the input.")


def list_files(source: Location) -> list[InputFile]:
    """The data files of a file, folder or glob, with numbers in their names in numeric order.

    Folders are searched to any depth. Names that begin with `_` or `.` are skipped, as in Hadoop and Spark.
    """
    literal = source.stat()
    roots = [literal] if literal else list(_glob(source))
    if not roots:
        raise DataError(f"The input {source} does not exist, or matches nothing. Check the path and its scheme.")
    files = {file.location.path: file for root in roots for file in _walk(source, root, ())}
    return [files[path] for path in sorted(files, key=_natural_order)]


def _is_hidden(name: str) -> bool:
    # Spark keeps `_column=value`, which is a partition folder.
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("._COPYING_")


def _natural_order(path: str) -> tuple[list[str | int], str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", path))], path


def _walk(source: Location, entry: Entry, folders: tuple[str, ...]) -> Iterator[InputFile]:
    location = Location(source.storage, entry.path)
    if not entry.is_folder:
        yield InputFile(location, entry.size, entry.modified_ns, folders)
        return
    for child in location.children():
        name = posixpath.basename(child.path)
        if not _is_hidden(name):
            yield from _walk(source, child, (*folders, name) if child.is_folder else folders)


def _matches(name: str, pattern: str) -> bool:
    if group := _ALTERNATIVES.search(pattern):
        before, after = pattern[: group.start()], pattern[group.end() :]
        return any(_matches(name, before + choice + after) for choice in group[1].split(","))
    return fnmatchcase(name, pattern.replace("[^", "[!"))


def _glob(pattern: Location) -> Iterator[Entry]:
    if not _WILDCARD.search(pattern.path):
        return
    literal_parent = pattern.parent.stat()
    for parent in [literal_parent] if literal_parent else _glob(pattern.parent):
        if parent.is_folder:
            for child in pattern.storage.children(parent.path):
                name = posixpath.basename(child.path)
                if name == pattern.name or (_matches(name, pattern.name) and not _is_hidden(name)):
                    yield child


def by_folder(files: Sequence[InputFile]) -> dict[Location, list[InputFile]]:
    """The files of one listing, by the folder that holds them."""
    groups: dict[str, list[InputFile]] = {}
    for file in files:
        groups.setdefault(file.location.path.rpartition("/")[0], []).append(file)
    return {some[0].location.parent: some for some in groups.values()}


def check_unchanged(files: Sequence[InputFile]) -> None:
    """Raises `DataError` for a file that is not as it was listed. One call a folder spares the NameNode."""
    for folder, some in by_folder(files).items():
        listed = folder.children() if len(some) > 8 and folder.stat() else []
        now = {entry.path: (entry.size, entry.modified_ns) for entry in listed}
        for file in some:
            if now.get(file.location.path) != (file.size, file.modified_ns):
                file.check_unchanged()


@contextmanager
def blaming_changes(files: Sequence[InputFile]) -> Iterator[None]:
    """Checks the files after a failure: a change is the likelier cause, and has a remedy."""
    try:
        yield
    except Exception:
        check_unchanged(files)
        raise


@contextmanager
def staying_unchanged(files: Sequence[InputFile]) -> Iterator[None]:
    with blaming_changes(files):
        yield
    check_unchanged(files)
