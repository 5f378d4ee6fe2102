"""A table that is a plain folder of Parquet or ORC, with or without partition folders such as `day=3`."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

from partitioners.compaction import folder_swap
from partitioners.compaction.figures import Shape, has_path
from partitioners.compaction.goal import Goal, path_of
from partitioners.compaction.table import Replacement, Rewrite, Table, TableFile, rows_of
from partitioners.compaction.where import meeting
from partitioners.errors import DataError, StorageError, UsageError
from partitioners.files.job import Job
from partitioners.formats.partition_folders import folder_fields, folder_values
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import listed
from partitioners.storage import protection, tables
from partitioners.storage.base import Entry, Location
from partitioners.storage.listing import InputFile
from partitioners.storage.local import mapped
from partitioners.storage.names import is_hidden, is_partition, some_of
from partitioners.storage.whole_reads import read_range

_MAGIC = {b"PAR": "parquet", b"ORC": "orc"}
_SPARK_BUCKET = re.compile(r"part-.*-[0-9a-f-]{36}_\d{5}\..*")
_HIVE_BUCKET = re.compile(r"(?!0+_)\d{6,}_\d+(_.*|\..*)?|.*_bucket-\d+.*")  # or a task of Hive's, but the first
_LISTS_OF_FILES = ("_metadata", "_manifest.json", "_data-set.json", "_partition.lst")
_REMEDIES = {
    "_delta_log": "Name the table's own folder, and choose partitions with --where.",
    "metadata": "Give its name in the catalog, which alone can commit to it.",
}


def refusal_of(table: tables.Table, path: Location) -> DataError:
    remedy = _REMEDIES.get(table.log, "Compact it with the tool that writes it.")
    return DataError(f"{table.seen_from(path)}, so its files cannot be swapped as a plain folder's. {remedy}")


class FolderTable(Table):
    kind = "hive"

    def __init__(self, name: str, chosen: Location, job: Job, is_unbucketed: bool) -> None:
        if not protection.has_protection(chosen):
            raise StorageError(
                f"{chosen} is a plain folder in an object store, where files cannot be swapped safely. Convert it to "
                "Delta or Iceberg, or write a copy with tera sort --keep-folders."
            )
        # One partition is locked with its whole table, as another run may have named that.
        root = chosen
        while is_partition(root.name):
            root = root.parent
        super().__init__(name, root, job)
        self._chosen, self._is_unbucketed, self._columns = chosen, is_unbucketed, list[str]()

    def recover(self, changes: bool) -> None:
        if not folder_swap.is_unsettled(self.root):
            return
        if changes:
            folder_swap.settle(self.root)
            self.job.say("Ended the swap of a compaction that had died.")
        else:
            self.job.say("A swap is under way, or its compaction died, so some rows may count twice in this plan.")

    def files(self, where: str | None) -> list[TableFile]:
        files = self._listed()
        if not files:
            return []
        self._columns = [field.name for field in folder_fields(files)]
        examples = list({file.folders: file for file in files}.values())
        if where is not None:
            places = meeting(where, self._columns, list(map(folder_values, examples)))
            wanted = {examples[place].folders for place in places}
            files = [file for file in files if file.folders in wanted]
            if not files:
                self.job.say("No partition meets the condition of --where.")
        self.file_format = self._kind_of(files) if files else self.file_format
        # The rows are read as they are stored, with no columns for their folders.
        return [TableFile(InputFile(f.location, f.size, f.modified_ns), "/".join(f.folders)) for f in files]

    def partition_columns(self) -> Sequence[str]:
        return self._columns

    def movable(self, files: Sequence[TableFile], goal: Goal) -> list[TableFile]:
        if unread := [each.file for each in files if not each.figures]:
            self.job.say(f"Left as they are, being unfinished, damaged or not {self.file_format}: {some_of(unread)}.")
        shapes: dict[str, set[Shape]] = {}
        for each in files:
            if each.figures:
                shapes.setdefault(each.partition, set()).add(each.figures.shape)
        every = set().union(*shapes.values())
        for key in goal.keys:
            if every and not any(has_path(shape, path_of(key)) for shape in every):
                names = listed({name for shape in every for name, _, _ in shape}, 300)
                raise DataError(f"{self.name} has no column {key.column}. Name one of: {names}.")
        left: dict[str, list[str]] = {}
        for partition, own in shapes.items():
            if not any(has_path(shape, path_of(key)) for shape in own for key in goal.keys):
                left.setdefault("no file there has a key's column", []).append(partition)
            elif self.file_format == "orc" and not _only_grew(own):
                reason = "its files name their columns differently, and Hive may match them by position"
                left.setdefault(reason, []).append(partition)
        for reason, partitions in left.items():
            self.job.say(f"Left {some_of([each or self.name for each in partitions])}, as {reason}.")
        taken = shapes.keys() - {partition for partitions in left.values() for partition in partitions}
        return [each for each in files if each.figures and each.partition in taken]

    def is_worth(self, rewrite: Rewrite) -> bool:
        """Files with no rows may be all that tells readers of the columns."""
        return rows_of(rewrite.files) > 0

    def family(self, rewrite: Rewrite) -> Hashable:
        """So no partition gets a column or a type from another."""
        return frozenset(each.figures.shape for each in rewrite.files if each.figures)

    def check_faithful(self, form: Any, rewrites: Sequence[Rewrite]) -> None:
        shapes = {each.figures.shape for each in rewrites[0].files if each.figures}
        if {*map(str.lower, form.schema.names)} - {name.lower() for shape in shapes for name, _, _ in shape}:
            raise NeedsSpark(f"{rewrites[0].files[0].file} keeps pandas' index in its footer, as no new order could")

    def commit(self, replacements: Sequence[Replacement], goal: Goal) -> list[Replacement]:
        intact = [each for each in replacements if not each.old.has_changed()]
        old = [each.file for replacement in intact for each in replacement.old.files]
        new = [
            folder_swap.Arrival(each.file.location, like.parent / name, like)
            for replacement in intact
            for like in [max((each.file for each in replacement.old.files), key=lambda file: file.size).location]
            for each, name in zip(replacement.new, replacement.names, strict=True)
        ]
        return intact if new and folder_swap.swap(self.root, old, new, new[0].written.parent) else []

    def _listed(self) -> list[InputFile]:
        above = self._chosen.path.removeprefix(self.root.path).strip("/")
        if above:
            self._check_folder(self.root, self.root.children())
        files: list[InputFile] = []
        level = [(self._chosen, tuple(filter(None, above.split("/"))))]
        while level:
            listings = mapped(self.root, _children, [folder for folder, _ in level])
            inner = []
            for (folder, steps), children in zip(level, listings, strict=True):
                self._check_folder(folder, children)
                for child in sorted((each for each in children if not is_hidden(each.name)), key=lambda c: c.name):
                    self._check_entry(location := folder / child.name, child)
                    if child.is_folder:
                        inner.append((location, (*steps, child.name)))
                    elif child.size:
                        files.append(InputFile(location, child.size, child.modified_ns, steps))
            level = inner
        return files

    def _check_folder(self, folder: Location, children: Sequence[Entry]) -> None:
        if table := tables.table_at(folder, children):
            raise refusal_of(table, self._chosen)
        if side := next((child.name for child in children if child.name in _LISTS_OF_FILES), None):
            raise DataError(
                f"{folder / side} describes the files beside it, and would be wrong once they are rewritten. Delete it "
                "if nothing reads it, or write a copy with tera sort."
            )

    def _check_entry(self, location: Location, entry: Entry) -> None:
        if entry.is_link or entry.oddity:
            raise DataError(
                f"{location} is {entry.oddity or 'a link'}, whose rows are not this table's to move. Remove it, or "
                "name a partition that does not hold it."
            )
        if entry.is_folder and not is_partition(entry.name):
            raise DataError(
                f"{location} is no partition folder such as day=3, so {self.name} may be more than one table. Name a "
                "table's own folder."
            )
        if _SPARK_BUCKET.fullmatch(entry.name):
            raise DataError(
                f"{location} is a bucket of a bucketed table, and new files would break that. Write the table again "
                "with tera repartition."
            )
        if _HIVE_BUCKET.fullmatch(entry.name) and not self._is_unbucketed:
            raise UsageError(
                f"{location} is named as Hive names a bucket, and new files would break a bucketed table. Give the "
                "table's name in the catalog, or pass --not-bucketed if it has no CLUSTERED BY."
            )

    def _kind_of(self, files: Sequence[InputFile]) -> str:
        for file in sorted(files, key=lambda file: -file.size)[:16]:
            with suppress(FileNotFoundError), file.location.open() as stream:
                if kind := _MAGIC.get(read_range(stream, 0, 3)):
                    return kind
        raise DataError(f"{self.name} is neither Parquet nor ORC. Write a copy of it with tera sort --keep-folders.")


def _children(folder: Location) -> Sequence[Entry]:
    try:
        return folder.children()
    except FileNotFoundError:  # a partition that was just dropped
        return ()


def _only_grew(shapes: set[Shape]) -> bool:
    """A file with no rows may have no columns."""
    lists = [[name.lower() for name, _, _ in shape] for shape in shapes]
    longest = max(lists, key=len)
    return all(names == longest[: len(names)] for names in lists)
