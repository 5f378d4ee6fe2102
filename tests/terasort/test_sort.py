import os
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.skews import SKEWS
from partitioners import DataError, PartitionersError, RangePartitioner, UsageError
from partitioners.engine.process_runner import ProcessRunner
from partitioners.files.committer import Committer
from partitioners.files.job import Job
from partitioners.files.layout import Layout
from partitioners.files.pipeline import run
from partitioners.formats.records.fixed import FixedFormat
from partitioners.spark.runner import SHUFFLE_SETTING, SparkRunner
from partitioners.terasort.generate import teragen
from partitioners.terasort.partition_file import encode_partition_file, read_partition_file
from partitioners.terasort.sample import sample_records
from partitioners.terasort.sort import terasort
from partitioners.terasort.source import record_source
from partitioners.terasort.validate import teravalidate
from partitioners.units import MIB
from tests.support import local, random_keys, read_parts, records_with, stably_sorted, write_files


@pytest.fixture(params=["process", "files", "shuffle"])
def either(request):
    """A runner for each way that blocks travel, with the least memory that a worker can have."""
    if request.param == "process":
        with ProcessRunner(worker_nbytes=192 * MIB) as runner:
            yield runner
        return
    runner = SparkRunner(request.getfixturevalue("spark"), worker_nbytes=192 * MIB)
    runner.conf[SHUFFLE_SETTING] = str(request.param == "shuffle")
    yield runner


def sort(session, folder, records, **options):
    write_files(folder / "in put", *np.array_split(records, 3))
    result = terasort(folder / "in put", folder / "out", overwrite=True, runner=session, **options).as_dict()
    parts = read_parts(folder / "out")
    assert np.array_equal(np.concatenate(parts), stably_sorted(records))
    assert [len(part) for part in parts] == result["partition_rows"]
    assert sorted(os.listdir(folder)) in (["in put", "out"], ["in put", "map", "out"])
    return result


@pytest.mark.parametrize("partitions", [None, 1, 7])
def test_the_output_is_the_same_for_any_partition_count(either, tmp_path, partitions):
    keys = random_keys(90_000)
    keys[:, 2:] = 0
    sort(either, tmp_path, records_with(keys), partitions=partitions)


def test_one_key_spreads_over_all_partitions(either, tmp_path):
    result = sort(either, tmp_path, records_with(SKEWS["one key"](10_000)), partitions=8)
    assert result["largest_over_mean"] < 1.01
    assert teravalidate(tmp_path / "out", source=tmp_path / "in put", runner=either).as_dict()["valid"]


@pytest.mark.parametrize("rows", [0, 3])
def test_fewer_records_than_partitions(either, tmp_path, rows):
    assert len(sort(either, tmp_path, records_with(random_keys(rows)), partitions=8)["partition_rows"]) == 8
    verdict = teravalidate(tmp_path / "out", source=tmp_path / "in put", runner=either)
    assert (verdict.faults, verdict.rows, verdict.checksum == "0") == ([], rows, rows == 0)


def test_a_partition_larger_than_memory_spills(either, tmp_path):
    result = sort(either, tmp_path, records_with(SKEWS["Zipf"](600_000)), partitions=1)
    assert result["spilled_partitions"] == 1


def test_a_range_map_is_strict(session, tmp_path):
    (tmp_path / "map").write_bytes(encode_partition_file(RangePartitioner([b"b" + bytes(9)] * 2)))
    records = records_with([b"a", b"b", b"c", b"b"] * 500)
    assert sort(session, tmp_path, records, range_map=tmp_path / "map")["partition_rows"] == [1500, 0, 500]
    with pytest.raises(UsageError, match="has 3 partitions"):
        sort(session, tmp_path, records, range_map=tmp_path / "map", partitions=4)


@pytest.mark.parametrize("classic", [False, True])
def test_sample_writes_a_map_that_sorts_evenly(session, tmp_path, classic):
    records = records_with(random_keys(250_000))
    write_files(tmp_path / "in put", *np.array_split(records, 3))
    sampled = sample_records(tmp_path / "in put", tmp_path / "map", partitions=5, classic=classic, runner=session)
    assert sampled.rows >= 100_000
    assert sort(session, tmp_path, records, range_map=tmp_path / "map")["largest_over_mean"] < 1.1
    assert read_partition_file(local(tmp_path / "out")) == read_partition_file(local(tmp_path / "map"))


def test_half_a_record_is_refused_before_any_task(session, tmp_path):
    write_files(tmp_path / "in", bytes(100), bytes(150))
    jobs = session.context.statusTracker().getJobIdsForGroup
    before = jobs()
    with pytest.raises(DataError, match="part-00001 has 50 spare bytes"):
        terasort(tmp_path / "in", tmp_path / "out", partitions=None, runner=session)
    assert (os.listdir(tmp_path), jobs()) == (["in"], before)


def test_the_manifest_follows_the_files_that_were_read(session, tmp_path):
    teragen(3000, tmp_path / "data", format="ascii", first_row=5, partitions=3, runner=session)
    assert sorted(os.listdir(tmp_path / "data"))[:3] == ["_SUCCESS", "_manifest.json", "part-m-00000"]
    terasort(tmp_path / "data/part-m-0000[02]", tmp_path / "once", partitions=2, runner=session)
    terasort(tmp_path / "once", tmp_path / "twice", partitions=1, runner=session)
    terasort(tmp_path / "once/part-r-00000", tmp_path / "some", partitions=1, runner=session)
    whole, some = (teravalidate(tmp_path / name, runner=session) for name in ("twice", "some"))
    assert (whole.faults, whole.rows, "manifest" in whole.checks[-1]) == ([], 2000, True)
    assert (some.faults, "manifest" in some.checks[-1]) == ([], False)


def sort_as(session, folder, form, **options):
    job = Job("sort", {"runner": session})
    source = replace(record_source(job, folder / "in"), format_for=lambda _: form)
    return run(source, Layout(**options), Committer(job.target(folder / "out")), job).as_dict()


def test_unique_keeps_each_keys_first_row_also_when_spilling(either, tmp_path):
    records = records_with(SKEWS["Zipf"](500_000))
    write_files(tmp_path / "in", records)
    result = sort_as(either, tmp_path, FixedFormat(), partitions=2, unique=True)
    _, firsts = np.unique(records[:, :10].copy().view("V10"), return_index=True)
    assert np.array_equal(np.concatenate(read_parts(tmp_path / "out")), records[firsts])
    assert result["dropped_duplicates"] == len(records) - len(firsts)
    assert result["spilled_partitions"]


def test_a_lost_row_stops_the_job_before_it_publishes(either, tmp_path):
    class Lossy(FixedFormat):
        def decode(self, data, block_sizes):
            return data.reshape(-1, 100)[1:]

    write_files(tmp_path / "in", records_with(random_keys(1000)))
    with pytest.raises(PartitionersError, match=r"read 100,000 bytes.*wrote 99,800"):
        sort_as(either, tmp_path, Lossy(), partitions=2)
    assert os.listdir(tmp_path) == ["in"]


@pytest.mark.parametrize(("size", "cause"), [(None, "vanished"), (100, "changed"), (200_000, "changed")])
def test_an_input_that_changes_in_mid_run(either, tmp_path, size, cause):
    path = write_files(tmp_path / "in", records_with(random_keys(1000))) / "part-00000"

    class Disturbed(FixedFormat):
        def read(self, piece, nbytes):
            os.unlink(path) if size is None else os.truncate(path, size)
            return FixedFormat().read(piece, nbytes)

    with pytest.raises(DataError, match=f"part-00000 {cause} while the job ran"):
        sort_as(either, tmp_path, Disturbed(), partitions=1)
    assert os.listdir(tmp_path) == ["in"]
