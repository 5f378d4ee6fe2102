"""Total-order sorting and DataStage's partitioning methods for PySpark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from partitioners.errors import DataError as DataError
    from partitioners.errors import PartitionersError as PartitionersError
    from partitioners.errors import StorageError as StorageError
    from partitioners.errors import UsageError as UsageError
    from partitioners.key_spec import Key as Key
    from partitioners.trie import RangePartitioner as RangePartitioner

# Loaded on first use, so that `tera --help` and parsing a DAG import neither NumPy nor Spark.
_EXPORTS = {
    "errors": ["DataError", "PartitionersError", "StorageError", "UsageError"],
    "key_spec": ["Key"],
    "trie": ["RangePartitioner"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
