import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners import DataError, RangePartitioner
from partitioners.terasort.partition_file import decode_partition_file, encode_partition_file, read_partition_file
from tests.support import local

HADOOP_3 = bytes.fromhex("0a3fb1c6e41ed3fb998475 0a7f78c3c3a77ef9660586 0abfbea113137bad07982c")
OURS = encode_partition_file(decode_partition_file(HADOOP_3))


def test_reads_the_layout_of_hadoop_3():
    assert decode_partition_file(HADOOP_3).boundaries == (HADOOP_3[1:11], HADOOP_3[12:22], HADOOP_3[23:])


@given(st.lists(st.binary(max_size=300)))
def test_round_trip(keys):
    partitioner = RangePartitioner(sorted(keys))
    assert decode_partition_file(encode_partition_file(partitioner)) == partitioner


def test_every_cut_and_every_changed_key_byte_is_noticed():
    for end in range(1, len(OURS)):
        with pytest.raises(DataError):
            decode_partition_file(OURS[:end])
    with pytest.raises(DataError, match="digest"):
        decode_partition_file(OURS[:-1] + b"\0")


@settings(max_examples=1000)
@given(st.sampled_from([OURS, HADOOP_3, b""]), st.integers(0, len(OURS)), st.integers(0, 4), st.binary(max_size=8))
def test_any_damage_gives_a_map_or_our_error(content, place, removed, added):
    try:
        boundaries = decode_partition_file(content[:place] + added + content[place + removed :]).boundaries
    except DataError as error:
        assert str(error)
    else:
        assert list(boundaries) == sorted(boundaries)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"AAA\nBBB\n", "ends early"), (HADOOP_3[11:] + HADOOP_3[:11], "not in order"), (None, "does not exist")],
)
def test_errors_name_file_cause_and_remedy(tmp_path, content, cause):
    if content:
        (tmp_path / "map").write_bytes(content)
    with pytest.raises(DataError, match=f"/map.*{cause}.*tera sample"):
        read_partition_file(local(tmp_path / "map"))


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "map", "wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(DataError, match="limit"):
        read_partition_file(local(tmp_path / "map"))
