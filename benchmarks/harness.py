"""Times whole programs, one at a time, and prints their figures as a table."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Spark SQL at its best on one machine: the data fits the heap, and nothing is compressed on the way.
TUNED_SPARK_SQL = {
    "spark.driver.memory": "10g",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -Xms10g",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.shuffle.compress": "false",
    "spark.shuffle.spill.compress": "false",
    "spark.shuffle.file.buffer": "1m",
}


@dataclass(frozen=True)
class Timing:
    process_seconds: float
    result: dict[str, Any]

    @property
    def job_seconds(self) -> float:
        """As the program reports it: without starting and stopping Spark."""
        return self.result["seconds"]


def timed(command: Sequence[object]) -> Timing:
    """Runs a program whose last line of output is a JSON object with `seconds`."""
    os.sync()  # so that it does not pay for what the one before it wrote
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    started = time.monotonic()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, env=environment)
    seconds = time.monotonic() - started
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return Timing(seconds, json.loads(done.stdout.splitlines()[-1]))


def warm(folder: Path) -> Path:
    """Reads a folder's files, so that every program finds its input in the page cache."""
    buffer = bytearray(1 << 23)
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return folder


def tera(*arguments: object) -> Timing:
    return timed(["tera", *arguments, "--json"])


def spark_session(settings: Mapping[str, str]) -> Any:
    from pyspark.sql import SparkSession

    return SparkSession.builder.master("local[*]").config(map=dict(settings)).getOrCreate()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, a row at a time, so that a long run shows what it has."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )


def run_cases(usage: str, header: Sequence[str], cases: Sequence[Callable[[Path], Iterable[Sequence[object]]]]) -> None:
    """Prints a table for each case that the command line picks. A case gets an empty folder, which goes afterwards."""
    by_name = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=usage)
    parser.add_argument("folder", type=Path, help="a new folder for the data")
    parser.add_argument("--only", action="append", choices=by_name)
    args = parser.parse_args()
    for name in args.only or by_name:
        args.folder.mkdir(parents=True)
        try:
            print_table(header, by_name[name](args.folder.resolve()))
        finally:
            shutil.rmtree(args.folder)
