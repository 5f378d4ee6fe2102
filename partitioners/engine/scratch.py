"""Holds the blocks of a sort on one machine, between its map and reduce tasks."""

import errno
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from partitioners.engine.blocks import HEADER, Block
from partitioners.engine.resources import machine_nbytes

_MOST_MEMORY_FILES = 200  # the driver holds each open, and may open only 1,024 files


@dataclass(frozen=True)
class Scratch:
    """Each partition has a file on disk and perhaps one in memory, which fills first.

    The page cache is no substitute for the second: the kernel writes it out to disk and makes writers wait for that.
    """

    folder: str
    memory_files: Sequence[str]
    memory_file_nbytes: int

    def append(self, partition: int, block: Block) -> None:
        path = f"{self.folder}/{partition}"
        if partition < len(self.memory_files):
            has_room = os.stat(self.memory_files[partition]).st_size + block.nbytes <= self.memory_file_nbytes
            path = self.memory_files[partition] if has_room else path
        with open(path, "ab", buffering=0) as file:
            # One call, so that the blocks of two workers cannot mingle.
            if os.writev(file.fileno(), [block.header(), block.content or b""]) < HEADER.size + block.nbytes:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    @contextmanager
    def taken(self, partition: int) -> Iterator[list[Block]]:
        """The partition's blocks. Their space is free afterwards, for the output to use."""
        blocks = []
        with ExitStack() as stack:
            for path in filter(os.path.exists, [*self.memory_files[partition:][:1], f"{self.folder}/{partition}"]):
                file = stack.enter_context(open(path, "r+b", buffering=0))
                stack.callback(*((os.unlink, path) if path.startswith(self.folder) else (file.truncate, 0)))
                offset = 0
                while header := os.pread(file.fileno(), HEADER.size, offset):
                    blocks.append(Block.from_header(header)._replace(file=file, offset=offset + HEADER.size))
                    offset += HEADER.size + blocks[-1].nbytes
            yield blocks


def spare_memory_nbytes() -> int:
    """A quarter of the machine's memory, or half of what is available if that is less. Only Linux has memory files."""
    with suppress(OSError):
        if available := re.search(r"MemAvailable: *(\d+) kB", Path("/proc/meminfo").read_text()):
            return min(machine_nbytes() // 4, int(available[1]) * 1024 // 2)
    return 0


def memory_files(stack: ExitStack, most: int) -> list[str]:
    """The paths of up to so many empty files. They have no names, so they go with the driver however that ends."""
    paths = []
    for _ in range(min(most, _MOST_MEMORY_FILES) if hasattr(os, "memfd_create") else 0):
        descriptor = os.memfd_create("scratch")
        stack.callback(os.close, descriptor)
        paths.append(f"/proc/{os.getpid()}/fd/{descriptor}")
    return paths


@contextmanager
def make_scratch(parent: str, partitions: int, nbytes: int, memory_nbytes: int) -> Iterator[Scratch]:
    """Room for about `nbytes` of blocks, at most `memory_nbytes` of them in memory."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory("", "blocks-", parent, ignore_cleanup_errors=True))
        # The first partitions are sorted first, so holding those whole frees memory soonest.
        whole = -(-memory_nbytes * partitions // max(1, nbytes + nbytes // 10))
        paths = memory_files(stack, min(partitions, whole))
        yield Scratch(folder, paths, memory_nbytes // max(1, len(paths)))
