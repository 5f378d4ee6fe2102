import gzip
import json
import math
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from partitioners.jobs import repartition as job_module

import partitioners as P
from partitioners.cli import program
from tests.strategies.support import layout
from tests.support import run

CSV = b'zip,day,note\r\n00123,1/2/24," a ""b""\r\nc"\r\n7,2024-01-02,\xe9\r\n00123,,""\r\n-3,x,007\r\n'
ROWS = [b'00123,1/2/24," a ""b""\r\nc"\r\n', b"7,2024-01-02,\xe9\r\n", b'00123,,""\r\n', b"-3,x,007\r\n"]
HEADER = b"zip,day,note\r\n"


@pytest.fixture
def tera(session, tmp_path):
    """Runs the job on the shared Spark, into `out`."""

    def call(source, by, *more):
        words = [str(word) for word in (source, tmp_path / "out", "--by", by, "--overwrite", *more)]
        args = program.build_parser("repartition", job_module).parse_args(words)
        job_module.check(args)
        return job_module.run(args, session).result

    return call


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def parts(tmp_path):
    return [path.read_bytes() for path in sorted((tmp_path / "out").glob("part-*"))]


def test_csv_rows_pass_as_they_were_typed(spark, tera, tmp_path):
    result = tera(
        saved(tmp_path / "in.csv", b"Sales report\r\n\r\n" + CSV + b",,\r\n"), "modulus(ZIP)", "--partitions", 4
    )
    assert parts(tmp_path) == [HEADER, HEADER + ROWS[3], HEADER, HEADER + b"".join(ROWS[:3])]
    assert (result["rows"], result["partition_rows"], result["skipped_empty_rows"]) == (4, [0, 1, 0, 3], 1)
    assert result["heaviest_keys"][0] == {"key": "123", "rows": 2}
    assert [seconds > 0 for seconds in result["partition_seconds"]] == [True] * 4
    back = P.read_data_set(spark, tmp_path / "out")
    assert layout(back.select("zip"), 4) == [[], ["-3"], [], ["00123", "7", "00123"]]


def test_csv_hashes_as_a_frame_of_strings_does(spark, tera, tmp_path):
    tera(
        saved(tmp_path / "in.csv", b"a.b;n\n" + b"".join(b"0%d;1\n" % n for n in range(30))),
        "hash(a.b)",
        "--partitions",
        5,
    )
    back = P.read_data_set(spark, tmp_path / "out")
    assert layout(back, 5) == [
        sorted(rows, key=lambda row: int(row[0])) for rows in layout(back.repartition(5, "`a.b`"), 5)
    ]


def test_a_range_of_csv_needs_the_type_of_numbers(tera, tmp_path):
    source = saved(tmp_path / "in.csv", b"n\n10\n9\n100\n8\n")
    with pytest.raises(P.UsageError, match="State its type: n:"):
        tera(source, "range(n)", "--partitions", 2)
    tera(source, "range(n:number:desc)", "--partitions", 2)
    assert parts(tmp_path) == [b"n\n10\n100\n", b"n\n9\n8\n"]
    saved(tmp_path / "map", P.RangeMap((P.Key("n", type="int"),), pa.table({"n": [8, 9]}), 3).to_bytes())
    tera(source, "range", "--range-map", tmp_path / "map")
    assert parts(tmp_path) == [b"n\n8\n", b"n\n9\n", b"n\n10\n100\n"]
    with pytest.raises(P.DataError, match="line 3 has 'x'"):
        tera(saved(source, b"n\n1\nx\n"), "modulus(n)")
    assert len(parts(tmp_path)) == 3


@pytest.mark.parametrize(
    ("by", "more", "expected"),
    [
        ("same", [], [b"a 3\n\nb\xff 1\n", b"", b"c 2\r\nd 1\n"]),
        ("roundrobin(datastage)", ["--partitions", 2], [b"a 3\nb\xff 1\nc 2\r\n", b"\nd 1\n"]),
        ("entire", ["--partitions", 2], [b"a 3\n\nb\xff 1\nc 2\r\nd 1\n"] * 2),
        ("auto(merge, 2)", ["--partitions", 1], [b"\nb\xff 1\nd 1\nc 2\r\na 3\n"]),
    ],
)
def test_lines_of_text(tera, tmp_path, by, more, expected):
    saved(tmp_path / "in" / "9.txt", b"a 3\n\nb\xff 1")
    saved(tmp_path / "in" / "10.txt", b"")
    saved(tmp_path / "in" / "11.txt.gz", gzip.compress(b"c 2\r\nd 1\n"))
    assert tera(tmp_path / "in", by, *more)["partition_rows"] == [part.count(b"\n") for part in expected]
    assert parts(tmp_path) == expected


def test_json_lines_pass_as_they_were_written(spark, tera, tmp_path):
    lines = [b'{"z": null, "k": {"id": 2}, "n": 1.50}\n', b'{"k":{"id":4},"n":100000000000000000001}\n']
    tera(saved(tmp_path / "in.jsonl", b"\xef\xbb\xbf" + b"\n".join(lines)), "modulus(k.id)", "--partitions", 2)
    assert parts(tmp_path) == [b"".join(lines), b""]
    assert layout(P.read_data_set(spark, tmp_path / "out").select("k.id"), 2) == [[2, 4], []]
    with pytest.raises(P.DataError, match="line 2 is not JSON"):
        tera(saved(tmp_path / "in.jsonl", lines[0] + b"{oops\n"), "random")


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_tables_keep_their_partition_folders_as_columns(spark, tera, tmp_path, kind):
    spark.range(0, 8, 1, 1).selectExpr("id", "id % 2 AS day").write.partitionBy("day").save(str(tmp_path / "in"), kind)
    assert tera(tmp_path / "in", "range(id)", "--partitions", 2)["partition_rows"] == [4, 4]
    assert layout(P.read_data_set(spark, tmp_path / "out"), 2) == [
        [(0, 0), (2, 0), (1, 1), (3, 1)],
        [(4, 0), (6, 0), (5, 1), (7, 1)],
    ]
    assert tera(tmp_path / "in", "modulus(day)", "--partitions", 3)["partition_rows"] == [4, 4, 0]
    with pytest.raises(P.DataError, match="no column zip"):
        tera(tmp_path / "in", "hash(zip)")


@pytest.mark.parametrize("kind", ["parquet", "orc", "json"])
@pytest.mark.parametrize("by", ["hash(town:nocase, n)", "modulus(n)", "hash(s)"])
def test_files_are_placed_as_their_frame_is_and_keep_their_order(spark, tera, tmp_path, kind, by):
    columns = [
        "id",
        "nullif(id % 11 - 5, 3) AS n",
        "concat(if(id % 2 = 0, 'É', 'é'), id % 7) AS town",
        "array(id) AS s",
    ]
    spark.range(0, 200, 1, 3).selectExpr(*columns).write.save(str(tmp_path / "in"), kind)
    result = tera(tmp_path / "in", by, "--partitions", 5)
    assert (result["route"] == "spark") == (by == "hash(s)")
    placed = P.parse_strategy(by, 5)(spark.read.load(str(tmp_path / "in"), kind))
    assert layout(P.read_data_set(spark, tmp_path / "out").select("id"), 5) == list(
        map(sorted, layout(placed.select("id"), 5))
    )


@pytest.mark.parametrize("by", ["roundrobin", "roundrobin(datastage)", "random(seed=3)", "same", "entire"])
def test_a_file_of_many_pieces_is_dealt_whole_and_in_order(tera, tmp_path, by):
    rows = 1_000_000
    source = saved(tmp_path / "in.txt", b"".join(b"%d\n" % n for n in range(rows)))
    result = tera(source, by, *["--partitions", 3] * (by != "same"))
    found = [list(map(int, part.split())) for part in parts(tmp_path)]
    assert all(part == sorted(part) for part in found) and result["largest_over_mean"] < 1.01
    if by in ("same", "entire"):
        assert found == [list(range(rows))] * (1 if by == "same" else 3)
    else:
        assert sorted(n for part in found for n in part) == list(range(rows))
        assert found == [list(range(first, rows, 3)) for first in range(3)] or "datastage" not in by


def test_unsorted_parquet_claims_no_order_and_hides_no_nan(spark, tera, tmp_path):
    pq.write_table(pa.table({"k": [2.0, math.nan, 1.0]}), tmp_path / "in.parquet")
    tera(tmp_path / "in.parquet", "hash(k)", "--partitions", 1)
    footer = pq.read_metadata(next((tmp_path / "out").glob("part-*")))
    assert not footer.row_group(0).sorting_columns and b"partitioners.sort_order" not in (footer.metadata or {})
    assert spark.read.parquet(str(tmp_path / "out")).where("k > 5").count() == 1


def test_a_map_index_outside_the_map_is_refused(tera, tmp_path):
    table_map = saved(tmp_path / "map", b"7 3 " * 2048)
    for content, shown in ((b"i,v\n0,a\n4096,b\n", "4096"), (b"i,v\n,a\n", "null")):
        with pytest.raises(P.DataError, match=f"map index {shown}, and those"):
            tera(saved(tmp_path / "in.csv", content), "db2(index=i)", "--db2-map", table_map)


def test_counts_from_db2_and_from_a_configuration_file(tera, tmp_path):
    source = saved(tmp_path / "in.csv", b"i\n0\n1\n4095\n")
    tera(source, "db2(index=i)", "--db2-map", saved(tmp_path / "map", b"7 3 " * 2048))
    assert parts(tmp_path) == [b"i\n1\n4095\n", b"i\n0\n"]
    config = saved(tmp_path / "a.apt", b'{ node "a" {} node "b" {} node "c" {} }')
    assert tera(source, "roundrobin", "--config-file", config)["partition_rows"] == [1, 1, 1]


def test_wrong_usage_needs_no_spark(tmp_path):
    assert (
        "is not a strategy" in run("tera", "repartition", tmp_path, tmp_path / "o", "--by", "hsh(a)", status=2).stderr
    )


@pytest.mark.slow
def test_the_program_prints_the_balance(tmp_path):
    script = Path(job_module.__file__)
    done = run("spark-submit", script, saved(tmp_path / "in.csv", CSV), tmp_path / "out", "--by", "hash(zip)")
    assert "times the mean" in done.stdout and "'00123' (2)" in done.stdout


@pytest.mark.slow
@pytest.mark.cluster
def test_on_yarn(cluster, hdfs_path, tmp_path):
    source = saved(tmp_path / "in.csv", CSV)
    words = [source.as_uri(), hdfs_path, "--by", "modulus(zip)", "--partitions", "4", "--master", "yarn", "--json"]
    assert json.loads(cluster.run("tera", "repartition", *words).stdout)["partition_rows"] == [0, 1, 0, 3]
    cluster.run("hdfs", "dfs", "-get", hdfs_path, str(tmp_path / "out"))
    assert parts(tmp_path) == [HEADER, HEADER + ROWS[3], HEADER, HEADER + b"".join(ROWS[:3])]
    listed = json.loads((tmp_path / "out/_manifest.json").read_text())["files"]
    assert [nbytes for _, nbytes in listed] == list(map(len, parts(tmp_path)))
