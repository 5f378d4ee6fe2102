"""The auto strategy: picks a method for each input link from what the next stage does."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from partitioners.datastage.stages import STAGES
from partitioners.errors import UsageError
from partitioners.order.key_spec import Key, KeyLike, split_name, to_keys
from partitioners.strategies.base import Strategy, check_data, checked_count, is_rdd, text_form
from partitioners.strategies.facts import Placement
from partitioners.strategies.keyed import Hash, Modulus
from partitioners.strategies.keyless import Entire, RoundRobin, Same
from partitioners.strategies.ranges import Range

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame

    from partitioners.strategies.frames.columns import KeyColumn
    from partitioners.strategies.frames.placement import Routed

_log = logging.getLogger("partitioners")


@dataclass(frozen=True)
class Link:
    """An input of a stage, and what is known of it.

    `placed_by` is the strategy that left its rows where they are, and counts where the data itself does not tell.
    `method` is one that the user sets, which wins. `preserve` is the preserve-partitioning flag of the stage before.
    """

    data: Any
    placed_by: Strategy | None = None
    method: Strategy | None = None
    preserve: bool = False


@dataclass(frozen=True)
class _Input(Link):
    """A link, with what its data tells. `partitions` is their number where that is fixed."""

    partitions: int | None = None

    @classmethod
    def of(cls, link: Link) -> _Input:
        from partitioners.strategies.frames.knowledge import facts_of
        from partitioners.strategies.rdds.knowledge import rdd_facts

        placement = (rdd_facts(link.data) if is_rdd(link.data) else facts_of(link.data)).placement
        stated = vars(link.placed_by).get("partitions") if link.placed_by else None
        count = placement.partitions if placement.is_fixed else stated
        known = _strategy_of(placement)
        # Only the user knows the map that made the ranges.
        is_told = known is None or (isinstance(known, Range) and isinstance(link.placed_by, Range))
        return cls(link.data, link.placed_by if is_told else known, link.method, link.preserve, count)

    @property
    def is_frame(self) -> bool:
        return self.data is not None and not is_rdd(self.data)

    def columns(self, keys: Sequence[Key], ordered: bool = False) -> list[KeyColumn]:
        from partitioners.strategies.frames.columns import resolve

        return resolve(self.data, keys, ordered)


@dataclass(frozen=True)
class Choice:
    """What to do with one input, and why. `preserve` is the flag to pass on."""

    strategy: Strategy
    sort_keys: tuple[Key, ...]
    reason: str
    preserve: bool

    def __str__(self) -> str:
        sort = f", sorted by {', '.join(map(str, self.sort_keys))}" if self.sort_keys else ""
        return f"{self.strategy}{sort}: {self.reason}"

    def __call__(self, data: Any) -> Any:
        from partitioners.datastage.link_sort import link_sort

        return link_sort(data, *self.sort_keys, partitioning=self.strategy) if self.sort_keys else self.strategy(data)


@dataclass(frozen=True, init=False)
class Auto(Strategy):
    """Picks what the next `stage` needs, and logs why. When unsure whether data is placed right, it shuffles.

    Call it on one input, or use `choose` and `apply` for several, or for a `Link`. A lookup's first input is the one
    that it streams.
    """

    method = "auto"
    partitions: int
    stage: str
    keys: tuple[Key, ...]
    preserve: str

    def __init__(
        self,
        partitions: int,
        stage: str = "transformer",
        *keys: KeyLike,
        preserve: Literal["set", "clear", "propagate"] = "propagate",
    ) -> None:
        name = re.sub(r"[-\s]+", "_", str(stage).strip().lower())
        if name not in STAGES:
            raise UsageError(f"{stage!r:.80} is not a stage that auto knows. Name one of: {', '.join(STAGES)}.")
        if STAGES[name].method and not keys:
            raise UsageError(f"Auto needs the keys of the {name} stage. Give them after its name.")
        if preserve not in ("set", "clear", "propagate"):
            raise UsageError(f"`preserve` is 'set', 'clear' or 'propagate', not {preserve!r}.")
        self._set(partitions=checked_count(partitions), stage=name, keys=to_keys(keys), preserve=preserve)

    def __str__(self) -> str:
        return text_form("auto", *([self.stage, *self.keys] if self.keys or self.stage != "transformer" else []))

    def choose(self, *inputs: Any) -> list[Choice]:
        """A choice for each input, which is a DataFrame, an RDD or a `Link`. It runs no job."""
        links = [each if isinstance(each, Link) else Link(each) for each in inputs]
        for link in links:
            check_data(link.data)
        if len({is_rdd(link.data) for link in links}) != 1:
            raise UsageError("Auto takes one or more DataFrames, or RDDs. The two hash apart, so they cannot be mixed.")
        return self._choices(list(map(_Input.of, links)))

    def choose_for_files(self, count: int) -> Choice:
        """The choice for files of which nothing else is known. Each counts as a partition. It needs no Spark."""
        return self._choices([_Input(None, None, None, False, max(1, count))])[0]

    def _choices(self, links: Sequence[_Input]) -> list[Choice]:
        needs = STAGES[self.stage]
        picks = self._keyed(links) if needs.method else self._keyless(links)
        flag = self.preserve == "set" or (self.preserve == "propagate" and any(link.preserve for link in links))
        choices = []
        for number, (link, (strategy, reason)) in enumerate(zip(links, picks, strict=True)):
            if link.method is not None:
                strategy, reason = link.method, "the link sets it"
            choices.append(Choice(strategy, self.keys if needs.sorted else (), reason, flag))
            if link.preserve and strategy != Same():
                _log.warning("Input %d is repartitioned though it asks to be preserved. %s", number, choices[-1])
            else:
                _log.info("Input %d of the %s stage gets %s", number, self.stage, choices[-1])
        return choices

    def apply(self, *inputs: Any) -> list[Any]:
        """Each input with its choice applied."""
        data = [each.data if isinstance(each, Link) else each for each in inputs]
        return [choice(each) for choice, each in zip(self.choose(*inputs), data, strict=True)]

    def on_frame(self, frame: DataFrame) -> DataFrame:
        return self.apply(frame)[0]

    def on_rdd(self, rdd: RDD[Any]) -> RDD[Any]:
        return self.apply(rdd)[0]

    def settled(self, data: Any) -> Strategy:
        return self.choose(data)[0].strategy

    def route_frame(self, frame: DataFrame) -> Routed:
        return self.settled(frame).route_frame(frame)

    def _keyless(self, links: Sequence[_Input]) -> list[tuple[Strategy, str]]:
        picks = [self._spread(link) for link in links]
        if not STAGES[self.stage].references:
            return picks
        first = links[0].method or picks[0][0]
        count = links[0].partitions if first == Same() else vars(first)["partitions"]
        copies = Entire(count or self.partitions)
        picks[1:] = [
            (Same(), "it is entire already")
            if link.placed_by == copies
            else (copies, "a lookup needs all its reference")
            for link in links[1:]
        ]
        return picks

    def _spread(self, link: _Input) -> tuple[Strategy, str]:
        count = link.partitions
        if link.preserve:
            return Same(), "the link asks to preserve its partitioning"
        if count == self.partitions:
            return Same(), f"it has {count} partitions already, and the stage needs no keys"
        if count is None:
            return RoundRobin(self.partitions), "Spark is free to choose its number of partitions"
        source = "the source is sequential" if count <= 1 else f"it has {count} partitions"
        return RoundRobin(self.partitions), f"{source}, and the stage runs on {self.partitions}"

    def _keyed(self, links: Sequence[_Input]) -> list[tuple[Strategy, str]]:
        keys = self.keys
        if links[0].is_frame:
            from partitioners.strategies.frames.columns import common_keys

            keys = common_keys([link.columns(keys, ordered=self.stage != "aggregator") for link in links])
        wanted: Strategy = Range(self.partitions, *keys) if self.stage == "sort" else Hash(self.partitions, *keys)
        given = links[0].placed_by
        if (
            given
            and all(link.placed_by == given and not link.method for link in links)
            and self._serves(given, links, keys)
        ):
            return [(Same(), f"{given} has placed it by the stage's keys already")] * len(links)
        need = (
            "a total sort needs ranges" if self.stage == "sort" else f"the {self.stage} stage needs equal keys together"
        )
        if keys != self.keys:
            need += ", and the inputs' key types would hash apart"
        return [
            (Same(), f"{wanted} has placed it already") if _hashed_alike(link, wanted) else (wanted, need)
            for link in links
        ]

    def _serves(self, given: Strategy, links: Sequence[_Input], keys: tuple[Key, ...]) -> bool:
        """Whether one strategy, applied to every input, has left all of them as the stage needs."""
        if not isinstance(given, (Hash, Modulus, Range)) or {
            given.partitions,
            *(link.partitions for link in links),
        } != {self.partitions}:
            return False
        if isinstance(given, Range) and len(links) > 1 and given.range_map is None:
            return False  # each input was sampled on its own
        if self.stage == "sort":
            return isinstance(given, Range) and given.keys == keys
        # Remainders do not depend on an integer's width.
        wanted = self.keys if isinstance(given, Modulus) else keys
        return Hash(1, *given.keys) == Hash(1, *wanted)


def _hashed_alike(link: _Input, wanted: Strategy) -> bool:
    given = link.placed_by
    if (
        not isinstance(given, Hash)
        or not isinstance(wanted, Hash)
        or {given.partitions, link.partitions} != {wanted.partitions}
    ):
        return False
    if not link.is_frame:
        return given == wanted
    hashed = [
        [(c.path or c.key, c.key.case_sensitive, c.kind) for c in link.columns(each.keys)] for each in (given, wanted)
    ]
    return hashed[0] == hashed[1]


def _strategy_of(placement: Placement) -> Strategy | None:
    if not (placement.is_fixed and placement.partitions):
        return None
    if placement.method == "entire":
        return Entire(placement.partitions)
    kind: Any = {"hash": Hash, "modulus": Modulus, "range": Range}.get(placement.method)
    return kind(placement.partitions, *map(_as_written, placement.keys)) if kind and placement.keys else None


def _as_written(key: Key) -> Key:
    """Without the backticks that a plain name does not need."""
    is_plain = isinstance(key.column, str) and all(map(str.isidentifier, split_name(key.column)))
    return replace(key, column=".".join(split_name(str(key.column)))) if is_plain else key
