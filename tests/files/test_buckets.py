import datetime as dt
import subprocess
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import partitioners as P
from tests.files.own_files import Jobs, parts

ROWS = 400
TABLE = pa.table(
    {
        "id": range(ROWS),
        "small": pa.array([n * 7 % 50 - 9 for n in range(ROWS)], pa.int32()),
        "the name": [None if n % 31 == 0 else f"é{n * 11 % 60}" for n in range(ROWS)],
        "day": [dt.date(2026, 1, 1) + dt.timedelta(n * 3 % 40) for n in range(ROWS)],
        "price": [Decimal(n * 13 % 70) / 100 for n in range(ROWS)],
        "ratio": [[0.0, -0.0, float("nan"), 1.5, None, -2.0][n % 6] for n in range(ROWS)],
    }
)


@pytest.fixture
def source(tmp_path):
    pq.write_table(TABLE, tmp_path / "in.parquet")
    return tmp_path / "in.parquet"


@pytest.fixture
def catalog(spark):
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    spark.conf.set("spark.sql.legacy.bucketedTableScan.outputOrdering", "true")
    yield spark
    spark.conf.unset("spark.sql.autoBroadcastJoinThreshold")
    spark.conf.unset("spark.sql.legacy.bucketedTableScan.outputOrdering")
    for name in ("ours", "theirs"):
        spark.sql(f"DROP TABLE IF EXISTS {name}")


@pytest.mark.parametrize("keys", [["small"], ["the name", "day"], ["price"], ["ratio"]])
def test_spark_joins_the_buckets_to_its_own_with_no_exchange(catalog, process, source, tmp_path, keys):
    Jobs(process).repartition(source, tmp_path / "it's 100%", P.Hash(5, *keys), bucketed=True)
    P.register_buckets(catalog, tmp_path / "it's 100%", "ours")
    rows = catalog.read.parquet(str(source))
    rows.write.bucketBy(5, *keys).sortBy(*keys).option("path", str(tmp_path / "theirs")).saveAsTable("theirs")
    joined = catalog.table("ours").join(catalog.table("theirs"), keys).select("ours.id", "theirs.id")
    expected = rows.alias("a").join(rows.alias("b"), keys).select("a.id", "b.id")
    assert sorted(joined.collect()) == sorted(expected.collect())
    plan = joined._jdf.queryExecution().executedPlan().toString()
    # Spark normalises floating keys first, and then trusts nobody's buckets.
    assert keys == ["ratio"] or ("Exchange" not in plan and "Sort [" not in plan)


def test_a_table_is_replaced_only_in_its_own_folder(catalog, tmp_path):
    orc.write_table(TABLE, source := tmp_path / "in.orc")
    P.repartition_files(source, tmp_path / "a b", P.Hash(3, "id"), table="ours")
    with pytest.raises(P.UsageError, match=r"exists already\. Use --overwrite"):
        P.repartition_files(source, tmp_path / "a b", P.Hash(3, "id"), table="ours")
    with pytest.raises(P.UsageError, match="drop it first"):
        P.repartition_files(source, tmp_path / "other", P.Hash(3, "id"), table="ours", overwrite=True)
    assert not (tmp_path / "other").exists()
    P.repartition_files(source, tmp_path / "a b", P.Hash(7, "small"), table="ours", overwrite=True)
    assert catalog.table("ours").where("small = 5").count() == 8
    assert P.read_data_set(catalog, tmp_path / "a b").rdd.getNumPartitions() == 7


def test_the_command_needs_no_jvm(source, tmp_path):
    words = ["tera", "repartition", source, tmp_path / "out", "--by", "hash(small)", "--partitions", "2", "--bucketed"]
    assert b'"runner": "process"' in subprocess.run([*words, "--json"], capture_output=True, check=True).stdout
    assert [part.name for part in parts(tmp_path / "out")] == [f"part-r-0000{n}_0000{n}.parquet" for n in (0, 1)]
    for part in parts(tmp_path / "out"):
        rows = [(row["small"], row["id"]) for row in pq.read_table(part).to_pylist()]
        assert rows == sorted(rows)


@pytest.mark.parametrize("by", ["modulus(id)", "hash(the name:nocase)", "hash(a.b)", "hash(small:int)"])
def test_what_the_catalog_cannot_say_is_refused(process, source, tmp_path, by):
    with pytest.raises(P.UsageError, match="hashed on whole columns"):
        Jobs(process).repartition(source, tmp_path / "out", by, bucketed=True)


def test_a_folder_with_no_buckets_is_not_registered(spark, process, source, tmp_path):
    Jobs(process).repartition(source, tmp_path / "out", "hash(id)")
    with pytest.raises(P.DataError, match="has no buckets"):
        P.register_buckets(spark, tmp_path / "out", "ours")
