"""Several strategies side by side on one data set."""

from dataclasses import dataclass
from html import escape
from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame

from partitioners.errors import UsageError
from partitioners.order.sampling import DEFAULT_SEED
from partitioners.report.balance import Balance
from partitioners.report.bars import html_bars, printable, text_bars
from partitioners.strategies.balance_counts import predict_balance
from partitioners.strategies.base import Strategy


@dataclass(frozen=True)
class Comparison:
    """Print it, or leave it as a notebook cell's value. `balances` are in the order of the strategies."""

    balances: tuple[Balance, ...]

    @property
    def _charts(self) -> dict[str, tuple[int, ...]]:
        return {f"{place}. {each.strategy}": each.partition_rows for place, each in enumerate(self.balances, 1)}

    @property
    def _findings(self) -> list[str]:
        lines = []
        for title, each in zip(self._charts, self.balances, strict=True):
            empty = f"{len(each.empty_partitions):,} of {len(each.partition_rows):,} partitions empty"
            lines.append(f"{title}: largest {each.largest_over_mean:.2f} times the mean, {empty}.")
            lines += [f"   {warning}" for warning in each.warnings]
        return list(map(printable, lines))

    def __repr__(self) -> str:
        return "\n".join([text_bars(self._charts), "", *self._findings])

    def _repr_html_(self) -> str:
        findings = escape("\n".join(self._findings))
        return f'{html_bars(self._charts)}<pre style="white-space:pre-wrap">{findings}</pre>'


def compare_balance[Data: (DataFrame, RDD[Any])](
    data: Data, *strategies: Strategy, seed: int = DEFAULT_SEED
) -> Comparison:
    """`predict_balance` for each strategy, drawn on one scale. Each reads the data, so cache a costly source."""
    if not strategies:
        raise UsageError("compare_balance needs strategies after the data, such as Hash(8, 'zip'), RoundRobin(8).")
    return Comparison(tuple(predict_balance(data, strategy, seed=seed) for strategy in strategies))
