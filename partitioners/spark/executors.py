"""What to ask of a cluster for each executor, and what that leaves for the tasks."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import count

from partitioners.engine.resources import LEAST_WORKER_NBYTES, USUAL_WORKER_NBYTES, Resources
from partitioners.errors import UsageError
from partitioners.units import MIB, format_size, parse_size

_OVERHEAD, _CAP = "spark.executor.memoryOverhead", "spark.executor.pyspark.memory"
_JVM_SHARE = "spark.partitioners.jvmOverhead"  # how much of an overhead that we asked for is the JVM's
# Off its heap, a JVM was seen to take 355 MiB at four cores. Each core adds threads, and buffers for its fetches.
_JVM_NBYTES, _JVM_NBYTES_PER_CORE = 256 * MIB, 64 * MIB
# Spark caps a worker's address space. Libraries and stacks take this much of it that is never in memory,
_UNTOUCHED_NBYTES = 192 * MIB
# and allocators would reserve gigabytes more without these.
_CAPPED_ENVIRONMENT = {"ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}
_UNLIMITED = 2**31 - 1
_ASSUMED_EXECUTORS = 16  # where dynamic allocation has no limit
_MOST_QUIET_SECONDS, _PATIENT_LOOKS = 10, 300
_NO_EXECUTOR = "Waiting for an executor. Check that a worker of the master has the cores and memory for one free."


def is_local(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def is_standalone(master: str) -> bool:
    return master.startswith(("spark://", "local-cluster["))


def _mebibytes(text: str) -> int:
    return int(text) * MIB if text.strip().isdigit() else parse_size(text.lower().removesuffix("b").removesuffix("i"))


def _cores(conf: Mapping[str, str]) -> int:
    return int(conf.get("spark.executor.cores", 1))


def _slots(conf: Mapping[str, str], cores: int) -> int:
    return max(1, int(cores // float(conf.get("spark.task.cpus", 1))))


def _cap_nbytes(conf: Mapping[str, str]) -> int:
    return _mebibytes(conf.get(_CAP, "0"))


def _jvm_nbytes(conf: Mapping[str, str]) -> int:
    return max(384 * MIB, _JVM_NBYTES + _JVM_NBYTES_PER_CORE * _slots(conf, _cores(conf)))


def _sites_overhead(conf: Mapping[str, str]) -> int:
    """What Spark asks for where nobody states an overhead."""
    share = _mebibytes(conf.get("spark.executor.memory", "1g")) * float(conf.get(f"{_OVERHEAD}Factor", 0.1))
    return max(_mebibytes(conf.get("spark.executor.minMemoryOverhead", "384")), int(share))


def container_settings(conf: Mapping[str, str], worker_nbytes: int | None) -> dict[str, str]:
    """What to ask of the cluster so that the JVM and the Python workers fit in the executors' containers."""
    if _OVERHEAD in conf or is_standalone(conf["spark.master"]):
        return {}
    jvm = max(_jvm_nbytes(conf), _sites_overhead(conf)) // MIB
    # Spark adds a cap to the container itself.
    python = 0 if _cap_nbytes(conf) else _slots(conf, _cores(conf)) * (worker_nbytes or USUAL_WORKER_NBYTES)
    return {_OVERHEAD: f"{jvm - (-python // MIB)}m", _JVM_SHARE: f"{jvm}m"}


def worker_environment(conf: Mapping[str, str]) -> dict[str, str]:
    return _CAPPED_ENVIRONMENT if _cap_nbytes(conf) else {}


def early_start_settings(conf: Mapping[str, str]) -> dict[str, str]:
    """Lets the driver list and sample while executors start. No plan may then depend on how many have."""
    slots = int(conf.get("spark.executor.instances", 0)) * _slots(conf, _cores(conf))
    if not slots or _is_dynamic(conf):
        return {}
    return {"spark.scheduler.minRegisteredResourcesRatio": "0", "spark.default.parallelism": str(max(2, slots))}


def _is_dynamic(conf: Mapping[str, str]) -> bool:
    return conf.get("spark.dynamicAllocation.enabled", "").lower() == "true"


# For each executor that has registered: its cores, and the time at which it did.
type Registered = Callable[[], Sequence[tuple[int, float]]]


def measure_resources(
    conf: Mapping[str, str], parallelism: int, worker_nbytes: int | None, registered: Registered
) -> Resources:
    master = conf["spark.master"]
    if is_local(master):
        resources = Resources.of_this_machine(parallelism, worker_nbytes)
        return Resources(parallelism, _within_cap(conf, resources.worker_nbytes))
    slots = _cluster_slots(conf, registered) or parallelism
    if _cap_nbytes(conf):
        return Resources(slots, _within_cap(conf, worker_nbytes or _cap_nbytes(conf)))
    if is_standalone(master):  # it has no containers
        return Resources(slots, worker_nbytes or USUAL_WORKER_NBYTES)
    overhead = _mebibytes(conf[_OVERHEAD]) if _OVERHEAD in conf else _sites_overhead(conf)
    for_python = overhead - (_mebibytes(conf[_JVM_SHARE]) if _JVM_SHARE in conf else _jvm_nbytes(conf))
    workers = _slots(conf, _cores(conf))
    if worker_nbytes and worker_nbytes * workers > for_python and master == "yarn":
        raise UsageError(
            f"{workers} workers of {format_size(worker_nbytes)} do not fit an executor's container, which YARN "
            f"would kill. Lower --memory, or leave {_OVERHEAD} for the job to set."
        )
    return Resources(slots, worker_nbytes or for_python // workers)


def _within_cap(conf: Mapping[str, str], nbytes: int) -> int:
    if not (cap := _cap_nbytes(conf)):
        return nbytes
    workers, least = max(_cores(conf), _slots(conf, _cores(conf))), LEAST_WORKER_NBYTES + _UNTOUCHED_NBYTES
    if cap // workers < least:
        raise UsageError(
            f"{_CAP} leaves each Python worker {format_size(cap // workers)}, and with its libraries one needs "
            f"{format_size(least)}. Raise it to {workers * least // MIB}m, or use fewer cores."
        )
    return min(nbytes, cap // workers - _UNTOUCHED_NBYTES)


def _cluster_slots(conf: Mapping[str, str], registered: Registered) -> int:
    """0 where Spark's own count is all there is. Executors may not have registered yet, so the settings come first."""
    executors = int(conf.get("spark.executor.instances", 0))
    if _is_dynamic(conf):
        # Spark asks for executors as tasks wait, so a plan for few would never get more.
        most = int(conf.get("spark.dynamicAllocation.maxExecutors", _UNLIMITED))
        least = max(int(conf.get(f"spark.dynamicAllocation.{key}Executors", 0)) for key in ("min", "initial"))
        executors = most if most < _UNLIMITED else max(executors, least, _ASSUMED_EXECUTORS)
    elif is_standalone(conf["spark.master"]):
        return sum(_slots(conf, cores) for cores in _granted_cores(conf, registered))
    return executors * _slots(conf, _cores(conf))


def _granted_cores(conf: Mapping[str, str], registered: Registered) -> list[int]:
    """A standalone master grants what is free, and tells no total. Its executors start together, though.

    So all are taken to be there once none has come for half as long as the last one took. No task could run before the
    first, so the wait for that has no limit.
    """
    started = int(conf["spark.app.startTime"]) / 1000
    for looks in count():
        if executors := registered():
            cores, last = [cores for cores, _ in executors], max(added for _, added in executors)
            has_all = sum(cores) + _cores(conf) > int(conf.get("spark.cores.max", _UNLIMITED))
            if has_all or time.time() > last + min(_MOST_QUIET_SECONDS, (last - started) / 2):
                break
        elif looks == _PATIENT_LOOKS:
            logging.getLogger("partitioners").warning(_NO_EXECUTOR)
        time.sleep(0.1)
    return cores
