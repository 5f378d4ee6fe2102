"""Makes an output appear whole or not at all.

A job works in `.NAME.tera/<its own folder>/`, beside the output. It publishes with two renames: the old output into
that folder, and the new one out of it. Whoever finds the folder of a dead job undoes a half-made swap first.
"""

import os
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PurePosixPath

from partitioners.errors import StorageError, UsageError
from partitioners.storage import owners
from partitioners.storage.base import Location
from partitioners.storage.local import LocalStorage

SUCCESS = "_SUCCESS"
_RUN_ID = "_run-id"
_CLAIM_TRIES = 3


@dataclass(frozen=True)
class Target:
    """Where a job's output goes. An output that the same `run_id` published may be replaced without `overwrite`."""

    location: Location
    overwrite: bool = False
    run_id: str | None = None


@dataclass(frozen=True)
class Stage:
    folder: Location

    @property
    def output(self) -> Location:
        """The folder that becomes the output. It starts empty."""
        return self.folder / "new"

    @property
    def attempts(self) -> Location:
        """Where each task attempt writes, under a name of its own."""
        return self.folder / "attempts"

    @property
    def old(self) -> Location:
        return self.folder / "old"

    def accept(self, attempts_and_names: Iterable[tuple[str, str]]) -> None:
        """Moves the attempts that Spark counted into the output. Any others go with the working folder."""
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(lambda pair: (self.attempts / pair[0]).rename(self.output / pair[1]), attempts_and_names))


@contextmanager
def publishing(target: Target, inputs: Sequence[Location] = ()) -> Iterator[Stage]:
    """Publishes `stage.output` if the block ends well. `inputs` are the files and folders that it must not harm."""
    location = _resolved(target.location)
    with _claimed(location, inputs) as stage:
        mark = location / _RUN_ID
        is_own = target.run_id is not None and mark.stat() is not None and mark.read_bytes() == target.run_id.encode()
        _refuse_existing(location, target.overwrite or is_own)
        stage.output.make_folder()
        stage.attempts.make_folder()
        yield stage
        if target.run_id is not None:
            (stage.output / _RUN_ID).write_bytes(target.run_id.encode())
        (stage.output / SUCCESS).write_bytes(b"")
        _swap(stage, location, target.overwrite or is_own)


def publish_file(target: Target, content: bytes, inputs: Sequence[Location] = ()) -> None:
    """Publishes one small file. A run with an id may find the same bytes there already, as its retry would."""
    location = _resolved(target.location)
    with _claimed(location, inputs) as stage:
        entry = location.stat()
        if entry and entry.is_folder:
            raise StorageError(f"The output {location} is a folder, and this job writes a file. Name a file.")
        if not (entry and target.run_id and entry.size == len(content) and location.read_bytes() == content):
            stage.output.write_bytes(content)
            _swap(stage, location, target.overwrite)


@contextmanager
def working_folder(location: Location) -> Iterator[Location]:
    """A folder for data that nobody keeps. It goes at the end or, after a crash, when the next job asks for it."""
    with _claimed(_resolved(location), ()) as stage:
        yield stage.attempts


def _refuse_existing(location: Location, may_replace: bool) -> None:
    if not may_replace and location.stat():
        raise StorageError(f"The output {location} already exists. Pass --overwrite to replace it, or name another.")


def _swap(stage: Stage, location: Location, may_replace: bool) -> None:
    _refuse_existing(location, may_replace)
    if not stage.output.stat():
        raise StorageError(f"Another job took this one for dead and cleared its work on {location}. Run it again.")
    if may_replace and location.stat():
        location.rename(stage.old)
    stage.output.rename(location)


def _resolved(location: Location) -> Location:
    is_local = isinstance(location.storage, LocalStorage)
    return replace(location, path=os.path.realpath(location.path)) if is_local else location


def _refuse_overlap(output: Location, inputs: Sequence[Location]) -> None:
    path = PurePosixPath(output.path)
    if not output.name or (
        isinstance(output.storage, LocalStorage) and PurePosixPath(os.getcwd()).is_relative_to(path)
    ):
        raise UsageError(f"The output {output} is or holds the current or the root folder. Name a folder of its own.")
    inside, around = output.path + "/", {str(parent) for parent in path.parents}
    resolved_folder = cache(os.path.realpath)
    for given in inputs:
        real_path = given.path
        if isinstance(given.storage, LocalStorage):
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
                if not any(step.startswith(("_", ".")) for step in steps):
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


@contextmanager
def _claimed(location: Location, inputs: Sequence[Location]) -> Iterator[Stage]:
    """A working folder, once no live job has one for this output."""
    _refuse_overlap(location, inputs)
    root = location.parent / f".{location.name}.tera"
    for tries_left in reversed(range(_CLAIM_TRIES)):
        stage = Stage(root / owners.new_folder_name())
        try:
            stage.folder.make_folder()
        except FileNotFoundError:
            stage.folder.make_folder()  # a job that just ended took the empty root away
        try:
            with owners.heartbeat(stage.folder):
                others = [Location(root.storage, entry.path) for entry in root.children()]
                others = [other for other in others if other.name != stage.folder.name]
                if not any(owners.is_alive(other, stage.folder) for other in others):
                    for other in others:
                        _clear(Stage(other), location)
                    yield stage
                    return
        finally:
            _clear(stage, location)
            with suppress(OSError):
                root.delete(recursive=False)
        # Two jobs that start together both step back, and the pause lets one through.
        time.sleep(random.random() * tries_left / 2)
    raise StorageError(f"Another job is writing {location}. Wait for it to end, or name another output.")


def _clear(stage: Stage, location: Location) -> None:
    if stage.old.stat() and stage.output.stat():
        if location.stat():
            raise StorageError(
                f"A job that died left the earlier output in {stage.old}, and something else is now at {location}. "
                "Move or delete one of the two."
            )
        stage.old.rename(location)
    # Under a new name, tasks that still run can add nothing to it.
    doomed = stage.folder.parent / f"{stage.folder.name}-cleared"
    with suppress(FileNotFoundError):
        stage.folder.rename(doomed)
    doomed.delete()
