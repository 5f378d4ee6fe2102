"""What a task can count on in its process, whichever runner started it."""

import ctypes
import os
import uuid
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4

WORKER_DIED = (
    "A Python worker crashed or was killed. If the system ran out of memory, give a smaller --memory or larger "
    "containers."
)


def attempt_name(part_name: str) -> str:
    return f"{part_name}.{uuid.uuid4().hex[:12]}"


def scratch_folder() -> str | None:
    """One of Spark's local directories, which Spark and YARN clear after the application."""
    folders = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")
    return folders[os.getpid() % len(folders)] or None


def keep_freed_memory() -> None:
    """Fresh pages cost more than sorting them does, so glibc keeps what NumPy frees."""
    with suppress(AttributeError):
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
