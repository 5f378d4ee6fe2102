"""What the first release wrote, in `stored/`, still opens."""

import shutil
from pathlib import Path

import partitioners as P
from partitioners.inspection.outputs import inspect_path
from tests.strategies.support import layout
from tests.support import local

STORED = Path(__file__).with_name("stored")


def test_records_validate_against_their_manifest_and_boundaries(process, tmp_path):
    result = P.teravalidate(STORED / "sorted-records", runner=process)
    assert (result.valid, result.rows, result.checksum, len(result.checks)) == (True, 12, "4e6ac3f32", 3)
    P.terasort(STORED / "records", tmp_path / "out", range_map=STORED / "sorted-records", runner=process)
    assert "manifest" in P.teravalidate(tmp_path / "out", runner=process).checks[-1]
    for part in (STORED / "sorted-records").glob("part-*"):
        assert (tmp_path / "out" / part.name).read_bytes() == part.read_bytes()


def test_a_range_map_cuts_a_sort(process, tmp_path):
    (tmp_path / "in.csv").write_text("amount\n3\n20\n19\n100\n")
    P.sort_files(
        tmp_path / "in.csv", tmp_path / "out", "amount:int:desc", range_map=STORED / "amount.map", runner=process
    )
    assert [part.read_text() for part in sorted((tmp_path / "out").glob("part-*"))] == [
        "amount\n100\n20\n",
        "amount\n19\n3\n",
    ]


def test_data_sets_come_back_with_their_partitions(spark):
    assert layout(P.read_data_set(spark, STORED / "parquet-set"), 3) == [[3, 0], [], [5, 2]]
    assert layout(P.read_data_set(spark, STORED / "csv-set").select("zip"), 3) == [
        ["00501", "75001"],
        ["10115"],
        ["00501"],
    ]
    assert inspect_path(local(STORED / "csv-set"))[0]["strategy"] == "modulus(amount)"


def test_each_is_known_for_a_jobs_output(process, tmp_path):
    for name in ("records", "sorted-records", "csv-set", "parquet-set"):
        shutil.copytree(STORED / name, tmp_path / name)
        assert P.teragen(1, tmp_path / name, overwrite=True, runner=process).rows == 1
