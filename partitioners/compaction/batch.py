"""Rewrites some of a table's files in one job of the pipeline, and commits them together."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from partitioners.compaction.clustering import ClusteredFormat
from partitioners.compaction.figures import has_path
from partitioners.compaction.goal import Goal, path_of
from partitioners.compaction.table import Replacement, Rewrite, Table, TableFile, rows_of
from partitioners.errors import DataError, PartitionersError
from partitioners.files.committer import Committer
from partitioners.files.layout import Layout
from partitioners.files.pipeline import KeptFolders, run
from partitioners.files.result import Phases
from partitioners.files.source import Source
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile
from partitioners.storage.publish import Stage, Target


@dataclass
class Done:
    made: list[Replacement] = field(default_factory=list)
    is_by_spark: bool = False
    phases: Phases = field(default_factory=Phases)
    spilled: int = 0
    peak_nbytes: int = 0


@dataclass(frozen=True)
class _Parts(Stage):
    """They stay where they were written, under names that no reader's `*.parquet` takes, until the commit."""

    by_folder: dict[str, list[str]] = field(default_factory=dict)

    def accept(self, attempts_and_names: Iterable[tuple[str, str]]) -> None:
        for attempt, name in attempts_and_names:
            self.by_folder.setdefault(name.partition("/")[0], []).append(attempt)


@dataclass(frozen=True, kw_only=True)
class _TableCommitter(Committer):
    table: Table
    rewrites: Sequence[Rewrite]
    goal: Goal
    work: Location
    done: Done

    @contextmanager
    def staging(self, read: Sequence[Location]) -> Iterator[Stage]:
        stage = _Parts(self.work / uuid.uuid4().hex, self.table.root)
        stage.attempts.make_folder()
        yield stage
        with self.done.phases.timing("commit"):
            self.done.made = self.table.commit(self._replacements(stage), self.goal)

    def _replacements(self, stage: _Parts) -> list[Replacement]:
        """Reads each new file's footer, and holds its count of rows against the old files'."""
        table, entries = self.table, {entry.name: entry for entry in stage.attempts.children()}
        parts = [
            (number, InputFile(stage.attempts / name, entries[name].size, entries[name].modified_ns))
            for number in range(len(self.rewrites))
            for name in stage.by_folder.get(str(number), ())
        ]
        files = [TableFile(file, self.rewrites[number].partition) for number, file in parts]
        paths = list(dict.fromkeys([*self.goal.searched, *table.described_columns()]))
        written: list[list[TableFile]] = [[] for _ in self.rewrites]
        for (number, _), each in zip(parts, table.measured(files, paths, are_new=True), strict=True):
            written[number].append(each)
        replacements = []
        for rewrite, new in zip(self.rewrites, written, strict=True):
            old_rows = list(map(table.live_rows, rewrite.files))
            if None not in old_rows and (wanted := sum(filter(None, old_rows))) != rows_of(new):
                raise PartitionersError(
                    f"The files to rewrite in {rewrite.partition or table.name} have {wanted:,} rows, but the new "
                    f"ones have {rows_of(new):,}. They were not committed. Check that the files are not damaged."
                )
            kept = [each for each in new if rows_of([each])]
            replacements.append(Replacement(rewrite, kept, self.goal.names(len(kept), f".{table.file_format}")))
        return replacements


def rewrite_batch(table: Table, rewrites: Sequence[Rewrite], goal: Goal, work: Location) -> Done:
    """Rewrites whose files another writer has changed are left out of what it made."""
    done, work = Done(), work / uuid.uuid4().hex
    work.make_folder()
    committer = _TableCommitter(Target(table.root), table=table, rewrites=rewrites, goal=goal, work=work, done=done)

    def move(source: Source) -> None:
        with done.phases.timing("sample"):
            form = _format(table, source, goal, rewrites)
        layout = Layout(file_nbytes=goal.file_nbytes)
        result = run(replace(source, roots=[table.root], format_for=lambda _: form), layout, committer, table.job)
        done.phases.add(result.phases or {})
        done.spilled, done.peak_nbytes = result.spilled_partitions or 0, result.peak_worker_bytes or 0

    try:
        try:
            source = table.source(rewrites, goal, work)
            move(_with_present_keys(source, rewrites))
        except (NeedsSpark, KeptFolders) as reason:
            done.is_by_spark = True
            with done.phases.timing("read"):
                source = table.source_by_spark(rewrites, goal, work, reason.__cause__ or reason)
            move(source)
    except DataError, FileNotFoundError:
        if not any(rewrite.has_changed() for rewrite in rewrites):
            raise
    finally:
        work.delete()
    return done


def _with_present_keys(source: Source, rewrites: Sequence[Rewrite]) -> Source:
    """Files from before a key's column was added have only nulls for it."""
    shapes = {each.figures.shape for rewrite in rewrites for each in rewrite.files if each.figures}
    keys = source.description.keys
    return source.with_keys([key for key in keys if any(has_path(shape, path_of(key)) for shape in shapes)])


def _format(table: Table, source: Source, goal: Goal, rewrites: Sequence[Rewrite]) -> Any:
    unsorted = replace(source, description=replace(source.description, sorts=not goal.cluster))
    form: Any = unsorted.checked_format(table.job, None)
    table.check_faithful(form, rewrites)
    if table.filtered_leaves:
        form.add_filters(table.filtered_leaves)
    if not goal.cluster:
        return form
    form.skip_by_keys()
    return ClusteredFormat(form, source.folders or {}, goal.file_nbytes, table.job.runner)
