import datetime
import random
from itertools import pairwise

import pyarrow as pa
import pytest
from pyspark.sql import functions as F

import partitioners as P
from partitioners.order.key_spec import quote_name
from partitioners.strategies.frames.columns import directed
from tests.strategies.support import jobs_run, layout, members, rows_of, sizes

# Each is SQL for values in ascending order.
ASCENDING = {
    "boolean": "false, true",
    "tinyint": "-128Y, 0Y, 127Y",
    "bigint": "-9223372036854775808L, -1L, 9223372036854775807L",
    "float": "float('-inf'), -1.1F, 0F, 1.4E-45F, 0.1F, float('inf'), float('nan')",
    "double": "double('-inf'), -1D, 0D, 0.1D, 0.30000000000000004D, double('inf'), double('nan')",
    "decimal": "-99999999999999999999.000000000000000001, 0.000000000000000000, 0.000000000000000001, 1.5",
    "string": r"'', ' ', '\'', 'A', '\\', 'a', 'a\u0000', 'a ', 'é', '\uFFFD', '😀', string(X'FF')",
    "binary": "X'', X'00', X'7F', X'80', X'FF00'",
    "date": "DATE'-0044-03-15', DATE'1582-10-10', DATE'1970-01-01', DATE'+10000-01-01'",
    "timestamp": "timestamp_micros(-70000000000000000), timestamp_micros(-1), timestamp_micros(1636273800000001)",
    "ntz": "TIMESTAMP_NTZ'0001-01-01 00:00:00', TIMESTAMP_NTZ'1969-12-31 23:59:59.999999', "
    "TIMESTAMP_NTZ'2024-03-10 02:30'",
    "days": "INTERVAL '-1 00:00:00.000001' DAY TO SECOND, INTERVAL '-1' DAY, INTERVAL '0.5' SECOND",
    "months": "INTERVAL '-1-1' YEAR TO MONTH, INTERVAL '1' MONTH, INTERVAL '2' YEAR",
    "array": "array(), array(NULL), array('a'), array('a', NULL), array('a', 'b'), array('b')",
    "struct": "named_struct('a b', NULL, 'c', array(1D)), named_struct('a b', DATE'2020-01-01', 'c', NULL), "
    "named_struct('a b', DATE'2020-01-01', 'c', array(double('nan')))",
}
NEWER = {
    "collated": "'a' COLLATE UNICODE_CI, 'Ä' COLLATE UNICODE_CI, 'B' COLLATE UNICODE_CI, 'c' COLLATE UNICODE_CI",
}


def map_of(*boundaries, key="id", kind=None):
    spec = key if isinstance(key, P.Key) else P.Key(key)
    return P.RangeMap((spec,), pa.table({"key": pa.array(boundaries, kind)}), len(boundaries) + 1)


@pytest.mark.parametrize("kind", [*ASCENDING, *NEWER])
def test_each_value_of_each_type_can_be_a_boundary(frames, tmp_path, kind):
    frame = frames.numbers(1, 1).selectExpr(f"posexplode(array(NULL, {(ASCENDING | NEWER)[kind]})) AS (place, key)")
    count = frame.count()
    P.write_range_map(frame, tmp_path / "map", count, "key")
    placed = P.Range(count, range_map=P.read_range_map(tmp_path / "map"))(frame)
    assert layout(placed.select("place"), count) == [[place] for place in range(count)]


def test_a_key_equal_to_a_boundary_goes_below_it(form):
    placed = P.Range(5, "id", range_map=map_of(10, 20, 20, 30))(form.of("id bigint", [None, 10, 11, 20, 21, 30, 31]))
    assert members(placed, 5) == [[10, None], [11, 20], [], [21, 30], [31]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("w", [None, "1", "B", "a", "é", "Ж"]),
        ("w:desc", ["Ж", "é", "a", "B", "1", None]),
        ("w:nocase:nulls-last", ["1", "a", "B", "é", "Ж", None]),
        ("w:ebcdic", [None, "é", "a", "B", "1", "Ж"]),
        ("w:ebcdic:desc:nulls-first", [None, "Ж", "1", "B", "a", "é"]),
    ],
)
def test_direction_nulls_case_and_ebcdic(form, text, expected):
    data = form.of("w string", ["a", None, "Ж"], ["B", "é", "1"])
    assert layout(P.sort(data, P.Key.parse(text), partitions=3), 3) == [expected[:2], expected[2:4], expected[4:]]


def test_both_zeros_and_all_nans_stay_together(frames, sc):
    values = [0.0, -0.0, float("nan"), -float("nan"), 1.0, -1.0]
    frame = frames.spark.createDataFrame(list(enumerate(values)), "place int, key double")
    for data in (frame, frame.rdd):
        found = [[place for place, _ in rows] for rows in members(P.Range(6, "key")(data), 6) if rows]
        assert found == [[5], [0, 1], [4], [2, 3]]


POOLS = {
    "bigint": [-(2**63), -1, 0, 7, 2**40],
    "double": [float("-inf"), -0.0, 0.0, 1.5, float("nan")],
    "string": ["", "a", "a\0", "ab", "É", "\uffff", "😀"],
    "date": [datetime.date(1, 1, 2), datetime.date(2024, 2, 29)],
    "boolean": [False, True],
    "array<double>": [[], [None], [1.0], [1.0, float("nan")], [1.0, 2.0]],
}


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 30))])
def test_random_schemas_sort_as_order_by_does(spark, seed):
    rng = random.Random(seed)
    kinds = rng.sample(sorted(POOLS), rng.randint(1, 3))
    rows = [(place, *(rng.choice([None, *POOLS[kind]]) for kind in kinds)) for place in range(rng.choice([200, 9000]))]
    schema = ", ".join(["place int", *(f"k{index} {kind}" for index, kind in enumerate(kinds))])
    frame = spark.createDataFrame(rows, schema).cache()
    keys = [P.Key(f"k{index}", rng.random() < 0.5, rng.random() < 0.5) for index in range(len(kinds))]
    expected = rows_of(frame.orderBy(*(directed(F.col(key.column), key) for key in keys), "place").select("place"))
    count = rng.choice([2, 5, 9])
    range_map = P.make_range_map(frame, count, *keys)
    placed = layout(P.sort(frame, range_map=range_map, stable=True).select("place"), count)
    assert [place for places in placed for place in places] == expected
    assert layout(P.sort(frame.rdd, range_map=range_map).map(lambda row: row.place)) == placed
    frame.unpersist()


@pytest.mark.parametrize("width", [1, 120])
def test_the_search_is_right_for_many_boundaries_and_wide_rows(frames, width):
    frame = frames.numbers(3000).select("id", *(F.lit(0).alias(f"c{index}") for index in range(width)))
    routed = P.Range(1000, range_map=map_of(*range(2, 2997, 3))).route_frame(frame)
    assert rows_of(routed.rows.frame.selectExpr(routed.partition)) == [id // 3 for id in range(3000)]


@pytest.mark.parametrize("nulls_first", [True, False])
def test_many_boundaries_of_several_keys_with_nulls(frames, nulls_first):
    frame = frames.numbers(64).selectExpr("id", "string(nullif(id % 8, 0)) AS a", "array(nullif(id DIV 8, 0)) AS b")
    keys = [P.Key("a", True, nulls_first), P.Key("b")]
    routed = P.Range(64, *keys).route_frame(frame)
    ordered = routed.rows.frame.orderBy(*(directed(F.col(key.column), key) for key in keys))
    assert rows_of(ordered.selectExpr(routed.partition)) == list(range(64))


def test_a_sample_of_large_data_gives_even_and_repeatable_ranges(frames):
    frame = frames.numbers(400_000, 3).selectExpr("id * id AS id")
    for data in (frame, frame.repartition(2, "id")):
        assert (
            P.make_range_map(data, 8, "id")
            == P.make_range_map(data, 8, "id")
            != P.make_range_map(data, 8, "id", seed=1)
        )
        assert P.balance(P.Range(8, "id")(data)).largest_over_mean < 1.05


def test_one_large_partition_among_small_ones_is_sampled_fairly(sc):
    rdd = sc.range(0, 60_000, 1, 1).union(sc.range(60_000, 60_050, 1, 9))
    cuts = P.make_range_map(rdd, 10, sample_rows=1000).boundaries[0].to_pylist()
    assert all(5000 < upper - lower < 7000 for lower, upper in pairwise([0, *cuts, 60_050]))
    assert P.make_range_map(rdd, 10, sample_rows=1000).boundaries[0].to_pylist() == cuts


def test_sample_is_a_step_of_its_own(form):
    sample = P.sample(form.numbers(5000), 500)
    assert 400 < sample.count() < 600
    assert all(
        900 < size < 1600
        for size in sizes(P.Range(4, range_map=P.make_range_map(sample, 4, "id"))(form.numbers(5000)), 4)
    )


def test_two_data_sets_line_up_by_one_map(form):
    range_map = P.make_range_map(form.numbers(9), 3, "id")
    other = form.of("customer bigint", [8, 2, 3, 99])
    assert members(P.Range(3, range_map=range_map.renamed("customer"))(other), 3) == [[2], [3], [8, 99]]


def test_a_saved_map_needs_no_job_and_a_sampled_shuffle_runs_once(frames, sc):
    assert jobs_run(sc, lambda: P.Range(2, range_map=map_of(3))(frames.numbers(9))) == 0
    seen = sc.accumulator(0)
    costly = frames.spark.createDataFrame(sc.range(0, 50).map(lambda id: seen.add(1) or (id,)), "id long").distinct()
    placed = P.Range(2, "id")(costly)
    assert sizes(placed.select(costly["id"]), 2) == [25, 25]
    assert seen.value == 50


def test_a_map_refuses_other_keys(frames):
    range_map, frame = map_of(3), frames.numbers(2).selectExpr("id", "int(id) AS small")
    for keys in (["small"], [P.Key("id", descending=True)], ["id", "small"]):
        with pytest.raises(P.UsageError, match=r"made for the keys id \(int64\)"):
            P.Range(2, *keys, range_map=range_map)
    with pytest.raises(P.UsageError, match=r"not for small \(int32\)"):
        P.Range(2, range_map=range_map.renamed("small"))(frame)
    with pytest.raises(P.UsageError, match="makes 2 partitions, not 3"):
        P.Range(3, range_map=range_map)
    assert P.Range(2, quote_name("ID"), range_map=range_map)(frame).count() == 2


def test_a_map_of_an_rdd_holds_tuples_and_one_of_a_frame_holds_instants(frames, sc, tmp_path):
    pairs = sc.parallelize([("b", 1), ("a", 2), ("a", 1), ("b", 0)])
    P.write_range_map(pairs, str(tmp_path / "map"), 2)
    placed = P.Range(2, lambda pair: pair, range_map=P.read_range_map(str(tmp_path / "map")))(pairs)
    assert layout(placed) == [[("a", 2), ("a", 1)], [("b", 1), ("b", 0)]]
    times = frames.numbers(4).selectExpr("timestamp_micros(id) AS time")
    assert sizes(P.Range(2, range_map=P.make_range_map(times, 2, "time"))(times.rdd), 2) == [2, 2]


def test_sort_has_the_order_of_sort_by_key(sc):
    rng = random.Random(0)
    for make in (rng.random, lambda: f"{rng.random():.3}", lambda: (rng.randrange(9), "x" * rng.randrange(3))):
        pairs = [(make(), place) for place in range(9000)]
        assert P.sort(sc.parallelize(pairs, 2), lambda pair: pair[0]).collect() == sorted(pairs)


def test_sort_with_no_count_leaves_the_cuts_to_spark(frames):
    assert rows_of(P.sort(frames.numbers(5), P.Key("id", descending=True))) == [4, 3, 2, 1, 0]


@pytest.mark.parametrize("keys", [["number"], [P.Key("text", descending=True), P.Key("number", nulls_first=False)]])
def test_small_parquet_files_give_their_boundaries_with_no_job(spark, sc, tmp_path, keys):
    texts = "element_at(array('b', 'é', '', NULL, '𝄞', '\uffee', 'B'), INT(id % 7) + 1) AS text"
    spark.range(0, 60, 1, 3).selectExpr("nullif(id * 7 % 11 - 5, 0) AS number", texts).write.parquet(
        str(tmp_path / "t")
    )
    frame, maps = spark.read.parquet(str(tmp_path / "t")), []
    assert jobs_run(sc, lambda: maps.append(P.make_range_map(frame, 9, *keys))) == 0
    assert maps == [P.make_range_map(frame.where("true"), 9, *keys)]


def test_spark_samples_the_parquet_keys_that_only_it_can_read(spark, tmp_path):
    spark.range(9).selectExpr("INT(id) AS id", "id % 3 AS part").write.partitionBy("part").parquet(str(tmp_path / "t"))
    frame = spark.read.schema("id bigint, part int, added int").parquet(str(tmp_path / "t"))
    for key, expected in [("id", [2, 5]), ("part", [0, 1]), ("added", [None, None])]:
        assert P.make_range_map(frame, 3, key).boundaries[key].to_pylist() == expected
