"""The strategies that work a partition out from a row's key alone: hash and modulus."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from partitioners.errors import DataError
from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.strategies.base import Strategy, checked_count, text_form, whole
from partitioners.strategies.rdds.values import folded_values, rdd_keys, stable_hashes, types_of, values_of

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark import RDD
    from pyspark.sql import DataFrame

    from partitioners.order.keys import Indices
    from partitioners.strategies.frames.placement import Routed
    from partitioners.strategies.rdds.rdd_shuffle import Router


def _without_order(keys: Iterable[KeyLike]) -> tuple[Key, ...]:
    """So that strategies which place rows alike are equal."""
    return tuple(Key(key.column, case_sensitive=key.case_sensitive, type=key.type) for key in to_keys(keys))


@dataclass(frozen=True, init=False)
class Hash(Strategy):
    """Equal keys land together. Nulls are equal to each other, and trailing blanks count.

    On a DataFrame the partitions are those of `repartition(partitions, *keys)`, so a key's type matters. On an RDD
    they differ from those, and are the same in every process.
    """

    method = "hash"
    partitions: int
    keys: tuple[Key, ...]

    def __init__(self, partitions: int, *keys: KeyLike) -> None:
        self._set(partitions=checked_count(partitions), keys=_without_order(keys))

    def __str__(self) -> str:
        return text_form("hash", *self.keys)

    def on_frame(self, frame: DataFrame) -> DataFrame:
        from partitioners.strategies.frames.routing import hashed

        return hashed(self, frame)

    def route_frame(self, frame: DataFrame) -> Routed:
        from partitioners.strategies.frames.routing import by_hash

        return by_hash(self, frame)

    def route_rdd(self, rdd: RDD[Any]) -> Router:
        keys, remainder = rdd_keys(self.keys), self.partitions.__rmod__
        return lambda rows, *_: map(remainder, stable_hashes([folded_values(key, rows) for key in keys]))

    def route_arrays(self, keys: Sequence[pa.Array], source: int, first: int, count: int) -> Indices:
        from partitioners.strategies.spark_hash import hash_keys

        return hash_keys(self.keys, keys) % self.partitions


@dataclass(frozen=True, init=False)
class Modulus(Strategy):
    """A row's partition is its integer key modulo the count, which is never negative. Null goes to partition 0."""

    method = "modulus"
    partitions: int
    keys: tuple[Key, ...]

    def __init__(self, partitions: int, key: KeyLike | None = None) -> None:
        self._set(partitions=checked_count(partitions), keys=_without_order([] if key is None else [key]))

    def __str__(self) -> str:
        return text_form("modulus", *self.keys)

    def route_frame(self, frame: DataFrame) -> Routed:
        from partitioners.strategies.frames.routing import by_modulus

        return by_modulus(self, frame)

    def route_rdd(self, rdd: RDD[Any]) -> Router:
        (key,), remainder = rdd_keys(self.keys), self.partitions.__rmod__

        def divide(rows: list[Any], *_: int) -> Iterable[int]:
            values = values_of(key, rows)
            if types_of(values) != {int}:
                numbers = [0 if value is None else whole(value) for value in values]
                if None in numbers:
                    raise DataError(not_an_integer(key, type(values[numbers.index(None)]).__name__))
                values = numbers
            return map(remainder, values)

        return divide

    def route_arrays(self, keys: Sequence[pa.Array], source: int, first: int, count: int) -> Indices:
        import pyarrow as pa
        import pyarrow.compute as pc

        from partitioners.order.arrow_buffers import integers

        values = keys[0]
        if pa.types.is_decimal(values.type) and values.type.scale == 0:
            # A decimal may not fit in 64 bits, but its remainder does.
            divisor = pa.scalar(self.partitions, pa.decimal256(7, 0))
            values = values.cast(pa.decimal256(max(values.type.precision, 7), 0))
            values = pc.remainder(values, divisor).cast(pa.int64())
        if (numbers := integers(values, null=0)) is None:
            raise DataError(not_an_integer(self.keys[0], str(keys[0].type)))
        return numbers % self.partitions


def not_an_integer(key: Key, kind: str) -> str:
    return f"Modulus needs an integer key, and {key} is a {kind}. Convert it to an integer, or use hash."
