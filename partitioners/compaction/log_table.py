"""What Delta and Iceberg share: a log says which files count, and its own library commits to it in the driver's JVM."""

import posixpath
import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa
from py4j.java_gateway import JavaClass
from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame

from partitioners.compaction.figures import shape_of
from partitioners.compaction.goal import Goal, is_own_name
from partitioners.compaction.spark_reading import LOGICAL_NAME, is_carried, read_by_spark
from partitioners.compaction.table import Replacement, Rewrite, Table, TableFile
from partitioners.errors import DataError, PartitionersError, UsageError
from partitioners.files.job import Job
from partitioners.files.source import Source
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import find_key, inner_fields, leaf_names, with_inner_fields
from partitioners.order.key_spec import Key, quote_name
from partitioners.spark import internals
from partitioners.spark.runner import SparkRunner
from partitioners.storage import local
from partitioners.storage.base import Entry, Location, in_parallel
from partitioners.storage.listing import InputFile
from partitioners.storage.local import mapped
from partitioners.storage.s3 import S3Storage

_MOST_CONFLICTS = 16  # in one batch. Past that, what is left of it is planned again
_TYPES = {"boolean": pa.bool_(), "long": pa.int64(), "float": pa.float32(), "double": pa.float64()}
_TYPES |= {"date": pa.date32(), "string": pa.string(), "binary": pa.binary()}

# New files, each with the place that it has been moved to.
type Placed = Mapping[TableFile, Location]


def has_class(name: str) -> bool:
    return isinstance(internals.java_class(name), JavaClass)


def java_list(items: Sequence[Any]) -> Any:
    result = internals.java_class("java.util.ArrayList")()
    for item in items:
        result.add(item)
    return result


class LogTable(Table):
    schema: pa.Schema  # as a new file has it. Fields also have `LOGICAL_NAME`
    conflicts: tuple[str, ...]  # the classes of the errors that say that a commit was refused
    codec: str | None = None  # where the table asks for one

    def __init__(
        self, name: str, root: Location, job: Job, runner: SparkRunner, reach: Callable[[str], Location]
    ) -> None:
        super().__init__(name, root, job)
        self.runner, self._reach = runner, reach
        is_on_s3 = isinstance(root.storage, S3Storage)
        self._folders = {root.storage.uri(""): Location(root.storage, "/")} if is_on_s3 else {}

    @abstractmethod
    def frame(self, rewrites: Sequence[Rewrite]) -> Iterator[tuple[DataFrame, Column, Mapping[str, int]]]:
        """A context with the live rows, their column that names the file, and each file's rewrite by that name."""

    @abstractmethod
    def new_location(self, rewrite: Rewrite, name: str) -> Location: ...

    @abstractmethod
    def log(self, replacements: Sequence[Replacement], placed: Placed, goal: Goal) -> None:
        """Commits them all, as a change of no data, or raises."""

    def scalar_type(self, name: str, own: Mapping[str, pa.DataType]) -> pa.DataType:
        if decimal := re.fullmatch(r"decimal\((\d+), *(\d+)\)", name):
            return pa.decimal128(*map(int, decimal.groups()))
        if name not in own and name not in _TYPES:
            raise self.refusal(f"a column of the type {name}")
        return own.get(name) or _TYPES[name]

    def refusal(self, feature: str) -> DataError:
        return DataError(
            f"{self.name} has {feature}, which compaction does not know how to keep. Nothing was changed. Use "
            f"{self.kind.title()}'s own command for this table."
        )

    def stored_key(self, key: Key) -> Key:
        def logical(field: pa.Field) -> pa.Field:
            kind = pa.struct(list(map(logical, field.type))) if pa.types.is_struct(field.type) else field.type
            return pa.field(field.metadata.get(LOGICAL_NAME, field.name), kind)

        path, kind = find_key(pa.schema(list(map(logical, self.schema))), key, self.name)  # type: ignore[arg-type]
        if kind.num_fields or key.type:
            raise UsageError(f"The key {key} must be a scalar column or field of {self.name}, with no stated type.")
        names, kind = [], pa.struct(self.schema)
        for place in path:
            names.append(kind.field(place).name)
            kind = kind.field(place).type
        is_plain = all(re.fullmatch(r"[\w-]+", name) for name in names)
        return replace(key, column=".".join(names) if is_plain else quote_name(*names))

    def family(self, rewrite: Rewrite) -> Hashable:
        """False unless the engine can read the files: they have the columns of a new one, and all their rows count."""
        if all(each.figures and not each.has_deletes for each in rewrite.files):
            shapes = {each.figures.shape for each in rewrite.files if each.figures}
            if len(shapes) == 1 and shapes <= self._shapes:
                return shapes.pop()
        if odd := next((field for field in self.schema if not is_carried(field)), None):
            raise self.refusal(f"files that only Spark reads right, and a type in {odd.name} that Spark changes")
        return False

    def source(self, rewrites: Sequence[Rewrite], goal: Goal, work: Location) -> Source:
        if not self.family(rewrites[0]):
            raise NeedsSpark("the files have deleted rows, or other columns than the table now has")
        source = super().source(rewrites, goal, work)
        return replace(source, description=replace(source.description, compression=self.codec))

    def source_by_spark(self, rewrites: Sequence[Rewrite], goal: Goal, work: Location, reason: object) -> Source:
        with contextmanager(self.frame)(rewrites) as (frame, file_column, numbers):
            return read_by_spark(
                frame, file_column, numbers, self.schema, rewrites, goal, self.codec, work, self.runner
            )

    def recover(self, changes: bool) -> None:
        """On S3 a move is a copy, and one that was cut short is an open upload."""
        if changes and isinstance(storage := self.root.storage, S3Storage):
            uploads = storage.open_uploads(f"{self.root.path}/")
            in_parallel(storage.abort, [each for each in uploads if is_own_name(posixpath.basename(each.path))])

    def commit(self, replacements: Sequence[Replacement], goal: Goal) -> list[Replacement]:
        """A refused commit is halved, so that one partition's conflict does not cost the work on the others."""
        placed = {
            each: self.new_location(replacement.old, name)
            for replacement in replacements
            for each, name in zip(replacement.new, replacement.names, strict=True)
        }
        mapped(self.root, Location.make_folder, list({location.parent for location in placed.values()}))
        mapped(self.root, lambda each: each.file.location.rename(placed[each]), list(placed))
        in_parallel(_sync, [*placed.values(), *{location.parent for location in placed.values()}])
        made: list[Replacement] = []
        waiting, conflicts = [replacements], 0
        while waiting and conflicts < _MOST_CONFLICTS:
            try:
                self.log(some := waiting.pop(), placed, goal)
                made += some
            except Py4JJavaError as error:  # after any other, the commit may have been made, so its files stay
                if not any(_is_a(error.java_exception, name) for name in self.conflicts):
                    raise
                conflicts += 1
                waiting += [some[len(some) // 2 :], some[: len(some) // 2]] if len(some) > 1 else []
        refused = [placed[each] for replacement in {*replacements} - {*made} for each in replacement.new]
        mapped(self.root, Location.delete, refused)
        return made

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with explaining_errors(self.name):
            yield

    def set_schema(self, fields: Sequence[pa.Field], *others: Sequence[pa.Field]) -> None:
        """`others` are further lists of columns that a new file may have."""
        # Spark hands over the fields of a null struct as null, which a required field could not hold.
        self.schema = pa.schema([_with_optional_members(field) for field in fields])
        if len({*(names := leaf_names(pa.struct(fields)))}) < len(names):
            raise self.refusal("columns whose names differ only in letter case")
        self._shapes = set(map(shape_of, [fields, *others]))

    def input_files(self, paths_and_sizes: Sequence[tuple[str, int]]) -> list[InputFile]:
        """A file that is missing keeps the log's size. Reading it fails, and then Spark says why."""
        locations = [self.locate(path) for path, _ in paths_and_sizes]
        folders = list({location.parent: None for location in locations})
        listings = mapped(self.root, _entries, folders)
        entries = dict(zip(folders, listings, strict=True))
        found = (entries[location.parent].get(location.name) for location in locations)
        return [
            InputFile(location, entry.size if entry else size, entry.modified_ns if entry else 0)
            for location, entry, (_, size) in zip(locations, found, paths_and_sizes, strict=True)
        ]

    def locate(self, path: str) -> Location:
        """Asks the JVM once for each file system. On S3, the table's bucket is reached as its folder is."""
        split = re.fullmatch(r"([a-zA-Z][\w+.-]*:(?://[^/]*)?|)/(.*)", path, re.DOTALL)
        if not split or split[1].startswith("viewfs"):
            return self._reach(path)
        if split[1] not in self._folders:
            self._folders[split[1]] = self._reach(f"{split[1]}/")
        return self._folders[split[1]] / re.sub("/+", "/", split[2]).lstrip("/")


@contextmanager
def explaining_errors(table: str) -> Iterator[None]:
    try:
        yield
    except (Py4JError, PySparkException) as error:
        said = str(error.java_exception.toString() if isinstance(error, Py4JJavaError) else error)
        cause = said.partition("JVM stacktrace")[0].partition("\n\tat ")[0].strip()[:1000]
        raise PartitionersError(f"Spark could not go on with {table}: {cause}") from error


def _is_a(error: Any, name: str) -> bool:
    kind = error.getClass()
    while kind is not None and kind.getName() != name:
        kind = kind.getSuperclass()
    return kind is not None


def _entries(folder: Location) -> dict[str, Entry]:
    try:
        return {entry.name: entry for entry in folder.children()}
    except FileNotFoundError:
        return {}


def _with_optional_members(field: pa.Field, is_optional: bool = False) -> pa.Field:
    kind = field.type
    if kind.num_fields:
        are_optional = pa.types.is_struct(kind) and (field.nullable or is_optional)
        kind = with_inner_fields(kind, [_with_optional_members(each, are_optional) for each in inner_fields(kind)])
    return field.with_type(kind).with_nullable(field.nullable or is_optional)


def _sync(location: Location) -> None:
    if local.is_local(location):
        local.sync(location.path)
