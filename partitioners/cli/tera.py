"""The `tera` command: runs a program of jobs/, and takes the part of spark-submit."""

from __future__ import annotations

import argparse
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from partitioners.cli import program


def package_folder(name: str) -> Path:
    spec = find_spec(f"partitioners.{name}")
    return Path(next(iter((spec and spec.submodule_search_locations) or [""]))).resolve()


def _jobs() -> dict[str, str]:
    """Each job's module by its name. A file named `inspect.py` would hide Python's own, so it ends in `_`."""
    found = pkgutil.iter_modules([str(package_folder("jobs"))])
    return {module.name.rstrip("_"): f"partitioners.jobs.{module.name}" for module in found}


def _add_spark_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("Spark's options, as spark-submit takes them")
    group.add_argument("--master", default="local[*]", metavar="URL", help="default: local[*]")
    group.add_argument("--deploy-mode", choices=["client", "cluster"], default="client")
    group.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE")
    group.add_argument("--properties-file", metavar="FILE", help="default: ours for that master and mode")


def _submit_options(args: argparse.Namespace) -> list[str]:
    name = f"yarn-{args.deploy_mode}" if args.master == "yarn" else "local" if args.master.startswith("local") else None
    properties = args.properties_file or (name and package_folder("conf") / f"{name}.properties")
    submit = ["--master", args.master, "--deploy-mode", args.deploy_mode]
    submit += ["--properties-file", str(properties)] if properties else []
    return submit + [word for setting in args.conf for word in ("--conf", setting)]


def _overview() -> str:
    jobs = "\n".join(
        f"  {name:<14}{(import_module(path).__doc__ or '').splitlines()[0]}" for name, path in _jobs().items()
    )
    return (
        f"usage: tera JOB [ARGUMENTS]\n\n{jobs}\n\n`tera JOB --help` lists a job's arguments. For spark-submit:\n"
        f"  job scripts       {package_folder('jobs')}\n  Spark properties  {package_folder('conf')}"
    )


def _run(name: str, module: ModuleType, words: Sequence[str]) -> int:
    parser = program.build_parser(name, module)
    _add_spark_options(parser)
    args = parser.parse_intermixed_args(words)

    def start_jvm() -> None:
        from partitioners.spark.launch import launch_jvm

        launch_jvm(_submit_options(args), args.verbose)

    return program.execute(name, module, args, start_jvm)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or words[0] in ("-h", "--help"):
        print(_overview())
        sys.exit(0)
    # Spark's options may come before the job's name, as they do for spark-submit.
    place = 0
    while place < len(words) and words[place].startswith("--"):
        place += 1 if "=" in words[place] else 2
    jobs = _jobs()
    name = words.pop(place) if place < len(words) else ""
    if name not in jobs:
        print(f"tera: {name!r} is not a job. Use one of: {', '.join(jobs)}.", file=sys.stderr)
        sys.exit(program.EXIT_USAGE)
    sys.exit(_run(name, import_module(jobs[name]), words))
