"""A Parquet file's footer, and the columns that Spark sees in it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from partitioners.errors import DataError
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import reporting_damage, retyped
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import read_exactly
from partitioners.units import MIB

MAGIC = b"PAR1"
SMALL_FILE_NBYTES = MIB  # read in one go
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
SPARK_VERSION = b"org.apache.spark.version"
ARROW_SCHEMA = b"ARROW:schema"
# Arrow would restore views, extensions and the like from its own entry, which Spark ignores. So we rename it.
HIDDEN_ARROW_SCHEMA = b"ARROW:hidden"

_TAIL_NBYTES = 64 * 1024
_PLAIN_LOGICAL_TYPES = {"NONE", "STRING", "ENUM", "DECIMAL", "DATE", "TIME", "TIMESTAMP", "INT", "UNKNOWN", "FLOAT16"}
_PLAIN_LOGICAL_TYPES |= {"JSON", "BSON"}
_RETYPED = {"INT96": pa.timestamp("us", "UTC"), "ENUM": pa.string()}


@dataclass(frozen=True)
class Footer:
    metadata: pq.FileMetaData
    content: pa.Buffer | None  # the whole file, if it is small


@lru_cache(maxsize=2)
def read_footer(file: InputFile) -> Footer:
    is_small = file.size <= SMALL_FILE_NBYTES
    with file.location.open() as stream:
        tail = bytearray(file.size if is_small else _TAIL_NBYTES)
        read_exactly(stream, file.size - len(tail), tail, file)
        if tail.endswith(b"PARE"):
            raise NeedsSpark(f"{file} is encrypted")
        nbytes = int.from_bytes(tail[-8:-4], "little") + 8
        if not tail.endswith(MAGIC) or nbytes + len(MAGIC) > file.size:
            raise DataError(
                f"{file} is not Parquet, or is cut short: it has no footer. Restore it, or move it out of the input."
            )
        if nbytes > len(tail):
            tail = bytearray(nbytes)
            read_exactly(stream, file.size - nbytes, tail, file)
    # The entry comes after all statistics, and Thrift writes its length first.
    parts = bytes(tail[-nbytes:]).rsplit(bytes([len(ARROW_SCHEMA)]) + ARROW_SCHEMA, 1)
    footer = (bytes([len(HIDDEN_ARROW_SCHEMA)]) + HIDDEN_ARROW_SCHEMA).join(parts)
    with reporting_damage(f"The footer of {file}"):
        reader = pq.ParquetReader()
        reader.open(pa.BufferReader(MAGIC + footer))
        return Footer(reader.metadata, pa.py_buffer(tail) if is_small else None)


def shape(file: InputFile) -> tuple[int, int]:
    metadata = read_footer(file).metadata
    return metadata.num_rows, metadata.num_columns


def describes_start_of(spark_json: bytes | None, whole: bytes | None) -> bool:
    """Whether two of Spark's own records of a schema agree, as far as the first goes. Its fields come last."""
    if spark_json is None or whole is None:
        return spark_json == whole
    return spark_json == whole or whole.startswith(spark_json.removesuffix(b"]}") + b",")


def signature(metadata: pq.FileMetaData) -> tuple[object, ...]:
    """Equal for files that have equal `spark_schema`s, and much quicker to get."""
    entries = metadata.metadata or {}
    # The first line of the text is the object's address.
    return repr(metadata.schema).partition("\n")[2], entries.get(SPARK_SCHEMA), _legacy_calendars(entries)


def spark_schema(metadata: pq.FileMetaData, file: InputFile) -> pa.Schema:
    """The columns in Arrow's types as Spark reads them. Raises `NeedsSpark` for those that follow a rarer rule."""
    reader = pq.ParquetReader()
    with reporting_damage(f"The schema of {file}"):
        reader.open(pa.BufferReader(b""), metadata=metadata, coerce_int96_timestamp_unit="us")
        fields = list(reader.schema_arrow)
    leaves = map(metadata.schema.column, range(metadata.num_columns))

    def spark_type(field: pa.Field) -> pa.DataType:
        leaf = next(leaves)
        return _RETYPED.get(leaf.physical_type, _RETYPED.get(leaf.logical_type.type, field.type))

    return pa.schema([retyped(field, spark_type) for field in fields])


def check_plain(metadata: pq.FileMetaData, file: InputFile) -> None:
    """Raises `NeedsSpark` where copying values as Arrow reads them could change what Spark reads."""
    entries = metadata.metadata or {}
    legacy_dates, legacy_int96 = _legacy_calendars(entries)
    for leaf in map(metadata.schema.column, range(metadata.num_columns)):
        logical = leaf.logical_type.type
        if (legacy_dates and logical in ("DATE", "TIMESTAMP")) or (legacy_int96 and leaf.physical_type == "INT96"):
            raise NeedsSpark(f"{file} was written with Spark's legacy calendar")
        if logical not in _PLAIN_LOGICAL_TYPES:
            raise NeedsSpark(f"the column {leaf.path} of {file} has the type {leaf.logical_type}")
    if b'"variant"' in entries.get(SPARK_SCHEMA, b"") or "(Variant" in repr(metadata.schema):
        raise NeedsSpark(f"{file} has a variant column")


def has_collation(spark_json: bytes | None, path: Sequence[int]) -> bool:
    """Whether Spark's own record of the schema gives a collation to the column or field."""
    if not spark_json or b"__COLLATIONS" not in spark_json:
        return False
    field: Any = {"type": json.loads(spark_json)}
    for index in path:
        if "fields" not in field["type"] or index >= len(field["type"]["fields"]):
            return False
        field = field["type"]["fields"][index]
    return "__COLLATIONS" in field.get("metadata", {})


def leaf_count(kind: pa.DataType) -> int:
    return sum(leaf_count(kind.field(index).type) for index in range(kind.num_fields)) if kind.num_fields else 1


def _legacy_calendars(entries: dict[bytes, bytes]) -> tuple[bool, bool]:
    """For dates and timestamps, and for INT96. Spark compares versions as text too."""
    version = entries.get(SPARK_VERSION)
    if version is None:
        return False, False
    return (
        version < b"3.0.0" or b"org.apache.spark.legacyDateTime" in entries,
        version < b"3.1.0" or b"org.apache.spark.legacyINT96" in entries,
    )
