"""A job's working folder, and the renames that turn it into the output.

A job works in `.NAME.tera/<its own folder>/`, beside the output. While it swaps, the old output is in that folder and
nothing is at the output's path. Whoever finds the folder of a dead job undoes a half-made swap first.
"""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from partitioners.errors import StorageError
from partitioners.storage import owners
from partitioners.storage.base import Entry, Location, in_parallel
from partitioners.storage.local import mapped

_CLAIM_TRIES = 3


@dataclass(frozen=True)
class Stage:
    folder: Location
    location: Location  # of the output

    @property
    def output(self) -> Location:
        """The folder whose files become the output. It starts empty."""
        return self.folder / "new"

    @property
    def attempts(self) -> Location:
        """Where each task attempt writes, under a name of its own."""
        return self.folder / "attempts"

    def accept(self, attempts_and_names: Iterable[tuple[str, str]]) -> None:
        """Moves the attempts that Spark counted into the output. Any others go with the working folder."""
        pairs = [(self.attempts / attempt, self.output / name) for attempt, name in attempts_and_names]
        in_parallel(Location.make_folder, list({new.parent for _, new in pairs} - {self.output}))
        in_parallel(lambda pair: pair[0].rename(pair[1]), pairs)

    def rename(self, name: str, new_name: str) -> None:
        """Of a file of the output."""
        (self.output / name).rename(self.output / new_name)

    def with_final_names(self) -> Stage:
        """For a job that names each attempt `PART.ID` after the part it becomes, and neither reads nor renames it."""
        return self

    def exists(self) -> bool:
        return self.output.stat() is not None

    def is_alive(self, own: Stage) -> bool:
        return owners.is_alive(self.folder, own.folder)

    def clear(self) -> None:
        _undo(self, self.location)
        # Under a new name, tasks that still run can add nothing to it.
        doomed = self.folder.parent / f"{self.folder.name}-cleared"
        with suppress(FileNotFoundError):
            self.folder.rename(doomed)
        doomed.delete()


def swap(stage: Stage, location: Location, replaces: bool) -> None:
    """Puts `stage.output`, a folder or a file, in the place of what is at the location."""
    if replaces:
        location.rename(stage.folder / "old")
    stage.output.rename(location)


def refill(stage: Stage, location: Location, old_files: Sequence[Entry]) -> None:
    """Keeps the folder at the location, and gives it the files of `stage.output` for its own, which must be these."""
    kept, emptying = stage.folder / "kept", stage.folder / "emptying"
    emptying.make_folder()
    location.rename(kept)
    if {entry.name for entry in kept.children()} != {entry.name for entry in old_files}:
        raise StorageError(f"Something else is writing in {location}, so it stays. Run the job again once that ends.")
    _move_children(kept, emptying)
    emptying.rename(stage.folder / "emptied")
    _move_children(stage.output, kept)
    kept.rename(location)


def _move_children(source: Location, target: Location) -> None:
    mapped(source, lambda entry: (source / entry.name).rename(target / entry.name), source.children())


def _undo(stage: Stage, location: Location) -> None:
    """Each step leaves a state from which it can start again."""
    old, kept, emptying, emptied = (stage.folder / name for name in ("old", "kept", "emptying", "emptied"))
    if kept.stat():
        if emptied.stat():
            _move_children(kept, stage.output)
            emptied.rename(emptying)
        _move_children(emptying, kept)
        old = kept
    elif not (old.stat() and stage.output.stat()):
        return
    if location.stat():
        raise StorageError(
            f"A job that died left the earlier output in {old}, and something else is now at {location}. "
            "Move or delete one of the two."
        )
    old.rename(location)


def root_of(location: Location) -> Location:
    """Holds the working folders of the jobs that write to the location."""
    return location.parent / f".{location.name}.tera"


@contextmanager
def claimed(location: Location, make: Callable[[Location, Location], Stage]) -> Iterator[Stage]:
    """A working folder, once no live job has one for this output."""
    root = root_of(location)
    for tries_left in reversed(range(_CLAIM_TRIES)):
        stage = make(root / owners.new_folder_name(), location)
        try:
            stage.folder.make_folder()
        except FileNotFoundError:
            stage.folder.make_folder()  # a job that just ended took the empty root away
        try:
            with owners.heartbeat(stage.folder):
                others = [
                    make(root / entry.name, location) for entry in root.children() if entry.name != stage.folder.name
                ]
                if not any(other.is_alive(stage) for other in others):
                    for other in others:
                        other.clear()
                    yield stage
                    return
        finally:
            stage.clear()
            with suppress(OSError):
                root.delete(recursive=False)
        # Two jobs that start together both step back, and the pause lets one through.
        time.sleep(random.random() * tries_left / 2)
    raise StorageError(f"Another job is writing {location}. Wait for it to end, or name another output.")
