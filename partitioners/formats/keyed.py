"""What the formats with named, typed keys share: their boundaries can be saved in a range map."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from partitioners.formats.base import Format
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_codec import KeyCodec, as_keys, nearest

if TYPE_CHECKING:
    from partitioners.order.range_map import RangeMap

_PAST_EVERY_KEY = b"\xff" * 256


class KeyedFormat[Rows](Format[Rows]):
    guesses_types = False  # whether only reading every row proves the keys' types

    @property
    @abstractmethod
    def codec(self) -> KeyCodec: ...

    def describe_key(self, key: bytes) -> str:
        return self.codec.describe(key)

    def notes(self) -> list[str]:
        """What every job must tell the user of how the files are read."""
        return []

    def check_key_types(self, option: str = "--key ") -> None:
        """Refuses keys that would give an order that the user hardly means, and has the tasks do so from now on.

        `option` comes before a key in the message.
        """

    def to_range_map(self, boundaries: Sequence[bytes], partitions: int) -> RangeMap:
        from partitioners.order.range_map import RangeMap

        values = self._saved_values(boundaries)
        # Saving rounds some values, such as nanoseconds, which can reorder the later columns of near neighbours.
        order = sorted(range(len(boundaries)), key=self._encode_saved(values).__getitem__)
        columns = [buffers.take(column, np.array(order, np.int64)) for column in values]
        return RangeMap(self.codec.keys, pa.table(columns, names=list(map(str, range(len(columns))))), partitions)

    def boundaries_of(self, range_map: RangeMap) -> list[bytes]:
        """The map's boundaries as this format's keys. Refuses a map that was made for other keys."""
        range_map.check_keys(self.codec.keys, [column.type for column in self._saved_values([])])
        boundaries = self._encode_saved([column.combine_chunks() for column in range_map.boundaries.columns])
        # A map of no data sends every row to the first partition. No key sorts after this one in practice.
        return boundaries or [_PAST_EVERY_KEY] * (range_map.partitions - 1)

    def _saved_values(self, boundaries: Sequence[bytes]) -> list[pa.Array]:
        from partitioners.order.range_map import plain_type

        columns = map(nearest, self.codec.decode(boundaries))
        return [column.cast(plain_type(column.type), safe=False) for column in columns]

    def _encode_saved(self, columns: list[pa.Array]) -> list[bytes]:
        typed = [_restored(column, kind) for column, kind in zip(columns, self.codec.types, strict=True)]
        return list(as_keys(self.codec.encode(typed)))


def _restored(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if not pa.types.is_struct(kind):
        return column.cast(kind, safe=False)
    # A map holds only the `nearest` double of a number, or microsecond of a time.
    rest = buffers.from_numpy(np.zeros(len(column))).cast(kind.field(1).type)
    parts = [column.cast(kind.field(0).type), rest]
    return pa.StructArray.from_arrays(parts, fields=list(kind), mask=column.is_null())
