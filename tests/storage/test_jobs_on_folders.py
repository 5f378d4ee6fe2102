"""Whole jobs, on the folders that other tools write."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import partitioners as P
from tests.files.own_files import Jobs, parts
from tests.storage.trees import contents


@pytest.mark.parametrize(("key", "route"), [("k", "blocks"), ("nested", "spark")])
@pytest.mark.parametrize("sources", [["t"], ["t/zip=0*"], ["t/*/*/*/*/*.parquet"], ["t/zip=007", "t/zip=07"]])
def test_partition_values_arrive_unchanged(session, tmp_path, key, route, sources):
    folders = ["zip=007/town=Z%C3%BCrich/price=1.50/n=1", "zip=07/town=a%2Fb/price=10.25/n=__HIVE_DEFAULT_PARTITION__"]
    for number, folder in enumerate(folders):
        (tmp_path / "t" / folder).mkdir(parents=True)
        pq.write_table(pa.table({"k": [number], "nested": [[number]]}), tmp_path / "t" / folder / "a.parquet")
    result = Jobs(session).sort([tmp_path / source for source in sources], tmp_path / "out", key, partitions=1)
    rows = pq.read_table(parts(tmp_path / "out")[0]).to_pylist()
    assert result["route"] == route
    assert [(row["zip"], row["town"], str(row["price"]), row["n"]) for row in rows] == [
        ("007", "Zürich", "1.50", 1),
        ("07", "a/b", "10.25", None),
    ]


def test_replaces_what_spark_wrote_but_no_part_of_it(spark, session, tmp_path):
    rows, jobs = spark.range(6).selectExpr("id", "id % 2 AS odd"), Jobs(session)
    rows.write.parquet(str(tmp_path / "in"))
    rows.write.csv(str(tmp_path / "csv"), compression="gzip")
    rows.write.partitionBy("odd").orc(str(tmp_path / "orc"))
    with pytest.raises(P.StorageError, match="partition of a table"):
        jobs.sort(tmp_path / "in", tmp_path / "orc/odd=1", "id")
    for name in ("csv", "orc"):
        jobs.sort(tmp_path / "in", tmp_path / name, "id")
        assert sorted(spark.read.parquet(str(tmp_path / name)).collect()) == rows.collect()


def test_a_frame_never_replaces_what_it_reads(spark, tmp_path):
    spark.range(6).write.parquet(str(tmp_path / "d/raw"))
    before = contents(tmp_path)
    for output in ("d", "d/raw"):
        with pytest.raises(P.UsageError, match="contains the input"):
            P.write_data_set(
                P.Hash(2, "id")(spark.read.parquet(str(tmp_path / "d/raw"))), tmp_path / output, overwrite=True
            )
    assert contents(tmp_path) == before
