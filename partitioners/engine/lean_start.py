"""Imported first in each process that is ours alone, so that it starts sooner."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


class _WithoutPandas(PathFinder):
    """Arrow loads pandas if it is installed, which takes longer than a small job does. No job uses it."""

    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return None if fullname == "pandas" else super().find_spec(fullname, path, target)


sys.meta_path[:] = [_WithoutPandas if finder is PathFinder else finder for finder in sys.meta_path]
# No job calls OpenBLAS either, which would start a thread for each core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Arrow then reuses what NumPy has freed. With an allocator of its own, a worker's peak is up to half as much again.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
