import os

import pytest

from partitioners.engine.blocks import Block
from partitioners.engine.scratch import make_scratch


@pytest.mark.parametrize("memory_nbytes", [0, 5000, 10**6])
def test_blocks_come_back_and_memory_is_bounded_under_skew(tmp_path, memory_nbytes):
    with make_scratch(str(tmp_path), 3, 20_000, memory_nbytes) as scratch:
        for sequence in range(20):
            scratch.append(0, Block(7, sequence, 10, 1000, memoryview(bytes([sequence]) * 1000)))
        assert sum(map(os.path.getsize, scratch.memory_files)) <= memory_nbytes
        with scratch.taken(0) as blocks, scratch.taken(1) as none:
            found = {block.sequence: os.pread(block.file.fileno(), block.nbytes, block.offset) for block in blocks}
        assert (found, none) == ({sequence: bytes([sequence]) * 1000 for sequence in range(20)}, [])
        assert (sum(map(os.path.getsize, scratch.memory_files)), os.listdir(scratch.folder)) == (0, [])
    assert os.listdir(tmp_path) == []
