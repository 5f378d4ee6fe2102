"""`tera sort`, `sample --key` and `teravalidate --key` as users start them."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from partitioners.storage.listing import list_files
from partitioners.storage.schemes import locate
from tests.support import ROOT, run


def test_a_spreadsheets_csv_is_sorted_and_validated(tmp_path):
    (tmp_path / "in.csv").write_text("Sales;;\nZip;Day;Amount\n00501;02/01/2024;9,5\n;;\n01234;01/02/2024;10\n")
    keys = ["--key", "day:date:desc", "--key", "amount:number", "--date-format", "%d/%m/%Y"]
    done = run("tera", "sort", "in.csv", "out", *keys, cwd=tmp_path)
    assert (
        tmp_path / "out/part-r-00000.csv"
    ).read_text() == "Zip;Day;Amount\n01234;01/02/2024;10\n00501;02/01/2024;9,5\n"
    assert "Left out 1 empty" in done.stdout and "1 line above the header" in done.stderr
    checked = run("spark-submit", ROOT / "jobs/teravalidate.py", "out", "--input", "in.csv", *keys, cwd=tmp_path)
    assert "Valid: 2 rows" in checked.stdout


def test_a_wrong_key_is_wrong_usage(tmp_path):
    assert "unknown option" in run("tera", "sort", "in", "out", "--key", "a:upward", status=2, cwd=tmp_path).stderr


@pytest.mark.slow
def test_a_sampled_map_cuts_the_sort_and_disorder_fails_validation(tmp_path):
    pq.write_table(pa.table({"k": list(range(100, 0, -1))}), tmp_path / "in.parquet")
    run("tera", "sample", "in.parquet", "map", "--key", "k", "--partitions", "4", cwd=tmp_path)
    done = run("tera", "sort", "in.parquet", "out", "--key", "k", "--range-map", "map", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["partition_rows"] == [25] * 4
    assert "out of order" in run("tera", "teravalidate", "in.parquet", "--key", "k", status=1, cwd=tmp_path).stderr


@pytest.mark.cluster
@pytest.mark.parametrize("kind", ["parquet", pytest.param("csv", marks=pytest.mark.slow)])
def test_on_yarn_and_hdfs(cluster, hdfs_path, kind):
    rows = np.arange(400_000)
    table = pa.table({"k": np.random.default_rng(0).integers(0, 10**5, len(rows)), "row": rows})
    table = table.append_column("note", pa.array(["two\nlines", "a, b"] * (len(rows) // 2)))
    folder = locate(hdfs_path, cluster.settings())
    folder.make_folder()
    content = io.BytesIO()
    pq.write_table(table, content, 50_000) if kind == "parquet" else pyarrow.csv.write_csv(table, content)
    (folder / f"in.{kind}").write_bytes(content.getvalue())
    key = "k:desc" if kind == "parquet" else "k:int:desc"
    cluster.run(
        "tera",
        "sort",
        f"{hdfs_path}/in.{kind}",
        f"{hdfs_path}/out",
        "--key",
        key,
        "--partitions",
        3,
        "--master",
        "yarn",
    )
    quoted_newlines = pyarrow.csv.ParseOptions(newlines_in_values=True)
    parts = [pa.BufferReader(file.location.read_bytes()) for file in list_files(folder / "out")]
    tables = [
        pq.read_table(part) if kind == "parquet" else pyarrow.csv.read_csv(part, None, quoted_newlines)
        for part in parts
    ]
    assert len(tables) == 3
    assert pa.concat_tables(tables) == table.sort_by([("k", "descending")])
