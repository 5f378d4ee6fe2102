"""How a job's output is laid out: the partition of each row, the order within it, and the files beside the parts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from partitioners.errors import UsageError
from partitioners.files.result import Result
from partitioners.order.key_spec import Key
from partitioners.units import check_partitions

if TYPE_CHECKING:
    from partitioners.formats.base import Format
    from partitioners.order.range_map import RangeMap
    from partitioners.order.trie import RangePartitioner
    from partitioners.strategies.base import Strategy


@dataclass(frozen=True)
class Moved:
    """What a route has left in the working folder: file i holds partition i."""

    result: Result
    rows_read: int  # counted apart from those written
    names: list[str]
    partitioner: RangePartitioner | None = None
    form: Format[Any] | None = None  # that the engine moved them in
    schema: dict[str, Any] | None = None  # as Spark writes one in JSON, where Spark wrote them
    read_options: dict[str, str] = field(default_factory=dict)  # for Spark's reader


@dataclass(frozen=True, kw_only=True)
class Layout:
    """By default a sort: ranges of the source's keys, each in their order. Rows that tie keep the input's order."""

    strategy: Strategy | None = None  # in place of ranges
    sorts: bool = True
    spreads: bool = True  # whether a heavy key may span neighbouring ranges, where nothing else forbids it
    tie_break: tuple[Key, ...] = ()  # orders the rows of one key, and does not count for `unique` or a range map
    unique: bool = False  # keep only the first row of each key
    partitions: int | None = None  # None lets the planner choose
    range_map: RangeMap | RangePartitioner | None = None  # strict boundaries, in place of a sample
    file_nbytes: int | None = None  # the size of each file, in place of their number
    output_format: str | None = None
    seed: int = 0
    split_nbytes: int | None = None  # None lets the planner choose
    counts_keys: bool = False  # find the heaviest keys even where that costs a pass
    rename: Callable[[str, int], str] | None = None  # gives a part another name, from its usual one and its index
    side_files: Callable[[Moved], Mapping[str, bytes]] = lambda _: {}

    def __post_init__(self) -> None:
        if self.partitions is not None:
            check_partitions(self.partitions)
        if self.file_nbytes is not None and self.file_nbytes < 1:
            raise UsageError("--file-size must be above 0. Give a size such as 256MB.")
        if self.file_nbytes is not None and self.count is not None:
            raise UsageError(
                "--file-size decides the number of files. Leave out --partitions, --one-file and --range-map."
            )
        if self.partitions not in (None, self.count):
            raise UsageError(
                f"The range map has {self.count} partitions, but {self.partitions} were asked for. "
                "Leave out --partitions, or sample a new map."
            )

    @property
    def count(self) -> int | None:
        """The number of partitions, if it is settled."""
        if self.range_map is None:
            return self.partitions
        return getattr(self.range_map, "partitions", None) or self.range_map.num_partitions  # type: ignore[union-attr]

    @property
    def keeps_keys_together(self) -> bool:
        return self.unique or not self.spreads or self.range_map is not None

    @property
    def keeps_files(self) -> bool:
        return self._method == "same"

    @property
    def counts_in_files(self) -> bool:
        """Whether a row's partition depends on its place in its whole file."""
        return str(self.strategy) == "roundrobin(datastage)"

    @property
    def copies(self) -> int:
        return (self.partitions or 1) if self._method == "entire" else 1

    @property
    def _method(self) -> str:
        return self.strategy.method if self.strategy else "range"
