"""A Parquet file's footer, and the columns that it describes."""

import base64
import mmap
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from partitioners.errors import DAMAGE, DataError
from partitioners.formats.columnar import parquet_schema as schemas
from partitioners.formats.columnar.parquet_schema import MAGIC
from partitioners.formats.columnar.thrift import Struct, value_of
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import reporting_damage
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import read_exactly
from partitioners.units import MIB

SMALL_FILE_NBYTES = MIB  # read in one go
ARROW_SCHEMA = b"ARROW:schema"
# Arrow would restore views, extensions and the like from its own entry, which Spark ignores. So we rename it.
_HIDDEN_ARROW_SCHEMA = b"ARROW:hidden"

_TAIL_NBYTES = 64 * 1024
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8, "BYTE_ARRAY": 4}


class Leaf(NamedTuple):
    width: int  # of each value or, for bytes, of its offset
    is_bytes: bool
    is_repeated: bool


@dataclass(frozen=True)
class Head:
    """The start of a footer, through its schema. Files of one table mostly have the same, so it is parsed once."""

    stored: bytes

    @cached_property
    def elements(self) -> list[Struct]:
        return value_of(schemas.read_head(self.stored)[0], schemas.SCHEMA)[1]

    @cached_property
    def readable(self) -> bytes:
        return schemas.head_with(schemas.read_head(self.stored)[0], schemas.readable(self.elements))

    @cached_property
    def leaves(self) -> list[Leaf]:
        schema = schemas.open_schema(schemas.readable(self.elements)).metadata.schema
        kinds = ((leaf, leaf.physical_type) for leaf in schema)
        return [
            Leaf(_WIDTHS.get(k, leaf.length), k == "BYTE_ARRAY", leaf.max_repetition_level > 0) for leaf, k in kinds
        ]


@dataclass(frozen=True)
class Footer:
    metadata: pq.FileMetaData
    head: Head
    content: pa.Buffer | None  # the whole file, if that was read

    def entries(self) -> dict[bytes, bytes]:
        """Arrow's entry is its serialized schema, and the entries inside that count as the footer's."""
        entries = dict(self.metadata.metadata or {})
        declared = entries.pop(_HIDDEN_ARROW_SCHEMA, None)
        return _unpacked(declared) | entries if declared else entries


@lru_cache(maxsize=8)
def _unpacked(entry: bytes) -> dict[bytes, bytes]:
    # Readers ignore an entry that they cannot parse, and so do we.
    with suppress(ValueError, OSError, pa.ArrowException):
        declared = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(entry)))
        declared.names  # noqa: B018
        return (declared.metadata or {}) | {ARROW_SCHEMA: declared.remove_metadata().serialize().to_pybytes()}
    return {}


def check_chunks(footer: Footer, file: InputFile) -> None:
    """Call it before looking at a row group's chunks, which ends the process if their statistics or codec are wrong.

    A reader looks at the same chunks before its first page, and only raises. So one starts to read a file of zeros.
    """
    metadata, reader = footer.metadata, pq.ParquetReader()
    filled = [number for number in range(metadata.num_row_groups) if metadata.row_group(number).num_rows]
    zeros = mmap.mmap(-1, file.size, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
    reader.open(pa.BufferReader(zeros), metadata=metadata, pre_buffer=True)
    try:
        next(reader.iter_batches(1, filled, use_threads=False), None)
    except (OSError, pa.ArrowException) as error:
        if re.search("decrypt", str(error), re.IGNORECASE):
            raise NeedsSpark(f"{file} is encrypted") from None
        if re.search("histogram|Unencoded byte array|column metadata|codec value", str(error), re.IGNORECASE):
            raise


_recent_heads: list[Head] = []


@lru_cache(maxsize=2)
def read_footer(file: InputFile, with_content: bool = False) -> Footer:
    """`with_content` reads all of a small file."""
    return footer_in(read_tail(file, with_content), file)


def read_tail(file: InputFile, with_content: bool = False) -> bytearray:
    """The end of a file, from its footer's start or before."""
    is_small = file.size <= (SMALL_FILE_NBYTES if with_content else _TAIL_NBYTES)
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
    return tail


def footer_bytes(file: InputFile) -> bytes:
    return _stored_footer(read_tail(file))


def _stored_footer(tail: bytearray) -> bytes:
    return bytes(memoryview(tail)[-8 - int.from_bytes(tail[-8:-4], "little") : -8])


def footer_in(tail: bytearray, file: InputFile) -> Footer:
    footer = _stored_footer(tail)
    with reporting_damage(f"The footer of {file}", DAMAGE):
        head = next((head for head in _recent_heads if footer.startswith(head.stored)), None)
        if head is None:
            head = Head(footer[: schemas.read_head(footer)[1]])
            _recent_heads[:] = [head, *_recent_heads[:7]]
        # The entry comes after all statistics, and Thrift writes its length first.
        parts = footer[len(head.stored) :].rsplit(bytes([len(ARROW_SCHEMA)]) + ARROW_SCHEMA, 1)
        rest = (bytes([len(_HIDDEN_ARROW_SCHEMA)]) + _HIDDEN_ARROW_SCHEMA).join(parts)
        metadata = schemas.open_footer(head.readable + rest).metadata
    return Footer(metadata, head, pa.py_buffer(tail) if len(tail) == file.size else None)
