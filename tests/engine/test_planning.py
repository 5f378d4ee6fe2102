from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from partitioners.engine.planning import cut_pieces, group_splits, make_plan
from partitioners.engine.resources import Resources
from partitioners.formats.records.fixed import FixedFormat
from partitioners.storage.listing import InputFile
from partitioners.units import GIB, MIB
from tests.support import local

FORM = FixedFormat()


@given(st.integers(0, 15), st.integers(1, 9), st.integers(1, 5000), st.integers(192, 64_000))
def test_plans_keep_within_memory_and_keep_blocks_large(power, digit, slots, mebibytes):
    plan = make_plan(digit * 10**power, Resources(slots, mebibytes * MIB), FORM.block_nbytes)
    assert plan.batch_nbytes <= plan.run_nbytes <= min(GIB, mebibytes * MIB // 3)
    if plan.partitions > slots:
        assert plan.as_dict()["block_bytes"] >= 32 * 1024


def test_small_input_gets_one_task_and_usual_input_does_not_spill():
    resources = Resources(640, 512 * MIB)
    assert make_plan(10**6, resources, FORM.block_nbytes).as_dict()["fetches"] == 1
    assert not make_plan(10**11, resources, FORM.block_nbytes).as_dict()["spills"]


@given(st.lists(st.integers(0, 10**7), max_size=30), st.integers(10**6, 10**9))
def test_splits_hold_every_record_once_and_in_order(counts, split_nbytes):
    files = [InputFile(local(f"/{index}"), 100 * count, 0) for index, count in enumerate(counts)]
    pieces = cut_pieces(FORM, files)
    splits = group_splits(pieces, split_nbytes)
    assert [piece for split in splits for piece in split.pieces] == pieces
    assert all(pieces[split.first] is split.pieces[0] for split in splits)
    assert all(a.end == b.start for a, b in pairwise(pieces) if a.file == b.file)
    assert sum(piece.end - piece.start for piece in pieces) == sum(counts)


def test_small_files_are_combined():
    pieces = cut_pieces(FORM, [InputFile(local(f"/{index}"), 50_000, 0) for index in range(20_000)])
    assert len(group_splits(pieces, 125_000_000)) == 8


def test_counts_past_32_bits():
    last = cut_pieces(FORM, [InputFile(local("/huge"), 100 * (2**32 + 7), 0)])[-1]
    assert (last.end, last.offset) == (2**32 + 7, 100 * last.start)
