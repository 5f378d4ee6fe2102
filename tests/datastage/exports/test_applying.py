import pytest

import partitioners as P
from partitioners.datastage.exports.python_module import python_module
from tests.datastage.exports.builder import Column, chain, keys, read, step, two_inputs


def parts(frame):
    return frame.rdd.map(lambda row: row.id).glom().collect()


@pytest.fixture(scope="module")
def rows(spark):
    """The partitions hold the ids 0 and 1, 2 to 4, and 5 to 7."""
    return spark.range(0, 8, 1, 3).selectExpr("id", "INT(id % 3) AS k", "IF(id = 4, NULL, id % 2) AS n")


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (step("PxCopy"), [[0, 1], [2, 3, 4], [5, 6, 7]]),
        (step("PxCopy", "modulus -key k", "tsort -key n -desc"), [[3, 5, 0, 2, 6], [4, 1, 7]]),
        (step("PxSort", "modulus -key k", "tsort -key id -desc", key=keys("k"), unique="unique"), [[6, 5], [7]]),
        (step("PxSequentialFile", "ordered", "tsort -key id -desc"), [[1, 0, 4, 3, 2, 7, 6, 5]]),
        (step("PxSequentialFile", "roundrobin"), [[0, 2, 5, 1, 3, 6, 4, 7]]),
        (step("PxSequentialFile", "sortmerge -key k", "tsort -key k"), [[0, 3, 6, 1, 4, 7, 2, 5]]),
    ],
)
def test_a_link_and_its_generated_function_place_the_rows(tmp_path, rows, last, expected):
    job = read(tmp_path, chain(last, source="PxDataSet"))["Load"]
    exec(python_module([job], 2), module := {})
    assert parts(rows.transform(job.link("l1", 2))) == parts(rows.transform(module["l1"])) == expected


def test_a_sequential_sort_is_total_however_spark_read_the_file(tmp_path, rows):
    job = read(tmp_path, chain(step("PxSort", key=keys("k"), meta={"Execmode": "seq"})))["Load"]
    assert parts(job.link("l1")(rows)) == [[0, 3, 6, 1, 4, 7, 2, 5]]


def test_the_count_comes_from_the_configuration_or_from_spark(tmp_path, rows, monkeypatch):
    link = read(tmp_path, chain("PxCopy"))["Load"].link("l1")
    monkeypatch.delenv("APT_CONFIG_FILE", raising=False)
    assert link(rows).rdd.getNumPartitions() == 4
    (tmp_path / "two.apt").write_text('{ node "a" {} node "b" {} }')
    monkeypatch.setenv("APT_CONFIG_FILE", str(tmp_path / "two.apt"))
    assert link(rows).rdd.getNumPartitions() == 2


def test_keys_of_two_widths_meet(tmp_path, spark):
    job = two_inputs("PxJoin", *({"columns": [Column("id", type=t)]} for t in ("Integer", "Bigint")), key=keys("id"))
    job, wide = read(tmp_path, job)["Load"], spark.range(40)
    assert parts(job.link("left")(wide.selectExpr("INT(id) AS id"))) == parts(job.link("right")(wide))


def test_a_range_takes_a_map(tmp_path, rows):
    job = read(tmp_path, chain(step("PxDataSet", "range -key id", "tsort -key id")))["Load"]
    assert parts(job.link("l1", range_map=P.make_range_map(rows, 2, "id"))(rows)) == [[0, 1, 2, 3], [4, 5, 6, 7]]
