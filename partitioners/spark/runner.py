"""Runs a job's tasks in a Spark application."""

import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from py4j.protocol import Py4JError
from pyspark import RDD, SparkContext, SparkFiles, SparkStageInfo
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from partitioners.engine.exchange import Exchanged, through_scratch
from partitioners.engine.mapper import Mapper
from partitioners.engine.planning import Split
from partitioners.engine.reducer import Reducer
from partitioners.engine.resources import Resources
from partitioners.engine.runner import Runner
from partitioners.errors import UsageError
from partitioners.formats.site import Site
from partitioners.spark import internals, java_release, shuffle
from partitioners.spark.executors import is_local, measure_resources, worker_environment
from partitioners.spark.file_system import JvmStorage
from partitioners.spark.hadoop import locate_for_spark, locate_for_tasks, runs_in_utc
from partitioners.spark.locality import preferred_hosts
from partitioners.spark.tasks import Task, explain_failure
from partitioners.storage.base import Location
from partitioners.storage.local import LocalStorage

SHUFFLE_SETTING = "spark.partitioners.alwaysShuffle"


class SparkRunner(Runner):
    """Given only a context, it starts Spark SQL on first use. That takes seconds, and the engine never needs it."""

    name = "spark"

    def __init__(
        self, spark: SparkContext | SparkSession, worker_nbytes: int | None = None, progress: bool = False
    ) -> None:
        if isinstance(spark, SparkContext):
            self.context, self._session = spark, None
        elif isinstance(spark, SparkSession):
            self.context, self._session = spark.sparkContext, spark
        else:
            raise UsageError("File jobs run tasks of their own, which Spark Connect does not. Use a classic session.")
        java_release.check_java()
        self.worker_nbytes, self.progress = worker_nbytes, progress
        self.conf = internals.context_settings(self.context)
        self.is_local = is_local(self.context.master or "")
        self.context.environment = worker_environment(self.conf) | self.context.environment
        self._last_group = ""

    @cached_property
    def resources(self) -> Resources:
        registered = partial(internals.registered_executors, self.context)
        return measure_resources(self.conf, self.context.defaultParallelism, self.worker_nbytes, registered)

    @property
    def site(self) -> Site:
        settings = internals.session_settings(self._session) if self._session else self.conf
        of_sql = {name: value for name, value in settings.items() if name.startswith("spark.sql.")}
        return Site(of_sql, runs_in_utc(), self.resources.worker_nbytes)

    @property
    def spark(self) -> SparkSession:
        self._session = self._session or SparkSession.builder.getOrCreate()
        return self._session

    def locate(self, path: str, for_tasks: bool = False) -> Location:
        return (locate_for_tasks if for_tasks else locate_for_spark)(self.context, path)

    def reaches(self, location: Location) -> bool:
        return not isinstance(location.storage, JvmStorage)

    def exchange(self, mapper: Mapper, reducer: Reducer, splits: Sequence[Split]) -> Exchanged:
        shared = self.context.broadcast(mapper.placement)
        mapper = replace(mapper, placement=mapper.placement and shuffle.SharedPlacement(shared))
        try:
            if self._needs_no_shuffle():
                # The driver's own folder lies in one of Spark's local directories, and goes with the application.
                return through_scratch(self, SparkFiles.getRootDirectory(), mapper, reducer, splits)
            inputs = [split.pieces[0].file.location for split in splits[:1]]
            sent = self._apply(partial(shuffle.send, mapper), self._distribute(splits, splits), inputs)
            shuffled = internals.shuffle_bytes(sent, mapper.plan.partitions)
            done = self.watch(
                "sort", self._apply(partial(shuffle.receive, reducer), shuffled, [reducer.attempts]).collect
            )
            return Exchanged([tally for tallies, _ in done for tally in tallies], [part for _, part in done])
        finally:
            shared.unpersist()

    def _needs_no_shuffle(self) -> bool:
        """On one machine, with no task retries and no encryption, the shuffle would only add copies through the JVM."""
        is_wanted = self.encrypts or self.conf.get(SHUFFLE_SETTING, "").lower() == "true"
        return not is_wanted and re.fullmatch(r"local(\[[^,]*\])?", self.conf["spark.master"]) is not None

    def _hosts(self, splits: Sequence[Split]) -> list[list[str]]:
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

    def _distribute(self, items: Sequence[Any], near: Sequence[Split]) -> RDD[Any]:
        """One task an item, near that item's split if it has one."""
        if any(hosts := self._hosts(near)):
            return internals.parallelize_near(self.context, items, hosts)
        return self.context.parallelize(items, max(1, len(items)))

    def _apply(
        self, function: Callable[[int, Iterator[Any]], Iterator[Any]], rdd: RDD[Any], needs: Sequence[Location] = ()
    ) -> RDD[Any]:
        """Runs `function` on each partition's index and items. `needs` are paths that its tasks open."""
        return rdd.mapPartitionsWithIndex(self.task(function, needs))

    def task(self, function: Callable[[int, Iterator[Any]], Iterator[Any]], needs: Sequence[Location]) -> Task:
        return Task(
            function, [] if self.is_local else [each for each in needs if isinstance(each.storage, LocalStorage)]
        )

    def map(
        self,
        label: str,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        near: Sequence[Split] = (),
        needs: Sequence[Location] = (),
    ) -> list[Any]:
        if not items:
            return []
        rdd = self._apply(lambda _, some: map(function, some), self._distribute(items, near), needs)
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
            self._show_progress(label, outcome, partial(self._count_tasks, group))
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

    def _count_tasks(self, group: str) -> tuple[int, int]:
        stages = self._stages(group)
        return sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages)
