"""Finds a DataFrame row's range by binary search, in Spark's own expressions.

A few boundaries make one tree of conditions. More are array literals, with a column for each step of the search, so
that the generated code grows only with the logarithm of their number.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.order.key_spec import Key
from partitioners.order.range_map import RangeMap, exact_values
from partitioners.strategies.facts import Placement
from partitioners.strategies.frames.columns import KeyColumn, helper
from partitioners.strategies.frames.literals import literal, type_text
from partitioners.strategies.frames.placement import Routed
from partitioners.strategies.frames.rows import Rows
from partitioners.strategies.rdds.value_order import fold_for_order

_MOST_COMPARISONS_IN_A_TREE = 31
# Spark generates no code across the steps for more than 100 columns, and would copy such a row for each.
_MOST_COLUMNS_FOR_STEPS = 100


def route_by_ranges(rows: Rows, columns: Sequence[KeyColumn], range_map: RangeMap, placement: Placement) -> Routed:
    frame = rows.frame
    count = range_map.boundaries.num_rows
    if not count:
        return Routed(rows, "0", placement)
    depth = count.bit_length()
    searched = [
        _SearchedKey(column, helper(), values, depth)
        for column, values in zip(columns, range_map.boundaries.columns, strict=True)
    ]
    added = {key.name: key.value for key in searched if key.value is not None}
    if count * len(searched) <= _MOST_COMPARISONS_IN_A_TREE:
        place = _tree(searched, 1, count)
        if not added:
            return Routed(rows, place, placement)
    elif _column_count(frame.schema) + len(searched) + depth > _MOST_COLUMNS_FOR_STEPS:
        step = f"2 * node + INT({_is_after(searched, range(1, 2**depth), 'node - 1')})"
        place = f"aggregate(array_repeat(0, {depth}), 1, (node, unused) -> {step}) - {2**depth}"
    else:
        place = f"INT({_is_after(searched, range(1, 2), '0')})"
        for level in range(1, depth):
            above = helper()
            added[above] = F.expr(place)
            place = f"2 * {above} + INT({_is_after(searched, range(2**level, 2 ** (level + 1)), above)})"
    found = helper()
    added[found] = F.expr(f"least({place}, {count})")
    stepped = frame.select("*", *(column.alias(name) for name, column in added.items()))
    return Routed(replace(rows, frame=stepped, helpers=(*rows.helpers, *added)), found, placement)


class _SearchedKey:
    """One key's boundaries as a full binary tree. The root is node 1, and node i has the children 2i and 2i + 1."""

    def __init__(self, column: KeyColumn, name: str, values: pa.ChunkedArray, depth: int) -> None:
        self.key, self.depth = column.key, depth
        self.type = type_text(column.kind)
        is_nested = isinstance(column.kind, (T.StructType, T.ArrayType))
        self.name = name if is_nested else column.sql or name
        self.value: Column | None = None  # of a column to add under that name
        if self.name == name:
            self.value = column.comparable.cast(self.type) if is_nested else column.comparable
        self.literals = [literal(_folded(value, column.key), column.kind) for value in exact_values(values)]
        self.has_nulls = values.null_count > 0

    def rank(self, node: int) -> int:
        return ((2 * node + 1) << (self.depth - node.bit_length())) - 2**self.depth - 1

    def boundary(self, nodes: range, index: str) -> str:
        """The boundary of `nodes[index]`. The last one fills the nodes that are left over."""
        literals = ",".join(self.literals[min(self.rank(node), len(self.literals) - 1)] for node in nodes)
        if len(nodes) == 1:
            return f"CAST({literals} AS {self.type})"
        return f"CAST(array({literals}) AS ARRAY<{self.type}>)[{index}]"


def _tree(keys: Sequence[_SearchedKey], node: int, count: int) -> str:
    if node >= 2 ** keys[0].depth:
        return str(node - 2 ** keys[0].depth)
    lower = _tree(keys, 2 * node, count)
    if keys[0].rank(node) >= count:
        return lower
    is_after = _is_after(keys, range(node, node + 1), "0", null_is_false=True)
    return f"CASE WHEN {is_after} THEN {_tree(keys, 2 * node + 1, count)} ELSE {lower} END"


def _is_after(keys: Sequence[_SearchedKey], nodes: range, index: str, null_is_false: bool = False) -> str:
    """Whether the row's keys come after a boundary. It is never null, unless the caller takes that for false."""
    first, *rest = keys
    boundary = first.boundary(nodes, index)
    if first.key.nulls_first:
        where_null = f"{first.name} IS NOT NULL" if first.has_nulls else "false"
    else:
        where_null = f"{boundary} IS NOT NULL" if first.has_nulls else "true"
    after = f"{first.name} {'<' if first.key.descending else '>'} {boundary}"
    if not (null_is_false and where_null == "false"):
        after = f"coalesce({after}, {where_null})"
    return f"({after} OR ({first.name} <=> {boundary} AND {_is_after(rest, nodes, index)}))" if rest else after


def _folded(value: Any, key: Key) -> Any:
    if value is None or (key.case_sensitive and not key.ebcdic):
        return value
    return fold_for_order(value.decode(errors="surrogateescape"), key).encode(errors="surrogateescape")


def _column_count(kind: T.DataType) -> int:
    if isinstance(kind, T.StructType):
        return sum(_column_count(field.dataType) for field in kind)
    if isinstance(kind, T.MapType):
        return _column_count(kind.keyType) + _column_count(kind.valueType)
    return _column_count(kind.elementType) if isinstance(kind, T.ArrayType) else 1
