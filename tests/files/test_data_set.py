import json

import pytest
from pyspark.sql import functions as F

import partitioners as P
from partitioners.files.spark_reading import INPUT_ORDER, read_in_order, with_input_order
from partitioners.formats.site import Site
from partitioners.storage.listing import list_files
from partitioners.strategies.frames.knowledge import facts_of
from tests.strategies.support import layout, rows_of
from tests.support import local


@pytest.fixture
def folder(spark, tmp_path):
    frame = spark.range(0, 40, 1, 2).select((F.col("id") * 2).alias("id"), F.array("id").alias("a b"))
    ordered = P.link_sort(frame, P.Key("id", descending=True), partitioning=P.Modulus(12, "id"))
    P.write_data_set(ordered, tmp_path / "a set [1]%20é")
    return tmp_path / "a set [1]%20é"


def test_a_data_set_comes_back_with_its_partitions_and_order(spark, folder):
    assert [path.name for path in sorted(folder.glob("part-*"))] == [f"part-r-{i:05}.parquet" for i in range(12)]
    frame = P.read_data_set(spark, folder)
    assert frame.columns == ["id", "a b"] and facts_of(frame).order.is_in_place
    assert layout(frame.select("id"), 12) == [[id for id in range(78, -1, -2) if id % 12 == i] for i in range(12)]
    with pytest.raises(P.StorageError, match="already exists"):
        P.write_data_set(spark.range(1), folder)
    with pytest.raises(P.UsageError, match="contains the input"):
        P.write_data_set(frame, folder, overwrite=True)


def test_a_changed_folder_is_refused(spark, folder):
    manifest = folder / "_manifest.json"
    fields = json.loads(manifest.read_text())
    for change, message in (
        ({"version": 2}, "version 2"),
        ({"options": {"path": "/"}}, "damaged"),
        ({"schema": 1}, "damaged"),
    ):
        manifest.write_text(json.dumps(fields | change))
        with pytest.raises(P.DataError, match=message):
            P.read_data_set(spark, folder)
    manifest.write_text(json.dumps(fields))
    (folder / "part-r-00003.parquet").unlink()
    with pytest.raises(P.DataError, match=r"part-r-00003\.parquet was removed"):
        P.read_data_set(spark, folder)
    with pytest.raises(P.DataError, match="is no data set"):
        P.read_data_set(spark, folder.parent)


def test_files_are_read_in_input_order_across_splits(spark, tmp_path):
    for name, ids in (("9.json", range(5)), ("10.json", range(5, 400)), ("11.json", [])):
        (tmp_path / name).write_text("".join(f'{{"id": {id}}}\n' for id in ids))
    spark.conf.set("spark.sql.files.maxPartitionBytes", "1500")
    try:
        frame = read_in_order(spark, list_files(local(tmp_path)), "json", Site())
        assert not facts_of(frame).order.ties
        assert rows_of(frame.select("id")) != rows_of(frame.orderBy(*INPUT_ORDER).select("id")) == list(range(400))
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")


def test_a_table_without_files_gets_an_order_too(spark):
    assert rows_of(with_input_order(spark.range(3)).orderBy(*INPUT_ORDER).select("id")) == [0, 1, 2]
