"""Background processes that are known by a file with their id."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path


def spawn(command: Sequence[str], env: Mapping[str, str], log: Path, pid_file: Path) -> None:
    with open(log, "ab") as output:
        process = subprocess.Popen(
            command,
            env=env,
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    pid_file.write_text(str(process.pid))
    threading.Thread(target=process.wait, daemon=True).start()  # or Python warns of a child that nobody waits for


def living_pid(pid_file: Path, home: Path) -> int | None:
    """Ids are used again, so a process counts only if its command line names the cluster's folder."""
    try:
        pid = int(pid_file.read_text())
    except FileNotFoundError, ValueError:
        return None
    command = subprocess.run(["ps", "-ww", "-o", "args=", "-p", str(pid)], capture_output=True, text=True).stdout
    return pid if f"{home}/" in command else None


def kill(pid_file: Path, home: Path) -> None:
    """Kills the process and its group. HDFS is built to survive that, and a polite stop takes many seconds."""
    if pid := living_pid(pid_file, home):
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        while living_pid(pid_file, home):
            time.sleep(0.02)
