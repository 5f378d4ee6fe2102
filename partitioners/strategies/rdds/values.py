"""The keys of an RDD's elements: their values, equality and hash. Everything works on a batch at a time."""

import dataclasses
import datetime
import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import Enum
from itertools import chain
from numbers import Number
from operator import itemgetter
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zlib import crc32

from partitioners.errors import DataError, UsageError
from partitioners.order.key_spec import Key, split_name

_NULL, _VALUE, _NAN = 0, 1, 2
_EPOCH = datetime.datetime(1970, 1, 1)


def element(row: Any) -> Any:
    return row


def rdd_keys(keys: Sequence[Key]) -> tuple[Key, ...]:
    """With no key, the element itself is the key."""
    for key in keys:
        if key.type is not None:
            raise UsageError(f"On an RDD the key {key} cannot have a stated type. Give a function that converts it.")
    return tuple(keys) or (Key(element),)


def values_of(key: Key, rows: list[Any]) -> list[Any]:
    """A name stands for a field of a `Row` or a `dict`."""
    if not isinstance(key.column, str):
        return rows if key.column is element else list(map(key.column, rows))
    for part in split_name(key.column):
        try:
            rows = [None if row is None else row[part] for row in rows]
        except LookupError, ValueError, TypeError:
            first = next(row for row in rows if row is not None)
            fields = list(first) if isinstance(first, dict) else getattr(first, "__fields__", None)
            remedy = f"The first has: {', '.join(map(str, fields))}." if fields else "Give the key as a function."
            raise DataError(f"An element has no field {part!r}. {remedy}") from None
    return rows


def folded_values(key: Key, rows: list[Any]) -> list[Any]:
    values = values_of(key, rows)
    return values if key.case_sensitive else [value.lower() if isinstance(value, str) else value for value in values]


def shown(keys: Sequence[Key], row: Any) -> str:
    return ", ".join(f"{values_of(key, [row])[0]!r:.200}" for key in keys)


def types_of(values: Iterable[Any]) -> set[type]:
    return set(map(type, values))


def is_plain(values: list[Any]) -> bool:
    """Whether Python's own `<` and `==` are right for these: no nulls and no NaN, at any depth."""
    types = types_of(values)
    if types <= {int, bool, str, bytes, datetime.date, datetime.datetime}:
        return True
    if types == {float}:
        return not any(map(math.isnan, values))
    if types == {tuple} and len(set(map(len, values))) == 1:
        return all(is_plain(list(map(itemgetter(index), values))) for index in range(len(values[0])))
    return types == {tuple} and is_plain(list(chain.from_iterable(values)))


def canonical(value: Any) -> tuple[Any, ...]:
    """Compares as Spark SQL's values do: nulls are equal and least, and NaNs are equal and greatest."""
    if value is None:
        return (_NULL,)
    if isinstance(value, (tuple, list)):
        return _VALUE, tuple(map(canonical, value))
    if isinstance(value, bytearray):
        return _VALUE, bytes(value)
    return (_NAN,) if value != value else (_VALUE, value)


def identities(keys: Sequence[Key], rows: list[Any]) -> list[tuple[Any, ...]]:
    """For each row, a value that is equal and hashes alike where the keys are equal."""
    return list(zip(*(map(canonical, folded_values(key, rows)) for key in keys), strict=True))


def stable_hashes(columns: Sequence[list[Any]]) -> Iterable[int]:
    """A hash of each row of the columns. It is the same in every process, and equal for equal keys such as 1 and 1.0.

    Python salts only the hashes of strings, bytes and what is built on them. Those of numbers and tuples are fixed.
    """
    return map(hash, zip(*map(_as_numbers, columns), strict=True))


def _as_numbers(values: list[Any]) -> Iterable[Any]:
    types = types_of(values)
    if types <= {int, bool}:
        return values
    if types == {str}:
        try:
            return list(map(crc32, map(str.encode, values)))
        except UnicodeEncodeError:
            pass  # a lone surrogate
    if types == {tuple} and len(set(map(len, values))) == 1 and values[0]:
        return zip(*(_as_numbers(list(map(itemgetter(i), values))) for i in range(len(values[0]))), strict=True)
    return map(_as_number, values)


def _as_number(value: Any) -> Any:
    """A number, or tuples or sets of them, that is equal for equal values."""
    if value is None:
        return 0
    if isinstance(value, str):
        return crc32(value.encode(errors="surrogatepass"))
    if isinstance(value, (int, float, Decimal, Number, datetime.timedelta, UUID)):
        return value if value == value else 0
    if isinstance(value, (bytes, bytearray)):
        return crc32(value)
    if isinstance(value, (tuple, list)):
        return tuple(map(_as_number, value))
    if isinstance(value, datetime.datetime):
        return value - (_EPOCH if value.utcoffset() is None else _EPOCH.replace(tzinfo=datetime.UTC))
    if isinstance(value, datetime.date):
        return value.toordinal()
    if isinstance(value, datetime.time):
        return _as_number(datetime.datetime.combine(_EPOCH, value))
    if isinstance(value, (set, frozenset, dict)):
        return frozenset(map(_as_number, value.items() if isinstance(value, dict) else value))
    if isinstance(value, (Enum, PurePath)):
        return _as_number(value.name)
    if dataclasses.is_dataclass(value):
        return _as_number([getattr(value, field.name) for field in dataclasses.fields(value) if field.compare])
    if type(value).__module__ == "numpy" and value.ndim == 0:
        return _as_number(value.item())
    raise DataError(
        f"A key is a {type(value).__name__}, whose hash may differ between processes. "
        "Give a key function that returns numbers, strings, dates or tuples of them."
    )
