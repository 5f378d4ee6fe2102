import re
import zlib

import numpy as np
import pytest

from partitioners import RangePartitioner
from partitioners.files.summaries import Summary
from partitioners.formats.base import Piece
from partitioners.formats.records.fixed import FixedFormat
from partitioners.storage.listing import list_files
from partitioners.terasort.partition_file import encode_partition_file
from partitioners.terasort.validate import teravalidate
from tests.support import local, records_with, write_files

RECORDS = records_with([b"%010d" % (row // 2 * 2 if row < 6 else row) for row in range(50_000)])


def validate(process, folder, *parts, boundaries=None):
    write_files(folder / "in", RECORDS[::-1])
    write_files(folder / "out", *parts)
    if boundaries is not None:
        keys = [RECORDS[row, :10].tobytes() for row in boundaries]
        (folder / "out/_partition.lst").write_bytes(encode_partition_file(RangePartitioner(keys)))
    return teravalidate(folder / "out", folder / "report", source=folder / "in", runner=process)


def swapped(row):
    records = RECORDS.copy()
    records[[row, row + 1]] = records[[row + 1, row]]
    return records


def test_counts_rows_duplicates_and_checksum(process, tmp_path):
    verdict = validate(process, tmp_path, RECORDS[:3], b"", RECORDS[3:], boundaries=[2, 2])
    assert (verdict.faults, len(verdict.checks)) == ([], 3)
    assert (verdict.rows, verdict.duplicate_keys) == (50_000, 3)
    assert (tmp_path / "report/part-r-00000").read_bytes() == b"checksum\t%x\n" % sum(map(zlib.crc32, RECORDS))


# The second is where one piece of the file ends and the next begins.
@pytest.mark.parametrize("row", [10, 20_970, 49_998])
def test_a_swap_in_a_file(process, tmp_path, row):
    (fault,) = validate(process, tmp_path, swapped(row)).faults
    assert f"part-00000: record {row + 1} " in fault


def test_a_swap_across_an_empty_file(process, tmp_path):
    records = swapped(99)
    verdict = validate(process, tmp_path, records[:100], b"", records[100:])
    assert re.search("part-00002: record 0 .* the last of .*part-00000", verdict.faults[0])
    assert (tmp_path / "report/part-r-00000").read_bytes().count(b"\nerror\t") == 1


def changed_value():
    records = RECORDS.copy()
    records[7, 99] ^= 1
    return records


@pytest.mark.parametrize("records", [RECORDS[1:], np.insert(RECORDS, 9, RECORDS[9], axis=0), changed_value()])
def test_a_record_lost_doubled_or_changed(process, tmp_path, records):
    (fault,) = validate(process, tmp_path, records).faults
    assert "lost, doubled or changed" in fault


@pytest.mark.parametrize(
    ("cut", "fault"), [(99, "part-00001: record 0 "), (100, None), (101, None), (102, "00000: record 101 ")]
)
def test_only_a_key_equal_to_a_boundary_may_be_on_either_side(process, tmp_path, cut, fault):
    faults = validate(process, tmp_path, RECORDS[:cut], RECORDS[cut:], boundaries=[100]).faults
    assert [fault in each for each in faults] == [True] * (fault is not None)


def test_a_missing_part(process, tmp_path):
    (fault,) = validate(process, tmp_path, RECORDS, boundaries=[49_999]).faults
    assert "1 of 2 parts are missing" in fault


def test_parts_are_in_numeric_order(process, tmp_path):
    (tmp_path / "part-r-99999").write_bytes(RECORDS[:10])
    (tmp_path / "part-r-100000").write_bytes(RECORDS[10:20])
    verdict = teravalidate(tmp_path, runner=process)
    assert (verdict.faults, verdict.checks) == ([], ["order within and across files"])


def test_rows_past_32_bits(tmp_path):
    row = 2**32 + 5
    with open(tmp_path / "sparse", "wb") as file:
        file.seek(100 * row)
        file.write(RECORDS[9])
    (listed,) = list_files(local(tmp_path))
    (batch,) = FixedFormat().read(Piece(listed, row, row + 1, 100, 100 * row), 1000)
    assert np.array_equal(batch.rows, RECORDS[9:10])
    summary = Summary(rows=row, last_key=b"b")
    summary.extend(Summary(rows=1, first_key=b"a", last_key=b"a"))
    assert (summary.rows, summary.first_unordered[0]) == (row + 1, row)
