"""A block as it crosses Spark's shuffle: its header, its content, compressed where that pays, and a checksum."""

import struct

import numpy as np
import pyarrow as pa

from partitioners.engine.blocks import HEADER, Block
from partitioners.errors import StorageError

_SEAL = struct.Struct("<Q")
_CODEC = "lz4_raw"
# Compressing a byte costs about a third of what the JVM's copies and the disk cost for it.
_PAYING_RATIO = 0.6
_BLOCKS_BETWEEN_TRIES = 64


class Sealer:
    """Makes one task's messages. After a block that compresses too little, it tries only now and then."""

    def __init__(self) -> None:
        self._blocks_to_skip = 0

    def seal(self, block: Block) -> bytes:
        """Spark checks only what it compresses itself, so a sum of the message's words, which is quick, ends it."""
        header, content = block.header(), self._smaller(block.content) if block.content else b""
        return b"".join((header, content, _SEAL.pack((_word_sum(header) + _word_sum(content)) % 2**64)))

    def _smaller(self, content: memoryview) -> bytes | memoryview:
        if self._blocks_to_skip:
            self._blocks_to_skip -= 1
            return content
        compressed = pa.compress(content, _CODEC, asbytes=True)
        if len(compressed) > _PAYING_RATIO * len(content):
            self._blocks_to_skip = _BLOCKS_BETWEEN_TRIES
            return content
        return compressed


def unseal(message: bytes) -> Block:
    body = memoryview(message)[: -_SEAL.size]
    if _SEAL.pack(_word_sum(body) % 2**64) != message[-_SEAL.size :]:
        raise StorageError("A block was damaged in the shuffle. Check the nodes' local disks, and run the job again.")
    block, content = Block.from_header(message), body[HEADER.size :]
    if 0 < len(content) < block.nbytes:
        content = memoryview(pa.decompress(content, block.nbytes, _CODEC, asbytes=True))
    return block._replace(content=content)


def _word_sum(content: bytes | memoryview) -> int:
    whole = len(content) // 8 * 8
    return int(np.frombuffer(content[:whole], "<u8").sum()) + int.from_bytes(content[whole:], "little")
