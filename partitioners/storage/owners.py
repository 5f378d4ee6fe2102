"""Tells whether the job that made a working folder is still alive."""

import hashlib
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from partitioners.storage.base import Location

HEARTBEAT_SECONDS = 2.0
# Outlasts a NameNode's failover, during which a live job cannot beat.
DEAD_AFTER_SECONDS = 90.0
BEAT = "heartbeat"


def _process_name(pid: int) -> tuple[str, str] | None:
    """Names for this machine's process table and for one process in it, which no later process will share."""
    try:
        table = Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
        status = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if status[0] == "Z" else (hashlib.sha256(table.encode()).hexdigest()[:12], f"{pid}.{status[19]}")


def new_folder_name() -> str:
    return "-".join([*(_process_name(os.getpid()) or ("elsewhere", "0")), uuid.uuid4().hex[:12]])


@contextmanager
def heartbeat(folder: Location) -> Iterator[None]:
    stopped = threading.Event()

    def beat() -> None:
        while not stopped.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):  # the job meets the same fault, and reports it
                (folder / BEAT).write_bytes(b"")

    (folder / BEAT).write_bytes(b"")
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def is_alive(folder: Location, own_folder: Location) -> bool:
    """Asks the process table where the owner ran here. Otherwise watches its heartbeat, which may take a while."""
    table, _, rest = folder.name.partition("-")
    process = rest.partition("-")[0]
    own_name = _process_name(os.getpid())
    if own_name and table == own_name[0] and process.partition(".")[0].isdigit():
        # A process that we may not look at still exists.
        pid = int(process.partition(".")[0])
        name = _process_name(pid)
        if name is not None or not _is_hidden_process(pid):
            return name == (table, process)
    first = last = _last_beat_ns(folder)
    deadline = time.monotonic() + DEAD_AFTER_SECONDS
    while last is not None and last == first and time.monotonic() < deadline:
        # Both times come from the file system's clock, so the machines' clocks need not agree.
        if (_last_beat_ns(own_folder) or 0) - last > DEAD_AFTER_SECONDS * 1e9:
            break
        time.sleep(HEARTBEAT_SECONDS / 4)
        last = _last_beat_ns(folder)
    return last is not None and last != first


def _is_hidden_process(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _last_beat_ns(folder: Location) -> int | None:
    entry = (folder / BEAT).stat() or folder.stat()
    return entry.modified_ns if entry else None
