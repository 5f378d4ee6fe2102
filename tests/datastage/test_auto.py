import logging

import pytest
from pyspark.sql import functions as F

import partitioners as P
from tests.strategies.support import jobs_run, layout, members

HASH = P.Hash(4, "id")


def chosen(auto, *inputs):
    return [choice.strategy for choice in auto.choose(*inputs)]


def test_a_sequential_source_is_dealt_and_a_parallel_one_stays(form):
    assert chosen(P.Auto(4), form.numbers(8, 1), HASH(form.numbers(8))) == [P.RoundRobin(4), P.Same()]
    assert members(P.Auto(4)(form.numbers(8, 1)), 4) == [[0, 4], [1, 5], [2, 6], [3, 7]]


@pytest.mark.parametrize("stage", ["Join", "merge", "difference", "compare", "Change Capture", "remove-duplicates"])
def test_stages_that_match_keys_get_hash_and_sort(form, stage):
    (choice,) = P.Auto(4, stage, "id").choose(form.numbers(8))
    assert (choice.strategy, choice.sort_keys) == (HASH, (P.Key("id"),))
    assert str(choice).startswith("hash(id), sorted by id: the ")


def test_aggregator_sort_and_lookup(form):
    data = form.numbers(8, 1)
    assert chosen(P.Auto(4, "aggregator", "id"), data) == [HASH]
    assert chosen(P.Auto(4, "sort", "id"), data) == [P.Range(4, "id")]
    assert chosen(P.Auto(4, "lookup"), data, data) == [P.RoundRobin(4), P.Entire(4)]
    assert chosen(P.Auto(4, "lookup"), P.Link(P.Hash(3, "id")(data), preserve=True), data) == [P.Same(), P.Entire(3)]


def test_only_data_that_is_placed_right_stays(form):
    data, join = form.of("id bigint, other bigint", [(1, 2)]), P.Auto(4, "join", "id")

    def link(strategy):
        return P.Link(strategy(data), placed_by=strategy)

    assert chosen(join, link(HASH), link(HASH)) == [P.Same(), P.Same()]
    assert chosen(join, link(HASH), HASH(data)) == [P.Same(), P.Same()]
    assert chosen(join, HASH(data), data) == [P.Same(), HASH]
    assert chosen(join, link(P.Modulus(4, "id")), link(P.Modulus(4, "id"))) == [P.Same(), P.Same()]
    for wrong in (P.Hash(3, "id"), P.Hash(4, "other"), P.Hash(4, "id", "other"), P.Modulus(4, "id"), P.RoundRobin(4)):
        assert chosen(join, link(HASH), link(wrong)) == [P.Same(), HASH]
    assert chosen(join, link(P.Range(4, "id")), link(P.Range(4, "id"))) == [HASH, HASH]
    assert chosen(join, P.Link(P.Hash(3, "id")(data), placed_by=HASH)) == [HASH]


def test_an_int_and_a_bigint_are_made_to_line_up(frames):
    wide, narrow = frames.numbers(20), frames.numbers(20).select(F.col("id").cast("int"))
    links, join = [P.Link(HASH(frame), placed_by=HASH) for frame in (wide, narrow)], P.Auto(4, "join", "id")
    assert chosen(join, *links) == [P.Same(), P.Hash(4, P.Key("id", type="int"))]
    left, right = join.apply(*links)
    assert layout(left, 4) == layout(right, 4) and right.schema == narrow.schema
    with pytest.raises(P.DataError, match="Cast them to one type"):
        join.choose(wide, wide.select(F.col("id").cast("string")))


def test_a_method_that_the_user_sets_wins(form):
    assert chosen(P.Auto(4, "join", "id"), P.Link(form.numbers(2), method=P.Random(4))) == [P.Random(4)]


def test_preserve_partitioning(form, caplog):
    kept, free = P.Link(form.numbers(4, 1), preserve=True), form.numbers(4, 1)
    assert chosen(P.Auto(4), kept) == [P.Same()]
    cases = [("propagate", [free, kept]), ("propagate", [free]), ("clear", [kept]), ("set", [free])]
    flags = [P.Auto(4, preserve=flag).choose(*inputs)[0].preserve for flag, inputs in cases]
    assert flags == [True, False, False, True]
    with caplog.at_level(logging.WARNING, "partitioners"):
        assert chosen(P.Auto(4, "join", "id"), kept) == [HASH]
    assert "asks to be preserved" in caplog.text


def test_choosing_runs_no_job_and_refuses_a_mix(frames, sc):
    assert jobs_run(sc, lambda: P.Auto(4).choose(frames.numbers(9).distinct(), frames.numbers(9))) == 0
    with pytest.raises(P.UsageError, match="cannot be mixed"):
        P.Auto(4, "join", "id").choose(frames.numbers(1), sc.emptyRDD())
