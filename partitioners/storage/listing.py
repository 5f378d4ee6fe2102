"""Turns the paths of an input into its files, each with the folders that give it partition values."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from partitioners.errors import DataError
from partitioners.storage.base import Location, Storage
from partitioners.storage.local import mapped
from partitioners.storage.names import is_partition, some_of
from partitioners.storage.search import Search

_NUMBER = re.compile("([0-9]+)")


@dataclass(frozen=True)
class InputFile:
    location: Location
    size: int
    modified_ns: int
    folders: tuple[str, ...] = ()  # those between `base` and the file, such as `day=3`
    may_drop_values: bool = False  # a glob such as `t/*/*` asked for the file and named no partition

    def __str__(self) -> str:
        return str(self.location)

    @property
    def base(self) -> Location:
        """What Spark calls the `basePath`."""
        return Location(self.location.storage, self.location.path.rsplit("/", len(self.folders) + 1)[0] or "/")

    def check_unchanged(self) -> None:
        entry = self.location.stat()
        if entry is None or (entry.size, entry.modified_ns) != (self.size, self.modified_ns):
            what = "vanished" if entry is None else "changed"
            raise DataError(f"{self} {what} while the job ran. Run the job again once nothing writes to the input.")


@dataclass(frozen=True)
class Listing:
    files: list[InputFile]
    skipped: list[Location]  # what was left out and might be data
    notes: list[str]  # sentences for the user


def list_input(locations: Sequence[Location]) -> Listing:
    """The data files of some files, folders and globs: in the order given, and by name within each, numbers as numbers.

    Folders are searched to any depth. Names that begin with `_` or `.` are skipped, as in Hadoop and Spark, unless an
    input spells them out. A file that two inputs hold is taken once. Tables and unfinished files are refused.
    """
    searches = Search.all_of(locations)
    files: dict[tuple[Storage, str], InputFile] = {}
    repeats = []
    for search, depth in zip(searches, _base_depths(searches), strict=True):
        storage = search.source.storage
        for entry, identity in sorted(search.files, key=lambda found: natural_order(found[0].path)):
            location = Location(storage, entry.path)
            if (storage, identity) in files:
                repeats.append(location)
                continue
            folders = tuple(entry.path.split("/")[depth:-1])
            files[storage, identity] = InputFile(location, entry.size, entry.modified_ns, folders, search.is_bare_glob)
    taken = {file.location for file in files.values()} if any(search.skipped for search in searches) else set()
    skipped = list(dict.fromkeys(each for search in searches for each in search.skipped if each not in taken))
    notes = []
    if skipped:
        notes.append(
            f"Skipped {some_of(skipped)}, as Spark skips names that start with _ or a dot, and unfinished copies."
        )
    if repeats:
        notes.append(f"More than one input holds {some_of(repeats)}. Each file was read once.")
    return Listing(list(files.values()), skipped, notes)


def list_files(source: Location) -> list[InputFile]:
    return list_input([source]).files


def natural_order(path: str) -> tuple[list[str | int], str]:
    return [int(part) if index % 2 else part for index, part in enumerate(_NUMBER.split(path))], path


def _base_depths(searches: Sequence[Search]) -> list[int]:
    """For each input, how many steps of its paths come before those that may give partition values.

    One partition that is named outright gives no value, as in Spark. Where a glob or several inputs choose among
    partitions, the rows could not be told apart without the values, so all of the table's count, as in DuckDB.
    """
    fixed = [search.fixed_folder.split("/") for search in searches]
    tops = [_above_partitions(steps) for steps in fixed]
    are_several = len({tuple(steps[top:]) for steps, top in zip(fixed, tops, strict=True)}) > 1
    return [
        top if are_several or search.chooses_partitions else len(steps)
        for search, steps, top in zip(searches, fixed, tops, strict=True)
    ]


def _above_partitions(steps: Sequence[str]) -> int:
    return next(count for count in range(len(steps), 0, -1) if not is_partition(steps[count - 1]))


def by_folder(files: Sequence[InputFile]) -> dict[Location, list[InputFile]]:
    groups: dict[tuple[Storage, str], list[InputFile]] = {}
    for file in files:
        groups.setdefault((file.location.storage, file.location.path.rpartition("/")[0]), []).append(file)
    return {some[0].location.parent: some for some in groups.values()}


def check_unchanged(files: Sequence[InputFile]) -> None:
    """Raises `DataError` for a file that is not as it was listed. One call a folder spares the NameNode."""

    def check(some: list[InputFile]) -> None:
        folder = some[0].location.parent
        listed = folder.children() if len(some) > 8 and folder.stat() else []
        now = {entry.path: (entry.size, entry.modified_ns) for entry in listed}
        for file in some:
            if now.get(file.location.path) != (file.size, file.modified_ns):
                file.check_unchanged()

    if files:
        mapped(files[0].location, check, list(by_folder(files).values()))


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
