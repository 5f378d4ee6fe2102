"""Places rows where a distributed Db2 table keeps them."""

import os
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

from partitioners.errors import DataError, UsageError
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.storage.whole_reads import read_small_text
from partitioners.strategies.base import Strategy, text_form
from partitioners.strategies.driver_files import locate_on_driver
from partitioners.strategies.rdds.values import rdd_keys, values_of
from partitioners.units import MIB

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark import RDD
    from pyspark.sql import DataFrame

    from partitioners.order.keys import Indices
    from partitioners.strategies.frames.placement import Routed
    from partitioners.strategies.rdds.rdd_shuffle import Router

_SIZES = (1, 4096, 32768)  # a group of one partition; before Db2 9.7; since
_LAST_NUMBER = 999


@dataclass(frozen=True)
class DistributionMap:
    """For each map index, the number of the database partition that holds its rows."""

    entries: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "entries", tuple(self.entries))
        if len(self.entries) not in _SIZES:
            raise DataError(
                f"A Db2 distribution map has 32768, 4096 or 1 entries, and this one has {len(self.entries)}. "
                "Check that it was not cut short."
            )
        for index, entry in enumerate(self.entries):
            if not isinstance(entry, Integral) or not 0 <= entry <= _LAST_NUMBER:
                raise DataError(f"Entry {index} of the distribution map is {entry!r}, which is no database partition.")

    def __repr__(self) -> str:
        return f"<DistributionMap of {len(self.entries)} entries over database partitions {self.database_partitions}>"

    @classmethod
    def from_catalog(cls, content: bytes, byteorder: Literal["big", "little"] | None = None) -> DistributionMap:
        """Reads `SYSCAT.PARTITIONMAPS.PARTITIONMAP`. `byteorder` is needed where both give valid numbers."""
        if len(content) not in [2 * size for size in _SIZES]:
            raise DataError(f"A catalog's map has 65536, 8192 or 2 bytes, not {len(content)}. Fetch the whole BLOB.")
        marks = {"little": "<", "big": ">"}
        if byteorder not in (None, *marks):
            raise UsageError(f"byteorder is 'big' or 'little', not {byteorder!r}.")
        readings = {name: struct.unpack(f"{mark}{len(content) // 2}H", content) for name, mark in marks.items()}
        valid = {name: entries for name, entries in readings.items() if max(entries) <= _LAST_NUMBER}
        if byteorder is None and len(set(valid.values())) > 1:
            choices = " or ".join(f"byteorder={name!r} for {sorted(set(valid[name]))}" for name in valid)
            raise DataError(
                f"The map makes sense in both byte orders. Give {choices}, "
                "whichever SYSCAT.DBPARTITIONGROUPDEF lists as the group's partitions."
            )
        return cls(readings[byteorder] if byteorder else next(iter(valid.values()), readings["little"]))

    @classmethod
    def from_text(cls, text: str, name: object = "The distribution map") -> DistributionMap:
        """Reads what `db2gpmap` writes: numbers between white space."""
        if wrong := re.search(r"[^\s0-9]|[0-9]{4}", text):
            line = len(text[: wrong.end()].splitlines())
            raise DataError(f"{name}, line {line}: {wrong[0]!r} is no database partition. Give the file of db2gpmap.")
        return cls(tuple(map(int, text.split())))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> DistributionMap:
        source = locate_on_driver(path)
        return cls.from_text(read_small_text(source, MIB, "distribution map"), source)

    @cached_property
    def database_partitions(self) -> tuple[int, ...]:
        """Ascending. Spark's partition i stands for the i-th."""
        return tuple(sorted(set(self.entries)))

    @cached_property
    def spark_partitions(self) -> tuple[int, ...]:
        """For each map index."""
        places = {number: place for place, number in enumerate(self.database_partitions)}
        return tuple(map(places.__getitem__, self.entries))

    def predicates(self, column: str) -> list[str]:
        """For `spark.read.jdbc(predicates=...)`, which then reads each database partition into its Spark partition.

        `column` is any column of the table. Db2 folds a plain name to upper case, and takes any other as it stands.
        """
        name = column.upper() if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", column) else column
        if re.fullmatch(r'"[^"]+"', column):
            name = column[1:-1]
        quoted = name.replace('"', '""')
        return [f'DBPARTITIONNUM("{quoted}") = {number}' for number in self.database_partitions]


@dataclass(frozen=True, init=False)
class Db2(Strategy):
    """A row goes to the partition that the distribution map gives for its map index.

    `index` is the column that holds `HASHEDVALUE(...)`. Or it is a Python function that gives the index: of the keys'
    values, or of the element of an RDD where there are no keys. Db2's own hash is not published.
    """

    method = "db2"
    distribution_map: DistributionMap
    keys: tuple[Key, ...]
    index: str | Callable[..., int]
    partitions: int

    def __init__(
        self, distribution_map: DistributionMap, *keys: KeyLike, index: str | Callable[..., int] | None = None
    ) -> None:
        if not isinstance(distribution_map, DistributionMap):
            raise UsageError("Db2 takes a table's DistributionMap first. That settles the number of partitions.")
        if not (isinstance(index, str) or callable(index)):
            raise UsageError(
                "Db2's hash is not published, so a key alone cannot place a row. Give as `index` a column that holds "
                "HASHEDVALUE(key), or a function of the keys that gives the map index, as db2GetRowPartNum does."
            )
        partitions = len(distribution_map.database_partitions)
        self._set(distribution_map=distribution_map, keys=to_keys(keys), index=index, partitions=partitions)

    def __str__(self) -> str:
        return text_form("db2", *self.keys, f"index={Key(self.index)}")

    @property
    def placing_keys(self) -> tuple[Key, ...]:
        # The function sees the values as they are, whatever the keys say of case.
        columns = [self.index] if isinstance(self.index, str) else [key.column for key in self.keys]
        return tuple(map(Key, columns))

    def route_frame(self, frame: DataFrame) -> Routed:
        from partitioners.strategies.frames.routing import by_db2

        return by_db2(self, frame)

    def route_rdd(self, rdd: RDD[Any]) -> Router:
        keys, index, valid = rdd_keys(self.keys), self.index, self.valid_indices
        places = dict(enumerate(self.distribution_map.spark_partitions))

        def look_up(rows: list[Any], *_: int) -> Iterable[int]:
            if len(places) == 1:
                return [0] * len(rows)
            if isinstance(index, str):
                indices = values_of(Key(index), rows)
            else:
                indices = list(map(index, *(values_of(key, rows) for key in keys), strict=False))
            try:
                return list(map(places.__getitem__, indices))
            except KeyError as error:
                raise DataError(f"A row has the map index {error.args[0]!r}{valid}") from None

        return look_up

    def route_arrays(self, keys: Sequence[pa.Array], source: int, first: int, count: int) -> Indices:
        """The one key is the map index."""
        import numpy as np

        from partitioners.order.arrow_buffers import integers

        if (indices := integers(keys[0], null=-1)) is None:
            raise NeedsSpark(f"the map index {self.index} is {keys[0].type}")
        places = np.array(self.distribution_map.spark_partitions)
        for row in np.flatnonzero((indices < 0) | (indices >= len(places)))[:1]:
            value = indices[row] if keys[0][row].is_valid else "null"
            raise DataError(f"A row has the map index {value}{self.valid_indices}")
        return places[indices]

    @property
    def valid_indices(self) -> str:
        last = len(self.distribution_map.entries) - 1
        return f", and those of the map go from 0 to {last}. Use the map of the table that the index comes from."
