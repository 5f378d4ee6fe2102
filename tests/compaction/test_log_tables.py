"""Compaction of Delta and Iceberg tables, with their own jars."""

import json
import sys
import threading

import pyarrow.parquet as pq
import pytest

import partitioners as P
from partitioners.compaction.log_table import LogTable
from tests.compaction.tables import before_first, everything_in
from tests.support import run

pytestmark = pytest.mark.tables
both = pytest.mark.parametrize("kind", ["delta", "iceberg"])

MERGE_ON_READ = {"delta": {"delta.enableDeletionVectors": "true"}, "iceberg": {"write.delete.mode": "merge-on-read"}}
TYPES = {
    "k long": "xxhash64(id) % 1000",
    "x double": "CASE WHEN id = 7 THEN double('NaN') WHEN id % 9 > 0 THEN id / 7 END",
    "f float": "float(id / 10)",
    "`s t` string": "concat(repeat('é', 40), id)",
    "d decimal(30,9)": "id * 1.000000001",
    "p decimal(5,2)": "id / 8",
    "t timestamp": "timestamp_micros(id * 1000001)",
    "n timestamp_ntz": "timestamp_ntz'2024-03-10 02:30:00.000999'",
    "old date": "date_add(date'1500-01-01', int(id))",
    "b binary": "binary(string(id))",
    "one struct<a:int, b:struct<c:string>>": "if(id % 3 = 0, NULL, struct(int(id) a, struct('c' c) b))",
    "many array<struct<a:int>>": "array(named_struct('a', int(id)), NULL)",
    "pairs map<string,array<long>>": "map('a', array(id))",
}
FILTERS = ["x > 100", "x IS NULL", "f = float(19.9)", "`s t` = concat(repeat('é', 40), 99)", "d = 199.000000199"]
FILTERS += ["t = timestamp_micros(199000199)", "old = date'1500-01-02'", "one.a = 199", "one.b.c IS NULL", "p = 0"]
FILTERS += ["n = timestamp_ntz'2024-03-10 02:30:00.000999'"]


@both
def test_a_table_keeps_its_rows_and_history_and_gets_ordered_files_of_the_size(new_table, kind, tmp_path):
    table = new_table(kind).append(0, 40_000, files=5)
    before, history, untouched = table.rows(), table.history(), everything_in(table.folder)
    assert table.compact("k", plan=True, where="day IS NULL").rewritten_files == 5
    assert everything_in(table.folder) == untouched
    result = table.compact("k:desc", file_size=40_000)
    files = table.files()
    assert (result.route, result.rewritten_files, result.files_after) == ("blocks", 10, len(files))
    assert table.rows() == before == sorted(map(repr, table.without_jvm().to_pylist()))
    assert table.rows(rest=f"VERSION AS OF {history[0][0]}") == before
    assert table.history()[1:] == history and table.history()[0][1] in ("OPTIMIZE", "replace")
    assert all(32_000 <= file.stat().st_size <= 48_000 for file in files)
    for folder in {file.parent for file in files}:
        keys = [k for file in files if file.parent == folder for k in pq.ParquetFile(file).read()["k"].to_pylist()]
        assert len(keys) == 20_000 and keys == sorted(keys, reverse=True)
    if kind == "delta":
        assert len(table.sql("SELECT * FROM {t} WHERE k = 5").inputFiles()) <= 2
    else:
        from pyiceberg.table import StaticTable

        assert len(list(StaticTable.from_metadata(str(table.folder)).scan("x < 0").plan_files())) == 0
        assert len(list(StaticTable.from_metadata(str(table.folder)).scan("k = 5").plan_files())) <= 2
    assert table.compact("k:desc", file_size=40_000).rewritten_files == 0

    table.append(40_000, 40_010)
    stream = table.spark.readStream.options(**{"startingVersion": 0} if kind == "delta" else {}).table(table.name)
    writer = stream.writeStream.format("memory").queryName(sink := f"streamed_{kind}").trigger(availableNow=True)
    writer.option("checkpointLocation", str(tmp_path)).start().awaitTermination()
    assert table.spark.table(sink).count() == 40_010


@both
def test_every_type_and_filter_comes_through_both_readers(new_table, kind):
    properties = MERGE_ON_READ[kind] | ({"delta.columnMapping.mode": "id"} if kind == "delta" else {})
    table = new_table(kind, ", ".join(TYPES), "", **properties).append(0, 200, ", ".join(TYPES.values()))
    counts = " UNION ALL ".join(f"SELECT {n}, count(*) FROM {{t}} WHERE {each}" for n, each in enumerate(FILTERS))
    for route, keys, cluster in (("blocks", ["x", "t", "one.a"], True), ("arrow", ["x", "`s t`"], False)):
        before = table.rows()
        wanted = table.sql("SELECT " + ", ".join(f"count_if({each})" for each in FILTERS) + " FROM {t}").first()
        # Iceberg stores a name with a space in another spelling, which only Spark reads.
        assert table.compact(*keys, cluster=cluster).route == (route if kind == "delta" else "arrow")
        assert table.rows() == before and len(table.without_jvm()) == len(before)
        assert [count for _, count in sorted(table.sql(counts).collect())] == list(wanted) and all(wanted)
        table.sql("DELETE FROM {t} WHERE f BETWEEN 2 AND 3")


@pytest.mark.parametrize(
    ("kind", "properties", "lineage"),
    [
        ("delta", {"delta.enableRowTracking": "true"}, "_metadata.row_id, _metadata.row_commit_version"),
        ("iceberg", {"format-version": 3}, "_row_id, _last_updated_sequence_number"),
    ],
)
def test_deleted_rows_stay_deleted_and_rows_keep_their_ids(new_table, kind, properties, lineage):
    table = new_table(kind, **properties, **MERGE_ON_READ[kind]).append(0, 100)
    for condition in ("x < 2", "day IS NULL AND x > 0"):
        table.sql(f"DELETE FROM {{t}} WHERE {condition}")
        table.append(1000, 1004, files=1)
        before = table.rows(f"*, {lineage}")
        result = table.compact("k", "x", cluster=True)
        assert table.rows(f"*, {lineage}") == before and result.files_after == len(table.files()) == 2
    assert table.compact("k", "x", cluster=True).rewritten_files == 0


@both
def test_columns_that_were_renamed_dropped_added_and_widened_keep_their_values(new_table, kind):
    mapped = {"delta.columnMapping.mode": "name", "delta.enableTypeWidening": "true"} if kind == "delta" else {}
    table = new_table(kind, "k int, a string, b string, c string, day string", **mapped)
    table.append(0, 20, "int(id), 'a', 'b', 'c', 'one'")
    changes = ["RENAME COLUMN a TO z", "RENAME COLUMN b TO a", "DROP COLUMN c", "ADD COLUMN c string"]
    for change in [*changes, "ALTER COLUMN k TYPE bigint", "RENAME COLUMN day TO part"]:
        table.sql(f"ALTER TABLE {{t}} {change}")
    table.append(20, 30, "id << 40, 'z', 'new a', 'one', 'new c'")
    before = table.rows()
    assert table.compact("a", "k", where="part = 'one'").files_after == 1
    assert table.rows() == before
    assert kind == "delta" or before == sorted(map(repr, table.without_jvm().to_pylist()))  # deltalake widens no type


def test_iceberg_keeps_earlier_specs_defaults_and_its_declared_order(new_table, lake):
    table = new_table("iceberg", **{"format-version": 3}).append(0, 40)
    table.sql("ALTER TABLE {t} REPLACE PARTITION FIELD day WITH bucket(2, k)")
    table.append(40, 80).sql("ALTER TABLE {t} WRITE ORDERED BY x DESC NULLS FIRST")
    iceberg = lake._jvm.org.apache.iceberg
    update = iceberg.spark.Spark3Util.loadIcebergTable(lake._jsparkSession, table.name).updateSchema()
    update.addColumn(
        "added", getattr(iceberg.types, "Types$StringType").get(), iceberg.expressions.Literal.of("usual")
    ).commit()
    before, result = table.rows(), table.compact()
    assert table.rows() == before and "'usual'" in before[0]
    assert (result.keys, result.files_after) == (["x:desc:nulls-first"], 4)
    assert sorted(map(tuple, table.sql("SELECT spec_id, sort_order_id FROM {t}.files").collect())) == [
        (0, 1),
        (0, 1),
        (1, 1),
        (1, 1),
    ]


def test_iceberg_applies_equality_deletes_from_before_and_during_the_run(new_table, lake, monkeypatch):
    import pyarrow as pa

    table = new_table("iceberg", rest="").append(0, 10, "id, 0d, 'a'")
    iceberg = lake._jvm.org.apache.iceberg

    def delete(key):
        own = iceberg.spark.Spark3Util.loadIcebergTable(lake._jsparkSession, table.name)
        schema = pa.schema([pa.field("k", pa.int64(), metadata={"PARQUET:field_id": "1"})])
        pq.write_table(pa.table({"k": [key]}, schema), path := table.folder / f"data/delete-{key}.parquet")
        (ids := lake.sparkContext._gateway.new_array(lake._jvm.int, 1))[0] = 1
        builder = iceberg.FileMetadata.deleteFileBuilder(own.spec()).ofEqualityDeletes(ids).withPath(str(path))
        own.newRowDelta().addDeletes(
            builder.withFileSizeInBytes(path.stat().st_size).withRecordCount(1).build()
        ).commit()

    delete(3)
    before_first(monkeypatch, LogTable, "commit", lambda: delete(5))
    assert table.compact("k").rows == 9
    assert sorted(row.k for row in lake.table(table.name).collect()) == [0, 1, 2, 4, 6, 7, 8, 9]


def test_delta_is_found_by_its_path_and_clusters_as_it_declares(new_table):
    table = new_table("delta", rest="CLUSTER BY (k, x)").append(0, 100)
    before, result = table.rows(), P.compact(table.folder)
    assert (result.keys, result.cluster, table.rows()) == (["k", "x"], True, before)
    actions = map(json.loads, max((table.folder / "_delta_log").glob("0*.json")).read_text().splitlines())
    [added] = [action["add"] for action in actions if "add" in action]
    assert (added["clusteringProvider"], added["dataChange"]) == ("liquid", False)


@both
@pytest.mark.parametrize("by_vector", [False, True])
def test_a_concurrent_append_is_kept_and_a_delete_is_not_undone(new_table, kind, by_vector, monkeypatch):
    table, wanted = new_table(kind, **MERGE_ON_READ[kind] if by_vector else {}).append(0, 100), []

    def meddle():
        table.sql("DELETE FROM {t} WHERE day IS NULL AND x < 2")
        wanted.extend(table.append(100, 110).rows())

    before_first(monkeypatch, LogTable, "commit", meddle)
    result = table.compact("k")
    assert table.rows() == wanted and len(wanted) == 103
    assert (len(result.replanned_partitions), result.left_partitions, result.batches) == (1, [], 2)
    assert {file.name for file in table.folder.rglob("*-by-*.parquet")} <= {file.name for file in table.files()}


@pytest.mark.parametrize(
    ("kind", "columns", "properties", "message"),
    [
        ("delta", "k long", {"delta.enableIcebergCompatV2": "true"}, "icebergCompatV2"),
        ("delta", "k long, v variant", {}, "variant"),
        ("iceberg", "k long", {"write.format.default": "orc"}, "orc"),
        ("parquet", "k long", {"transactional": "true"}, "transactional"),
    ],
)
def test_what_it_does_not_know_is_refused_unchanged(new_table, kind, columns, properties, message):
    table = new_table(kind, columns, "", **properties)
    before = everything_in(table.folder)
    with pytest.raises(P.DataError, match=message):
        table.compact("k")
    assert everything_in(table.folder) == before


def test_a_plain_table_is_found_by_its_name_unless_it_is_bucketed(new_table):
    table = new_table("parquet").append(0, 100)
    before = table.rows()
    assert table.compact("k").files_after == 2 and table.rows() == before
    with pytest.raises(P.DataError, match="bucketed"):
        new_table("parquet", rest="CLUSTERED BY (k) INTO 2 BUCKETS").compact("k")
    with pytest.raises(P.DataError, match="no such table"):
        P.compact("nowhere", "k")


@both
def test_an_empty_table_has_nothing_to_rewrite_and_wrong_arguments_are_refused(new_table, kind):
    table = new_table(kind)
    assert table.compact("k").files_before == 0
    for keys, where, message in (([], None, "--key"), (["z"], None, "k, x"), (["k"], "z = 1", "--where")):
        with pytest.raises(P.PartitionersError, match=message):
            table.compact(*keys, where=where)


# Runs the program, and ends it with its JVM just before or after a call.
KILLED = """
import os, signal, sys
from partitioners.cli import tera
from partitioners.compaction import delta, iceberg
name, calls, is_after = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "after"
for owner in (delta.DeltaTable, iceberg.IcebergTable):
    def dying(*arguments, real=getattr(owner, name)):
        global calls
        calls -= 1
        result = real(*arguments) if calls or is_after else None
        return result if calls else os.killpg(0, signal.SIGKILL)
    setattr(owner, name, dying)
tera.main(sys.argv[4:])
"""


@pytest.mark.slow
@both
@pytest.mark.parametrize("step", ["commit 1 before", "log 1 before", "log 1 after", "log 2 before"])
def test_a_killed_run_beside_a_writer_loses_nothing_and_resumes(new_table, lake_conf, kind, step):
    table, stopped, ends = new_table(kind).append(0, 100), threading.Event(), [100]
    words = ["compact", table.folder if kind == "delta" else table.name, "--key", "k", "--batch-size", "1"]
    words += [word for pair in lake_conf.items() for word in ("--conf", "=".join(pair))]

    def keep_appending():
        while not stopped.wait(4):
            table.append(ends[-1], ends[-1] + 2, files=1)
            ends.append(ends[-1] + 2)

    writer = threading.Thread(target=keep_appending)
    writer.start()
    try:
        run(sys.executable, "-c", KILLED, *step.split(), *words, status=-9, start_new_session=True)
    finally:
        stopped.set()
        writer.join()
    assert len(set(before := table.rows())) == len(before) == ends[-1]
    committed = sum(operation in ("OPTIMIZE", "replace") for _, operation in table.history())
    assert committed == (step in ("log 1 after", "log 2 before"))
    assert table.compact("k").files_after == 2 and table.rows() == before
    assert not list(table.folder.glob(".compaction*"))


@pytest.mark.slow
@pytest.mark.s3
@both
def test_a_table_on_s3(new_table, lake, s3_server, s3_path, kind):
    from scripts.devcluster.lake import HAS_ICEBERG
    from scripts.devcluster.s3 import BUCKET

    if not HAS_ICEBERG:
        pytest.skip("Hadoop's S3 client is fetched for Spark 4.1 only")
    lake.conf.set("spark.sql.catalog.remote", "org.apache.iceberg.spark.SparkCatalog")
    lake.conf.set("spark.sql.catalog.remote.type", "hadoop")
    lake.conf.set("spark.sql.catalog.remote.warehouse", s3_path)
    rest = f"PARTITIONED BY (day) LOCATION '{s3_path}'" if kind == "delta" else "PARTITIONED BY (day)"
    table = new_table(kind, rest=rest, catalog="remote", **MERGE_ON_READ[kind]).append(0, 1000)
    for route in ("blocks", "arrow"):
        before, result = table.rows(), table.compact("k")
        assert (result.route, result.files_after, table.rows()) == (route, 2, before)
        table.sql("DELETE FROM {t} WHERE x < 2")
    client = s3_server.client()
    assert not [each for each in client.list_objects_v2(Bucket=BUCKET)["Contents"] if ".tera" in each["Key"]]
    assert not client.list_multipart_uploads(Bucket=BUCKET).get("Uploads")
    lake.range(3).write.parquet(f"{s3_path}-plain")
    with pytest.raises(P.StorageError, match="object store"):
        P.compact(f"{s3_path}-plain", "id")
