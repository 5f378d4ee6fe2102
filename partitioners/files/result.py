"""What every file job gives back."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from partitioners.report.balance import Balance
from partitioners.report.bars import largest_over_mean


@dataclass(frozen=True, kw_only=True)
class Result:
    """The figures of a job, under the names that `--json` prints. One that the job does not have is None."""

    job: str = ""
    rows: int | None  # written or validated, or the keys in a sample
    seconds: float = 0.0
    runner: str = ""  # "spark", or "process" for a job that needed no JVM
    route: str | None = None  # "blocks"; "arrow" if Spark read the rows for the engine; "spark" if Spark SQL did it all
    format: str | None = None
    output: str | None = None
    bytes: int | None = None
    notes: list[str] = field(default_factory=list)
    phases: dict[str, float] | None = None
    checksum: str | None = None

    dropped_duplicates: int | None = None
    skipped_empty_rows: int | None = None
    skipped_title_lines: int | None = None
    skipped_files: int | None = None

    strategy: str | None = None
    partitions: int | None = None
    partition_rows: list[int] | None = None
    partition_bytes: list[int] | None = None
    partition_seconds: list[float] | None = None
    splits: int | None = None
    spilled_partitions: int | None = None
    peak_worker_bytes: int | None = None
    sampled_keys: int | None = None
    heaviest_keys: list[dict[str, Any]] | None = None
    balance: Balance | None = field(default=None, repr=False)  # of a repartition

    valid: bool | None = None
    checks: list[str] | None = None
    faults: list[str] | None = None
    duplicate_keys: int | None = None
    unordered_rows: int | None = None

    @property
    def largest_over_mean(self) -> float | None:
        return None if self.partition_rows is None else round(largest_over_mean(self.partition_rows), 4)

    def as_dict(self) -> dict[str, Any]:
        figures = vars(self) | {"largest_over_mean": self.largest_over_mean, "balance": None}
        known = {name: value for name, value in figures.items() if value is not None or name == "rows"}
        return known | (self.balance.to_dict() if self.balance else {})


class Phases(dict[str, float]):
    """The seconds that each named phase took."""

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.add({name: time.monotonic() - started})

    def add(self, others: Mapping[str, float]) -> None:
        self.update({name: round(self.get(name, 0) + seconds, 3) for name, seconds in others.items()})
