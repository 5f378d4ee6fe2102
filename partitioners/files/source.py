"""Where a job's rows come from: a fixed list of files, a table of the catalog or a DataFrame."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from partitioners.engine.runner import Runner
from partitioners.errors import UsageError, WorkerDied
from partitioners.files.description import FORMATS, Description, block_format, find_kind, rereading
from partitioners.files.job import Job, JobOptions, Paths, as_nbytes
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.text.csv_dialect import parse_separator
from partitioners.order.key_spec import Key
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile, blaming_changes, list_input
from partitioners.storage.names import is_partition

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from partitioners.formats.keyed import KeyedFormat


class FileOptions(JobOptions, total=False):
    """What can be said of the input's files. Each is the flag of the same name."""

    format: str | None
    separator: str | None
    quoting: str | None
    header_line: int | None
    keep_empty_rows: bool
    encoding: str | None
    decimal_mark: str | None
    date_format: str | None
    null_value: str | Sequence[str]
    record_length: int | str | None
    rdw: bool
    pad_short_keys: bool


DESCRIBING = sorted(FileOptions.__optional_keys__ - JobOptions.__optional_keys__)


def describe(keys: Iterable[Key | str], options: Mapping[str, Any], **more: Any) -> Description:
    """A string is a key as `--key` takes it."""
    given = {name: options[name] for name in DESCRIBING if options.get(name) is not None}
    nulls = given.pop("null_value", ())
    for name, parse in (("format", str.lower), ("separator", parse_separator), ("record_length", as_nbytes)):
        if name in given:
            given[name] = parse(given[name])
    if given.get("format", "table") not in FORMATS:
        raise UsageError(f"{given['format']!r:.80} is not a format. Use one of: {', '.join(FORMATS)}.")
    null_values = (nulls,) if isinstance(nulls, str) else tuple(nulls)
    return Description(parse_keys(keys), null_values=null_values, **given, **more)


def parse_keys(keys: Iterable[Key | str] | Key | str) -> tuple[Key, ...]:
    several = [keys] if isinstance(keys, Key | str) else keys
    parsed = tuple(Key.parse(key) if isinstance(key, str) else key for key in several)
    if not all(isinstance(key, Key) and isinstance(key.column, str) for key in parsed):
        raise UsageError("A key of files is a column's name or a P.Key of one. Give each as an argument of its own.")
    return parsed


@dataclass(frozen=True)
class Source:
    kind: str  # one of `FORMATS`, or "frame"
    description: Description
    roots: Sequence[Location] = ()  # as the user named them
    files: Sequence[InputFile] = ()
    skipped_files: int = 0
    table: str | None = None
    frame: DataFrame | None = None
    format_for: Callable[[Sequence[Key]], Any] | None = None  # where the job, not the description, knows the format
    folders: Mapping[InputFile, str] | None = None  # of the output, for each file's rows. Those of one are neighbours

    @classmethod
    def named(cls, job: Job, names: Paths, description: Description) -> Source:
        if description.format != "table":
            source = cls.listed(job, job.locate_all(names), description)
            kind = find_kind(source.roots[0], source.files, description)
            if kind == "orc":  # before a worker starts as a copy of this process
                import_module("partitioners.formats.columnar.orc")
            job.runner.expect(source.nbytes, may_crash=kind == "orc")
            return replace(source, kind=kind)
        name, *others = names if isinstance(names, list | tuple) else [names]
        if others:
            raise UsageError("--format table takes one table. Name one, or a view that joins them.")
        description.check_fits("table")
        return cls("table", description, table=str(name))

    @classmethod
    def listed(cls, job: Job, roots: Sequence[Location], description: Description) -> Source:
        """Files whose format is still to be found."""
        listing = list_input(roots)
        for note in listing.notes:
            job.say(note)
        return cls("", description, roots, listing.files, len(listing.skipped))

    @classmethod
    def of_frame(cls, frame: DataFrame) -> Source:
        from pyspark.sql import DataFrame

        if not isinstance(frame, DataFrame) or frame.isStreaming:
            raise UsageError(
                f"This writes a DataFrame that is no stream, not a {type(frame).__name__} like this one. "
                "Use toDF on an RDD, and foreachBatch on a stream."
            )
        return cls("frame", Description(), frame=frame)

    def __str__(self) -> str:
        return ", ".join(map(str, self.roots)) or self.table or "the DataFrame"

    @property
    def nbytes(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def locations(self) -> list[Location]:
        return [*self.roots, *(file.location for file in self.files)]

    @property
    def written_kind(self) -> str:
        """The format of a copy."""
        return {"table": "parquet", "frame": "parquet", "tsv": "csv"}.get(self.kind, self.kind)

    def protected(self, job: Job) -> list[Location]:
        """What an output must not replace."""
        if self.roots:
            return self.locations
        runner = job.leave_to_spark(NeedsSpark("the input is a table of the catalog"), silently=True)
        from partitioners.files.sql_route import files_behind

        return files_behind(runner, self)

    def keeping_folders(self) -> Source:
        """Each file's rows stay in partition folders of the same names, and so get no columns for their values."""
        if not self.roots:
            raise UsageError("--keep-folders is for files in folders such as day=3. Name the table's folder.")
        paths = {replace(file, folders=()): "/".join(filter(is_partition, file.folders)) for file in self.files}
        return replace(self, files=sorted(paths, key=paths.__getitem__), folders=paths)

    def with_keys(self, keys: Sequence[Key]) -> Source:
        return replace(self, description=replace(self.description, keys=tuple(keys)))

    def rereading[Result](self, work: Callable[[Source], Result]) -> Result:
        """Starts the work again if a late row of text shows that it is to be read in another way."""
        with self.blaming_damage():
            return rereading(self.description, lambda learnt: work(replace(self, description=learnt)))

    @contextmanager
    def blaming_damage(self) -> Iterator[None]:
        """Names the ORC file that crashed a worker, if one did."""
        try:
            yield
        except WorkerDied:
            if self.kind == "orc":
                from partitioners.formats.columnar.orc_crash import blame_crash

                blame_crash(self.files)
            raise

    def checked_format(self, job: Job, key_option: str | None, *others: Location) -> KeyedFormat[Any]:
        """Also says what the format leaves out. With a `key_option`, it refuses keys that need a stated type."""
        form = self.block_format(job.runner, *others)
        if not self.format_for:
            for note in form.notes():
                job.say(note)
            if key_option is not None:
                form.check_key_types(key_option)
        return form

    def block_format(self, runner: Runner, *others: Location) -> KeyedFormat[Any]:
        """Raises `NeedsSpark` for rows that only Spark reads. `others` are further places that tasks would open."""
        if self.format_for:
            return self.format_for(self.description.keys)
        if self.frame is not None:
            raise NeedsSpark("the input is a DataFrame")
        for location in [*self.roots, *others]:
            if runner.reaches(location):
                continue
            # Spark would write the lines of JSON anew to add the values of folders, and knows no other encoding.
            is_spelt_anew = self.kind == "json" and (
                self.description.encoding or any(file.folders for file in self.files)
            )
            if is_spelt_anew or self.kind in ("text", "csv", "tsv", "records"):
                raise UsageError(
                    f"Only Spark's JVM can reach {location}, and the format {self.kind} is read and written in "
                    "Python. Use a local, hdfs or webhdfs path outside an encryption zone."
                )
            raise NeedsSpark(f"only Spark can reach {location}")
        make = partial(block_format, self.kind, self.files, self.description)
        with blaming_changes(self.files):
            if self.kind != "orc":
                return make(runner.site)
            # A damaged stripe can crash Arrow's reader, which must not take the driver with it.
            return runner.map("open", make, [runner.site], needs=[self.files[0].location])[0]
