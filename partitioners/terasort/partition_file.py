"""`_partition.lst`: the boundaries of a sort, in Hadoop's layouts."""

import hashlib
import struct
from collections.abc import Sequence

from partitioners.errors import DataError, UsageError
from partitioners.order.trie import RangePartitioner
from partitioners.records.layout import KEY_NBYTES
from partitioners.storage.base import Location
from partitioners.units import MIB, format_size

PARTITION_FILE_NAME = "_partition.lst"
_LARGEST_FILE_NBYTES = 64 * MIB
_MAGIC = b"SEQ\x06"
_TEXT, _BYTES, _NULL = (b"org.apache.hadoop.io." + name for name in (b"Text", b"BytesWritable", b"NullWritable"))
# A SequenceFile cut short at a record's end looks whole, so ours carry a digest of their keys as metadata.
_DIGEST = b"partitioners.sha256"
_INT = struct.Struct(">i")


def _text(content: bytes) -> bytes:
    """Hadoop's `Text`: a variable-length size, then the bytes."""
    if len(content) < 128:
        return bytes([len(content)]) + content
    size = len(content).to_bytes((len(content).bit_length() + 7) // 8, "big")
    return bytes([0x90 - len(size)]) + size + content


def _digest(boundaries: Sequence[bytes]) -> bytes:
    return hashlib.sha256(b"".join(map(_text, boundaries))).hexdigest().encode()


def encode_partition_file(partitioner: RangePartitioner) -> bytes:
    """An uncompressed SequenceFile of (Text, NullWritable)."""
    digest = _digest(partitioner.boundaries)
    metadata = _INT.pack(1) + _text(_DIGEST) + _text(digest)
    sync_marker = bytes.fromhex(digest.decode())[:16]
    records = (2 * _INT.pack(len(key)) + key for key in map(_text, partitioner.boundaries))
    return b"".join([_MAGIC, _text(_TEXT), _text(_NULL), b"\0\0", metadata, sync_marker, *records])


def read_partition_file(location: Location) -> RangePartitioner:
    """Reads a partition file, or the one in a sort's output folder."""
    entry = location.stat()
    if entry and entry.is_folder:
        location = location / PARTITION_FILE_NAME
        entry = location.stat()
    if not entry:
        raise DataError(f"The partition file {location} does not exist. Make one with `tera sample`.")
    try:
        if entry.size > _LARGEST_FILE_NBYTES:
            raise DataError(f"it is larger than the limit of {format_size(_LARGEST_FILE_NBYTES)}")
        return decode_partition_file(location.read_bytes())
    except DataError as error:
        raise DataError(
            f"{location} is damaged, or no partition file: {error}. Make one with `tera sample`."
        ) from error


def decode_partition_file(content: bytes) -> RangePartitioner:
    """Takes a SequenceFile, or the bare keys that the TeraSort of Hadoop 2 and 3 writes."""
    cursor = _Cursor(content)
    boundaries = _sequence_file_keys(cursor) if content.startswith(_MAGIC[:3]) else _bare_keys(cursor)
    try:
        return RangePartitioner(boundaries)
    except UsageError as error:
        raise DataError("its keys are not in order") from error


class _Cursor:
    def __init__(self, content: bytes) -> None:
        self.content, self.offset = content, 0

    def at_end(self) -> bool:
        return self.offset == len(self.content)

    def take(self, count: int) -> bytes:
        if not 0 <= count <= len(self.content) - self.offset:
            raise DataError(f"it ends early or holds a wrong length, at byte {self.offset}")
        self.offset += count
        return self.content[self.offset - count : self.offset]

    def int(self) -> int:
        return _INT.unpack(self.take(4))[0]

    def text(self) -> bytes:
        first = self.take(1)[0]
        return self.take(first if first < 128 else int.from_bytes(self.take(0x90 - first), "big"))


def _bare_keys(cursor: _Cursor) -> list[bytes]:
    keys = []
    while not cursor.at_end():
        keys.append(cursor.text())
        if len(keys[-1]) != KEY_NBYTES:
            raise DataError(f"key {len(keys) - 1} has {len(keys[-1])} bytes, not {KEY_NBYTES}")
    return keys


def _sequence_file_keys(cursor: _Cursor) -> list[bytes]:
    if cursor.take(4) != _MAGIC:
        raise DataError("it is not a SequenceFile of version 6")
    key_class, _ = cursor.text(), cursor.text()
    if key_class not in (_TEXT, _BYTES):
        raise DataError(f"its keys are {key_class[:80].decode(errors='replace')}, not Text or BytesWritable")
    values_compressed, keys_compressed = cursor.take(2)
    if keys_compressed:
        raise DataError("it is block-compressed; write it with io.seqfile.compression.type=NONE or RECORD")
    if values_compressed:
        cursor.text()  # the codec, which the keys do not need
    metadata = {cursor.text(): cursor.text() for _ in range(cursor.int())}
    sync_marker = cursor.take(16)
    keys = []
    while not cursor.at_end():
        record_nbytes = cursor.int()
        if record_nbytes == -1:
            if cursor.take(16) != sync_marker:
                raise DataError(f"the sync marker before byte {cursor.offset} is wrong")
            continue
        field = _Cursor(cursor.take(cursor.int()))
        keys.append(field.text() if key_class == _TEXT else field.take(field.int()))
        if not field.at_end():
            raise DataError(f"key {len(keys) - 1} is not as long as its record says")
        cursor.take(record_nbytes - field.offset)
    if _DIGEST in metadata and metadata[_DIGEST] != _digest(keys):
        raise DataError("its keys do not match their digest")
    return keys
