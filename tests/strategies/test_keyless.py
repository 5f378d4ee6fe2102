import pickle

import pytest
from chispa import assert_df_equality
from hypothesis import given
from hypothesis import strategies as st
from pyspark import RDD
from pyspark.sql import functions as F

import partitioners as P
from tests.strategies.support import jobs_run, layout, members, shuffles_in, sizes

EVERY_KIND = [P.RoundRobin(5), P.Random(5), P.Entire(5), P.Hash(5, "id"), P.Modulus(5, "id"), P.Range(5, "id")]


@pytest.mark.parametrize(("count", "expected"), [(3, [8, 4, 4]), (5, [4, 4, 4, 4, 0])])
def test_datastage_round_robin_starts_every_source_at_partition_0(form, count, expected):
    assert sizes(P.RoundRobin(count, datastage=True)(form.numbers(16, 4)), count) == expected


def test_round_robin_deals_one_source_in_turn(form):
    assert members(P.RoundRobin(3)(form.numbers(7, 1)), 3) == [[0, 3, 6], [1, 4], [2, 5]]


def test_round_robin_staggers_many_sources(form):
    strategy = P.RoundRobin(5)
    assert sizes(strategy(form.numbers(16, 4)), 5) == strategy.sizes_from([4] * 4) == [3, 4, 3, 3, 3]


@given(st.integers(1, 300), st.integers(1, 4), st.integers(0, 700))
def test_equal_sources_fill_partitions_evenly(count, rounds, rows):
    assert set(P.RoundRobin(count).sizes_from([rows] * count * rounds)) == {rows * rounds}


def test_few_small_sources_spread_over_many_partitions():
    found = P.RoundRobin(2000).sizes_from([100] * 100)
    assert max(found) - min(found) <= 3


def test_random_is_even_and_follows_its_seed(form):
    data = form.numbers(4000)
    first, again, other = (members(P.Random(4, seed=seed)(data), 4) for seed in (1, 1, 2))
    assert first == again != other
    assert sorted(row for rows in first for row in rows) == list(range(4000))
    assert all(900 < len(rows) < 1100 for rows in first)


def test_same_moves_nothing(form):
    data = form.numbers(10)
    assert P.Same()(data) is data


def test_entire_copies_every_row_to_every_partition(form):
    assert members(P.Entire(3)(form.of("id int", [1, 1], [None])), 3) == [[1, 1, None]] * 3


@pytest.mark.parametrize("strategy", EVERY_KIND, ids=str)
def test_a_frame_keeps_its_schema_and_rows(frames, strategy):
    frame = frames.numbers(6).selectExpr("id", "map('a', id) AS `a.b c`").withMetadata("id", {"comment": "x"})
    placed = frame.transform(strategy)
    assert placed.schema == frame.schema
    expected = frame.crossJoin(frames.numbers(5).drop("id")) if isinstance(strategy, P.Entire) else frame
    assert_df_equality(placed.orderBy("id"), expected.orderBy("id"))


@pytest.mark.parametrize("strategy", EVERY_KIND, ids=str)
def test_no_rows_still_make_every_partition(form, strategy):
    placed = strategy(form.of("id int", []))
    if isinstance(placed, RDD):
        assert layout(placed) == [[]] * 5
    else:
        assert P.balance(placed).partition_rows == (0,) * 5


@pytest.mark.parametrize("strategy", EVERY_KIND, ids=str)
def test_spark_itself_counts_every_partition_of_an_empty_frame(frames, sc, strategy):
    assert strategy(frames.numbers(4).where("id > 9")).rdd.getNumPartitions() == 5


@pytest.mark.parametrize("strategy", [P.RoundRobin(3), P.Random(3), P.Range(3, "id")], ids=str)
def test_placement_survives_later_filters_and_earlier_shuffles(frames, strategy):
    placed = strategy(frames.numbers(90).groupBy((F.col("id") % 30).alias("id")).count())
    whole = members(placed.select("id"), 3)
    assert members(placed.where("id % 3 = 1").select("id"), 3) == [[id for id in rows if id % 3 == 1] for rows in whole]


def test_only_a_shuffled_frame_is_sorted_before_it_is_dealt(frames, sc):
    def plan(frame):
        return P.RoundRobin(3)(frame)._jdf.queryExecution().executedPlan().toString()

    scan = frames.numbers(9).where("id > 1").union(frames.numbers(3))
    assert "Sort" not in plan(scan) and shuffles_in(P.RoundRobin(3)(scan)) == 1
    assert "Sort" in plan(scan.repartition(2, "id"))
    assert jobs_run(sc, lambda: P.RoundRobin(3)(scan.distinct())) == 0


@pytest.mark.parametrize("strategy", [*EVERY_KIND, P.Same(), P.Auto(5, "join", "id")], ids=str)
def test_a_strategy_is_a_frozen_value(strategy):
    copy = pickle.loads(pickle.dumps(strategy))
    assert copy == strategy and hash(copy) == hash(strategy)
    assert [other for other in EVERY_KIND if other == strategy] in ([], [strategy])
    with pytest.raises(AttributeError):
        strategy.keys = ()


@pytest.mark.parametrize("count", [0, -1, 2.0, True, "zip", None, 2**31])
@pytest.mark.parametrize("kind", [P.RoundRobin, P.Random, P.Entire, P.Hash, P.Modulus, P.Range, P.Auto])
def test_a_wrong_count_is_refused(kind, count):
    with pytest.raises(P.UsageError, match="partitions"):
        kind(count)


def test_streams_and_other_things_are_refused(frames):
    with pytest.raises(P.UsageError, match="foreachBatch"):
        P.RoundRobin(2)(frames.spark.readStream.format("rate").load())
    with pytest.raises(P.UsageError, match="not a list"):
        P.Same()([1, 2])


def test_an_rdd_arrives_in_source_order_through_many_blocks(sc):
    class Local:  # which plain pickle cannot name
        def __init__(self, number):
            self.number, self.padding = number, str(number) * 2000

    placed = P.RoundRobin(2, datastage=True)(sc.range(0, 1200, 1, 3).map(Local))
    assert layout(placed.map(lambda row: row.number)) == [list(range(0, 1200, 2)), list(range(1, 1200, 2))]
