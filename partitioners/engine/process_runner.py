"""Runs a job on this machine with no JVM: a small one in this process, and a larger one in workers."""

import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from partitioners.engine.resources import Resources, machine_cores
from partitioners.engine.runner import Runner
from partitioners.engine.worker import WORKER_DIED, keep_freed_memory, scratch_folder
from partitioners.errors import WorkerDied
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.storage.base import Location
from partitioners.storage.local import LocalStorage
from partitioners.storage.schemes import S3_SCHEMES, UnsupportedScheme, locate
from partitioners.units import MIB

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

    from partitioners.engine.exchange import Exchanged
    from partitioners.engine.mapper import Mapper
    from partitioners.engine.planning import Split
    from partitioners.engine.reducer import Reducer

# Below this, starting the workers takes longer than they save.
_LEAST_NBYTES_FOR_WORKERS = 32 * MIB
_PRELOADED = ["partitioners.engine.lean_start", "partitioners.engine.exchange", "pyarrow.compute"]


class ProcessRunner(Runner):
    """Raises `NeedsSpark` for a path that is not on this machine, or that may not be: see `bare_paths_are_local`."""

    name = "process"

    def __init__(
        self,
        conf: Mapping[str, str] | None = None,
        worker_nbytes: int | None = None,
        progress: bool = False,
        bare_paths_are_local: bool = True,
    ) -> None:
        self.conf, self.worker_nbytes, self.progress = dict(conf or {}), worker_nbytes, progress
        self._bare_paths_are_local = bare_paths_are_local
        self._workers: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_workers()

    @cached_property
    def resources(self) -> Resources:
        return Resources.of_this_machine(machine_cores(), self.worker_nbytes)

    @property
    def site(self) -> Site:
        is_zoned = any("user.timezone" in value for value in [*self.conf.values(), os.getenv("JAVA_TOOL_OPTIONS", "")])
        return Site(self.conf, time.tzname == ("UTC", "UTC") and not is_zoned, self.resources.worker_nbytes)

    def locate(self, path: str, for_tasks: bool = False) -> Location:
        if path.lower().startswith("file:") or (self._bare_paths_are_local and ":/" not in path):
            location = locate(path, {})
            if isinstance(location.storage, LocalStorage):
                return location
        is_on_s3 = path.lower().partition("://")[0] in S3_SCHEMES
        if is_on_s3 and self._bare_paths_are_local and not any("credential.provider.path" in key for key in self.conf):
            with suppress(UnsupportedScheme):
                return locate(path, {key.removeprefix("spark.hadoop."): value for key, value in self.conf.items()})
        raise NeedsSpark(f"{path} may not be on this machine")

    def expect(self, nbytes: int, may_crash: bool = False) -> None:
        if self._workers or not (may_crash or nbytes >= _LEAST_NBYTES_FOR_WORKERS):
            return
        import multiprocessing.forkserver
        from concurrent.futures import ProcessPoolExecutor

        if nbytes < _LEAST_NBYTES_FOR_WORKERS and threading.active_count() == 1 and sys.platform == "linux":
            # A copy of this process has nothing to load. The threads that Arrow has started are safe to fork.
            self._workers = ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _start_worker)
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self._workers.submit(int)
            return
        # The workers' server loads its libraries while this process loads its own and plans.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        multiprocessing.forkserver.ensure_running()
        self._workers = ProcessPoolExecutor(self.resources.slots, context, _start_worker)

    def map(
        self,
        label: str,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        near: Sequence[Split] = (),
        needs: Sequence[Location] = (),
    ) -> list[Any]:
        if self._workers is None:
            return list(map(function, items))
        results: list[Any] = []
        waiter = ThreadPoolExecutor(1)
        try:
            pending = self._workers.map(function, items, buffersize=4 * self.resources.slots)
            outcome = waiter.submit(results.extend, pending)
            self._show_progress(label, outcome, lambda: (len(results), len(items)))
            outcome.result()
        except BaseException as error:
            self._end_workers()  # so that none still writes while the job clears its files
            if isinstance(error, BrokenExecutor):
                raise WorkerDied(WORKER_DIED) from error
            raise
        finally:
            waiter.shutdown(wait=False)
        return results

    def exchange(self, mapper: Mapper, reducer: Reducer, splits: Sequence[Split]) -> Exchanged:
        from partitioners.engine.exchange import through_scratch

        folder = scratch_folder() or self.conf.get("spark.local.dir", "").partition(",")[0] or tempfile.gettempdir()
        os.makedirs(folder, exist_ok=True)
        return through_scratch(self, folder, mapper, reducer, splits)

    def _end_workers(self) -> None:
        if workers := self._workers:
            self._workers = None
            workers.kill_workers()


def _start_worker() -> None:
    from multiprocessing import parent_process

    def end_with_driver() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the driver ends us
    threading.Thread(target=end_with_driver, daemon=True).start()
    keep_freed_memory()
