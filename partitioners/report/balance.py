"""How evenly rows lie over partitions. It imports no Spark, so that pictures and programs can use it anywhere."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

# Beyond this, a partition holds a stage up for as long again as the others take.
_HEAVY_OVER_MEAN = 2.0
# With fewer values a partition, chance alone leaves some partitions far fuller than others.
_FEW_VALUES_PER_PARTITION = 5


@dataclass(frozen=True)
class HeavyKey:
    values: tuple[Any, ...]  # one for each key
    rows: int

    def __str__(self) -> str:
        shown = [
            "null" if value is None else repr(value) if isinstance(value, str) else str(value) for value in self.values
        ]
        return ", ".join(text if len(text) <= 60 else text[:57] + "..." for text in shown)


@dataclass(frozen=True)
class Balance:
    """`partition_rows[i]` is the number of rows in partition i. A prediction's figures are estimates."""

    partition_rows: tuple[int, ...]
    keys: tuple[str, ...] = ()
    heaviest_keys: tuple[HeavyKey, ...] = ()  # the heaviest first
    distinct_keys: int | None = None  # in the sample of a prediction
    strategy: str | None = None
    is_prediction: bool = False

    @property
    def rows(self) -> int:
        return sum(self.partition_rows)

    @property
    def mean(self) -> float:
        return self.rows / max(1, len(self.partition_rows))

    @property
    def largest_over_mean(self) -> float:
        """1.0 is even, and so are no rows."""
        return max(self.partition_rows) / self.mean if self.rows else 1.0

    @property
    def empty_partitions(self) -> tuple[int, ...]:
        return tuple(index for index, rows in enumerate(self.partition_rows) if not rows)

    @property
    def warnings(self) -> tuple[str, ...]:
        partitions, keys, found = len(self.partition_rows), ", ".join(self.keys), []
        is_uneven = self.largest_over_mean > 1.2 or self.empty_partitions
        if is_uneven and self.distinct_keys and self.distinct_keys < _FEW_VALUES_PER_PARTITION * partitions:
            found.append(
                f"The key {keys} has only about {self.distinct_keys:,} values for {partitions:,} partitions. "
                "Add a key, or use fewer partitions."
            )
        for key in self.heaviest_keys[:1]:
            if (
                key.rows > 1
                and key.rows >= min(_HEAVY_OVER_MEAN * self.mean, (self.rows + self.mean) / 2) > 0
                and partitions > 1
            ):
                found.append(
                    f"The value {key} of {keys} has {key.rows / self.rows:.0%} of the rows, which all go to one partition. "
                    "Add a key, or treat that value apart."
                )
        return tuple(found)

    def to_dict(self) -> dict[str, Any]:
        """Fit for JSON."""
        return {
            "partition_rows": list(self.partition_rows),
            "largest_over_mean": round(self.largest_over_mean, 4),
            "empty_partitions": len(self.empty_partitions),
            "heaviest_keys": [{"key": str(key), "rows": key.rows} for key in self.heaviest_keys],
            "warnings": list(self.warnings),
        }

    def __str__(self) -> str:
        about, sizes = "about " if self.is_prediction else "", self.partition_rows or (0,)
        lines = [
            f"{self.rows:,} rows in {len(self.partition_rows):,} partitions of {about}{min(sizes):,} to {max(sizes):,}. "
            f"The largest is {self.largest_over_mean:.2f} times the mean, and {len(self.empty_partitions):,} are empty."
        ]
        if 1 < len(sizes) <= 16:
            lines.append(f"Rows by partition: {'  '.join(f'{rows:,}' for rows in sizes)}")
        if self.heaviest_keys:
            heaviest = "; ".join(f"{key} ({about}{key.rows:,})" for key in self.heaviest_keys[:5])
            lines.append(f"Heaviest values of {', '.join(self.keys)}: {heaviest}")
        return "\n".join([*lines, *(f"Warning: {warning}" for warning in self.warnings)])
