"""One partition that is several times the memory budget."""

import json

import duckdb
import pytest

from tests.compaction.lake_tables import both
from tests.support import run

pytestmark = pytest.mark.slow

ROWS, BUDGET_NBYTES = 6_000_000, 256_000_000
OPTIONS = ["--key=k", "--key=x", f"--memory={BUDGET_NBYTES}", "--file-size=10GB", "--json"]


def check(done):
    result = json.loads(done.stdout)
    assert (result["rows"], result["files_after"], result["spilled_partitions"]) == (ROWS, 1, 1)
    assert result["peak_worker_bytes"] < 1.25 * BUDGET_NBYTES  # a third of the rows' size


def summary(files):
    return duckdb.execute(
        "SELECT count(*), sum(hash(k, x, note)) FROM read_parquet(?)", [[*map(str, files)]]
    ).fetchall()


@pytest.mark.parametrize("order", [[], ["--cluster"]])
def test_a_folder(tmp_path, order):
    rows = f"SELECT hash(i) AS k, i / 7 AS x, repeat('-', 120) || i AS note FROM range({ROWS}) numbers(i)"
    duckdb.execute(f"COPY ({rows}) TO ?", [f"{tmp_path}/a.parquet"])
    before = summary(tmp_path.iterdir())
    check(run("tera", "compact", tmp_path, *OPTIONS, *order))
    assert summary(tmp_path.iterdir()) == before


@pytest.mark.tables
@both
def test_a_table_with_a_log(new_table, lake_conf, kind):
    """Iceberg's format 3 has Spark read the rows."""
    table = new_table(kind, "k long, x double, note string", "", **{"format-version": 3} if kind == "iceberg" else {})
    before = summary(table.append(0, ROWS, "xxhash64(id), id / 7, concat(repeat('-', 120), id)").files())
    check(run("tera", *table.command(lake_conf, *OPTIONS)))
    assert summary(table.files()) == before
