"""What compaction needs of a table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from partitioners.compaction.figures import Figures, measure
from partitioners.compaction.goal import Goal, Path
from partitioners.engine.planning import in_shares
from partitioners.errors import DataError, PartitionersError, StorageError, UsageError
from partitioners.files.description import Description
from partitioners.files.job import Job
from partitioners.files.source import Source
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.order.key_spec import Key
from partitioners.storage import protection
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile, check_unchanged
from partitioners.storage.local import mapped
from partitioners.storage.publish import working_folder

_WORK = "compaction"


@dataclass(frozen=True, eq=False)
class TableFile:
    file: InputFile
    partition: str  # as people read it, and different for each
    figures: Figures | None = None  # None where the engine cannot read the file
    has_deletes: bool = False
    entry: Any = field(default=None, repr=False)  # its record in the table's log


@dataclass(frozen=True, eq=False)
class Rewrite:
    """Files of one partition that are sorted together."""

    files: Sequence[TableFile]

    @property
    def partition(self) -> str:
        return self.files[0].partition

    @property
    def nbytes(self) -> int:
        return sum(each.file.size for each in self.files)

    def has_changed(self) -> bool:
        try:
            check_unchanged([each.file for each in self.files])
        except DataError:
            return True
        return False


def rows_of(files: Iterable[TableFile]) -> int:
    return sum(each.figures.rows for each in files if each.figures)


@dataclass(frozen=True, eq=False)
class Replacement:
    old: Rewrite
    new: Sequence[TableFile]  # in the working folder
    names: Sequence[str]  # that they are to have


class Table(ABC):
    """All but `files` speak of the table as it was when that was last called."""

    kind: str  # for the result
    file_format = "parquet"
    filtered_leaves: Sequence[int] = ()  # the columns that the table asks Bloom filters for, by their places in a file

    def __init__(self, name: str, root: Location, job: Job) -> None:
        self.name, self.root, self.job = name, root, job

    @abstractmethod
    def files(self, where: str | None) -> list[TableFile]:
        """Those of the partitions that meet the condition, with no figures. Refuses a table that is not safe."""

    def declared_order(self) -> tuple[Sequence[Key], bool]:
        """The table's own keys, and whether it clusters by them."""
        raise UsageError(f"{self.name} declares no order. Name the columns to sort by with --key.")

    @abstractmethod
    def partition_columns(self) -> Sequence[str]:
        """Those that have one value in each partition."""

    def stored_key(self, key: Key) -> Key:
        """By the names that files have for its column."""
        return key

    @contextmanager
    def claimed(self) -> Iterator[Location]:
        """A working folder, once no other compaction of the table is alive."""
        with ExitStack() as stack:
            try:
                work = stack.enter_context(working_folder(self.root / _WORK))
            except StorageError as error:
                if not str(error).startswith("Another job"):
                    raise
                raise StorageError(f"Another compaction of {self.name} is running. Wait for it to end.") from None
            work.make_folder()
            if protection.has_protection(work):
                protection.close_to_others(work, self.root)
            yield work

    def recover(self, changes: bool) -> None:  # noqa: B027
        """Ends what a compaction that died has left half done."""

    def movable(self, files: Sequence[TableFile], goal: Goal) -> list[TableFile]:
        """Those that can be rewritten. It says why the others cannot, or refuses the table."""
        return list(files)

    def is_worth(self, rewrite: Rewrite) -> bool:
        return True

    @abstractmethod
    def family(self, rewrite: Rewrite) -> Hashable:
        """Rewrites of one family can share a job."""

    def source(self, rewrites: Sequence[Rewrite], goal: Goal, work: Location) -> Source:
        """Each rewrite's rows go to the folder that has its number."""
        folders = {each.file: str(number) for number, rewrite in enumerate(rewrites) for each in rewrite.files}
        return Source(self.file_format, Description(goal.keys), [self.root], list(folders), folders=folders)

    def source_by_spark(self, rewrites: Sequence[Rewrite], goal: Goal, work: Location, reason: object) -> Source:
        raise PartitionersError(
            f"{self.name} cannot be compacted, because {reason}. Leave that partition out with --where, or rewrite it "
            "with Spark."
        )

    def check_faithful(self, form: Any, rewrites: Sequence[Rewrite]) -> None:  # noqa: B027
        """Raises `NeedsSpark` if the format would not write the columns that the table has."""

    def live_rows(self, file: TableFile) -> int | None:
        """Counted apart from what reads the rows. None where nothing else knows."""
        return file.figures.rows if file.figures else None

    def described_columns(self) -> Sequence[Path]:
        """Those whose least and greatest values `commit` needs."""
        return ()

    @abstractmethod
    def commit(self, replacements: Sequence[Replacement], goal: Goal) -> list[Replacement]:
        """Gives those that it made. Another writer has changed the files of the others."""

    def in_use(self) -> AbstractContextManager[None]:
        """Surrounds all work on the table."""
        return nullcontext()

    def measured(self, files: Sequence[TableFile], paths: Sequence[Path], are_new: bool = False) -> list[TableFile]:
        """With their figures. A new file must have them."""
        look = partial(_measure_all, self.file_format, paths, are_new)
        found = self.each(look, [each.file for each in files], "measure")
        return [replace(each, figures=figures) for each, figures in zip(files, found, strict=True)]

    def each(self, function: Callable[[Sequence[InputFile]], list[Any]], files: Sequence[InputFile], label: str) -> Any:
        """A result for each file, from tasks that take many."""
        runner = self.job.runner
        shares = in_shares(files, runner.resources.slots)
        needs = [file.location for file in files[:1]]
        return [result for share in runner.map(label, function, shares, needs=needs) for result in share]


def _measure_all(kind: str, paths: Sequence[Path], are_new: bool, files: Sequence[InputFile]) -> list[Figures | None]:
    def one(file: InputFile) -> Figures | None:
        try:
            return measure(file, kind, paths, is_exact=are_new)
        except (DataError, NeedsSpark, FileNotFoundError) as error:
            if are_new:
                raise
            if isinstance(error, NeedsSpark) and str(error).endswith("is encrypted"):
                raise DataError(f"{error}, and compaction would write its rows in clear. Use Spark for it.") from None
            return None

    return mapped(files[0].location, one, files)
