from concurrent.futures import ThreadPoolExecutor

import pytest

import partitioners as P


@pytest.fixture(scope="module")
def uneven(spark):
    rows = spark.range(0, 60, 1, 2).where("id % 4 != 1 AND (id % 4 != 3 OR id < 9)")
    return P.link_sort(rows, P.Key("id", descending=True), partitioning=P.Modulus(4, "id"))


def keys(frame):
    return [row.surrogate_key for row in frame.collect()]


def test_keys_follow_the_partitions_and_their_order(uneven):
    expected = [(row.id, key) for key, row in enumerate(uneven.collect(), 2**40)]
    assert [tuple(row) for row in P.gapless_key(uneven, "k", start=2**40).collect()] == expected
    assert [(row.id, key) for row, key in P.gapless_key(uneven.rdd, start=2**40).collect()] == expected


def test_files_and_shuffles_get_each_key_once(spark, tmp_path):
    spark.range(0, 90, 1, 3).write.parquet(str(tmp_path / "in"))
    files = spark.read.parquet(str(tmp_path / "in"))
    for frame, rows in ((files.where("id % 3 = 0"), 30), (files.groupBy("id").count(), 90), (files.limit(0), 0)):
        assert sorted(keys(P.gapless_key(frame))) == list(range(1, rows + 1))


def test_a_state_file_lets_a_run_go_on(spark, tmp_path):
    def run(start):
        return keys(P.gapless_key(spark.range(3), start=start, state_file=tmp_path / "state"))

    assert [run(10), run(10), run(20)] == [[10, 11, 12], [13, 14, 15], [20, 21, 22]]
    (tmp_path / "copy").write_bytes((tmp_path / "state").read_bytes())
    assert keys(P.gapless_key(spark.range(1), state_file=tmp_path / "copy")) == [23]


def test_jobs_that_share_a_state_file_get_other_keys(spark, tmp_path):
    with ThreadPoolExecutor(2) as threads:
        frames = list(threads.map(lambda _: P.gapless_key(spark.range(5), state_file=tmp_path / "state"), range(2)))
    assert sorted(keys(frames[0]) + keys(frames[1])) == list(range(1, 11))


@pytest.mark.parametrize("content", ["12", "", '{"job": "sort"}'])
def test_another_file_is_not_taken_for_the_state(spark, tmp_path, content):
    (tmp_path / "notes").write_text(content)
    with pytest.raises(P.PartitionersError, match="notes"):
        P.gapless_key(spark.range(3), state_file=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == content


def test_rows_that_came_after_the_count_fail_the_job(spark, tmp_path):
    (path := tmp_path / "rows").write_text("ab")
    numbered = P.gapless_key(spark.sparkContext.parallelize([0], 1).flatMap(lambda _: path.read_text()))
    path.write_text("abc")
    with pytest.raises(Exception, match="more rows than when its keys were counted"):
        numbered.collect()
