"""A block is the rows that one batch of a map task has for one partition."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np

from partitioners.engine.planning import ROW_OVERHEAD_NBYTES, neighbours_within
from partitioners.formats.base import Format
from partitioners.storage.whole_reads import read_exactly

HEADER = struct.Struct("<QQQQ")  # split, sequence, rows, nbytes


class Block(NamedTuple):
    """Blocks sort into input order. The content is in memory, or in `file` at `offset`."""

    split: int
    sequence: int
    rows: int
    nbytes: int
    content: memoryview | None = None
    file: IO[bytes] | None = None
    offset: int = 0

    @property
    def footprint(self) -> int:
        return self.nbytes + ROW_OVERHEAD_NBYTES * self.rows

    @classmethod
    def from_header(cls, header: bytes) -> Block:
        return cls(*HEADER.unpack_from(header))

    def header(self) -> bytes:
        return HEADER.pack(*self[:4])


@dataclass
class Tally:
    rows: int = 0
    nbytes: int = 0
    skipped: int = 0  # empty rows of the input

    def add(self, form: Format[Any], rows: Any) -> None:
        self.rows += len(rows)
        self.nbytes += form.nbytes(rows)


def store(block: Block, file: IO[bytes]) -> Block:
    """Moves a block from memory to the end of a file."""
    offset = file.seek(0, 2)
    file.write(block.content or b"")
    return block._replace(content=None, file=file, offset=offset)


def load(form: Format[Any], blocks: Sequence[Block]) -> Any:
    """The blocks' rows, in the order given."""
    data = np.empty(sum(block.nbytes for block in blocks), np.uint8)
    view, start = data.data, 0
    for block in blocks:
        end = start + block.nbytes
        if block.content is None:
            read_exactly(block.file, block.offset, view[start:end], "A scratch file")
        else:
            view[start:end] = block.content
        start = end
    return form.decode(data, [block.nbytes for block in blocks])


def groups_within(blocks: Sequence[Block], footprint: int) -> Iterator[slice]:
    return neighbours_within([block.footprint for block in blocks], footprint)
