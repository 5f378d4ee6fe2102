import pytest
from chispa import assert_df_equality
from pyspark import RDD
from pyspark.sql import functions as F

import partitioners as P
from tests.strategies.support import layout, plain, rows_of, shuffles_in

SCHEMA = "key int, note string"
SOURCES = [(3, "z"), (1, "y"), (None, "x"), (2, "w")], [(1, "v"), (3, "u"), (None, "t"), (1, "s")]


def shuffled(data):
    return data.repartition(2)


def test_a_stable_sort_carries_the_source_order_through_the_shuffle(form):
    found = P.link_sort(form.of(SCHEMA, *SOURCES), P.Key("key", descending=True), partitioning=P.Modulus(2, "key"))
    assert layout(found, 2) == [
        [(2, "w"), (None, "x"), (None, "t")],
        [(3, "z"), (3, "u"), (1, "y"), (1, "v"), (1, "s")],
    ]


def test_unique_keeps_the_first_row_in_its_partition(form):
    found = P.link_sort(form.of(SCHEMA, *SOURCES), "key", partitioning=P.Modulus(4, "key"), unique=True)
    assert layout(found, 4) == [[(None, "x")], [(1, "y")], [(2, "w")], [(3, "z")]]


def test_unique_looks_beyond_a_partition_unless_told_not_to(form):
    data = form.of(SCHEMA, *SOURCES)
    for strategy in (None, P.RoundRobin(2), P.Hash(3, "note")):
        found = P.link_sort(data, "key", partitioning=strategy, unique=True)
        assert set(rows_of(found)) == set(SOURCES[0])
    assert layout(P.link_sort(data, "key", partitioning=P.Same(), unique=True), 2) == [
        [(None, "x"), (1, "y"), (2, "w"), (3, "z")],
        [(None, "t"), (1, "v"), (3, "u")],
    ]


@pytest.mark.parametrize("strategy", [P.Hash(3, "key"), P.Range(3, "key"), P.Modulus(3, "key")], ids=str)
def test_unique_takes_one_shuffle(frames, sc, strategy):
    assert shuffles_in(P.link_sort(frames.of(SCHEMA, *SOURCES), "key", partitioning=strategy, unique=True)) == 1


def test_a_constant_key_keeps_its_partition(frames):
    frame = frames.numbers(4).select(F.lit(2).alias("key"), "id")
    assert layout(P.link_sort(frame, "key", partitioning=P.Modulus(3, "key"), unique=True), 3) == [[], [], [(2, 0)]]


def test_the_first_row_of_shuffled_data_needs_a_tie_break(form):
    data = shuffled(form.of(SCHEMA, *SOURCES))
    for step in (lambda: P.link_sort(data, "key", unique=True), lambda: P.remove_duplicates(data, "key")):
        with pytest.raises(P.UsageError, match="tie_break"):
            step()
    found = P.sort(data, "key", partitions=2, unique=True, tie_break="note")
    assert rows_of(found) == [(None, "t"), (1, "s"), (2, "w"), (3, "u")]


@pytest.mark.parametrize(
    ("keep", "expected"),
    [("first", [["a", "c", "e"], [], ["f"]]), ("last", [["b", "d", "e"], [], ["g"]])],
)
def test_remove_duplicates_drops_only_adjacent_rows_on_request(form, keep, expected):
    data = form.of(SCHEMA, [(1, "a"), (1, "b"), (None, "c"), (None, "d"), (1, "e")], [], [(1, "f"), (1, "g")])
    found = layout(P.remove_duplicates(data, "key", keep=keep, partitioning=P.Same()), 3)
    assert [[note for _, note in rows] for rows in found] == expected


def test_steps_that_need_order_follow_each_other(form):
    ordered = P.link_sort(form.of(SCHEMA, *SOURCES), "key", partitioning=P.Modulus(2, "key"))
    assert layout(P.key_change(ordered, "key"), 2) == [
        [(None, "x", 1), (None, "t", 0), (2, "w", 1)],
        [(1, "y", 1), (1, "v", 0), (1, "s", 0), (3, "z", 1), (3, "u", 0)],
    ]
    lasts = P.surrogate_key(P.remove_duplicates(ordered, "key", keep="last"), offset=100)
    assert layout(lasts, 2) == [[(None, "t", 101), (2, "w", 103)], [(1, "s", 102), (3, "u", 104)]]


def test_case_is_ignored_on_request_and_trailing_blanks_count(form):
    data = P.link_sort(form.of("w string", ["a", "A", "a ", "b"]), "w", partitioning=P.RoundRobin(1))
    assert rows_of(P.remove_duplicates(data, P.Key("w", case_sensitive=False), partitioning=P.Same())) == [
        "A",
        "a ",
        "b",
    ]


def test_the_users_own_sort_is_kept(frames):
    frame = P.Modulus(2, "key")(frames.of(SCHEMA, *SOURCES)).sortWithinPartitions("key", F.desc("note"))
    assert layout(P.remove_duplicates(frame.withColumn("n", F.lit(0)).drop("n"), "key", keep="last"), 2) == [
        [(None, "t"), (2, "w")],
        [(1, "s"), (3, "u")],
    ]
    for hidden in (frame.drop("note"), frame.withColumn("note", F.lit(""))):
        assert rows_of(P.row_number(hidden).select("key", "INROWNUM"))[:3] == [(None, 1), (None, 2), (2, 3)]
    assert [row[1] for row in rows_of(P.row_number(frame.orderBy(F.upper("note"))))] == list("stuvwxyz")


def test_numbers_of_partitions_and_rows(form):
    data = form.of("w string", ["a", "b"], [], ["c"])
    assert rows_of(P.partition_number(data)) == [("a", 0), ("b", 0), ("c", 2)]
    assert rows_of(P.row_number(data)) == [("a", 1), ("b", 2), ("c", 1)]
    assert rows_of(P.surrogate_key(data)) == [("a", 1), ("b", 4), ("c", 3)]


def test_numbers_do_not_depend_on_the_order_of_arrival(frames):
    rows = [(1, None, {"a": 1}), (None, 1, {"a": 1}), (None, 1, {"a": 2}), (1, None, None)]
    for columns in (["a", "b"], ["a", "b", "m"]):
        one, other = (
            P.surrogate_key(P.Hash(1, "a")(frames.of("a int, b int, m map<string,int>", order).select(*columns)))
            for order in (rows, rows[::-1])
        )
        assert_df_equality(one, other)


def test_a_new_column_replaces_none(frames):
    with pytest.raises(P.DataError, match="'ID' already"):
        P.surrogate_key(frames.numbers(1), "ID")


def test_collectors(form):
    data = form.of(SCHEMA, [(1, "z"), (3, "y"), (3, "x")], [], [(1, "w")], [(2, "v"), (3, "u")])

    def notes(rows):
        assert iter(rows) is rows
        return "".join(plain(row)[1] for row in rows)

    assert notes(P.collect_ordered(data)) == "zyxwvu"
    assert notes(P.collect_round_robin(data)) == "zwvyux"
    assert notes(P.collect_sort_merge(data, "key")) == "zwvyxu"
    assert sorted(notes(P.collect_auto(data))) == sorted("zyxwvu")


def test_a_collector_fetches_partitions_as_they_are_read(sc):
    rows = P.collect_ordered(sc.parallelize([1, 0], 2).map(lambda number: 1 // number))
    assert next(rows) == 1


@pytest.mark.parametrize("key", ["key", P.Key("key", descending=True)], ids=str)
def test_a_sort_marks_key_changes_as_the_step_does(form, key):
    data, by = form.of(SCHEMA, *SOURCES), P.RoundRobin(2)
    found = P.link_sort(data, key, partitioning=by, key_change="new")
    assert layout(found, 2) == layout(P.key_change(P.link_sort(data, key, partitioning=by), key), 2)
    assert isinstance(found, RDD) or found.columns[-1] == "new"
    with pytest.raises(P.UsageError, match="tie_break"):
        P.link_sort(shuffled(data), key, key_change="new")


def test_a_sort_marks_key_changes_in_one_shuffle(frames, sc):
    assert (
        shuffles_in(P.link_sort(frames.of(SCHEMA, *SOURCES), "key", partitioning=P.Hash(3, "key"), key_change="c")) == 1
    )
