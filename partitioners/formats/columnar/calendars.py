"""Old writers count early days in the Julian calendar. Such values keep their meaning only beside their footer."""

from collections.abc import Iterable
from datetime import date

import pyarrow as pa

from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import leaf_values
from partitioners.order import arrow_buffers as buffers
from partitioners.order import instants

_FIRST_GREGORIAN_DAY = (date(1582, 10, 15) - date(1970, 1, 1)).days
# Until then, Java's old and new classes also differ on the offsets of time zones.
_MICROSECOND_OF_1900 = (date(1900, 1, 1) - date(1970, 1, 1)).days * 86_400 * 10**6


def check_modern(columns: Iterable[pa.Array], file: object) -> None:
    """Raises `NeedsSpark` for a date or time that means something else in the other calendar."""
    for values in (leaf for column in columns for leaf in leaf_values(column)):
        is_date, is_time = (
            pa.types.is_date32(values.type),
            values.type == instants.INT96 or pa.types.is_timestamp(values.type),
        )
        if is_date and buffers.to_numpy(values.drop_null(), "<i4").min(initial=0) < _FIRST_GREGORIAN_DAY:
            raise NeedsSpark(f"{file} has dates before 1582-10-15, which may be in the legacy calendar")
        if is_time and instants.split(values.drop_null())[0].min(initial=0) < _MICROSECOND_OF_1900:
            raise NeedsSpark(f"{file} has timestamps before 1900, which may be in the legacy calendar")
