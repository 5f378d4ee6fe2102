"""Loses real shuffle files while a job runs, after some of its partitions have been delivered."""

import os
import random
import time
from pathlib import Path

import pytest
from pyspark.sql import functions as F

import partitioners as P

ROWS, PARTITIONS = 2000, 6

pytestmark = pytest.mark.loses_shuffle_files


def collect_losing_files(rdd, flag):
    """The first task deletes every shuffle file once it has its rows. The tasks after it cannot fetch theirs."""

    def read(index, rows):
        rows = list(rows)
        if index == 0 and not flag.exists():
            folders = os.environ["SPARK_LOCAL_DIRS"].split(",")  # this application's own
            for file in [file for folder in folders for file in Path(folder).glob("*/shuffle_*")]:
                file.unlink(missing_ok=True)
            flag.touch()
        while not flag.exists():
            time.sleep(0.02)
        return rows

    return rdd.mapPartitionsWithIndex(read).collect()


@pytest.fixture
def shuffled_frame(spark):
    """On one machine, blocks arrive in one order. This gives each attempt another, as a cluster does."""
    # Newer Sparks catch the fault by checksums. The strategies must not rely on those.
    settings = [
        "spark.sql.shuffle.orderIndependentChecksum." + name for name in ("enabled", "enableFullRetryOnMismatch")
    ]
    for name in settings:
        spark.conf.set(name, "false")
    jumbled = spark.range(0, ROWS, 1, 2).sortWithinPartitions(F.expr("reflect('java.lang.Math', 'random')"))
    # The plan shows Spark only an ordinary shuffle.
    yield spark.createDataFrame(jumbled.rdd, "id long").repartition(2, "id")
    for name in settings:
        spark.conf.unset(name)


@pytest.fixture
def shuffled_rdd(sc):
    jumbled = sc.range(0, ROWS, 1, 2).mapPartitions(lambda rows: random.SystemRandom().sample(list(rows), ROWS // 2))
    return jumbled.map(lambda id: (id, None)).partitionBy(2).keys()


def test_the_fault_is_real(shuffled_frame, shuffled_rdd, tmp_path):
    naive_frame = shuffled_frame.repartition(PARTITIONS, F.monotonically_increasing_id()).rdd.map(lambda row: row.id)
    naive_rdd = shuffled_rdd.mapPartitions(enumerate).partitionBy(PARTITIONS).values()
    for name, naive in (("frame", naive_frame), ("rdd", naive_rdd)):
        assert len(set(collect_losing_files(naive, tmp_path / name))) < ROWS


@pytest.mark.parametrize("strategy", [P.RoundRobin(PARTITIONS), P.Random(PARTITIONS)], ids=str)
def test_a_frame_gives_every_row_once(shuffled_frame, tmp_path, strategy):
    rows = collect_losing_files(strategy(shuffled_frame).rdd, tmp_path / "lost")
    assert sorted(row.id for row in rows) == list(range(ROWS))


def test_a_frames_surrogate_keys_stay_one_to_one(shuffled_frame, tmp_path):
    keyed = P.Modulus(PARTITIONS, "key")(P.surrogate_key(shuffled_frame, "key"))
    rows = collect_losing_files(keyed.rdd, tmp_path / "lost")
    assert sorted(row.id for row in rows) == list(range(ROWS)) and len({row.key for row in rows}) == ROWS


RDD_STEPS = {
    "round robin": P.RoundRobin(PARTITIONS),
    "random": P.Random(PARTITIONS),
    "surrogate key": lambda rdd: P.Modulus(PARTITIONS, lambda pair: pair[1])(P.surrogate_key(rdd)).keys(),
}


@pytest.mark.parametrize("name", RDD_STEPS)
def test_a_shuffled_rdd_gives_every_row_once_or_fails(shuffled_rdd, tmp_path, name):
    try:
        rows = collect_losing_files(RDD_STEPS[name](shuffled_rdd), tmp_path / "lost")
    except Exception as error:
        assert "indeterminate" in str(error)
    else:
        assert sorted(rows) == list(range(ROWS))


def test_an_rdd_that_only_strategies_shuffled_recovers(sc, tmp_path):
    dealt = P.RoundRobin(PARTITIONS)(P.Hash(2)(sc.range(0, ROWS, 1, 2)))
    assert sorted(collect_losing_files(dealt, tmp_path / "lost")) == list(range(ROWS))
