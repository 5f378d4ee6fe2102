"""Sampling and boundaries together, on the inputs that defeat simple samplers."""

import numpy as np
import pytest

from benchmarks.skews import SKEWS, lines
from partitioners.engine.blocks import Tally, load
from partitioners.engine.boundaries import choose_boundaries
from partitioners.engine.mapper import Mapper
from partitioners.engine.planning import cut_pieces, group_splits, make_plan
from partitioners.engine.sampler import sample_input
from partitioners.formats.records.fixed import FixedFormat
from partitioners.storage.listing import list_files
from tests.files.own_files import Jobs
from tests.support import local, random_keys, records_with, stably_sorted, write_files

FORM = FixedFormat()
ROWS = 500_000


def partitioned(process, folder, partitions, seed=0):
    pieces = cut_pieces(FORM, list_files(local(folder)))
    choice = choose_boundaries(sample_input(process, FORM, pieces, partitions, seed), partitions, spread=True)
    plan = make_plan(sum(piece.nbytes for piece in pieces), process.resources, FORM.block_nbytes, partitions)
    blocks = [[] for _ in range(partitions)]
    for split in group_splits(pieces, plan.split_nbytes):
        for partition, block in Mapper(FORM, choice.boundaries, plan).blocks(split, Tally()):
            blocks[partition].append(block)
    return choice, [load(FORM, some) for some in blocks]


def largest_over_mean(parts):
    return max(map(len, parts)) * len(parts) / sum(map(len, parts))


ARRANGEMENTS = {
    "random": lambda records: [records],
    "sorted": lambda records: np.array_split(stably_sorted(records), 3),
    "reversed": lambda records: [stably_sorted(records)[::-1]],
    "sorted files": lambda records: [stably_sorted(part) for part in np.array_split(records, 8)],
    "one large file": lambda records: np.split(stably_sorted(records), [*range(10, 500, 10), ROWS - 10]),
    "many small files": lambda records: np.array_split(stably_sorted(records), 6000),
}


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_distinct_keys_are_even_however_they_lie(process, tmp_path, name):
    write_files(tmp_path, *ARRANGEMENTS[name](records_with(random_keys(ROWS))))
    choice, parts = partitioned(process, tmp_path, 16)
    assert choice.sampled_keys >= 100_000
    assert largest_over_mean(parts) <= 1.1


@pytest.mark.parametrize("partitions", [8, 200])
@pytest.mark.parametrize("name", SKEWS)
def test_heavy_keys_spread_in_input_order(process, tmp_path, name, partitions):
    records = records_with(SKEWS[name](200_000))
    _, parts = partitioned(process, write_files(tmp_path, *np.array_split(records, 3)), partitions)
    assert largest_over_mean(parts) <= 1.25
    assert np.array_equal(np.concatenate([stably_sorted(part) for part in parts]), stably_sorted(records))


def test_the_seed_alone_decides_the_boundaries(process, tmp_path):
    write_files(tmp_path, records_with(random_keys(ROWS)))
    first, again, other = (partitioned(process, tmp_path, 8, seed)[0].boundaries.partitioner for seed in (1, 1, 2))
    assert first == again != other


def test_names_the_heaviest_key(process, tmp_path):
    write_files(tmp_path, records_with(SKEWS["half, scattered"](ROWS)))
    key, share = partitioned(process, tmp_path, 8)[0].heaviest_keys[0]
    assert (key, share) == (b"\x80" * 10, pytest.approx(0.5, abs=0.02))


@pytest.mark.parametrize("large_nbytes", [500, 20_000])
def test_rows_of_very_different_sizes(process, tmp_path, large_nbytes):
    written = lines(40_000_000, large_nbytes)
    (tmp_path / "lines.txt").write_bytes(b"".join(written))
    result = Jobs(process).sort(tmp_path / "lines.txt", tmp_path / "out", partitions=8)
    assert b"".join(path.read_bytes() for path in sorted(tmp_path.glob("out/part-*"))) == b"".join(sorted(written))
    for measure in ("rows", "bytes"):
        assert max(result[f"partition_{measure}"]) <= 2 * result[measure] / 8
