"""The auto strategy: picks a method for each input link from what the next stage does."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pyspark import RDD
from pyspark.sql import DataFrame

from partitioners.datastage.link_sort import link_sort
from partitioners.errors import UsageError
from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.spark.internals import plans as spark_plans
from partitioners.strategies.base import Strategy, check_data, checked_count, text_form
from partitioners.strategies.frames.columns import common_keys, resolve
from partitioners.strategies.frames.placement import Routed
from partitioners.strategies.frames.plans import read_plan
from partitioners.strategies.keyed import Hash, Modulus
from partitioners.strategies.keyless import Entire, RoundRobin, Same
from partitioners.strategies.ranges import Range

_SORTED_STAGES = ("join", "merge", "difference", "compare", "change_capture", "remove_duplicates")
_KEYED_STAGES = (*_SORTED_STAGES, "aggregator", "sort")
STAGES = ("transformer", "lookup", *_KEYED_STAGES)

_log = logging.getLogger("partitioners")


@dataclass(frozen=True)
class Link:
    """An input of a stage, and what is known of it.

    `placed_by` is the strategy that left its rows where they are, and is taken on trust. `method` is one that the user
    sets, which wins. `preserve` is the preserve-partitioning flag of the stage before.
    """

    data: Any
    placed_by: Strategy | None = None
    method: Strategy | None = None
    preserve: bool = False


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
        return link_sort(data, *self.sort_keys, partitioning=self.strategy) if self.sort_keys else self.strategy(data)


@dataclass(frozen=True, init=False)
class Auto(Strategy):
    """Picks what the next `stage` needs, and logs why. When unsure whether data is placed right, it shuffles.

    Call it on one input, or use `choose` and `apply` for several, or for a `Link`. A lookup's first input is the one
    that it streams.
    """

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
        if name in _KEYED_STAGES and not keys:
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
        if len({isinstance(link.data, RDD) for link in links}) != 1:
            raise UsageError("Auto takes one or more DataFrames, or RDDs. The two hash apart, so they cannot be mixed.")
        picks = self._keyed(links) if self.stage in _KEYED_STAGES else self._keyless(links)
        flag = self.preserve == "set" or (self.preserve == "propagate" and any(link.preserve for link in links))
        choices = []
        for number, (link, (strategy, reason)) in enumerate(zip(links, picks, strict=True)):
            if link.method is not None:
                strategy, reason = link.method, "the link sets it"
            choices.append(Choice(strategy, self.keys if self.stage in _SORTED_STAGES else (), reason, flag))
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

    def _keyless(self, links: Sequence[Link]) -> list[tuple[Strategy, str]]:
        picks = [self._spread(link) for link in links]
        if self.stage != "lookup":
            return picks
        first = links[0].method or picks[0][0]
        count = _count_of(links[0]) if first == Same() else vars(first)["partitions"]
        copies = Entire(count or self.partitions)
        picks[1:] = [
            (Same(), "it is entire already")
            if link.placed_by == copies
            else (copies, "a lookup needs all its reference")
            for link in links[1:]
        ]
        return picks

    def _spread(self, link: Link) -> tuple[Strategy, str]:
        count = _count_of(link)
        if link.preserve:
            return Same(), "the link asks to preserve its partitioning"
        if count == self.partitions:
            return Same(), f"it has {count} partitions already, and the stage needs no keys"
        if count is None:
            return RoundRobin(self.partitions), "its number of partitions is not known"
        source = "the source is sequential" if count <= 1 else f"it has {count} partitions"
        return RoundRobin(self.partitions), f"{source}, and the stage runs on {self.partitions}"

    def _keyed(self, links: Sequence[Link]) -> list[tuple[Strategy, str]]:
        keys = self.keys
        if not isinstance(links[0].data, RDD):
            keys = common_keys([resolve(link.data, keys, ordered=self.stage != "aggregator") for link in links])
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

    def _serves(self, given: Strategy, links: Sequence[Link], keys: tuple[Key, ...]) -> bool:
        """Whether one strategy, applied to every input, has left all of them as the stage needs."""
        if not isinstance(given, (Hash, Modulus, Range)) or {given.partitions, *map(_count_of, links)} != {
            self.partitions
        }:
            return False
        if isinstance(given, Range) and len(links) > 1 and given.range_map is None:
            return False  # each input was sampled on its own
        if self.stage == "sort":
            return isinstance(given, Range) and given.keys == keys
        # Remainders do not depend on an integer's width.
        wanted = self.keys if isinstance(given, Modulus) else keys
        return Hash(1, *given.keys) == Hash(1, *wanted)


def _hashed_alike(link: Link, wanted: Strategy) -> bool:
    given = link.placed_by
    if (
        not isinstance(given, Hash)
        or not isinstance(wanted, Hash)
        or {given.partitions, _count_of(link)} != {wanted.partitions}
    ):
        return False
    if isinstance(link.data, RDD) or [key.column for key in given.keys] != [key.column for key in wanted.keys]:
        return given == wanted
    hashed = [[(c.key.case_sensitive, c.kind) for c in resolve(link.data, each.keys)] for each in (given, wanted)]
    return hashed[0] == hashed[1]


def _count_of(link: Link) -> int | None:
    """The number of partitions, where that is known without running anything."""
    if isinstance(link.data, RDD):
        return link.data.getNumPartitions()
    plan = read_plan(link.data)
    if plan.partitions is None and not plan.may_shuffle:
        return spark_plans.frame_partition_count(link.data) or _stated_count(link)
    return plan.partitions or _stated_count(link)


def _stated_count(link: Link) -> int | None:
    return vars(link.placed_by).get("partitions") if link.placed_by else None
