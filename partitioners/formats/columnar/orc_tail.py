"""An ORC file's tail, which Arrow's reader and writer show and fill only in part."""

import io
import zlib
from compression import zstd
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

import pyarrow as pa
from pyarrow import orc

from partitioners.formats.columnar.protobuf import Message, first, message_bytes, read_message
from partitioners.formats.columnar.varints import read_varint

MAGIC = b"ORC"
CODEC_NAMES = ("none", "gzip", "snappy", "lzo", "lz4", "zstd")  # by their numbers in a postscript
# The numbers of fields in orc_proto.proto: of the postscript, of the footer, of a stripe's entry and of a stream's.
FOOTER_NBYTES, _CODEC, _BLOCK_NBYTES, METADATA_NBYTES = 1, 2, 3, 5
CONTENT_NBYTES, STRIPES, TYPES, ENTRIES, ROWS, STATISTICS, ENCRYPTION, CALENDAR = 2, 3, 4, 5, 6, 7, 10, 11
OFFSET, INDEX_NBYTES, DATA_NBYTES, STRIPE_FOOTER_NBYTES, STRIPE_ROWS = range(1, 6)
STREAMS, ENCODINGS = 1, 2
STREAM_KIND, STREAM_COLUMN, STREAM_NBYTES = 1, 2, 3


@dataclass(frozen=True)
class Tail:
    postscript: Message
    footer: Message

    @classmethod
    def of(cls, file: orc.ORCFile) -> Self:
        whole = read_message(file.reader.serialized_file_tail())
        return cls(read_message(first(whole, 1, b"")), read_message(first(whole, 2, b"")))

    @property
    def codec(self) -> str:
        return CODEC_NAMES[first(self.postscript, _CODEC)]

    @property
    def block_nbytes(self) -> int:
        return first(self.postscript, _BLOCK_NBYTES) or 256 * 1024

    @property
    def stripes(self) -> list[Message]:
        return list(map(read_message, self.footer.get(STRIPES, ())))

    def nbytes(self, last_byte: int) -> int:
        """As stored, from the footer on. A file's last byte is the length of its postscript."""
        return first(self.postscript, FOOTER_NBYTES) + last_byte + 1

    def to_bytes(self) -> bytes:
        footer = self.framed(message_bytes(self.footer))
        postscript = message_bytes(self.postscript | {FOOTER_NBYTES: [len(footer)]})
        return footer + postscript + bytes([len(postscript)])

    def framed(self, data: bytes) -> bytes:
        """As blocks that say that they are not compressed, which any codec allows."""
        if self.codec == "none":
            return data
        blocks = (data[start : start + self.block_nbytes] for start in range(0, len(data), self.block_nbytes))
        return b"".join((2 * len(block) + 1).to_bytes(3, "little") + block for block in blocks)

    def least_nbytes(self, source: pa.NativeFile, start: int, stored: int) -> int:
        """Of a stream once decompressed. All its blocks but the last are full."""
        at, blocks = start, 0
        while self.codec != "none" and at < start + stored:
            nbytes = int.from_bytes(source.read_at(3, at), "little") // 2
            at, blocks = at + 3 + nbytes, blocks + 1
            if at > start + stored or (not nbytes and at < start + stored):
                raise ValueError("the blocks of a stream do not fill it")
        return max(stored, (blocks - 1) * self.block_nbytes)

    def stripe_footer(self, source: pa.NativeFile, stripe: Message) -> Message:
        start = sum(first(stripe, number) for number in (OFFSET, INDEX_NBYTES, DATA_NBYTES))
        data = source.read_at(min(first(stripe, STRIPE_FOOTER_NBYTES), source.size()), start)
        blocks, at = [], 0
        while self.codec != "none" and at < len(data):
            nbytes, is_plain = divmod(int.from_bytes(data[at : at + 3], "little"), 2)
            block, at = data[at + 3 : at + 3 + nbytes], at + 3 + nbytes
            blocks.append(block if is_plain else _decompressed(block, self.codec))
        return read_message(b"".join(blocks) if blocks else data)


class WithTail(io.RawIOBase):
    """A file with other bytes from `start` on."""

    def __init__(self, stream: BinaryIO, start: int, tail: bytes) -> None:
        self._stream, self._start, self._tail, self._at = stream, start, tail, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._start + len(self._tail))[whence]
        return self._at

    def read(self, size: Any = -1) -> bytes:
        self._stream.seek(min(self._at, self._start))
        own = self._stream.read(max(0, min(size, self._start - self._at)))
        data = own + self._tail[max(0, self._at - self._start) : max(0, self._at + size - self._start)]
        self._at += len(data)
        return data


def _decompressed(block: bytes, codec: str) -> bytes:
    try:
        if codec in ("gzip", "zstd"):
            return zlib.decompress(block, -15) if codec == "gzip" else zstd.decompress(block)
    except (zlib.error, zstd.ZstdError) as error:
        raise ValueError(error) from None
    if codec == "snappy":
        return pa.decompress(block, min(read_varint(block, 0)[0], 1 << 24), codec, asbytes=True)
    return pa.decompress(block, _lz4_nbytes(block), "lz4_raw", asbytes=True)


def _lz4_nbytes(block: bytes) -> int:
    """Arrow needs the size, which a block tells only as the sum of its literals and matches."""
    total = at = 0

    def length(count: int) -> int:
        nonlocal at
        more = 255 * (count == 15)
        while more == 255:
            more, at = block[at], at + 1
            count += more
        return count

    while at < len(block):
        token, at = block[at], at + 1
        literals = length(token >> 4)
        total, at = total + literals, at + literals + 2
        total += length(token & 15) + 4 if at <= len(block) else 0
    return total
