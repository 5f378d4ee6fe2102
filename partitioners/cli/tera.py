"""The `tera` command: runs a program of jobs/, and takes the part of spark-submit."""

import argparse
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from partitioners.cli import options, program
from partitioners.cli.submission import (
    PACKED_PYTHON,
    SPARK_OPTIONS,
    add_spark_options,
    bare_paths_are_local,
    site_defaults,
    submit_options,
)

if TYPE_CHECKING:
    from partitioners.engine.process_runner import ProcessRunner


def package_folder(name: str) -> Path:
    spec = find_spec(f"partitioners.{name}")
    return Path(next(iter((spec and spec.submodule_search_locations) or [""]))).resolve()


def job_modules() -> dict[str, str]:
    """Each job's module by its name. A file named `inspect.py` would hide Python's own, so it ends in `_`."""
    found = pkgutil.iter_modules([str(package_folder("jobs"))])
    return {module.name.rstrip("_"): f"partitioners.jobs.{module.name}" for module in found}


def _overview() -> str:
    jobs = "\n".join(
        f"  {name:<14}{(import_module(path).__doc__ or '').splitlines()[0]}" for name, path in job_modules().items()
    )
    return (
        f"usage: tera JOB [ARGUMENTS]\n       tera --version\n\n{jobs}\n\n"
        "`tera JOB --help` lists a job's arguments. For spark-submit:\n"
        f"  job scripts       {package_folder('jobs')}\n  Spark properties  {package_folder('conf')}"
    )


def _run(name: str, module: ModuleType, words: Sequence[str]) -> int:
    parser = program.build_parser(name, module)
    add_spark_options(parser)
    args = parser.parse_intermixed_args(words)

    def start_jvm() -> None:
        submit = submit_options(args, package_folder("conf"))
        if args.deploy_mode == "cluster":
            sys.exit(_run_on_cluster(name, module, args, words, submit))
        from partitioners.spark.launch import launch_jvm

        if args.environment:
            os.environ["PYSPARK_PYTHON"] = PACKED_PYTHON
        launch_jvm(submit, args.verbose)

    return program.execute(name, module, args, start_jvm, lambda: _without_jvm(name, args))


def _without_jvm(name: str, args: argparse.Namespace) -> ProcessRunner | None:
    """A runner for the job, unless the user or the site asks something of Spark."""
    if name == "benchmark" or any(getattr(args, option) for option in SPARK_OPTIONS):
        return None
    from partitioners.engine.process_runner import ProcessRunner

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runner = ProcessRunner(site_defaults(), args.memory, progress=True, bare_paths_are_local=bare_paths_are_local())
    return None if runner.encrypts else runner


def _run_on_cluster(
    name: str, module: ModuleType, args: argparse.Namespace, words: Sequence[str], submit: Sequence[str]
) -> int:
    from partitioners.spark import cluster_mode
    from partitioners.spark.launch import launch_jvm

    spark_only = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    add_spark_options(spark_only)
    job_words = spark_only.parse_known_args(words)[1]
    # The queue and the name are needed before the driver, which reads the other -D options, has started.
    early = [word for key, value in options.spark_settings(args).items() for word in ("--conf", f"{key}={value}")]
    if not any(word.startswith("spark.app.name=") for word in [*early, *submit]):
        early += ["--name", f"tera {name}"]
    # A JVM here reads the driver's output from HDFS, or kills the application, as the same user.
    local = [*submit, "--master", "local", "--deploy-mode", "client"]
    tags = (site_defaults() | dict(setting.split("=", 1) for setting in args.conf)).get("spark.yarn.tags", "")
    return cluster_mode.submit(
        [*submit, *early],
        tags,
        [str(module.__file__), *job_words],
        args.verbose,
        lambda: launch_jvm(local, args.verbose),
    )


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or words[0] in ("-h", "--help"):
        print(_overview())
        sys.exit(0)
    if words[0] == "--version":
        from importlib.metadata import version

        print(f"tera {version('partitioners')}, with PySpark {version('pyspark')} and PyArrow {version('pyarrow')}")
        sys.exit(0)
    # Spark's options may come before the job's name, as they do for spark-submit.
    place = 0
    while place < len(words) and words[place].startswith("--"):
        place += 1 if "=" in words[place] else 2
    jobs = job_modules()
    name = words.pop(place) if place < len(words) else ""
    if name not in jobs:
        print(f"tera: {name!r} is not a job. Use one of: {', '.join(jobs)}.", file=sys.stderr)
        sys.exit(program.EXIT_USAGE)
    sys.exit(_run(name, import_module(jobs[name]), words))
