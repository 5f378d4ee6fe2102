from hypothesis import given
from hypothesis import strategies as st

from partitioners.order.keys import describe_bytes
from partitioners.order.trie import RangePartitioner
from partitioners.report.trie_picture import draw_trie, trace_key, trie_as_dict, trie_branches

KEYS = st.lists(st.sampled_from([0, 1, 65, 66, 255]), max_size=4).map(bytes)


def test_the_picture():
    assert draw_trie(RangePartitioner([b"AB", b"ACD", b"ACF", b"C"])) == [
        "The trie, on the first two bytes of the key:",
        "|-- 00 to 40 '@'            partition 0",
        "|-- 41 'A'                  partitions 0-3",
        "|   |-- 00 to 41 'A'        partition 0",
        "|   |-- 42 'B'              partitions 0-1",
        "|   |-- 43 'C'              partitions 1-3",
        "|   `-- 44 'D' to ff        partition 3",
        "|-- 42 'B'                  partition 3",
        "|-- 43 'C'                  partitions 3-4",
        "|   |-- 00                  partitions 3-4",
        "|   `-- 01 to ff            partition 4",
        "`-- 44 'D' to ff            partition 4",
    ]


def test_a_trace_through_a_prefix():
    partitioner = RangePartitioner([b"id-AB", b"id-ACD", b"id-ACF", b"id-C"])
    assert trace_key(partitioner, b"id-ACE", describe_bytes)["steps"] == [
        "It starts with 'id-', as all boundaries do.",
        "Byte 41 'A' leads to partitions 0-3.",
        "Byte 43 'C' leads to partitions 1-3.",
        "It is after boundary 1, 'id-ACD'.",
        "It is before boundary 2, 'id-ACF'.",
    ]
    outside = trace_key(partitioner, b"z", describe_bytes)
    assert (outside["partition"], outside["steps"][0]) == (4, "It sorts after 'id-', with which all boundaries start.")


@given(st.lists(KEYS, max_size=8).map(sorted), KEYS)
def test_a_key_lies_in_the_range_of_the_leaf_that_is_drawn_for_it(boundaries, rest):
    partitioner = RangePartitioner(boundaries)
    key, (first, second) = partitioner.prefix + rest, rest[:2].ljust(2, b"\0")
    partition = sum(boundary < key for boundary in boundaries)
    assert trace_key(partitioner, key, describe_bytes)["partition"] == partition
    [(top, leaves)] = [each for each in trie_branches(partitioner) if each[0].first <= first <= each[0].last]
    [leaf] = [leaf for leaf in leaves if leaf.first <= second <= leaf.last] if leaves else [top]
    assert top.lowest <= leaf.lowest <= partition <= leaf.highest <= top.highest
    [run] = [
        run for run in trie_as_dict(partitioner)["leaves"] if run["from"] <= f"{first:02x}{second:02x}" <= run["to"]
    ]
    assert run["partitions"] == [leaf.lowest, leaf.highest]
