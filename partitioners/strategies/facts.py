"""What is known of a DataFrame or an RDD: where its rows are, and in what order. The defaults claim nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from partitioners.order.key_spec import Key


class Ties(IntEnum):
    """How many rows a real order leaves tied. An order that is made up from content does not count."""

    NONE = 0
    SOME = 1  # as a sort of rows with no order may
    ALL = 2


@dataclass(frozen=True)
class Placement:
    method: str = "unknown"  # a strategy's name, or "files" or "union" where the source implies the partitions
    keys: tuple[Key, ...] = ()  # rows that are equal in these share a partition
    partitions: int | None = None
    is_fixed: bool = False  # whether each row has the same partition on any cluster and in any query
    is_seen_by_spark: bool = field(default=False, compare=False)  # as a hash partitioning that its planner can use

    def keeps_together(self, keys: Sequence[Key]) -> bool:
        return (self.is_fixed and self.partitions == 1) or (bool(self.keys) and settle(keys, self.keys))


@dataclass(frozen=True)
class Order:
    """The real order is that of the last sort, with ties as they were before it, and so on back to the source."""

    ties: Ties = Ties.ALL
    keys: tuple[Key, ...] = ()  # each partition is sorted by these, as far as their columns are still there
    is_total: bool = False  # whether the partitions follow each other by those keys too
    is_in_place: bool = False  # whether each partition has its rows in one sequence on every run
    is_flat: bool = False  # whether reading the partitions one after another gives the real order
    is_shuffled: bool = False  # whether a strategy has since moved the rows, and no sort has followed
    needs_its_sort: bool = False  # whether it rests on a sort, which Spark would drop below a join

    def leading(self, keys: Sequence[Key]) -> tuple[Key, ...]:
        """Its first keys, if they make equal `keys` adjacent and are equal only there."""
        first = self.keys[: len(keys)]
        return first if settle(keys, first) and settle(first, keys) else ()


@dataclass(frozen=True)
class Facts:
    placement: Placement = Placement()
    order: Order = Order()
    unique: tuple[Key, ...] | None = None  # no two rows are equal in these
    has_shuffles: bool = True

    def is_unique_in(self, keys: Sequence[Key]) -> bool:
        return self.unique is not None and settle(keys, self.unique)


def settle(keys: Sequence[Key], others: Sequence[Key]) -> bool:
    """Whether rows that are equal in `keys` are equal in `others`."""
    return all(any(_settles(key, other) for key in keys) for other in others)


def _settles(key: Key, other: Key) -> bool:
    return (
        key.column == other.column
        and (key.case_sensitive or not other.case_sensitive)
        and key.type in (None, other.type)
    )


def follows_ranges(placement: Placement, keys: Sequence[Key]) -> bool:
    """Whether sorting each partition by `keys` sorts the whole."""
    return placement.method == "range" and bool(placement.keys) and tuple(keys[: len(placement.keys)]) == placement.keys
