import json

import pytest

import partitioners as P
from partitioners.storage.base import Location
from tests.files.own_files import Jobs


def rows(spark, start=0, end=60):
    return spark.range(start, end, 1, 2).selectExpr(
        "id", "INT(id % 7) AS k", "IF(id % 9 = 0, NULL, STRING(id % 5)) AS `a.b`"
    )


def parts(frame):
    return frame.rdd.map(lambda row: row.id).glom().collect()


def plan(frame):
    frame.collect()
    return frame._jdf.queryExecution().executedPlan().toString().partition("Initial Plan")[0]


@pytest.fixture
def no_broadcast(spark):
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    yield
    spark.conf.unset("spark.sql.autoBroadcastJoinThreshold")


@pytest.mark.parametrize("format", ["parquet", "orc"])
def test_a_hashed_and_sorted_set_needs_no_exchange_and_no_sort(spark, tmp_path, no_broadcast, format):
    written = P.link_sort(rows(spark), "`a.b`", partitioning=P.Hash(3, "`a.b`"))
    P.write_data_set(written, tmp_path / "set", format)
    read = P.read_data_set(spark, tmp_path / "set")
    assert read.dtypes == written.dtypes and parts(read) == parts(written)
    joined = read.join(read.withColumnRenamed("id", "other"), "a.b")
    assert "Exchange" not in (text := plan(joined)) and "Sort [" not in text
    assert joined.count() == written.join(written, "a.b").count()
    assert read.join(rows(spark), "a.b").count() == joined.count()
    for step in (P.Hash(3, "`a.b`"), P.Auto(3, "join", "`a.b`"), lambda each: each.groupBy("`a.b`").count()):
        assert "Exchange" not in plan(step(read))


@pytest.mark.parametrize("strategy", [P.Hash(3, "k"), P.Modulus(3, "k"), P.Range(3, "k")], ids=str)
def test_the_next_step_adds_no_shuffle(spark, tmp_path, strategy):
    written = P.link_sort(rows(spark), "k", partitioning=strategy)
    P.write_data_set(written, tmp_path / "set")
    read = P.read_data_set(spark, tmp_path / "set")
    last = P.remove_duplicates(read, "k", keep="last")
    assert parts(last) == parts(P.remove_duplicates(written, "k", keep="last"))
    for frame in (last, P.Auto(3, "aggregator", "k")(read), P.surrogate_key(read), P.link_sort(read, "id")):
        assert "Exchange" not in plan(frame)


def test_a_set_by_other_rules_is_not_passed_off_as_sparks_hash(spark, tmp_path, no_broadcast):
    for name, strategy in (("modulus", P.Modulus(4, "k")), ("wide", P.Hash(4, P.Key("k", type="int")))):
        P.write_data_set(strategy(rows(spark)), tmp_path / name)
        assert P.read_data_set(spark, tmp_path / name).join(rows(spark), "k").count() == 516


def test_a_set_of_the_first_release_and_of_text_opens(spark, process, tmp_path):
    (tmp_path / "in.csv").write_text("id,note\n" + "".join(f'{n},"a\nb"\n' for n in range(5)))
    Jobs(process).repartition(tmp_path / "in.csv", tmp_path / "set", P.Modulus(7, "id"))
    fields = json.loads((tmp_path / "set" / "_manifest.json").read_text())
    assert fields.keys() == {"version", "format", "files", "schema", "options", "strategy"}
    (tmp_path / "set" / "_manifest.json").rename(tmp_path / "set" / "_data-set.json")
    assert parts(P.read_data_set(spark, tmp_path / "set")) == [["0"], ["1"], ["2"], ["3"], ["4"], [], []]
    assert [row.note for row in P.read_data_set(spark, tmp_path / "set", ["note"]).collect()] == ["a\nb"] * 5


def test_appended_rows_take_their_places_in_the_partitions_and_the_sort(spark, tmp_path):
    folder = tmp_path / "set"
    P.write_data_set(P.link_sort(rows(spark, 4, 8), "id", partitioning=P.Modulus(3, "id")), folder, append=True)
    assert P.write_data_set(rows(spark, 0, 2).select("k", "`a.b`", "id"), folder, append=True).rows == 2
    P.write_data_set(rows(spark, 9, 10), folder, append=True)
    read = P.read_data_set(spark, folder)
    assert parts(read) == [[0, 6, 9], [1, 4, 7], [5]] and spark.read.parquet(str(folder)).count() == 7
    assert (text := plan(P.remove_duplicates(read, "id"))).count("Sort [") == 1 and "Exchange" not in text
    with pytest.raises(P.DataError, match="k bigint is only in the rows to append"):
        P.write_data_set(rows(spark).selectExpr("id", "id AS k", "`a.b`"), folder, append=True)
    (folder / "_append-00001.json").rename(tmp_path / "kept")
    with pytest.raises(P.DataError, match="was removed"):
        P.read_data_set(spark, folder)
    P.write_data_set(rows(spark, 0, 1), folder, overwrite=True)
    assert P.read_data_set(spark, folder).count() == 1


def test_appended_rows_follow_their_equals_and_all_of_an_unsorted_set(spark, tmp_path):
    for name, sort, expected in (("sorted", True, [21, 7, 22, 8]), ("plain", False, [21, 22, 7, 8])):
        placed = P.Hash(1, "k")(rows(spark, 21, 23).coalesce(1))
        P.write_data_set(P.link_sort(placed, "k") if sort else placed, tmp_path / name)
        P.write_data_set(rows(spark, 7, 9).coalesce(1), tmp_path / name, append=True)
        assert parts(P.read_data_set(spark, tmp_path / name, ["id"])) == [expected]


@pytest.mark.parametrize("format", ["parquet", "orc"])
def test_only_the_named_columns_and_the_keys_are_read(spark, tmp_path, format):
    wide = rows(spark).selectExpr("repeat('x', id) AS note", "*")
    P.write_data_set(written := P.link_sort(wide, "k", partitioning=P.Hash(3, "k")), tmp_path / "set", format)
    read = P.read_data_set(spark, tmp_path / "set", ["a.b", "ID"])
    assert read.collect() == written.select("`a.b`", "id").collect() and "note" not in plan(read)
    assert "Exchange" not in plan(P.read_data_set(spark, tmp_path / "set", ["k"]).groupBy("k").count())
    with pytest.raises(P.DataError, match=r"has no column 'nope'.*Name some of: note, id"):
        P.read_data_set(spark, tmp_path / "set", ["nope"])


def test_ranges_are_forgotten_on_append(spark, tmp_path):
    P.write_data_set(P.sort(rows(spark), "k", partitions=2), tmp_path / "set")
    P.write_data_set(rows(spark), tmp_path / "set", append=True)
    assert P.remove_duplicates(P.read_data_set(spark, tmp_path / "set"), "k").count() == 7


def test_an_append_that_dies_adds_nothing(spark, tmp_path, monkeypatch):
    folder, rename = tmp_path / "set", Location.rename

    def dying(self, target):
        if target.name.startswith("_append"):
            raise OSError("The disk is gone")
        rename(self, target)

    P.write_data_set(P.Modulus(2, "id")(rows(spark, 0, 1)), folder)
    with monkeypatch.context() as patch, pytest.raises((OSError, P.StorageError)):
        patch.setattr(Location, "rename", dying)
        P.write_data_set(rows(spark, 2, 4), folder, append=True)
    assert parts(P.read_data_set(spark, folder)) == [[0], []]
    P.write_data_set(rows(spark, 5, 6), folder, append=True)
    assert parts(P.read_data_set(spark, folder)) == [[0], [5]] and spark.read.parquet(str(folder)).count() == 2
