"""PySpark's worker daemon, started so that the first task waits less. For `spark.python.daemon.module`."""

import runpy
import sys
from importlib import import_module
from pathlib import Path


def _is_slow_and_needless(entry: str) -> bool:
    """Python compiles what it imports from an archive each time, and pip unpacks PySpark around its archive."""
    path = Path(entry)
    if path.name == "pyspark.zip" and len(path.parents) > 3:
        return (path.parents[2] / "__init__.py").exists() and str(path.parents[3]) in sys.path
    return path.name.startswith("spark-core") and path.suffix == ".jar"


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if not _is_slow_and_needless(entry)]
    # Loaded once here, not in each worker. None of them starts a thread, so the fork stays safe.
    for module in ("partitioners.engine.lean_start", "numpy", "pyspark.worker"):
        import_module(module)
    runpy.run_module("pyspark.daemon", run_name="__main__")
