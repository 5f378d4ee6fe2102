import dataclasses
import datetime
import enum
import os
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark.sql import functions as F

import partitioners as P
from partitioners.strategies.rdds.values import stable_hashes
from tests.strategies.support import jobs_run, layout, members


def test_modulus_worked_examples(form):
    assert members(P.Modulus(4, "id")(form.of("id int", [44913, 22672], [90745, 4703])), 4) == [
        [22672],
        [44913, 90745],
        [],
        [4703],
    ]
    ibm = [[], [61821, 22677, 4705, 88193], [21870, 87702, 47330, 90746], [64123, 44919]]
    data = form.of("id int", [key for keys in ibm for key in keys])
    assert list(map(set, layout(P.Modulus(4, "id")(data), 4))) == list(map(set, ibm))


def test_modulus_of_negative_null_and_extreme_keys(form):
    data = form.of("id bigint", [-1, -3, None, -(2**63), 2**63 - 1])
    assert list(map(set, layout(P.Modulus(3, "id")(data), 3))) == [{-3, None}, {-(2**63), 2**63 - 1}, {-1}]


@pytest.mark.parametrize("kind", ["string", "double", "decimal(9,1)", "boolean"])
def test_modulus_refuses_other_columns(frames, kind):
    with pytest.raises(P.DataError, match="needs an integer key"):
        P.Modulus(2, "id")(frames.numbers(2).select(F.col("id").cast(kind)))


@pytest.mark.parametrize("value", ["1", 1.0, True])
def test_modulus_refuses_other_values(sc, value):
    with pytest.raises(P.DataError, match="needs an integer key"):
        P.Modulus(2).route_rdd(sc.emptyRDD())([2, value], 0, 0)


def test_hash_agrees_with_repartition(frames):
    frame = frames.numbers(60).selectExpr("nullif(id % 9, 0) AS a", "string(id % 4) AS b", "id")
    expected = members(frame.repartition(7, "a", "b"), 7)
    assert members(P.Hash(7, "a", "b")(frame), 7) == expected
    assert members(P.Hash(7, "a", "b").route_frame(frame).placed(), 7) == expected


def test_hash_keeps_equal_keys_together(form):
    words = ["ab", "AB", "Ab", None, "é", "É", None, *"cdefgh"]
    found = layout(P.Hash(5, P.Key("word", case_sensitive=False))(form.of("word string", words, words[::-1])), 5)
    homes = {(word and word.lower(), index) for index, rows in enumerate(found) for word in rows}
    assert len(homes) == 9 and len({index for _, index in homes}) > 1


def test_hash_follows_a_collation(frames):
    frame = frames.of("word string", list("abcdef"), list("ABCDEF")).select(F.collate("word", "UTF8_LCASE").alias("w"))
    kept = P.link_sort(frame, "w", partitioning=P.Hash(5, "w"), unique=True)
    assert sorted(row.w for row in kept.collect()) == list("abcdef")


def test_names_behave_as_in_spark(frames):
    frame = frames.numbers(4).select(
        F.col("id").alias("a.b"), F.struct(F.col("id").alias("B")).alias("a"), F.col("id").alias("x `y` ${env:HOME}")
    )
    for name in ["`a.b`", "A.b", "`X ``y`` ${env:HOME}`"]:
        for strategy in (P.Modulus(2, name), P.Range(2, name)):
            rows = [[row[0] for row in rows] for rows in members(strategy(frame.distinct()), 2)]
            assert rows == ([[0, 2], [1, 3]] if isinstance(strategy, P.Modulus) else [[0, 1], [2, 3]])


def test_a_qualifier_tells_twin_columns_apart(frames):
    left, right = frames.numbers(4).alias("l"), frames.numbers(1).alias("r")
    assert members(P.Modulus(2, "l.id")(left.crossJoin(right)), 2) == [[(0, 0), (2, 0)], [(1, 0), (3, 0)]]
    assert sum(map(len, layout(P.RoundRobin(2)(left.crossJoin(right)), 2))) == 4


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (P.Hash(2, "zip"), r"'zip' names no column. The columns are: id, ID, m, `n o`"),
        (P.Range(2, "id"), "fits several columns"),
        (P.Hash(2, "m"), "cannot compare"),
        (P.Range(2, "m"), "cannot order"),
        (P.Hash(2), "needs a key"),
        (P.Hash(2, len), "not a function"),
        (P.Hash(2, "n.`o"), "not a column's name"),
        (P.Hash(2, P.Key("n o", case_sensitive=False)), "are for strings"),
    ],
    ids=str,
)
def test_a_bad_key_is_refused_before_any_task(frames, sc, strategy, message):
    frame = frames.numbers(2).selectExpr("id", "-id AS ID", "map(1, 2) AS m", "1 AS `n o`")

    def refuse():
        with pytest.raises(P.PartitionersError, match=message):
            strategy(frame)

    assert jobs_run(sc, refuse) == 0


def test_a_stated_type_reads_text_strictly(frames):
    strategy = P.Modulus(4, P.Key("id", type="int"))
    assert members(strategy(frames.of("id string", ["007", " -3 ", "", None])), 4) == [
        ["", None],
        [" -3 "],
        [],
        ["007"],
    ]
    with pytest.raises(Exception, match=r"has the value '1\.5'"):
        strategy(frames.of("id string", ["1.5"])).collect()


def test_an_rdd_key_is_a_function_or_the_element(sc):
    assert layout(P.Modulus(2)(sc.parallelize([1, 2, 3]))) == [[2], [1, 3]]
    assert layout(P.Modulus(2, lambda row: row[1])(sc.parallelize([("a", 1), ("b", 2)]))) == [[("b", 2)], [("a", 1)]]


def test_an_rdd_is_no_longer_taken_for_partitioned_by_its_pairs_keys(sc):
    pairs = sc.parallelize([(number % 2, number) for number in range(8)]).partitionBy(3)
    sums = P.Hash(3, lambda pair: pair[1])(pairs).reduceByKey(int.__add__, 3)
    assert sorted(sums.collect()) == [(0, 12), (1, 16)]


def test_rdd_hashes_are_the_same_in_every_process():
    program = (
        "import datetime as d; from partitioners.strategies.rdds.values import stable_hashes;"
        "print(list(stable_hashes([['a', None, ('b', None), b'c', float('nan'), d.datetime(2020, 1, 1), {'x', 'y'}]])))"
    )
    runs = [
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    ]
    assert runs[0] == runs[1]


SCALARS = st.none() | st.integers() | st.floats() | st.text(st.characters(), max_size=3) | st.binary(max_size=3)


@given(st.lists(SCALARS | st.tuples(SCALARS, SCALARS) | st.tuples(st.text(), st.integers()), min_size=1))
def test_a_hash_does_not_depend_on_its_batch(values):
    assert list(stable_hashes([values])) == [next(iter(stable_hashes([[value]]))) for value in values]


@dataclasses.dataclass(frozen=True)
class Point:
    name: str


def test_equal_values_hash_alike():
    colour, zone = enum.Enum("Colour", "RED"), datetime.timezone(datetime.timedelta(hours=2))
    groups = [
        [1, 1.0, True, Decimal(1), np.int64(1), np.True_],
        [0.0, -0.0],
        [float("nan"), float("nan")],
        [b"a", bytearray(b"a")],
        [Point("a"), Point("a")],
        [colour.RED, colour["RED"]],
        [datetime.datetime(2020, 1, 1, 2, tzinfo=zone), datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)],
    ]
    assert [len(set(stable_hashes([group]))) for group in groups] == [1] * len(groups)
    with pytest.raises(P.DataError, match="may differ between processes"):
        list(stable_hashes([[object()]]))


@pytest.mark.parametrize("count", [7, 8, 1024])
@pytest.mark.parametrize("make", [int, (1024).__mul__, (2**32).__mul__, "key{}".format])
def test_regular_keys_hash_evenly(count, make):
    hashes = np.array(list(stable_hashes([list(map(make, range(200 * count)))])))
    assert np.bincount(hashes % count, minlength=count).max() < 280
