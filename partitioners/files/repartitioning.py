"""What both routes of `tera repartition` take and give."""

from collections.abc import Sequence
from dataclasses import dataclass

from partitioners.files.user_sort import Source
from partitioners.order.key_spec import Key
from partitioners.report.balance import Balance, HeavyKey
from partitioners.spark.session import Session
from partitioners.storage.base import Location
from partitioners.storage.publish import Target
from partitioners.strategies.base import Strategy
from partitioners.strategies.keyless import RoundRobin, Same


@dataclass(frozen=True)
class Repartitioning:
    session: Session
    source: Source
    target: Target
    inputs: Sequence[Location]  # which the output must not harm
    strategy: Strategy  # never auto, but what that chose
    stated: str  # the strategy as the user gave it
    sort_keys: tuple[Key, ...] = ()  # within each partition

    @property
    def counts_in_files(self) -> bool:
        """Whether a row's partition depends on its place in its whole file."""
        return isinstance(self.strategy, RoundRobin) and self.strategy.datastage

    @property
    def keeps_files(self) -> bool:
        return self.strategy == Same()

    def balance(self, partition_rows: Sequence[int], heaviest: tuple[HeavyKey, ...], is_sampled: bool) -> Balance:
        keys = tuple(map(str, self.strategy.keys))
        return Balance(tuple(partition_rows), keys, heaviest, strategy=self.stated, keys_are_sampled=is_sampled)


@dataclass(frozen=True)
class Repartitioned:
    balance: Balance
    skipped_empty_rows: int
    nbytes: int  # of the output
    phases: dict[str, float]
    partition_seconds: list[float]  # of the task that wrote each
