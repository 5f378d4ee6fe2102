"""Describes saved boundaries: a partition file, or a range map with named keys."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from partitioners.errors import UsageError
from partitioners.formats.columnar.parquet_schema import MAGIC
from partitioners.order.key_codec import KeyCodec, as_keys, is_orderable
from partitioners.order.keys import describe_bytes
from partitioners.order.range_map import RangeMap
from partitioners.order.trie import RangePartitioner
from partitioners.report.trie_picture import draw_trie, trace_key, trie_as_dict
from partitioners.storage.base import Location
from partitioners.terasort.partition_file import read_partition_file

NULL = r"\N"


@dataclass(frozen=True)
class SavedBoundaries:
    partitioner: RangePartitioner | None  # None where only Spark knows the keys' order
    range_map: RangeMap | None = None  # None for a partition file, whose keys are plain bytes

    @classmethod
    def read(cls, file: Location) -> SavedBoundaries:
        with file.open() as stream:
            is_parquet = stream.read(len(MAGIC)) == MAGIC
        if not is_parquet:
            return cls(read_partition_file(file))
        saved = RangeMap.read(file)
        if any(saved.collations) or not all(map(is_orderable, saved.types)):
            return cls(None, saved)
        columns = [column.combine_chunks() for column in saved.boundaries.columns]
        encoded = list(as_keys(_codec(saved).encode(columns))) if saved.boundaries.num_rows else []
        return cls(RangePartitioner(encoded), saved)

    @property
    def partitions(self) -> int:
        return self.range_map.partitions if self.range_map else self._trie.num_partitions

    def as_dict(self) -> dict[str, Any]:
        described: dict[str, Any] = {"partitions": self.partitions}
        if saved := self.range_map:
            typed = zip(saved.keys, saved.types, saved.collations, strict=True)
            described["keys"] = [{"key": str(key), "type": f"{kind} {name}".strip()} for key, kind, name in typed]
        return described | ({"trie": trie_as_dict(self.partitioner)} if self.partitioner else {})

    def lines(self, most: int | None) -> list[str]:
        """Each list is cut to about `most` lines."""
        count = self.range_map.boundaries.num_rows if self.range_map else self.partitions - 1
        if not count:
            return ["There are no boundaries, so every key goes to partition 0."]
        width = len(str(count))
        rows = [f"{row:>{width}}  {self._boundary(row)}" if row >= 0 else "..." for row in _shown(count, most)]
        lines = ["The last key of each partition:", *rows, f"{count}  (the rest)", ""]
        if not self.partitioner:
            return [*lines, "Spark compares keys of these types itself, so there is no trie."]
        trie = draw_trie(self.partitioner)
        lines += [trie[row] if row >= 0 else "..." for row in _shown(len(trie), most)]
        return lines + ["--all shows what is left out."] * ("..." in lines)

    def trace(self, values: Sequence[str], in_hex: bool) -> dict[str, Any]:
        """`values` has the text of each of the key's columns."""
        trie, saved = self._trie, self.range_map
        if len(values) != (len(saved.keys) if saved else 1):
            names = ", ".join(map(str, saved.keys)) if saved else "one string of bytes"
            raise UsageError(f"The key is {names}. Give --trace once for each part of it, in that order.")
        if not saved:
            return trace_key(trie, _bytes(values[0], in_hex), describe_bytes)
        columns = [_typed(value, kind, in_hex) for value, kind in zip(values, saved.types, strict=True)]
        return trace_key(trie, as_keys(_codec(saved).encode(columns))[0], _codec(saved).describe)

    @property
    def _trie(self) -> RangePartitioner:
        if self.partitioner is None:
            raise UsageError("Only Spark can compare nested or collated keys. Apply Range to a row with that key.")
        return self.partitioner

    def _boundary(self, row: int) -> str:
        if not self.range_map:
            return describe_bytes(self._trie.boundaries[row])
        if self.partitioner:
            return _codec(self.range_map).describe(self.partitioner.boundaries[row])
        return ", ".join(str(column[row])[:200] for column in self.range_map.boundaries.columns)


def _codec(saved: RangeMap) -> KeyCodec:
    return KeyCodec(saved.keys, tuple(saved.types))


def _shown(count: int, most: int | None) -> Sequence[int]:
    """The first and last of so many rows, with -1 for the gap."""
    if most is None or count <= most:
        return range(count)
    return [*range(most // 2), -1, *range(count - most // 2, count)]


def _bytes(text: str, in_hex: bool) -> bytes:
    try:
        return bytes.fromhex(text.lower().removeprefix("0x")) if in_hex else os.fsencode(text)
    except ValueError:
        raise UsageError(f"{text[:80]!r} is not hex. Write two digits a byte, or leave out --hex.") from None


def _typed(text: str, kind: pa.DataType, in_hex: bool) -> pa.Array:
    if text == NULL:
        return pa.nulls(1, kind)
    if pa.types.is_binary(kind) or pa.types.is_string(kind):
        return pa.array([_bytes(text, in_hex)], pa.binary()).view(kind)
    # A time with no offset is in UTC.
    for step in [pa.timestamp(kind.unit), kind] if pa.types.is_timestamp(kind) else [kind]:
        with suppress(pa.ArrowException, UnicodeError):
            return pa.array([text.strip()]).cast(step).cast(kind)
    raise UsageError(
        f"{text[:80]!r} is not a value of the type {kind}. Write it as the boundaries are shown, or {NULL} for null."
    )
