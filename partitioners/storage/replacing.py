"""Decides whether a job may write to a path, and replace what is there."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PurePosixPath

from partitioners.errors import StorageError, UsageError
from partitioners.storage import job_outputs
from partitioners.storage.base import Entry, Location
from partitioners.storage.hdfs_features import Hdfs
from partitioners.storage.local import DANGLING, is_local, mapped, resolved
from partitioners.storage.names import SUCCESS, is_hidden, is_partition, some_of
from partitioners.storage.tables import Table, folders_above, table_at, table_by_probing


@dataclass(frozen=True)
class Target:
    """Where a job's output goes. An output that the same `run_id` published may be replaced without `overwrite`."""

    location: Location
    overwrite: bool = False
    run_id: str | None = None


@dataclass(frozen=True)
class OldOutput:
    entry: Entry
    children: Sequence[Entry] = ()

    @property
    def has_content(self) -> bool:
        return bool(self.children if self.entry.is_folder else self.entry.size)


def check_place(given: Location, inputs: Sequence[Location]) -> None:
    """Refuses a path where no job may even work: in a table, or on top of an input."""
    output = resolved(given)
    if (entry := given.stat()) and entry.oddity and entry.oddity != DANGLING:
        raise UsageError(f"The output {given} is {entry.oddity}. Name a file or folder, which can appear whole.")
    _refuse_overlap(output, inputs)
    for table in mapped(output, table_by_probing, folders_above([given])):
        _refuse_table(output, table)
    with suppress(PermissionError, FileNotFoundError, NotADirectoryError):
        siblings = output.parent.children()
        _refuse_table(output, table_at(output.parent, siblings))
        is_whole_output = any(sibling.name == SUCCESS for sibling in siblings)
        has_partitions = any(sibling.is_folder and is_partition(sibling.name) for sibling in siblings)
        if is_whole_output and has_partitions and not (is_partition(output.name) or is_hidden(output.name)):
            raise StorageError(
                f"The output {output} lies among the partitions of the table {output.parent}, whose readers would "
                "take it for data. Name an output outside the table."
            )


def replaceable(target: Target, one_file: bool) -> OldOutput | None:
    """What is at the target, if the job may replace it. None where nothing is."""
    output = resolved(target.location)
    entry = output.stat()
    if entry is None:
        return None
    if entry.is_folder and one_file:
        raise StorageError(f"The output {output} is a folder, and this job writes a file. Name a file.")
    if entry.is_folder:
        old = OldOutput(entry, output.children())
        _check_folder(output, old.children)
    elif not entry.oddity and job_outputs.is_own_file(output, entry):
        old = OldOutput(entry)
    else:
        raise StorageError(
            f"The output {output} already exists, and is not a file as one of these jobs wrote it, so it is never "
            "replaced. Name another output, or delete it yourself."
        )
    if not (target.overwrite or (target.run_id and target.run_id == job_outputs.run_id_of(output, entry))):
        raise StorageError(f"The output {output} already exists. Pass overwrite=True to replace it, or name another.")
    return old


def _check_folder(output: Location, children: Sequence[Entry]) -> None:
    _refuse_snapshots(output, [output])
    if isinstance(output.storage, Hdfs) and any(child.name == ".Trash" for child in children):
        raise StorageError(
            f"The output {output} has a .Trash of its own, as the root of an encryption zone has, and is never "
            "replaced. Name a folder inside it."
        )
    is_finished = any(child.name == SUCCESS for child in children)
    foreign: list[str] = []
    level = [(output, children)]
    while level:
        inner = []
        for folder, entries in level:
            _refuse_table(output, table_at(folder, entries))
            others = job_outputs.foreign_entries(folder, entries)
            # Partition folders are one job's output only if that job left its marker above them, and none in them.
            if folder != output and (not is_finished or any(entry.name == SUCCESS for entry in entries)):
                raise _table_refusal(f"{output} is a table whose partitions, such as {folder.name}, no one job wrote")
            for entry in others:
                if entry.is_folder and not entry.is_link and is_partition(entry.name):
                    inner.append(folder / entry.name)
                else:
                    foreign.append(entry.path.removeprefix(f"{output.path}/"))
        level = list(zip(inner, mapped(output, Location.children, inner), strict=True))
        _refuse_snapshots(output, inner)
    if foreign:
        raise StorageError(
            f"The output {output} already exists, and holds {some_of(sorted(foreign))}, which is not a job's output "
            "and is never replaced. Name another output, or move that away."
        )
    if children and not is_finished and is_partition(output.name):
        raise _table_refusal(f"{output} is a partition of a table, and not the whole output of a job")
    if job_outputs.is_bucketed_by_spark(children):
        raise _table_refusal(f"{output} is a bucketed table")
    is_in_warehouse = output.parent.name.endswith(("warehouse", ".db"))
    if is_in_warehouse and (job_outputs.is_by_spark(children) or any(is_partition(c.name) for c in children)):
        raise _table_refusal(f"{output} is a table in the warehouse {output.parent}")


def _refuse_table(output: Location, table: Table | None) -> None:
    if table:
        raise _table_refusal(table.seen_from(output))


def _table_refusal(finding: str) -> StorageError:
    return StorageError(
        f"The output {finding}. A job never writes over a table or into one. Name an output outside it."
    )


def _refuse_snapshots(output: Location, folders: Sequence[Location]) -> None:
    def has_snapshots(folder: Location) -> bool:
        return bool((folder / ".snapshot").stat() and (folder / ".snapshot").children())

    if isinstance(output.storage, Hdfs) and any(mapped(output, has_snapshots, folders)):
        raise StorageError(
            f"The output {output} has snapshots, so it cannot be replaced. Name a folder inside or beside it."
        )


def _refuse_overlap(output: Location, inputs: Sequence[Location]) -> None:
    path = PurePosixPath(output.path)
    if not output.name or (is_local(output) and PurePosixPath(os.getcwd()).is_relative_to(path)):
        raise UsageError(f"The output {output} is or holds the current or the root folder. Name a folder of its own.")
    inside, around = output.path + "/", {str(parent) for parent in path.parents}
    resolved_folder = cache(os.path.realpath)
    for given in inputs:
        real_path = given.path
        if is_local(given):
            folder, name = os.path.split(given.path)
            real_path = (
                os.path.realpath(real_path)
                if os.path.islink(real_path)
                else os.path.join(resolved_folder(folder), name)
            )
        for source in [given] if real_path == given.path else [given, replace(given, path=real_path)]:
            if (source.path + "/").startswith(inside) and _is_on(output, source):
                raise UsageError(f"The output {output} is or contains the input {given}. Name another output.")
            if source.path in around and _is_on(output, source):
                steps = path.relative_to(source.path).parts
                if not any(map(is_hidden, steps)):
                    raise UsageError(
                        f"The output {output} is inside the input {given}, so later jobs would read it as input. "
                        "Name an output beside it."
                    )


def _is_on(output: Location, source: Location) -> bool:
    """Whether `source` is on the output's file system, which may go by two names, such as hdfs and webhdfs."""
    if source.storage == output.storage:
        return True
    one, other = source.stat(), output.storage.stat(source.path)
    return bool(one and other and (one.size, one.modified_ns // 10**6) == (other.size, other.modified_ns // 10**6))
