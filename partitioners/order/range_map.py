"""The range map: the boundaries of a range partitioning, saved so that later jobs cut at the same keys.

The file is Parquet, with a row a boundary and a column a key. The footer's entry `partitioners.range_map` holds JSON:
the version, the number of partitions, and each key's name, order and collation.
"""

import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from partitioners.errors import DAMAGE, DataError, UsageError
from partitioners.order.key_spec import Key, split_name
from partitioners.storage.base import Location
from partitioners.storage.publish import Target, publish_file
from partitioners.storage.whole_reads import read_small
from partitioners.units import MIB, MOST_PARTITIONS, format_size

VERSION = 1
MOST_NBYTES = 256 * MIB
_ENTRY = b"partitioners.range_map"
_CHECKSUM_ENTRY = b"partitioners.range_map.crc32"
_REMEDY = "Make it again with `tera sample --key` or write_range_map."


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The one Arrow type that stands for all layouts of the same values, such as `string` for `large_string`."""
    types = pa.types
    if types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if types.is_large_string(kind) or types.is_string_view(kind):
        return pa.string()
    if types.is_large_binary(kind) or types.is_binary_view(kind) or types.is_fixed_size_binary(kind):
        return pa.binary()
    if types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if types.is_decimal(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if types.is_list(kind) or types.is_large_list(kind):
        return pa.list_(pa.field("element", plain_type(kind.value_type)))
    if types.is_struct(kind):
        return pa.struct([(field.name, plain_type(field.type)) for field in kind])
    return kind


@dataclass(frozen=True, eq=False)
class RangeMap:
    """A key that is at or before boundary i, in the keys' order, belongs to partition i.

    `boundaries` has a column a key, holding values as the data has them: before any folding of case or EBCDIC. It has
    `partitions - 1` rows, which may repeat, or none if the data was empty, and then every row belongs to partition 0.
    `collations` names each key's Spark collation, with "" for the order of bytes.
    """

    keys: tuple[Key, ...]
    boundaries: pa.Table
    partitions: int
    collations: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.keys or not all(isinstance(key.column, str) for key in self.keys):
            raise UsageError("A range map needs one or more keys, each with a name.")
        collations = tuple(self.collations) or ("",) * len(self.keys)
        if not self.boundaries.num_columns == len(self.keys) == len(collations):
            raise UsageError(f"A range map of {len(self.keys)} keys needs as many columns of boundaries.")
        if not 1 <= self.partitions <= MOST_PARTITIONS or self.boundaries.num_rows not in (0, self.partitions - 1):
            raise UsageError(f"{self.boundaries.num_rows} boundaries do not make {self.partitions} partitions.")
        names = [str(key.column) for key in self.keys]
        names = [name if names.index(name) == index else f"{name}_{index}" for index, name in enumerate(names)]
        columns = [column.cast(plain_type(column.type)) for column in self.boundaries.columns]
        object.__setattr__(self, "keys", tuple(self.keys))
        object.__setattr__(self, "collations", collations)
        object.__setattr__(self, "boundaries", pa.table(columns, names=names).combine_chunks())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RangeMap) and self._content() == other._content()

    def _content(self) -> tuple[object, ...]:
        return self.keys, self.partitions, self.collations, _spelt(self.boundaries)

    def __hash__(self) -> int:
        return hash((self.keys, self.partitions))

    def __repr__(self) -> str:
        return f"<RangeMap of {self.partitions} partitions by {_describe(self.keys, self.types, self.collations)}>"

    @property
    def types(self) -> list[pa.DataType]:
        return self.boundaries.schema.types

    def renamed(self, *columns: str) -> RangeMap:
        """The same boundaries for a data set whose key columns have other names."""
        if len(columns) != len(self.keys):
            raise UsageError(f"The range map has {len(self.keys)} keys. Give a name for each.")
        keys = tuple(replace(key, column=column) for key, column in zip(self.keys, columns, strict=True))
        return replace(self, keys=keys)

    def check_keys(
        self, keys: Sequence[Key], types: Sequence[pa.DataType] | None = None, collations: Sequence[str] | None = None
    ) -> None:
        """Refuses keys of other names, orders or, where given, types. A key that is a function fits any name."""
        given_types = self.types if types is None else [plain_type(kind) for kind in types]
        given_collations = tuple(collations or ("",) * len(keys))
        same_keys = len(keys) == len(self.keys) and all(map(_same_key, keys, self.keys, strict=False))
        if not same_keys or given_types != self.types or given_collations != self.collations:
            given = ", ".join(map(str, keys)) if types is None else _describe(keys, given_types, given_collations)
            raise UsageError(
                f"The range map was made for the keys {_describe(self.keys, self.types, self.collations)}, "
                f"not for {given}. Use the map's keys, or make a map for these."
            )

    def to_bytes(self) -> bytes:
        keys = [asdict(key) | {"collation": name} for key, name in zip(self.keys, self.collations, strict=True)]
        entry = json.dumps({"version": VERSION, "partitions": self.partitions, "keys": keys}).encode()
        footer = {_ENTRY: entry, _CHECKSUM_ENTRY: _checksum(entry, self.boundaries)}
        sink = pa.BufferOutputStream()
        pq.write_table(self.boundaries.replace_schema_metadata(footer), sink, compression="none", use_dictionary=False)
        return sink.getvalue().to_pybytes()

    @classmethod
    def from_bytes(cls, content: bytes, name: object = "The range map") -> RangeMap:
        try:
            return cls._parse(content, name)
        except (pa.ArrowException, OSError, *DAMAGE) as error:
            raise DataError(f"{name} is damaged, or is no range map ({str(error)[:200]}). {_REMEDY}") from error

    @classmethod
    def _parse(cls, content: bytes, name: object) -> RangeMap:
        file = pq.ParquetFile(pa.BufferReader(content))
        footer = file.metadata.metadata or {}
        if _ENTRY not in footer:
            raise DataError(f"{name} is a Parquet file but no range map. {_REMEDY}")
        entry = json.loads(footer[_ENTRY])
        if entry["version"] != VERSION:
            raise DataError(
                f"{name} has version {str(entry['version'])[:20]} and this release reads version {VERSION}. "
                f"Upgrade partitioners. Or: {_REMEDY}"
            )
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        if sum(group.num_rows for group in groups) >= MOST_PARTITIONS:
            raise ValueError("it has too many rows")
        if sum(group.total_byte_size for group in groups) > MOST_NBYTES:
            raise ValueError("its rows are too large")
        boundaries = file.read(use_threads=False)
        collations = tuple(str(key.pop("collation")) for key in entry["keys"])
        keys = tuple(Key(**key) for key in entry["keys"])
        range_map = cls(keys, boundaries, int(entry["partitions"]), collations)
        if footer[_CHECKSUM_ENTRY] != _checksum(footer[_ENTRY], range_map.boundaries):
            raise ValueError("its checksum does not match")
        return range_map

    @classmethod
    def read(cls, source: Location) -> RangeMap:
        return cls.from_bytes(read_small(source, MOST_NBYTES, "range map"), source)

    def write(self, target: Target, inputs: Sequence[Location] = ()) -> None:
        """The file appears whole or not at all."""
        content = self.to_bytes()
        if len(content) > MOST_NBYTES:
            raise DataError(
                f"The range map would pass {format_size(MOST_NBYTES)}. Use shorter keys or fewer partitions."
            )
        publish_file(target, content, inputs)


def exact_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Values that Python can always hold: strings as bytes, and dates and times as counts of their unit."""
    return column.cast(_exact_type(column.type)).to_pylist()


def _exact_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_string(kind):
        return pa.binary()
    if pa.types.is_temporal(kind):
        return pa.int32() if kind.bit_width == 32 else pa.int64()
    if pa.types.is_list(kind):
        return pa.list_(_exact_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _exact_type(field.type)) for field in kind])
    return kind


def _spelt(boundaries: pa.Table) -> str:
    """As text, in which NaN equals NaN."""
    return ascii([(str(column.type), exact_values(column)) for column in boundaries.columns])


def _checksum(entry: bytes, boundaries: pa.Table) -> bytes:
    return b"%08x" % zlib.crc32(entry + _spelt(boundaries).encode())


def _same_key(given: Key, saved: Key) -> bool:
    # A stated type shows in the type of the boundaries.
    if replace(given, column=saved.column, type=saved.type) != saved:
        return False
    return not isinstance(given.column, str) or split_name(given.column.lower()) == split_name(
        str(saved.column).lower()
    )


def _describe(keys: Sequence[Key], types: Sequence[pa.DataType], collations: Sequence[str]) -> str:
    described = zip(keys, types, collations, strict=False)
    return ", ".join(f"{key} ({f'{kind} {collation}'.strip()})" for key, kind, collation in described)
