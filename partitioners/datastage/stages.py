"""What each kind of DataStage stage needs of its inputs. `Auto` and the reader of job exports both go by it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Needs:
    """`method` places rows by the stage's keys, and `sorted` orders each partition by them.

    With `references`, every input after the first must be whole in each partition.
    """

    method: Literal["hash", "range"] | None = None
    sorted: bool = False
    references: bool = False


_SORTED_GROUPS = Needs("hash", sorted=True)

STAGES = {
    "transformer": Needs(),
    "funnel": Needs(),
    "sequential_file": Needs(),
    "data_set": Needs(),
    "file_set": Needs(),
    "lookup": Needs(references=True),
    "join": _SORTED_GROUPS,
    "merge": _SORTED_GROUPS,
    "difference": _SORTED_GROUPS,
    "compare": _SORTED_GROUPS,
    "change_capture": _SORTED_GROUPS,
    "change_apply": _SORTED_GROUPS,
    "remove_duplicates": _SORTED_GROUPS,
    "sort_funnel": _SORTED_GROUPS,
    "sort_aggregator": _SORTED_GROUPS,
    "aggregator": Needs("hash"),
    # DataStage's Sort stage orders each partition on its own. Only ranges make that a total order.
    "partition_sort": Needs("hash"),
    "sort": Needs("range"),
}
