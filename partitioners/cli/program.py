"""The frame around every job: shared options, its runner, the result and the exit status.

A job's module has a docstring, `add_arguments(parser)` and `run(args, runner) -> Outcome`, which calls the library. Two
names are optional: `check(args)` refuses wrong usage before Spark starts, and `SHUFFLES_BLOCKS = True` tunes Spark's
shuffle for the block engine.
"""

import argparse
import json
import logging
import os
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from partitioners.cli import options
from partitioners.errors import PartitionersError, UsageError, describe
from partitioners.formats.spark_rules import NeedsSpark

if TYPE_CHECKING:
    from partitioners.engine.runner import Runner

EXIT_FAILED, EXIT_USAGE = 1, 2


@dataclass(frozen=True)
class Outcome:
    result: dict[str, Any]  # printed with --json. The frame adds `job` and `seconds`
    text: str  # printed otherwise
    faults: Sequence[str] = ()  # any of these makes the exit status 1


class _Notes(logging.Handler):
    """Prints each once, though a job that turns out to need Spark starts again."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._start, self._printed = f"tera {name}: ", set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if (note := record.getMessage()) not in self._printed:
            self._printed.add(note)
            print(self._start + note, file=sys.stderr, flush=True)


def build_parser(name: str, module: ModuleType) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"tera {name}", description=module.__doc__, allow_abbrev=False)
    module.add_arguments(parser)
    options.add_shared(parser)
    return parser


def main(module: ModuleType) -> NoReturn:
    """Runs a job's file, which spark-submit or plain Python started."""
    name = Path(module.__file__ or "").stem.rstrip("_")
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        from partitioners.cli import tera

        tera.main([name, *sys.argv[1:]])
    from partitioners.spark.launch import join_spark_submit

    join_spark_submit()
    sys.exit(execute(name, module, build_parser(name, module).parse_intermixed_args(), lambda: None))


def execute(
    name: str,
    module: ModuleType,
    args: argparse.Namespace,
    start_jvm: Callable[[], None],
    without_jvm: Callable[[], AbstractContextManager[Runner] | None] = lambda: None,
) -> int:
    """Runs the job, with no JVM if it is offered a runner for that and needs none, and gives its exit status."""
    import_module("partitioners.engine.lean_start")
    logging.getLogger("partitioners").addHandler(_Notes(name))
    try:
        settings = options.apply_hadoop_options(name, args)
        getattr(module, "check", lambda _: None)(args)
        if offered := without_jvm():
            with suppress(NeedsSpark), offered as runner:
                return _run(name, module, args, runner)
        start_jvm()
        return _run_on_spark(name, module, args, settings)
    except (PartitionersError, OSError) as error:
        if args.verbose:
            traceback.print_exc()
        print(f"tera {name}: {describe(error)}", file=sys.stderr)
        return EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILED
    except KeyboardInterrupt:
        print(f"tera {name}: interrupted.", file=sys.stderr)
        return EXIT_FAILED


def _run_on_spark(name: str, module: ModuleType, args: argparse.Namespace, settings: Mapping[str, str]) -> int:
    from partitioners.spark.launch import application

    shuffles_blocks = getattr(module, "SHUFFLES_BLOCKS", False)
    with application(f"tera {name}", settings, args.memory, args.verbose, shuffles_blocks) as runner:
        return _run(name, module, args, runner)


def _run(name: str, module: ModuleType, args: argparse.Namespace, runner: Runner) -> int:
    from partitioners.files.job import side_file

    started = time.monotonic()
    save = None if args.result is None else side_file(runner.locate(args.result), "--result", b'{"job": ')
    try:
        outcome = module.run(args, runner)
    except (PartitionersError, OSError) as error:
        # In cluster mode the file is how the reason reaches whoever submitted the job.
        if save:
            with suppress(PartitionersError, OSError):
                save(json.dumps({"job": name, "error": describe(error)}))
        raise
    result = json.dumps({"job": name, "seconds": round(time.monotonic() - started, 3), **outcome.result})
    if save:
        save(result)
    try:
        encoding = sys.stdout.encoding or "utf-8"  # which may lack a letter of a name
        print((result if args.json else outcome.text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # a reader such as `head` has had enough, and the job's status still holds
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    for fault in outcome.faults:
        print(f"tera {name}: {fault}", file=sys.stderr)
    return EXIT_FAILED if outcome.faults else 0
