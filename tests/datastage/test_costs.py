"""A chain shuffles and sorts no more often than one written by hand."""

import pytest
from pyspark.sql import functions as F

import partitioners as P
from tests.strategies.support import costs

HASH, DESCENDING = P.Hash(4, "k"), P.Key("k", descending=True)


def hashed(frame, key="k", by=HASH):
    return P.link_sort(frame, key, partitioning=by)


def changed(frame):
    return frame.where("seq > 0").withColumn("twice", F.col("seq") * 2).select("twice", "g", "k", "seq")


def looked_up(frame, **options):
    names = frame.sparkSession.range(3).selectExpr("id AS g", "-id AS name").groupBy("g").agg(F.max("name"))
    return P.lookup(frame, names, "g", **options).rows


# The shuffles and the sorts that one would write. A lookup's reference has one shuffle of its own.
CHAINS = {
    "link sort": (hashed, 1, 1),
    "round robin": (lambda frame: P.RoundRobin(4)(changed(frame)), 1, 0),
    "surrogate key": (lambda frame: P.surrogate_key(changed(frame)), 0, 0),
    "sort, number": (lambda frame: P.surrogate_key(P.row_number(changed(hashed(frame)))), 1, 1),
    "duplicates": (lambda frame: P.remove_duplicates(frame, "k", keep="last"), 1, 1),
    "hash, duplicates": (lambda frame: P.remove_duplicates(HASH(frame), "k"), 1, 1),
    "modulus, duplicates": (lambda frame: P.remove_duplicates(changed(P.Modulus(4, "k")(frame)), "k"), 1, 1),
    "sort, duplicates": (lambda frame: P.remove_duplicates(changed(hashed(frame)), "k"), 1, 1),
    "sort, last, number": (lambda frame: P.surrogate_key(P.remove_duplicates(hashed(frame), "k", keep="last")), 1, 1),
    "sort, adjacent": (lambda frame: P.remove_duplicates(hashed(frame), "k", partitioning=P.Same()), 1, 1),
    "descending, duplicates": (lambda frame: P.remove_duplicates(hashed(frame, DESCENDING), "k"), 1, 2),
    "sort, key change": (lambda frame: P.key_change(changed(hashed(frame)), "k"), 1, 1),
    "round robin sort, key change": (lambda frame: P.key_change(hashed(frame, by=P.RoundRobin(4)), "k"), 1, 1),
    "total sort, duplicates": (lambda frame: P.remove_duplicates(P.sort(frame, "k", partitions=4), "k"), 1, 1),
    "orderBy, duplicates": (lambda frame: P.remove_duplicates(frame.orderBy("k", "seq"), "k"), 1, 1),
    "orderBy, number": (lambda frame: P.surrogate_key(frame.orderBy("k")), 1, 1),
    "Spark's sort, duplicates": (
        lambda frame: P.remove_duplicates(frame.repartition(4, "k").sortWithinPartitions("k", "seq"), "k"),
        1,
        1,
    ),
    "sort, lookup, duplicates": (lambda frame: P.remove_duplicates(looked_up(hashed(frame)), "k"), 2, 1),
    "sort, lookup, number": (lambda frame: P.row_number(looked_up(hashed(frame), no_match="drop")), 2, 1),
    "sort, auto": (lambda frame: P.Auto(4, "join", "k")(changed(hashed(frame))), 1, 1),
    "sort, another sort": (lambda frame: hashed(hashed(frame), "g", P.Hash(4, "g")), 2, 1),
    "sort, groupBy": (lambda frame: hashed(frame).groupBy("k").count(), 1, 1),
    "union, number": (
        lambda frame: P.surrogate_key(hashed(frame).union(hashed(changed(frame).select(frame.columns)))),
        2,
        2,
    ),
}


@pytest.fixture(scope="module", params=["range", "csv", "parquet"])
def source(request, spark, tmp_path_factory):
    frame = spark.range(0, 30, 1, 2).selectExpr("id % 5 AS k", "id AS seq", "id % 3 AS g")
    if request.param == "range":
        return frame
    folder = str(tmp_path_factory.mktemp("costs") / "rows")
    frame.write.save(folder, request.param)
    return spark.read.load(folder, request.param, frame.schema)


@pytest.mark.parametrize("name", CHAINS)
def test_shuffles_and_sorts(source, name):
    chain, shuffles, sorts = CHAINS[name]
    found = costs(chain(source))
    assert found[0] <= shuffles and found[1] <= sorts, found


def test_the_count_sees_shuffles_and_sorts(source):
    assert costs(source.orderBy("k")) == (1, 1) and costs(source) == (0, 0)
