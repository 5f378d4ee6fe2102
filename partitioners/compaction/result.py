"""What a compaction gives back."""

from dataclasses import dataclass, field

from partitioners.files.result import Result


@dataclass(frozen=True, kw_only=True)
class CompactResult(Result):
    """It counts the partitions that `where` chose. `rows` and `bytes` are those written, and a plan estimates them."""

    table_format: str  # "hive", "delta" or "iceberg"
    keys: list[str]
    cluster: bool
    plan: bool
    files_before: int
    files_after: int
    bytes_before: int
    bytes_after: int
    rewritten_files: int
    rewritten_bytes: int
    written_files: int
    table_partitions: int
    rewritten_partitions: int
    batches: int  # each is one commit
    replanned_partitions: list[str] = field(default_factory=list)  # another writer got there first
    left_partitions: list[str] = field(default_factory=list)  # and did so every time
    # For each column: the share of the files that a query for one of its values reads, "before" and "after".
    point_query_share: dict[str, dict[str, float]] = field(default_factory=dict)
