"""A running Spark application, as the jobs use it."""

from __future__ import annotations

import sys
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from py4j.protocol import Py4JError
from pyspark import RDD, SparkContext, SparkStageInfo
from pyspark.errors import PySparkException

from partitioners.spark import internals
from partitioners.spark.hadoop import locate_for_tasks
from partitioners.spark.locality import preferred_hosts
from partitioners.spark.resources import Resources, is_local, measure_resources
from partitioners.spark.tasks import Task, explain_failure
from partitioners.storage.base import Location
from partitioners.storage.local import LocalStorage

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from partitioners.engine.planning import Split

_PROGRESS_DELAY_SECONDS = 2.0


class Session:
    """`worker_nbytes` is the memory for each Python worker. With `progress`, long work draws bars on standard error."""

    def __init__(self, context: SparkContext, worker_nbytes: int | None = None, progress: bool = False) -> None:
        self.context = context
        self.worker_nbytes = worker_nbytes
        self.progress = progress
        self.is_local = is_local(context.master or "")
        self._last_group = ""

    @cached_property
    def conf(self) -> dict[str, str]:
        return dict(self.context.getConf().getAll())

    @cached_property
    def resources(self) -> Resources:
        return measure_resources(self.conf, self.context.defaultParallelism, self.worker_nbytes)

    @cached_property
    def spark(self) -> SparkSession:
        """Spark SQL, which takes seconds to start and which the block engine never needs."""
        from pyspark.sql import SparkSession

        return SparkSession.builder.getOrCreate()

    def locate(self, path: str) -> Location:
        return locate_for_tasks(self.context, path)

    def hosts(self, splits: Sequence[Split]) -> list[list[str]]:
        """For each split, the hosts that hold most of it."""
        if self.is_local or not splits:
            return []
        holders = iter(preferred_hosts(self.context, [piece for split in splits for piece in split.pieces]))
        chosen = []
        for split in splits:
            held: Counter[str] = Counter()
            for piece in split.pieces:
                held.update(dict.fromkeys(next(holders), piece.nbytes))
            most = max(held.values(), default=0)
            chosen.append([host for host, nbytes in held.most_common(3) if 4 * nbytes >= 3 * most])
        return chosen

    def distribute(self, items: Sequence[Any], hosts: Sequence[Sequence[str]] = ()) -> RDD[Any]:
        """One task an item, near that item's hosts if it has any."""
        if any(hosts) and not self.is_local:
            return internals.parallelize_near(self.context, items, hosts)
        return self.context.parallelize(items, max(1, len(items)))

    def apply(
        self, function: Callable[[int, Iterator[Any]], Iterator[Any]], rdd: RDD[Any], needs: Sequence[Location] = ()
    ) -> RDD[Any]:
        """Runs `function` on each partition's index and items. `needs` are paths that its tasks open."""
        shared = [] if self.is_local else [each for each in needs if isinstance(each.storage, LocalStorage)]
        return rdd.mapPartitionsWithIndex(Task(function, shared))

    def map(
        self,
        label: str,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        hosts: Sequence[Sequence[str]] = (),
        needs: Sequence[Location] = (),
    ) -> list[Any]:
        """The function's result for each item, in order, from one task an item."""
        if not items:
            return []
        rdd = self.apply(lambda _, some: map(function, some), self.distribute(items, hosts), needs)
        return self.watch(label, rdd.collect)

    def watch(self, label: str, action: Callable[[], Any]) -> Any:
        """Runs a Spark action with progress, ends it on Ctrl-C, and turns its failure into one of our errors."""
        group = self._last_group = uuid.uuid4().hex

        def act() -> Any:
            self.context.setJobGroup(group, label, interruptOnCancel=True)
            return action()

        threads = ThreadPoolExecutor(1)
        outcome = threads.submit(act)
        try:
            self._show_progress(label, group, outcome)
            return outcome.result()
        except (Py4JError, PySparkException) as error:
            raise explain_failure(str(error)) from error
        except KeyboardInterrupt:
            with suppress(Py4JError, OSError):
                self.context.cancelJobGroup(group)
            raise
        finally:
            threads.shutdown(wait=False)

    def task_seconds(self, tasks: int) -> list[float]:
        """Each task's time in the last stage of that many that `watch` ran. Empty if Spark no longer has them all."""
        with suppress(Py4JError):  # it gives up after 10 s on a slow listener, which must not fail a finished job
            internals.await_events(self.context)
        stages = [stage for stage in self._stages(self._last_group) if stage.numCompletedTasks]
        last = max((stage for stage in stages if stage.numTasks == tasks), default=None)
        records = internals.task_records(self.context, last.stageId, last.currentAttemptId) if last else []
        seconds = {task["partitionId"]: task["duration"] / 1000 for task in records if task["status"] == "SUCCESS"}
        return [seconds[index] for index in range(tasks)] if len(seconds) == tasks else []

    def _stages(self, group: str) -> list[SparkStageInfo]:
        tracker = self.context.statusTracker()
        jobs = filter(None, map(tracker.getJobInfo, tracker.getJobIdsForGroup(group)))
        return [stage for job in jobs for stage in map(tracker.getStageInfo, job.stageIds) if stage]

    def _show_progress(self, label: str, group: str, outcome: Future[Any]) -> None:
        if not self.progress or wait([outcome], _PROGRESS_DELAY_SECONDS).done:
            return
        from tqdm import tqdm

        is_terminal, logged = sys.stderr.isatty(), None
        layout = "{l_bar}{bar}| {n}/{total} tasks"
        with tqdm(desc=label, total=1, leave=False, bar_format=layout, disable=not is_terminal) as bar:
            while not outcome.done():
                stages = self._stages(group)
                bar.total = max(1, sum(stage.numTasks for stage in stages))
                bar.n = min(bar.total, sum(stage.numCompletedTasks for stage in stages))
                if is_terminal:
                    bar.refresh()
                elif bar.n != logged:
                    logged = bar.n
                    print(f"{label}: {bar.n}/{bar.total} tasks", file=sys.stderr, flush=True)
                wait([outcome], 0.5 if is_terminal else 5.0)
