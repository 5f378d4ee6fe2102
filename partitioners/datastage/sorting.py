"""What a sort on a link is asked to do, and the choices that its DataFrame and RDD forms share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.strategies.base import Strategy
from partitioners.strategies.facts import Facts
from partitioners.strategies.keyed import Hash
from partitioners.strategies.keyless import Same
from partitioners.strategies.ranges import Range

TieBreak = KeyLike | Sequence[KeyLike]


@dataclass(frozen=True)
class Sorting:
    keys: tuple[Key, ...]
    ties: tuple[Key, ...] = ()
    stable: bool = True
    keep: Literal["first", "last"] | None = None  # the one row of each key that stays
    flag: str | None = None  # the key change column

    @property
    def groups(self) -> bool:
        """Whether it needs each key's rows together."""
        return bool(self.keep or self.flag)


def tie_keys(tie_break: TieBreak) -> tuple[Key, ...]:
    return to_keys(tie_break if isinstance(tie_break, (list, tuple)) else [tie_break])  # type: ignore[list-item]


def gathering(facts: Facts, known: Sequence[Key], keys: Sequence[Key], partitions: int) -> Strategy:
    """The strategy that brings equal keys together. `known` are the keys as the facts spell them."""
    if facts.placement.is_fixed and facts.placement.keeps_together(known):
        return Same()
    is_sorted = facts.order.is_total and bool(known) and facts.order.keys[: len(known)] == tuple(known)
    return Range(partitions, *keys) if is_sorted else Hash(partitions, *keys)


def no_order(sorting: Sorting) -> str:
    step = f"Keeping the {sorting.keep} row" if sorting.keep else "Marking the first row"
    return (
        f"{step} of a key needs rows in a known order, and those of one key have none, as after a join, a shuffle "
        "of Spark's or a database query. Name the columns that decide, as in tie_break='updated_at'. If the source "
        "is sorted, say so first: P.declare_order(data, 'id', 'updated_at')."
    )


def unsettled_tie(sorting: Sorting) -> str:
    """Follows the key's value."""
    return (
        f" has different rows that could each be the {sorting.keep}, as they tie in the sort and in tie_break. "
        "Add a column that tells them apart to tie_break."
    )
