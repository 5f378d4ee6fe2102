"""How many tasks run at once, and how much memory each worker may use."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from partitioners.errors import UsageError
from partitioners.units import GIB, MIB, format_size

LEAST_WORKER_NBYTES = 192 * MIB
USUAL_WORKER_NBYTES = 512 * MIB
_LOCAL_WORKER_NBYTES = GIB


@dataclass(frozen=True)
class Resources:
    slots: int
    worker_nbytes: int

    def __post_init__(self) -> None:
        if self.worker_nbytes < LEAST_WORKER_NBYTES:
            raise UsageError(
                f"Each Python worker would have {format_size(max(0, self.worker_nbytes))} of memory, and needs "
                f"{format_size(LEAST_WORKER_NBYTES)}. Raise --memory or spark.executor.memoryOverhead, or use fewer "
                "cores."
            )

    @classmethod
    def of_this_machine(cls, slots: int, worker_nbytes: int | None) -> Resources:
        share = max(LEAST_WORKER_NBYTES, machine_nbytes() // 2 // slots)
        return cls(slots, worker_nbytes or min(_LOCAL_WORKER_NBYTES, share))


def machine_nbytes() -> int:
    nbytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            nbytes = min(nbytes, int(Path(limit).read_text()))
    return nbytes


def machine_cores() -> int:
    """A container's quota counts, as it does for the JVM."""
    cores = os.process_cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, -(-quota // period))
    return cores
