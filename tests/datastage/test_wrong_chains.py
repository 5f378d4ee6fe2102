"""Chains in which a step might trust a placement or an order that is not there."""

import sys
from decimal import Decimal

import pyarrow as pa
import pytest
from pyspark.sql import functions as F

import partitioners as P
from partitioners.spark.internals import classic_nodes
from partitioners.strategies.frames import positions
from tests.strategies.support import database, layout, rows_of, settings
from tests.support import run

SCHEMA = "k int, seq int, g int"
ROWS = [(seq * 7 % 5, seq, seq % 3) for seq in range(30)]
FIRSTS, LASTS = set(ROWS[:5]), set(ROWS[-5:])
CLUSTERS = [
    {"spark.sql.leafNodeDefaultParallelism": "1", "spark.sql.adaptive.enabled": "true"},
    {"spark.sql.files.maxPartitionBytes": "50", "spark.sql.adaptive.enabled": "false"},
]


def hashed(data, key="k"):
    return P.link_sort(data, "k", partitioning=P.Hash(4, key))


def write_days(folder, *days):
    for name, rows in days:
        (folder / name).write_text("".join(f"{k},{seq},{g}\n" for k, seq, g in rows))
    return str(folder / "day*.csv")


@pytest.fixture
def days(frames, tmp_path):
    """The newest file is the largest, and comes first as text too."""
    files = write_days(tmp_path, ("day8.csv", ROWS[:3]), ("day9.csv", ROWS[3:12]), ("day10.csv", ROWS[12:]))
    return frames.spark.read.csv(files, SCHEMA)


@pytest.fixture
def listed(frames):
    return frames.of(SCHEMA, ROWS[:10], ROWS[10:])


def test_a_lookup_keeps_partitions_and_order(frames, listed):
    names = frames.of("g int, name string", [(0, "a"), (1, "b"), (2, "c")])
    for stream in (hashed(listed), listed.repartition(4, "k").sortWithinPartitions("k", F.desc("seq"))):
        assert layout(P.lookup(stream, names, "g").rows.drop("name"), 4) == layout(stream, 4)
    assert set(rows_of(P.remove_duplicates(P.lookup(hashed(listed), names, "g").rows.drop("name"), "k"))) == FIRSTS


def test_a_lookup_takes_one_copy_of_an_entire_reference(frames):
    stream, names = frames.of("g int", [0, 1]), frames.of("g int, name string", [(0, "b"), (0, "a")], [(1, "c")])
    entire = P.Auto(4, "lookup").apply(stream, names)[1]
    halves = P.Entire(2)(names.where("g = 0")).union(P.Entire(3)(names.where("g = 1")))
    for reference in (entire, entire.select("name", "g"), halves.where("g < 9")):
        assert rows_of(P.lookup(stream, reference, "g", matches="all").rows) == [(0, "b"), (0, "a"), (1, "c")]
        assert rows_of(P.lookup(stream, reference, "g").rows) == [(0, "b"), (1, "c")]


@pytest.mark.parametrize(
    "after",
    [
        lambda frame: frame.where("g = 0"),
        lambda frame: frame.where("name = 'a'").select("seq"),
        lambda frame: frame.join(frame.sparkSession.range(1).toDF("g"), "g"),
    ],
)
def test_a_missing_match_fails_whatever_follows(frames, listed, after):
    with pytest.raises(Exception, match="found no key"):
        after(P.lookup(listed, frames.of("g int, name string", [(0, "a")]), "g").rows).count()


def test_one_row_of_each_key_stays_wherever_the_rows_are(days):
    for data in (
        days,
        days.orderBy("k"),
        P.sort(days, "k", "seq", partitions=4),
        P.sort(days, "k", partitions=4),
        hashed(days, "g"),
        P.RoundRobin(3)(days),
    ):
        assert set(rows_of(P.remove_duplicates(data, "k"))) == FIRSTS
        assert set(rows_of(P.remove_duplicates(data, "k", keep="last"))) == LASTS


def test_a_total_sort_stays_one_and_flags_each_key_once(listed):
    for data in (P.sort(listed, "k", "seq", partitions=4), listed.orderBy("k", "seq")):
        assert rows_of(P.remove_duplicates(data, "k")) == sorted(FIRSTS)
        assert rows_of(P.key_change(data, "k")) == [(*row, int(row in FIRSTS)) for row in sorted(ROWS)]


def test_unique_ignores_case_though_the_hash_does_not(form):
    data, key = form.of("w string", list("abcdABCD")), P.Key("w", case_sensitive=False)
    assert sorted(rows_of(P.link_sort(data, key, partitioning=P.Hash(4, "w"), unique=True))) == list("abcd")


def test_content_never_picks_the_winner(frames, listed, tmp_path):
    listed.write.parquet(str(tmp_path / "rows"))
    with settings(frames.spark, {"spark.sql.sources.useV1SourceList": ""}):
        sources = [
            database(frames.spark, listed, "winners", 'ORDER BY "seq"'),
            listed.join(F.broadcast(frames.of("g int", [0, 1, 2])), "g").select("k", "seq", "g"),
            frames.spark.read.parquet(str(tmp_path / "rows")),
            listed.repartition(2),
        ]
        for source in sources:
            with pytest.raises(P.UsageError, match=r"tie_break=.*declare_order"):
                P.remove_duplicates(hashed(source), "k")
        assert set(rows_of(P.remove_duplicates(hashed(sources[1]), "k", keep="last", tie_break="seq"))) == LASTS


def test_a_tie_break_that_leaves_different_rows_tied_fails(form):
    data = form.of(SCHEMA, ROWS).repartition(2)
    with pytest.raises(Exception, match="could each be the first"):
        P.remove_duplicates(data, "k", tie_break="g").collect()
    assert set(rows_of(P.remove_duplicates(data.union(data), "k", tie_break="seq"))) == FIRSTS


def test_a_declared_order_is_followed_and_checked(frames, listed):
    source = database(frames.spark, listed, "declared", 'ORDER BY "k" DESC, "seq"')
    declared = P.declare_order(source, P.Key("k", descending=True), "seq")
    assert set(rows_of(P.remove_duplicates(hashed(declared, "g"), "k", keep="last"))) == LASTS
    assert [row[-1] for row in rows_of(P.key_change(declared.drop("seq"), "k"))] == [1, 0, 0, 0, 0, 0] * 5
    with pytest.raises(Exception, match=r"sorted by k, but \{3\} comes after \{4\}"):
        P.declare_order(source, "k").where("k = 0").count()


def test_each_partition_is_checked_against_a_declared_order(form):
    data = form.of("k int", [None, 1, 1, 2], [0, 3])
    assert layout(P.declare_order(data, "k"), 2) == [[None, 1, 1, 2], [0, 3]]
    with pytest.raises(Exception, match=r"nulls-last, but .?1.? comes after .?(null|None)"):
        P.declare_order(data, P.Key("k", nulls_first=False)).count()


def test_each_file_is_checked_against_a_declared_order(frames, tmp_path):
    files = write_days(tmp_path, ("day1.csv", sorted(ROWS[:9])), ("day2.csv", sorted(ROWS[9:])))
    declared = P.declare_order(frames.spark.read.csv(files, SCHEMA), "k")
    assert set(rows_of(P.remove_duplicates(declared, "k", keep="last"))) == LASTS


@pytest.mark.parametrize("count", [3, 20])
def test_files_count_by_name(frames, tmp_path, count):
    for day in range(count):
        folder = tmp_path / f"d {day}" if count == 3 else tmp_path
        folder.mkdir(exist_ok=True)
        (folder / f"day{day * (count > 3)} é%.csv").write_text(f"{day}\n" * (day + 1))
    frame = frames.spark.read.csv(str(tmp_path), "day int", recursiveFileLookup=True).withColumn("k", F.lit(0))
    assert rows_of(P.remove_duplicates(frame, "k", keep="last")) == [(count - 1, 0)]
    assert [row.day for row in P.collect_ordered(frame)] == [day for day in range(count) for _ in range(day + 1)]
    assert P.partition_number(frame).where("day != PARTITIONNUM").count() == 0


def test_files_give_the_same_on_any_cluster(frames, days):
    keyed = P.surrogate_key(days)
    places = [*((0, row) for row in range(3)), *((1, row) for row in range(9)), *((2, row) for row in range(18))]
    expected = {(*row, file + 3 * index + 1) for row, (file, index) in zip(ROWS, places, strict=True)}
    dealt = []
    for cluster in CLUSTERS:
        with settings(frames.spark, cluster):
            assert set(rows_of(keyed.select("*"))) == expected
            dealt.append(rows_of(P.surrogate_key(P.RoundRobin(4)(days.where("seq > 1")))))
    assert dealt[0] == dealt[1]


def test_a_large_file_is_numbered_in_pieces(spark, tmp_path, monkeypatch):
    frame = spark.read.csv(write_days(tmp_path, ("day1.csv", ROWS[:9]), ("day2.csv", ROWS[9:])), SCHEMA).where("g > 0")
    whole = sorted(rows_of(P.surrogate_key(frame)))
    monkeypatch.setattr(classic_nodes, "_PIECE_NBYTES", 40)
    in_pieces = P.surrogate_key(frame)
    assert in_pieces.rdd.getNumPartitions() > 4 and sorted(rows_of(in_pieces)) == whole


def test_a_sample_gives_the_same_ranges_on_any_cluster(frames, days):
    maps = []
    for cluster in CLUSTERS:
        with settings(frames.spark, cluster):
            maps += [P.make_range_map(data, 3, "seq", sample_rows=9).boundaries for data in (days, days.distinct())]
    assert maps[:2] == maps[2:]


@pytest.mark.parametrize("one_task_nbytes", [0, 2**30])
def test_keys_after_a_total_sort_follow_it_in_every_query(frames, monkeypatch, one_task_nbytes):
    monkeypatch.setattr(positions, "ONE_TASK_NBYTES", one_task_nbytes)
    keyed = P.row_number(P.surrogate_key(frames.numbers(500, 3).orderBy(F.col("id") % 2, F.desc("id"))))
    expected = [(id, key, key) for key, id in enumerate([*range(498, -1, -2), *range(499, 0, -2)], 1)]
    for cluster in CLUSTERS:
        with settings(frames.spark, cluster):
            parts = layout(keyed)
            assert [row for part in parts for row in part] == expected
            assert rows_of(keyed.where("id = 1").select("surrogate_key")) == [500]
    assert one_task_nbytes or len(parts) > 1


def test_a_sort_by_a_column_that_was_left_out_is_followed(listed):
    assert rows_of(P.remove_duplicates(listed.select("g").orderBy(F.desc("seq")).withColumn("k", F.lit(0)), "k")) == [
        (2, 0)
    ]


QUERIES = [
    "SELECT * FROM days",
    "select k, seq, g from days where seq > 1 -- order by g",
    "SELECT k, seq, g FROM (SELECT *, 'ORDER BY (' AS note FROM days) ORDER BY g DESC NULLS LAST, 2 desc;",
    "SELECT k, seq, 0 AS one FROM days d ORDER BY d.g, pmod(seq, 4) LIMIT 20",
    "WITH late AS (SELECT * FROM days WHERE seq > 3) SELECT * FROM late SORT BY g",
]


def test_sql_and_views_give_what_the_same_calls_give(frames, days):
    days.createOrReplaceTempView("days")
    pairs = [
        (frames.spark.table("days"), days),
        (frames.spark.sql("SELECT * FROM {frame} ORDER BY -seq", frame=days), days.orderBy(-F.col("seq"))),
        *zip(
            map(frames.spark.sql, QUERIES),
            [
                days,
                days.where("seq > 1"),
                days.orderBy(F.desc("g"), F.desc("seq")),
                days.orderBy("g", F.col("seq") % 4).limit(20).selectExpr("k", "seq", "0 AS one"),
                days.where("seq > 3").sortWithinPartitions("g"),
            ],
            strict=True,
        ),
    ]
    for by_sql, by_calls in pairs:
        for step in (P.surrogate_key, lambda data: P.remove_duplicates(data.where(data["k"] < 9), "k", keep="last")):
            assert sorted(rows_of(step(by_sql))) == sorted(rows_of(step(by_calls)))


def test_a_view_of_a_list_has_its_order_and_one_of_a_shuffle_has_none(frames, days):
    spark = frames.spark
    spark.sql("SELECT * FROM VALUES (0, 'b'), (0, 'c'), (0, 'a') AS t(k, name)").createOrReplaceTempView("names")
    assert rows_of(P.remove_duplicates(spark.table("names"), "k")) == [(0, "b")]
    for unordered in (days.repartition(2), days.limit(9), days.join(days.select("seq"), "seq")):
        unordered.createOrReplaceTempView("unordered")
        with pytest.raises(P.UsageError, match="known order"):
            P.remove_duplicates(spark.table("unordered"), "k")


def test_a_lookup_keeps_the_order_of_a_sorted_view(frames, listed):
    hashed(listed).createOrReplaceTempView("sorted")
    found = P.lookup(frames.spark.table("sorted"), frames.of("g int", [0, 1, 2]), "g", no_match="drop").rows
    assert layout(found, 4) == layout(hashed(listed), 4)


def test_keys_of_a_union_do_not_depend_on_the_columns_that_are_selected(listed):
    keyed = P.surrogate_key(
        hashed(listed).union(hashed(listed.withColumn("seq", F.col("seq") + 30))), "key", Decimal(7)
    )
    narrow = set(rows_of(keyed.select("seq", "key")))
    assert narrow == {(row.seq, row.key) for row in keyed.collect()}
    assert len({key for _, key in narrow}) == 60 and min(key for _, key in narrow) > 7


def test_adaptive_execution_does_not_merge_a_hash_that_repeats_its_own(frames):
    groups = frames.numbers(40).groupBy("id").count()
    expected = set(rows_of(P.partition_number(P.Hash(4, "id")(frames.numbers(40)))))
    for placed in (
        groups,
        P.Hash(4, "id")(groups),
        P.link_sort(groups, "id", partitioning=P.Hash(4, "id")),
        groups.repartition(4, "id"),
    ):
        assert set(rows_of(P.partition_number(placed).drop("count").repartition(2))) == expected


def test_a_reference_with_no_order_may_repeat_identical_rows(frames):
    names = database(frames.spark, frames.of("g int, name string", [(0, "a"), (0, "a")]), "repeats")
    assert rows_of(P.lookup(frames.of("g int", [0]), names, "g").rows) == [(0, "a")]


def test_rows_that_cannot_differ_need_no_order(listed):
    pairs = listed.select("k", "g").repartition(3)
    assert P.link_sort(pairs, "g", "k", unique=True).count() == 15
    assert P.link_sort(listed.groupBy("k").agg(F.max("seq")), "k", unique=True).count() == 5
    assert P.remove_duplicates(listed.dropDuplicates(["k"]), "k", "g").count() == 5


def test_a_sort_by_any_column_of_a_wide_frame_is_followed(frames):
    wide = frames.numbers(6).selectExpr(*(f"id * {index} AS c{index}" for index in range(28)), "-id AS `last.x`")
    numbered = P.row_number(wide.repartition(2).orderBy("`last.x`").select("*"))
    assert rows_of(numbered.select("c1", "INROWNUM")) == [(5 - place, place + 1) for place in range(6)]


def test_modulus_takes_a_decimal_with_no_fraction(frames, sc):
    frame = frames.of("id decimal(30,0)", [-1, None, 10**25 + 1])
    for data in (frame, frame.rdd):
        assert layout(P.Modulus(3, "id")(data), 3) == [[None], [], [-1, 10**25 + 1]]
    values = pa.array([Decimal(-1), None, Decimal(10**25 + 1)], pa.decimal128(30, 0))
    assert P.Modulus(3, "id").route_arrays([values], 0, 0, 3).tolist() == [2, 0, 2]


def test_a_cached_result_is_used(spark, sc):
    seen = sc.accumulator(0)
    frame = spark.createDataFrame(sc.parallelize(ROWS).map(lambda row: seen.add(1) or row), SCHEMA)
    cached = hashed(frame).cache()
    cached.count()
    assert set(rows_of(P.remove_duplicates(cached.where("seq >= 0"), "k"))) == FIRSTS and seen.value == 30
    cached.unpersist()


def test_cached_files_are_numbered_by_file(days):
    expected = set(rows_of(P.row_number(days)))
    assert set(rows_of(P.row_number(days.cache()))) == expected
    days.unpersist()


def test_a_sort_does_not_trust_an_order_that_its_own_dealing_ends(listed):
    dealt = P.link_sort(P.Hash(3, "g")(listed), "k", partitioning=P.RoundRobin(2))
    with pytest.raises(P.UsageError, match="known order"):
        P.remove_duplicates(dealt, "k")


def test_an_rdd_of_a_database_or_of_files_out_of_order_has_no_first_row(spark, days, listed):
    for frame in (database(spark, listed, "as_rdd"), days):
        for data in (frame.rdd, spark.createDataFrame(frame.rdd, SCHEMA)):
            with pytest.raises(P.UsageError, match="known order"):
                P.remove_duplicates(data, "k")


def test_choosing_a_strategy_for_files_does_not_import_spark():
    script = (
        "import sys, partitioners as P; print(P.parse_strategy('auto(sort, k)', 4).choose_for_files(2).strategy);"
        "assert 'pyspark' not in sys.modules"
    )
    assert run(sys.executable, "-c", script).stdout == "range(k)\n"
