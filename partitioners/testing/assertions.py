"""Assertions on a DataFrame or an RDD. Each runs Spark jobs, and all but `assert_balanced` collect to the driver."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame

    from partitioners.order.key_spec import KeyLike

_MOST_EXAMPLES = 5


def assert_sorted(data: DataFrame | RDD[Any], *keys: KeyLike, within_partitions: bool = False) -> None:
    """The rows are in the keys' order from the first partition to the last, or just within each.

    The order is Spark SQL's, with nulls least and NaN greatest. On an RDD with no key, the element is the key.
    """
    __tracebackhide__ = True
    from partitioners.testing.rows import placed_keys

    for before, after in pairwise(placed_keys(data, keys, ordered=True)):
        if not (within_partitions and before.partition != after.partition) and after.rank < before.rank:
            raise AssertionError(f"Not sorted: {before} comes before {after}.")


def assert_keys_together(data: DataFrame | RDD[Any], *keys: KeyLike) -> None:
    """No key is in more than one partition. Nulls are equal, and so are NaNs."""
    __tracebackhide__ = True
    from partitioners.testing.rows import PlacedKey, placed_keys

    firsts: dict[Any, PlacedKey] = {}
    for placed in placed_keys(data, keys, ordered=False):
        first = firsts.setdefault(placed.rank, placed)
        if first.partition != placed.partition:
            raise AssertionError(f"Equal keys are apart: {first} and {placed}.")


def assert_same_rows(
    actual: DataFrame | RDD[Any] | Iterable[Any], expected: DataFrame | RDD[Any] | Iterable[Any]
) -> None:
    """Both have the same rows, as many times each, in any order. Two DataFrames also have the same typed columns."""
    __tracebackhide__ = True
    from partitioners.testing.rows import collected, columns_of, identity

    columns, wanted_columns = columns_of(actual), columns_of(expected)
    if columns and wanted_columns and columns != wanted_columns:
        raise AssertionError(f"The columns are {columns}, but should be {wanted_columns}.")
    rows: dict[Any, Any] = {}
    surplus: Counter[Any] = Counter()
    for sign, side in ((1, actual), (-1, expected)):
        for row in collected(side):
            same = identity(row)
            rows[same] = row
            surplus[same] += sign
    lines = []
    for what, counts in (("Missing", -surplus), ("Extra", +surplus)):
        if counts:
            lines.append(f"{what} rows: {counts.total():,}, such as")
            lines += [f"  {count:,} x {rows[same]!r:.200}" for same, count in islice(counts.items(), _MOST_EXAMPLES)]
    if lines:
        raise AssertionError("\n".join(["The rows differ.", *lines]))


def assert_balanced(data: DataFrame | RDD[Any], within: float = 1.2, partitions: int | None = None) -> None:
    """No partition has more than `within` times the mean number of rows, rounded up.

    One partition is always balanced, and Spark merges small ones, so give `partitions` to check their number too.
    """
    __tracebackhide__ = True
    from partitioners.errors import UsageError
    from partitioners.report.bars import text_bars
    from partitioners.strategies.balance_counts import balance

    if not within >= 1:
        raise UsageError(f"`within` is the largest partition over the mean, so it is at least 1, not {within}.")
    found = balance(data)  # type: ignore[type-var]
    rows = found.partition_rows
    if partitions not in (None, len(rows)):
        raise AssertionError(f"There should be {partitions:,} partitions, not {len(rows):,}.")
    if max(rows, default=0) > math.ceil(within * found.mean):
        raise AssertionError(
            f"Not balanced: partition {rows.index(max(rows))} has {found.largest_over_mean:.2f} times the mean, "
            f"and {within:g} is allowed.\n{text_bars({'': rows})}"
        )
