"""Compaction of Delta and Iceberg tables, with their own jars."""

import json

import pyarrow.parquet as pq
import pytest

import partitioners as P
from partitioners.compaction.log_table import LogTable
from tests.compaction.lake_tables import MERGE_ON_READ, LakeTable, both
from tests.compaction.tables import before_first, everything_in, some_rows

pytestmark = pytest.mark.tables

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
    "deep map<int,struct<at:timestamp,cost:array<decimal(20,2)>>>": (
        "if(id % 4 = 0, map(), map(int(id), named_struct('at', timestamp_micros(id), 'cost', array(id / 4, NULL))))"
    ),
    "grid array<array<float>>": "if(id % 5 = 0, NULL, array(array(), NULL, array(float(id))))",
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
    assert table.rows() == before == table.rows_without_jvm()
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


@pytest.mark.parametrize(("kind", "text"), [("delta", "`s t`"), ("iceberg", "`s t`"), ("iceberg", "st")])
def test_every_type_and_filter_comes_through_both_readers(new_table, kind, text):
    properties = MERGE_ON_READ[kind] | ({"delta.columnMapping.mode": "id"} if kind == "delta" else {})
    table = new_table(kind, ", ".join(TYPES).replace("`s t`", text), "", **properties)
    table.append(0, 200, ", ".join(TYPES.values()))
    filters = [each.replace("`s t`", text) for each in FILTERS]
    counts = " UNION ALL ".join(f"SELECT {n}, count(*) FROM {{t}} WHERE {each}" for n, each in enumerate(filters))
    for route, keys, cluster in (("blocks", ["x", "t", "one.a"], True), ("arrow", ["x", text], False)):
        before, seen = table.rows(), table.rows_without_jvm()
        wanted = table.sql("SELECT " + ", ".join(f"count_if({each})" for each in filters) + " FROM {t}").first()
        # Iceberg stores a name with a space in another spelling, which only Spark reads.
        assert table.compact(*keys, cluster=cluster).route == ("arrow" if kind == "iceberg" and " " in text else route)
        assert (table.rows(), table.rows_without_jvm()) == (before, seen)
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
    assert kind == "delta" or before == table.rows_without_jvm()  # deltalake widens no type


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


def test_iceberg_gets_the_bloom_filters_that_it_has_asked_for_since(new_table):
    table = new_table("iceberg", "tags array<long>, k long, name string", "").append(0, 99, "array(id), id, string(id)")
    table.sql("ALTER TABLE {t} SET TBLPROPERTIES ('write.parquet.bloom-filter-enabled.column.name' = 'true')")
    table.compact("k")
    group = pq.read_metadata(*table.files()).row_group(0)
    assert [bool(group.column(leaf).bloom_filter_offset) for leaf in range(3)] == [False, False, True]
    assert table.rows("k", "WHERE name = '42'") == [repr({"k": 42})]


def test_delta_is_listed_from_a_checkpoint_with_no_query(new_table, monkeypatch):
    from partitioners.compaction.delta import DeltaTable

    properties = {"delta.checkpointPolicy": "v2", "delta.checkpointInterval": 2}
    table, listed, real = new_table("delta", **properties, **MERGE_ON_READ["delta"]), [], DeltaTable._adds_by_kernel
    table.append(0, 100).sql("DELETE FROM {t} WHERE x < 2")
    before = table.append(100, 110).rows()
    monkeypatch.setattr(DeltaTable, "_adds_by_kernel", lambda own: listed.extend(real(own)) or listed)
    assert table.compact("k").rewritten_files == len(listed) == 8
    assert table.rows() == before == table.rows_without_jvm()


def test_a_table_that_deltalake_wrote(lake, tmp_path):
    from deltalake import DeltaTable, write_deltalake

    for seed in range(3):
        write_deltalake(tmp_path, some_rows(100, seed), partition_by="seed", mode="append")
        write_deltalake(tmp_path, some_rows(50, seed), partition_by="seed", mode="append")
    DeltaTable(tmp_path).delete("x < 0.1")
    DeltaTable(tmp_path).create_checkpoint()
    table = LakeTable(lake, "delta", f"delta.`{tmp_path}`")
    before = table.rows_without_jvm()
    assert P.compact(tmp_path, "k").files_after == 3 and table.rows_without_jvm() == before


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
