"""What surrounds our code in a Python worker, and how its errors get back to the driver."""

import gc
import json
import os
import re
import socket
import stat
import sys
import zipimport
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from partitioners.engine.worker import WORKER_DIED, keep_freed_memory
from partitioners.errors import PartitionersError, StorageError, WorkerDied, describe
from partitioners.spark import java_release
from partitioners.storage.base import Location

_MARK = "partitioners-error:"


@dataclass(frozen=True)
class Task:
    """A function for `mapPartitionsWithIndex`. `shared` are local paths that every executor must see."""

    function: Callable[[int, Iterator[Any]], Iterator[Any]]
    shared: Sequence[Location] = ()

    def __call__(self, index: int, items: Iterable[Any]) -> Iterator[Any]:
        _prepare_worker()
        with _reporting_errors():
            for location in self.shared:
                if not location.stat():
                    raise StorageError(
                        f"The executor on {socket.gethostname()} cannot see {location}. A file: path must be on a "
                        "mount that every node shares. Use an hdfs:// path, or run on one machine."
                    )
            yield from self.function(index, iter(items))


@cache
def _prepare_worker() -> None:
    keep_freed_memory()
    answer_at_once()
    # Between tasks PySpark collects garbage and, before 4.3, reads the index of every archive on the path again.
    gc.freeze()
    for finder in sys.path_importer_cache.values():
        if isinstance(finder, zipimport.zipimporter) and finder.archive.endswith((".jar", "pyspark.zip", "-src.zip")):
            finder.invalidate_caches = lambda: None  # type: ignore[method-assign]


@cache
def answer_at_once() -> None:
    """A worker ends each task with two short writes, and TCP would hold the second back for 40 ms."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                with socket.socket(fileno=os.dup(descriptor)) as connection:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


@contextmanager
def _reporting_errors() -> Iterator[None]:
    try:
        yield
    except (PartitionersError, OSError) as error:
        cause = StorageError(describe(error)) if isinstance(error, OSError) else error
        # Spark hands the driver only the text of a trace. Hex survives that whatever the message holds.
        packed = json.dumps([type(cause).__module__, type(cause).__name__, str(cause)]).encode().hex()
        raise RuntimeError(f"{cause}\n[{_MARK}{packed}]") from error


def _unpack(packed: str) -> PartitionersError:
    module, name, message = json.loads(bytes.fromhex(packed))
    kind = getattr(sys.modules.get(module), name, None)
    return (kind if isinstance(kind, type) and issubclass(kind, PartitionersError) else PartitionersError)(message)


def explain_failure(trace: str) -> PartitionersError:
    """Our own error out of the trace of a failed Spark job, or else Spark's reason without its stack."""
    if marks := re.findall(_MARK + r"([0-9a-f]+)\]", trace):
        return _unpack(marks[-1])
    java_release.check_log(trace)
    if missing := re.search(r"ModuleNotFoundError: No module named '([\w.]+)'", trace):
        return PartitionersError(
            f"The executors' Python cannot import {missing[1]}. Install partitioners on every node, or pack it with "
            "scripts/pack and pass the archive as --environment."
        )
    if full := re.search(r"The (DiskSpace|NameSpace) quota .* is exceeded", trace):
        return StorageError(f"{full[0][:500]}. Free some space there, and run the job again.")
    if full := re.search("No space left on device|Disk quota exceeded|File too large", trace):
        return StorageError(
            f"Spark could not write to a disk: {full[0]}. Free some space for the output and in Spark's local "
            "directories (spark.local.dir, or YARN's), and run the job again."
        )
    if "Python worker exited unexpectedly" in trace:
        return WorkerDied(WORKER_DIED)
    lines = [line for line in trace.splitlines() if line.strip() and not line[0].isspace()]
    noise = ("An error occurred while calling", "Traceback", "Driver stacktrace")
    reasons = dict.fromkeys(line.removeprefix(": ")[:500] for line in lines if not line.startswith(noise))
    return PartitionersError("Spark failed. Pass --verbose for its log.\n" + "\n".join(list(reasons)[:4]))
