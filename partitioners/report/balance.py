"""How evenly rows lie over partitions. It imports no Spark, so that pictures and programs can use it anywhere."""

import html
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from partitioners.report.bars import html_bars, largest_over_mean, printable, text_bars

# Beyond this, a partition holds a stage up for as long again as the others take.
_HEAVY_OVER_MEAN = 2.0
# With fewer values a partition, chance alone leaves some partitions far fuller than others.
_FEW_VALUES_PER_PARTITION = 5


@dataclass(frozen=True)
class HeavyKey:
    values: tuple[Any, ...]  # one for each key
    rows: int

    def __str__(self) -> str:
        return ", ".join(text if len(text) <= 60 else text[:57] + "..." for text in map(self._show, self.values))

    def _show(self, value: Any) -> str:
        return "null" if value is None else repr(value) if isinstance(value, str) else str(value)


class DescribedKey(HeavyKey):
    """Its values are texts for people to read."""

    def _show(self, value: Any) -> str:
        return value


@dataclass(frozen=True, repr=False)
class Balance:
    """`partition_rows[i]` is the number of rows in partition i. A prediction's figures are estimates."""

    partition_rows: tuple[int, ...]
    keys: tuple[str, ...] = ()
    heaviest_keys: tuple[HeavyKey, ...] = ()  # the heaviest first
    distinct_keys: int | None = None  # in the sample of a prediction
    strategy: str | None = None
    is_prediction: bool = False
    keys_are_sampled: bool = False

    @property
    def rows(self) -> int:
        return sum(self.partition_rows)

    @property
    def mean(self) -> float:
        return self.rows / max(1, len(self.partition_rows))

    @property
    def largest_over_mean(self) -> float:
        """1.0 is even, and so are no rows."""
        return largest_over_mean(self.partition_rows)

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
        # With two partitions, no key can have over twice the mean.
        heavy_rows = max(2, min(_HEAVY_OVER_MEAN * self.mean, (self.rows + self.mean) / 2))
        for key in self.heaviest_keys[:1]:
            if key.rows >= heavy_rows and partitions > 1:
                found.append(
                    f"The value {key} of {keys} has {key.rows / self.rows:.0%} of the rows, all in one partition. "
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

    def __repr__(self) -> str:
        return f"{text_bars({'': self.partition_rows})}\n{self._summary()}"

    def _repr_html_(self) -> str:
        return f"{html_bars({self.strategy or '': self.partition_rows})}<pre>{html.escape(self._summary())}</pre>"

    def _summary(self) -> str:
        sizes, about = self.partition_rows or (0,), "about " * self.is_prediction
        lines = [
            f"{self.rows:,} rows in {len(self.partition_rows):,} partitions of {about}{min(sizes):,} to "
            f"{max(sizes):,}. The largest is {self.largest_over_mean:.2f} times the mean. "
            f"Empty: {len(self.empty_partitions):,}."
        ]
        if self.heaviest_keys:
            about = "about " * self.keys_are_sampled
            heaviest = "; ".join(f"{key} ({about}{key.rows:,})" for key in self.heaviest_keys[:5])
            lines.append(f"Heaviest values of {', '.join(self.keys)}: {heaviest}")
        return "\n".join(map(printable, [*lines, *(f"Warning: {warning}" for warning in self.warnings)]))


def scaled_keys(found: Iterable[HeavyKey], scale: float) -> tuple[HeavyKey, ...]:
    """A key that a sample holds only a few times may be no heavier than the rest."""
    return tuple(replace(key, rows=round(key.rows * scale)) for key in found if key.rows >= 5 or scale == 1)
