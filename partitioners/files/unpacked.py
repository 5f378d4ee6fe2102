"""Unpacks compressed records into memory, so that a sample does not unpack them a second time.

A copy is also cut among the cores, where a compressed file is one task's.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import cycle

from partitioners.engine.runner import Runner
from partitioners.engine.scratch import memory_files, spare_memory_nbytes
from partitioners.files.layout import Layout
from partitioners.files.source import Source
from partitioners.formats.compression import codec_of, open_content, whole_piece
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile
from partitioners.storage.local import LocalStorage
from partitioners.storage.whole_reads import fill
from partitioners.units import MIB


@dataclass(frozen=True)
class _Copy(InputFile):
    original: str = ""

    def __str__(self) -> str:
        return self.original


@contextmanager
def unpacked(source: Source, layout: Layout, runner: Runner) -> Iterator[Source]:
    """Files stay packed on a cluster, under a stated memory budget, and where they do not fit."""
    is_sampled = source.kind == "records" and not (layout.strategy or layout.range_map or source.folders)
    is_wanted = is_sampled and runner.is_local and runner.worker_nbytes is None and not runner.encrypts
    pieces = [piece for file in source.files if is_wanted and codec_of(file) for piece in whole_piece(file)]
    nbytes = sum(piece.nbytes for piece in pieces)
    with ExitStack() as stack:
        # The other half is for the blocks.
        if pieces and nbytes <= (room := spare_memory_nbytes() // 2):
            runner.expect(nbytes)
            paths = memory_files(stack, len(pieces))
            work = [(each.file, path, room * each.nbytes // nbytes) for each, path in zip(pieces, paths, strict=False)]
            copies = dict(zip((piece.file for piece in pieces), runner.map("unpack", _unpack, work), strict=False))
            source = replace(source, files=[copies.get(file, file) for file in source.files])
        yield source


def _unpack(work: tuple[InputFile, str, int]) -> InputFile:
    """The copy, or the file itself if it outgrows its room. One buffer is written while the other fills."""
    file, path, room = work
    with open_content(file) as (content, _), open(path, "wb") as copy, ThreadPoolExecutor(1) as writer:
        written = writer.submit(int)
        for buffer in cycle([memoryview(bytearray(MIB)) for _ in range(2)]):
            count = fill(content, buffer)
            room -= written.result()
            if not count:
                break
            if room < count:
                copy.truncate(0)
                return file
            written = writer.submit(copy.write, buffer[:count])
    entry = (location := Location(LocalStorage(), path)).stat()
    return _Copy(location, entry.size, entry.modified_ns, original=str(file)) if entry else file
