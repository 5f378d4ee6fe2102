"""Works out, before a row group is decoded, how much memory its pages and its rows can take.

The footer gives loose bounds. Only where those are too high are page headers and dictionaries read.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from partitioners.errors import DAMAGE
from partitioners.formats.columnar.parquet_footer import Leaf
from partitioners.formats.columnar.steps import SKEW, step_nbytes, too_large
from partitioners.formats.columnar.thrift import read_struct, value_of
from partitioners.order import arrow_buffers as buffers

_DICTIONARY_PAGE = 2
# By a page's type: the field that has its own header, and the field of that which has its encoding.
_PAGE_FIELDS = {0: (5, 2), _DICTIONARY_PAGE: (7, 2), 3: (8, 4)}
_CODED = {2, 8}  # encodings of indices into the dictionary
_CODED_NAMES = {"PLAIN_DICTIONARY", "RLE_DICTIONARY"}
_READER_NBYTES = 32 * 1024  # what Arrow holds for a column beside its pages
_LONG_VALUE_NBYTES = 4096
_USUAL_PREFIXED_NBYTES = 256  # of a value that is stored as a difference from the one before it


class Page(NamedTuple):
    is_dictionary: bool
    is_coded: bool
    values: int
    nbytes: int
    stored_nbytes: int


def read_pages(source: pa.NativeFile, chunk: pq.ColumnChunkMetaData) -> list[Page]:
    at = min(chunk.data_page_offset, chunk.dictionary_page_offset or chunk.data_page_offset)
    pages, values, end = [], 0, at + chunk.total_compressed_size
    while at < end and values < chunk.num_values:
        try:
            try:
                header, length = read_struct(source.read_at(1024, at))
            except IndexError:  # it holds long statistics
                header, length = read_struct(source.read_at(min(end - at, 16 << 20), at))
            kind, nbytes, stored = (int(header[number][1]) for number in (1, 2, 3))
            if kind in _PAGE_FIELDS:
                inner, encoding = _PAGE_FIELDS[kind]
                own = header[inner][1]
                pages.append(
                    Page(kind == _DICTIONARY_PAGE, value_of(own, encoding) in _CODED, own[1][1], nbytes, stored)
                )
                values += 0 if kind == _DICTIONARY_PAGE else own[1][1]
            if stored < 0 or not 0 <= nbytes <= chunk.total_uncompressed_size:
                raise ValueError("its size is wrong")
        except DAMAGE as error:
            raise OSError(f"the header of the page at byte {at:,} cannot be read: {error}") from None
        at += length + stored
    return pages


@dataclass(slots=True)
class _Chunk:
    """One leaf of a row group."""

    number: int
    leaf: Leaf
    metadata: pq.ColumnChunkMetaData
    held: int  # the most that its reader holds
    longest: int  # the most bytes that one index into its dictionary stands for
    is_prefixed: bool
    pages: list[Page] = field(default_factory=list)  # those of data, once they are read


class Footprint(NamedTuple):
    """Of some leaves of one row group."""

    held: list[int]  # by each leaf's reader
    rows: Sequence[int]  # marks, from the first row to past the last
    nbytes: Sequence[
        int
    ]  # the most that the rows before each mark take, apart from a modest share that may be anywhere
    most_rows: int  # in one step, where nothing says where the large rows are
    packed: set[int]  # leaves whose long values repeat, which must be read as dictionaries

    def step(self, row: int, nbytes: int) -> int:
        """How many rows from this one take no more than `nbytes`."""
        if self.nbytes[-1] <= nbytes:
            return self.rows[-1] - row
        return max(1, int(np.interp(np.interp(row, self.rows, self.nbytes) + nbytes, self.nbytes, self.rows)) - row)


def measure(
    source: pa.NativeFile,
    group: pq.RowGroupMetaData,
    leaves: dict[int, Leaf],
    dictionaries: Collection[int],
    read_dictionary: Callable[[int], pa.Array],
    worker_nbytes: int,
    file: object,
) -> Footprint:
    """`dictionaries` are leaves that will be read as such. Refuses a page that cannot fit."""
    chunks = [_chunk(number, leaf, group.column(number)) for number, leaf in leaves.items()]
    unseen = sum(chunk.held for chunk in chunks)
    for chunk in sorted(chunks, key=lambda chunk: -chunk.held):
        if unseen <= worker_nbytes // 4:
            break
        unseen -= chunk.held
        _see_pages(chunk, source, worker_nbytes, file)
    allowed, packed = step_nbytes(worker_nbytes), set()
    for chunk in chunks:
        chunk.longest *= chunk.number not in dictionaries
    repeats = sum(chunk.longest * chunk.metadata.num_values for chunk in chunks)
    for chunk in sorted(chunks, key=lambda chunk: -chunk.longest * chunk.metadata.num_values):
        if repeats <= allowed:
            break
        repeats -= chunk.longest * chunk.metadata.num_values
        if len(dictionary := read_dictionary(chunk.number)):
            chunk.longest = int(np.diff(buffers.offsets_of(dictionary)).max())
        # One long value would make every step tiny. Arrow's dictionary takes in the uncoded pages' values too.
        is_modest = dictionary.nbytes + sum(page.nbytes for page in chunk.pages if not page.is_coded) <= allowed
        del dictionary
        if chunk.longest > _LONG_VALUE_NBYTES and is_modest:
            chunk.longest = 0
            packed.add(chunk.number)
    return Footprint([chunk.held for chunk in chunks], *_growth(chunks, group.num_rows, allowed), packed)


def _chunk(number: int, leaf: Leaf, metadata: pq.ColumnChunkMetaData) -> _Chunk:
    nbytes, encodings = metadata.total_uncompressed_size, set(metadata.encodings if leaf.is_bytes else ())
    held = _READER_NBYTES + 2 * nbytes + metadata.total_compressed_size
    return _Chunk(
        number, leaf, metadata, held, nbytes * bool(encodings & _CODED_NAMES), "DELTA_BYTE_ARRAY" in encodings
    )


def _see_pages(chunk: _Chunk, source: pa.NativeFile, worker_nbytes: int, file: object) -> None:
    pages = read_pages(source, chunk.metadata)
    chunk.pages = [page for page in pages if not page.is_dictionary]
    dictionary = max((page.nbytes for page in pages if page.is_dictionary), default=0)
    largest = max((page.nbytes for page in pages), default=0)
    chunk.held = _READER_NBYTES + dictionary + largest + max((page.stored_nbytes for page in pages), default=0)
    chunk.longest = min(chunk.longest, dictionary)
    # Finding its longest value copies a dictionary twice more.
    if (needed := (chunk.held + 2 * chunk.longest) * 2 // 3) > worker_nbytes:
        raise too_large(f"The column {chunk.metadata.path_in_schema} of {file} has a page", largest, needed)


def _growth(chunks: Sequence[_Chunk], rows: int, allowed: int) -> tuple[Sequence[int], Sequence[int], int]:
    """The `rows`, `nbytes` and `most_rows` of a `Footprint`."""
    each, unplaced, curves = 1, 0, []
    for chunk in chunks:
        leaf, metadata = chunk.leaf, chunk.metadata
        if leaf.is_repeated:
            unplaced += metadata.num_values * (leaf.width + 4 + chunk.longest)
            unplaced += metadata.total_uncompressed_size * leaf.is_bytes
        elif leaf.is_bytes and chunk.pages:
            sizes = [p.values * (4 + chunk.longest) if p.is_coded else p.values * 4 + p.nbytes for p in chunk.pages]
            curves.append((np.cumsum([0, *(page.values for page in chunk.pages)]), np.cumsum([0, *sizes])))
        else:
            each += leaf.width + chunk.longest
    mean = unplaced / rows if unplaced > allowed else 0
    if any(c.is_prefixed and c.metadata.num_values * c.metadata.total_uncompressed_size > allowed for c in chunks):
        mean += _USUAL_PREFIXED_NBYTES
    most_rows = max(1, int(allowed / (SKEW * mean))) if mean else rows
    each += unplaced // rows
    if not curves:
        return (0, rows), (0, each * rows), most_rows
    marks = np.unique(np.concatenate([[0, rows], *(ends for ends, _ in curves)]).clip(0, rows))
    return marks.tolist(), sum((np.interp(marks, *curve) for curve in curves), marks * each).tolist(), most_rows
