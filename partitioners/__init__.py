"""Total-order sorting and DataStage's partitioning methods for PySpark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from partitioners.compaction.compact import compact as compact
    from partitioners.compaction.result import CompactResult as CompactResult
    from partitioners.datastage.auto import Auto as Auto
    from partitioners.datastage.auto import Link as Link
    from partitioners.datastage.collectors import collect_auto as collect_auto
    from partitioners.datastage.collectors import collect_ordered as collect_ordered
    from partitioners.datastage.collectors import collect_round_robin as collect_round_robin
    from partitioners.datastage.collectors import collect_sort_merge as collect_sort_merge
    from partitioners.datastage.config_file import partitions_from_config as partitions_from_config
    from partitioners.datastage.exports.reading import read_datastage as read_datastage
    from partitioners.datastage.gapless import gapless_key as gapless_key
    from partitioners.datastage.link_sort import link_sort as link_sort
    from partitioners.datastage.link_sort import sort as sort
    from partitioners.datastage.lookup import lookup as lookup
    from partitioners.datastage.neighbours import declare_order as declare_order
    from partitioners.datastage.neighbours import key_change as key_change
    from partitioners.datastage.neighbours import remove_duplicates as remove_duplicates
    from partitioners.datastage.numbering import partition_number as partition_number
    from partitioners.datastage.numbering import row_number as row_number
    from partitioners.datastage.numbering import surrogate_key as surrogate_key
    from partitioners.datastage.one_partition import gather_auto as gather_auto
    from partitioners.datastage.one_partition import gather_ordered as gather_ordered
    from partitioners.datastage.one_partition import gather_round_robin as gather_round_robin
    from partitioners.datastage.one_partition import gather_sort_merge as gather_sort_merge
    from partitioners.datastage.strategy_text import parse_strategy as parse_strategy
    from partitioners.errors import DataError as DataError
    from partitioners.errors import PartitionersError as PartitionersError
    from partitioners.errors import StorageError as StorageError
    from partitioners.errors import UsageError as UsageError
    from partitioners.files.buckets import register_buckets as register_buckets
    from partitioners.files.data_set import read_data_set as read_data_set
    from partitioners.files.data_set import write_data_set as write_data_set
    from partitioners.files.repartition import repartition_files as repartition_files
    from partitioners.files.result import Result as Result
    from partitioners.files.sample import sample_files as sample_files
    from partitioners.files.sort import sort_files as sort_files
    from partitioners.files.sort import write_sorted as write_sorted
    from partitioners.files.validate import validate_files as validate_files
    from partitioners.order.key_spec import Key as Key
    from partitioners.order.range_map import RangeMap as RangeMap
    from partitioners.order.trie import RangePartitioner as RangePartitioner
    from partitioners.report.balance import Balance as Balance
    from partitioners.strategies.balance_counts import balance as balance
    from partitioners.strategies.balance_counts import predict_balance as predict_balance
    from partitioners.strategies.base import Strategy as Strategy
    from partitioners.strategies.comparison import compare_balance as compare_balance
    from partitioners.strategies.db2 import Db2 as Db2
    from partitioners.strategies.db2 import DistributionMap as DistributionMap
    from partitioners.strategies.keyed import Hash as Hash
    from partitioners.strategies.keyed import Modulus as Modulus
    from partitioners.strategies.keyless import Entire as Entire
    from partitioners.strategies.keyless import Random as Random
    from partitioners.strategies.keyless import RoundRobin as RoundRobin
    from partitioners.strategies.keyless import Same as Same
    from partitioners.strategies.range_sampling import sample as sample
    from partitioners.strategies.ranges import Range as Range
    from partitioners.strategies.ranges import make_range_map as make_range_map
    from partitioners.strategies.ranges import read_range_map as read_range_map
    from partitioners.strategies.ranges import write_range_map as write_range_map
    from partitioners.terasort.generate import teragen as teragen
    from partitioners.terasort.sort import terasort as terasort
    from partitioners.terasort.validate import teravalidate as teravalidate

# Loaded on first use, so that `tera --help` and parsing a DAG import neither NumPy nor Spark.
_EXPORTS = {
    "files.buckets": ["register_buckets"],
    "files.data_set": ["read_data_set", "write_data_set"],
    "files.sort": ["sort_files", "write_sorted"],
    "files.repartition": ["repartition_files"],
    "files.sample": ["sample_files"],
    "files.validate": ["validate_files"],
    "files.result": ["Result"],
    "compaction.compact": ["compact"],
    "compaction.result": ["CompactResult"],
    "terasort.generate": ["teragen"],
    "terasort.sort": ["terasort"],
    "terasort.validate": ["teravalidate"],
    "errors": ["DataError", "PartitionersError", "StorageError", "UsageError"],
    "order.key_spec": ["Key"],
    "order.range_map": ["RangeMap"],
    "report.balance": ["Balance"],
    "strategies.balance_counts": ["balance", "predict_balance"],
    "strategies.comparison": ["compare_balance"],
    "datastage.auto": ["Auto", "Link"],
    "strategies.base": ["Strategy"],
    "datastage.collectors": ["collect_auto", "collect_ordered", "collect_round_robin", "collect_sort_merge"],
    "datastage.config_file": ["partitions_from_config"],
    "strategies.db2": ["Db2", "DistributionMap"],
    "strategies.keyed": ["Hash", "Modulus"],
    "strategies.keyless": ["Entire", "Random", "RoundRobin", "Same"],
    "datastage.link_sort": ["link_sort", "sort"],
    "datastage.exports.reading": ["read_datastage"],
    "datastage.one_partition": ["gather_auto", "gather_ordered", "gather_round_robin", "gather_sort_merge"],
    "datastage.gapless": ["gapless_key"],
    "datastage.lookup": ["lookup"],
    "datastage.neighbours": ["declare_order", "key_change", "remove_duplicates"],
    "datastage.numbering": ["partition_number", "row_number", "surrogate_key"],
    "strategies.range_sampling": ["sample"],
    "strategies.ranges": ["Range", "make_range_map", "read_range_map", "write_range_map"],
    "datastage.strategy_text": ["parse_strategy"],
    "order.trie": ["RangePartitioner"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULE_OF)
# The first import of a package binds its name here, which would hide the function of that name.
import_module(f"{__name__}.terasort")
del globals()["terasort"]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
