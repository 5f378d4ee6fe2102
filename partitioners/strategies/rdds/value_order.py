"""The order of an RDD's elements by their keys: finding a range, and sorting a partition.

Columns of plain scalars become ordered bytes, for the trie and the sort kernel of the file sorts. Other keys, such as
tuples and objects, are compared in Python. Both ways give one order.
"""

from __future__ import annotations

import datetime
import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, pairwise
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from partitioners.errors import DataError
from partitioners.order.key_spec import EBCDIC_ORDER, Key
from partitioners.strategies.rdds import batches
from partitioners.strategies.rdds.values import canonical, is_plain, types_of, values_of
from partitioners.units import MIB

if TYPE_CHECKING:
    from partitioners.order.keys import Keys
    from partitioners.order.trie import RangePartitioner

# As pickles. Python's objects take about five to ten times that.
RUN_NBYTES = 48 * MIB
# Below this, calling NumPy and Arrow costs more than it saves.
_FEW_ROWS = 2_000
_ARROW_TYPES = {int: "int64", float: "double", str: "string", bytes: "binary", datetime.date: "date32"}

Columns = Sequence[list[Any]]


@dataclass(frozen=True, slots=True)
class _Reversed:
    value: Any

    def __lt__(self, other: _Reversed) -> bool:
        return other.value < self.value


def fold_for_order(value: Any, key: Key) -> Any:
    if not isinstance(value, str):
        return value
    value = value if key.case_sensitive else value.lower()
    return value.translate(EBCDIC_ORDER) if key.ebcdic else value


def sort_keys(keys: Sequence[Key], columns: Columns) -> list[tuple[Any, ...]]:
    """For each row, a value that Python's `<` puts in the keys' order."""

    def ranked(key: Key, value: Any) -> tuple[Any, ...]:
        if value is None:
            return (0,) if key.nulls_first else (2,)
        ascending = canonical(fold_for_order(value, key))
        return 1, _Reversed(ascending) if key.descending else ascending

    return list(
        zip(*(map(partial(ranked, key), column) for key, column in zip(keys, columns, strict=True)), strict=True)
    )


@contextmanager
def _comparing(keys: Sequence[Key]) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        names = ", ".join(map(str, keys))
        raise DataError(f"The values of {names} have no order ({error}). Give each key values of one type.") from error


def _scalar_type(column: list[Any]) -> type | None:
    types = types_of(column) - {type(None)}
    return types.pop() if len(types) == 1 and types <= _ARROW_TYPES.keys() else None


def _encoded(keys: Sequence[Key], columns: Columns, types: Sequence[type | None]) -> Keys | None:
    if None in types:
        return None
    import pyarrow as pa

    from partitioners.order.key_codec import KeyCodec, as_keys

    kinds = tuple(pa.type_for_alias(_ARROW_TYPES[kind]) for kind in types if kind)
    try:
        arrays = [pa.array(column, kind) for column, kind in zip(columns, kinds, strict=True)]
    except OverflowError, UnicodeEncodeError:
        return None
    # Bytes have no case, though the codec would fold them.
    folds_bytes = any(
        kind is bytes and (key.ebcdic or not key.case_sensitive) for key, kind in zip(keys, types, strict=True)
    )
    if folds_bytes or not all(isinstance(array, pa.Array) for array in arrays):
        return None
    return as_keys(KeyCodec(tuple(keys), kinds).encode(arrays))


def _is_natural(key: Key, column: list[Any]) -> bool:
    return key.case_sensitive and not key.ebcdic and is_plain(column)


def order_of(keys: Sequence[Key], columns: Columns) -> list[int]:
    """The rows in key order, equal keys in row order."""
    count = len(columns[0])
    if count >= _FEW_ROWS and (encoded := _encoded(keys, columns, list(map(_scalar_type, columns)))) is not None:
        from partitioners.order.kernels import stable_order

        return stable_order(encoded).tolist()
    order = list(range(count))
    with _comparing(keys):
        for key, column in reversed(list(zip(keys, columns, strict=True))):
            if _is_natural(key, column):
                order.sort(key=column.__getitem__, reverse=key.descending)
            else:
                order.sort(key=sort_keys([key], [column]).__getitem__)
    return order


def sorted_rows(keys: Sequence[Key], rows: Iterable[Any], run_nbytes: int = RUN_NBYTES) -> Iterator[Any]:
    """A stable sort. What does not fit in one run is spilled and merged."""

    def in_order(run: list[Any]) -> Iterator[Any]:
        # Not a list: each pass over rows that lie scattered in memory costs as much as finding their order.
        return map(run.__getitem__, order_of(keys, [values_of(key, run) for key in keys]))

    def with_keys(batch: list[Any]) -> Iterable[tuple[Any, Any]]:
        return zip(sort_keys(keys, [values_of(key, batch) for key in keys]), batch, strict=True)

    def merged(first: list[Any]) -> Iterator[Any]:
        with ExitStack() as stack:
            spool = stack.enter_context(batches.Spool(memory_nbytes=0))
            places = []
            for run in chain([first], iter(partial(batches.take, source, run_nbytes), [])):
                places.append([spool.add(batches.pack(batch)) for batch in batches.cut(in_order(run), MIB // 16)])
                run.clear()
            runs = [chain.from_iterable(map(with_keys, map(spool.rows, run_places))) for run_places in places]
            with _comparing(keys):
                yield from map(itemgetter(1), heapq.merge(*runs, key=itemgetter(0)))

    source = iter(rows)
    first = batches.take(source, run_nbytes)
    more = batches.take(source, 1)
    return merged(first + more) if more else in_order(first)


@dataclass(frozen=True)
class Boundaries:
    """Finds the partitions of rows. A key that is at or before boundary i belongs to partition i."""

    keys: tuple[Key, ...]
    columns: Columns

    def are_in_order(self) -> bool:
        with _comparing(self.keys):
            return not any(later < earlier for earlier, later in pairwise(self._sort_keys))

    def partitions_of(self, columns: Columns) -> Iterable[int]:
        if len(columns[0]) >= _FEW_ROWS and self._trie and list(map(_scalar_type, columns)) == self._types:
            encoded = _encoded(self.keys, columns, self._types)
            if encoded is not None:
                return self._trie(encoded).tolist()
        with _comparing(self.keys):
            if self._natural and all(map(_is_natural, self.keys, columns, strict=False)):
                return list(map(partial(bisect_left, self._natural), zip(*columns, strict=True)))
            return list(map(partial(bisect_left, self._sort_keys), sort_keys(self.keys, columns)))

    @cached_property
    def _types(self) -> list[type | None]:
        return list(map(_scalar_type, self.columns))

    @cached_property
    def _trie(self) -> RangePartitioner | None:
        from partitioners.order.trie import RangePartitioner

        encoded = _encoded(self.keys, self.columns, self._types)
        return None if encoded is None else RangePartitioner(encoded)

    @cached_property
    def _natural(self) -> list[tuple[Any, ...]]:
        ascend = all(map(_is_natural, self.keys, self.columns, strict=False)) and not any(
            key.descending for key in self.keys
        )
        return list(zip(*self.columns, strict=True)) if ascend else []

    @cached_property
    def _sort_keys(self) -> list[tuple[Any, ...]]:
        return sort_keys(self.keys, self.columns)
