import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners.engine.blocks import Block
from partitioners.engine.runs import RunSorter
from partitioners.formats.records.fixed import FixedFormat
from tests.support import random_keys, records_with, stably_sorted


def blocks_of(records, rows):
    parts = [records[start : start + rows] for start in range(0, len(records), rows)]
    return [Block(0, index, len(part), part.size, part.reshape(-1).data) for index, part in enumerate(parts)]


@given(
    st.integers(0, 1500),
    st.sampled_from([1, 2, 40, 10**6]),
    st.integers(1, 60),
    st.integers(1000, 90_000),
    st.booleans(),
    st.booleans(),
)
def test_spilling_is_a_stable_sort(rows, distinct, block_rows, run_nbytes, presorted, encrypts):
    choices = np.random.default_rng(rows).integers(0, distinct, rows)
    records = records_with([b"%010d" % choice for choice in (np.sort(choices)[::-1] if presorted else choices)])
    parts = RunSorter(FixedFormat(), run_nbytes, None, encrypts).sort(blocks_of(records, block_rows))
    assert b"".join(map(bytes, parts)) == bytes(stably_sorted(records))


@pytest.mark.parametrize("key_nbytes", [0, 10])
def test_memory_follows_the_budget_and_no_file_stays(tmp_path, key_nbytes):
    keys = random_keys(400_000)
    keys[:, key_nbytes:] = 0
    blocks = blocks_of(records_with(keys), 1000)
    tracemalloc.start()
    rows = sum(map(len, RunSorter(FixedFormat(), 4_000_000, str(tmp_path)).sort(blocks)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rows, list(tmp_path.iterdir())) == (400_000, [])
    assert peak < 2 * 4_000_000


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="only Linux shows a file that has no name")
@pytest.mark.parametrize("encrypts", [False, True])
def test_spilled_rows_can_be_kept_from_the_disk(tmp_path, encrypts):
    records = records_with([b"top secret"] * 30_000)
    parts = RunSorter(FixedFormat(), 2_000_000, str(tmp_path), encrypts).sort(blocks_of(records, 1000))
    first = bytes(next(parts))
    (spilled,) = (path.read_bytes() for path in Path("/proc/self/fd").iterdir() if tmp_path in path.resolve().parents)
    assert (len(spilled), b"top secret" in spilled) == (records.size, not encrypts)
    assert first + b"".join(map(bytes, parts)) == bytes(records)
