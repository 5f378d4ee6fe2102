"""What runs a job's tasks and exchanges their blocks. It is no scheduler."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any

from partitioners.engine.resources import Resources
from partitioners.formats.site import Site
from partitioners.storage.base import Location

if TYPE_CHECKING:
    from partitioners.engine.exchange import Exchanged
    from partitioners.engine.mapper import Mapper
    from partitioners.engine.planning import Split
    from partitioners.engine.reducer import Reducer

_PROGRESS_DELAY_SECONDS = 2.0


class Runner(ABC):
    name: str  # for the result
    conf: dict[str, str]  # Spark's settings
    worker_nbytes: int | None  # the memory budget, where the user states one
    progress: bool  # whether long work draws bars on standard error
    is_local = True  # whether tasks run on this machine

    @property
    @abstractmethod
    def resources(self) -> Resources: ...

    @property
    @abstractmethod
    def site(self) -> Site: ...

    @property
    def encrypts(self) -> bool:
        """Whether rows on scratch disks must be encrypted."""
        return self.conf.get("spark.io.encryption.enabled", "").lower() == "true"

    @abstractmethod
    def locate(self, path: str, for_tasks: bool = False) -> Location:
        """With `for_tasks`, it refuses a file system that only Spark's JVM reaches."""

    def reaches(self, location: Location) -> bool:
        """Whether tasks can open the location."""
        return True

    def expect(self, nbytes: int, may_crash: bool = False) -> None:  # noqa: B027
        """Tells the size of the work to come, and whether bad input can crash the process that reads it."""

    @abstractmethod
    def map(
        self,
        label: str,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        near: Sequence[Split] = (),
        needs: Sequence[Location] = (),
    ) -> list[Any]:
        """The function's result for each item, in order, from one task an item.

        `near` has the split that each task reads, and `needs` are paths that every task must see.
        """

    @abstractmethod
    def exchange(self, mapper: Mapper, reducer: Reducer, splits: Sequence[Split]) -> Exchanged:
        """Runs a map task for each split and a reduce task for each partition."""

    def _show_progress(self, label: str, outcome: Future[Any], count: Callable[[], tuple[int, int]]) -> None:
        """Returns once `outcome` is done, or at once without `progress`. `count` gives the tasks done and due."""
        if not self.progress or wait([outcome], _PROGRESS_DELAY_SECONDS).done:
            return
        from tqdm import tqdm

        is_terminal, logged = sys.stderr.isatty(), None
        layout = "{l_bar}{bar}| {n}/{total} tasks"
        with tqdm(desc=label, total=1, leave=False, bar_format=layout, disable=not is_terminal) as bar:
            while not outcome.done():
                done, due = count()
                bar.total = max(1, due)
                bar.n = min(bar.total, done)
                if is_terminal:
                    bar.refresh()
                elif bar.n != logged:
                    logged = bar.n
                    print(f"{label}: {bar.n}/{bar.total} tasks", file=sys.stderr, flush=True)
                wait([outcome], 0.5 if is_terminal else 5.0)
