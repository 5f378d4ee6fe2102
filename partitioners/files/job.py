"""What surrounds every file job: the options that all of them take, their runner, their notes and their result."""

import json
import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict, cast

from partitioners.engine.runner import Runner
from partitioners.errors import UsageError
from partitioners.files.result import Result
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.storage.base import Location
from partitioners.storage.publish import Target, publish_file
from partitioners.units import parse_size

if TYPE_CHECKING:
    from partitioners.spark.runner import SparkRunner

type PathLike = str | os.PathLike[str]
type Paths = PathLike | Sequence[PathLike]

log = logging.getLogger("partitioners.files")


class JobOptions(TypedDict, total=False):
    overwrite: bool
    run_id: str | None
    memory: int | str | None  # for each worker, in bytes or as "2GB"
    runner: Runner  # by default the active SparkSession


class Job:
    """Takes its own out of a function's `options`, and refuses any that are neither those nor among `others`."""

    def __init__(self, name: str, options: Mapping[str, Any], others: Sequence[str] = (), spark: Any = None) -> None:
        known = [*JobOptions.__optional_keys__ - {"runner"}, *others]
        if unknown := options.keys() - {"runner", *known}:
            raise UsageError(
                f"{name} has no option {min(unknown)}. Besides its own, it takes: {', '.join(sorted(known))}."
            )
        self.name, self._options = name, options
        self.runner: Runner = options.get("runner") or _spark_runner(spark, as_nbytes(options.get("memory")))
        self.notes: list[str] = []
        self._write_page: Callable[[str], None] | None = None
        self._started = time.monotonic()

    def say(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            log.warning("%s", note)

    def leave_to_spark(self, reason: NeedsSpark, silently: bool = False) -> SparkRunner:
        """Raises the reason again where there is no Spark, for the caller to start one."""
        if self.runner.name != "spark":
            raise reason
        if not silently:
            self.say(f"Reading with Spark SQL, which is slower, because {reason}.")
        return cast("SparkRunner", self.runner)

    def locate(self, path: PathLike, for_tasks: bool = False) -> Location:
        """A string is read as Spark reads it, and a `Path` is on this machine."""
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"A path is a string or a Path, not a {type(path).__name__}.")
        return self.runner.locate(path if isinstance(path, str) else f"file:{os.path.abspath(path)}", for_tasks)

    def locate_all(self, paths: Paths, for_tasks: bool = False) -> list[Location]:
        several = paths if isinstance(paths, list | tuple) else [paths]
        if not several:
            raise UsageError("The list of inputs is empty. Name a file, a folder or a glob.")
        return [self.locate(path, for_tasks) for path in several]  # type: ignore[arg-type]

    def target(self, path: PathLike, for_tasks: bool = False) -> Target:
        if path == "-":
            raise UsageError(
                "A job cannot write to standard output. Name a file with --one-file, or write ./- for a folder."
            )
        # YARN starts a failed driver again under the same application id.
        conf = self.runner.conf
        usual_id = conf.get("spark.app.id") if conf.get("spark.submit.deployMode") == "cluster" else None
        run_id = self._options.get("run_id") or usual_id
        return Target(self.locate(path, for_tasks), self._options.get("overwrite", False), run_id)

    def report_to(self, path: PathLike | None) -> None:
        """Has `finish` write a page. What could keep it from that is refused now."""
        if path is not None:
            import partitioners.report.page  # noqa: F401

            self._write_page = side_file(self.locate(path), "--report", b"<!doctype html>")

    def finish(self, result: Result) -> Result:
        seconds = round(time.monotonic() - self._started, 3)
        result = replace(result, job=self.name, seconds=seconds, runner=self.runner.name, notes=self.notes)
        self.write_page(result.as_dict())
        return result

    def write_page(self, figures: Mapping[str, Any]) -> None:
        if self._write_page:
            from partitioners.report.page import render_page

            self._write_page(render_page(json.loads(json.dumps(figures))))


def side_file(location: Location, option: str, own_start: bytes) -> Callable[[str], None]:
    """What writes a file that each run replaces, so long as the file is of the kind that the option writes."""
    if entry := location.stat():
        with nullcontext() if entry.is_folder else location.open() as stream:
            if not stream or stream.read(len(own_start)).lower() not in (b"", own_start):
                raise UsageError(
                    f"{option} would replace {location}, which is not a file of that kind. Name another file."
                )
    return lambda text: publish_file(Target(location, overwrite=True), text.encode())


def as_nbytes(size: int | str | None) -> int | None:
    return parse_size(size) if isinstance(size, str) else size


def _spark_runner(spark: Any, worker_nbytes: int | None) -> Runner:
    from pyspark.sql import SparkSession

    from partitioners.spark.runner import SparkRunner

    return SparkRunner(spark or SparkSession.getActiveSession() or SparkSession.builder.getOrCreate(), worker_nbytes)
