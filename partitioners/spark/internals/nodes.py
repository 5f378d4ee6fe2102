"""A step of a DataFrame's plan, in the terms that a classic session and Spark Connect share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from pyspark.sql import Column, DataFrame


class Kind(Enum):
    UNKNOWN = auto()
    LIST = auto()  # a source whose partitions follow each other in order
    FILES = auto()
    UNORDERED = auto()  # a source with partitions of its own but no order, such as a database
    MAP = auto()  # one row for each row
    FILTER = auto()
    EXPAND = auto()  # any number of rows for each row
    LIMIT = auto()
    SORT = auto()
    TOTAL_SORT = auto()
    SHUFFLE = auto()
    RANGE_SHUFFLE = auto()
    COALESCE = auto()
    UNION = auto()
    GROUPS = auto()  # one row for each value of its expressions


@dataclass(frozen=True)
class Expression:
    """What a step sorts, places or groups by."""

    column: Column
    name: str | None  # where it is just a column of the step's output
    is_repeatable: bool = True
    descending: bool = False
    nulls_first: bool = True


class Node(ABC):
    """Each attribute is read when it is first used, as that takes round trips."""

    facts: Any = None  # kept here by whoever works them out
    hides: tuple[str, ...] = ()  # the helper columns that it drops, if that is all it does

    @property
    @abstractmethod
    def kind(self) -> Kind: ...

    @property
    @abstractmethod
    def frame(self) -> DataFrame: ...

    @property
    @abstractmethod
    def children(self) -> Sequence[Node]: ...

    @abstractmethod
    def renamed(self, name: str) -> str | None:
        """The column that holds the values of its first child's column."""

    @abstractmethod
    def over(self, children: Sequence[DataFrame], carried: Sequence[str]) -> DataFrame:
        """The same step on other first children, whose further columns `carried` it passes on."""

    @property
    def mark(self) -> Any:
        return None

    @property
    def partitions(self) -> int | None:
        """Where the step settles their number."""
        return None

    @property
    def expressions(self) -> Sequence[Expression]:
        return ()

    @property
    def is_cached(self) -> bool:
        level = self.frame.storageLevel
        return level.useMemory or level.useDisk

    @property
    def shows_partitioning(self) -> bool:
        """Whether Spark's planner is sure to see its child's partitioning through it."""
        return True

    @property
    def may_hide_a_sort(self) -> bool:
        """For a step that is not understood: whether it may pass on sorted rows as they are."""
        return True

    @property
    def files(self) -> Sequence[str]:
        return self.frame.inputFiles()

    @property
    def source_nbytes(self) -> int | None:
        """Spark's estimate of what the plan reads, which is huge where it has none."""
        return None

    @property
    def has_row_index(self) -> bool:
        """Whether its files' rows have their number in `_metadata`, with no gaps."""
        return False

    def in_pieces(self) -> tuple[DataFrame, bool] | None:
        """The scan with one task for each piece of a file on any cluster, and whether the pieces are whole files."""
        return None


class Hiding(Node):
    """A step of ours that drops helper columns. Knowing it so saves asking Spark about it."""

    def __init__(self, frame: DataFrame, child: Node, hides: Sequence[str]) -> None:
        self._frame, self._child, self.hides = frame, child, tuple(hides)

    @property
    def kind(self) -> Kind:
        return Kind.MAP

    @property
    def frame(self) -> DataFrame:
        return self._frame

    @property
    def children(self) -> Sequence[Node]:
        return [self._child]

    @property
    def source_nbytes(self) -> int | None:
        return self._child.source_nbytes

    def renamed(self, name: str) -> str | None:
        return None if name in self.hides else name

    def over(self, children: Sequence[DataFrame], carried: Sequence[str]) -> DataFrame:
        raise NotImplementedError("Leave the helper columns in, and drop them later.")
