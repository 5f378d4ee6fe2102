"""What to ask of a cluster for each executor, and what that leaves for the tasks."""

from collections.abc import Mapping

from partitioners.engine.resources import USUAL_WORKER_NBYTES, Resources
from partitioners.errors import UsageError
from partitioners.units import MIB, format_size, parse_size

_JVM_OFF_HEAP_NBYTES = 384 * MIB  # Spark's own least overhead, which assumes no Python
_UNLIMITED = 2**31 - 1
_ASSUMED_EXECUTORS = 16  # where dynamic allocation has no limit


def is_local(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def _mebibytes(text: str) -> int:
    return int(text) * MIB if text.strip().isdigit() else parse_size(text.lower().removesuffix("b").removesuffix("i"))


def _slots_per_executor(conf: Mapping[str, str]) -> int:
    return max(1, int(int(conf.get("spark.executor.cores", 1)) // float(conf.get("spark.task.cpus", 1))))


def container_settings(conf: Mapping[str, str], worker_nbytes: int | None) -> dict[str, str]:
    """What to ask of the cluster so that the Python workers fit in the executors' containers."""
    overhead = _JVM_OFF_HEAP_NBYTES + _slots_per_executor(conf) * (worker_nbytes or USUAL_WORKER_NBYTES)
    return {"spark.executor.memoryOverhead": f"{-(-overhead // MIB)}m"}


def early_start_settings(conf: Mapping[str, str]) -> dict[str, str]:
    """Lets the driver list and sample while executors start. No plan may then depend on how many have."""
    slots = int(conf.get("spark.executor.instances", 0)) * _slots_per_executor(conf)
    if not slots or _is_dynamic(conf):
        return {}
    return {"spark.scheduler.minRegisteredResourcesRatio": "0", "spark.default.parallelism": str(max(2, slots))}


def _is_dynamic(conf: Mapping[str, str]) -> bool:
    return conf.get("spark.dynamicAllocation.enabled", "").lower() == "true"


def measure_resources(conf: Mapping[str, str], parallelism: int, worker_nbytes: int | None) -> Resources:
    if is_local(conf["spark.master"]):
        return Resources.of_this_machine(parallelism, worker_nbytes)
    per_executor = _slots_per_executor(conf)
    # Executors may not have registered yet, so the settings say more than Spark's count does.
    executors = int(conf.get("spark.executor.instances", 0))
    if _is_dynamic(conf):
        # Spark asks for executors as tasks wait, so a plan for few would never get more.
        most = int(conf.get("spark.dynamicAllocation.maxExecutors", _UNLIMITED))
        least = max(int(conf.get(f"spark.dynamicAllocation.{key}Executors", 0)) for key in ("min", "initial"))
        executors = most if most < _UNLIMITED else max(executors, least, _ASSUMED_EXECUTORS)
    heap = _mebibytes(conf.get("spark.executor.memory", "1g"))
    overhead = max(_JVM_OFF_HEAP_NBYTES, int(heap * float(conf.get("spark.executor.memoryOverheadFactor", 0.1))))
    if "spark.executor.memoryOverhead" in conf:
        overhead = _mebibytes(conf["spark.executor.memoryOverhead"])
    for_python = overhead - _JVM_OFF_HEAP_NBYTES + _mebibytes(conf.get("spark.executor.pyspark.memory", "0"))
    if worker_nbytes and worker_nbytes * per_executor > for_python and conf["spark.master"] == "yarn":
        raise UsageError(
            f"{per_executor} workers of {format_size(worker_nbytes)} do not fit an executor's container, which YARN "
            "would kill. Lower --memory, or leave spark.executor.memoryOverhead for the job to set."
        )
    return Resources(executors * per_executor or parallelism, worker_nbytes or for_python // per_executor)
