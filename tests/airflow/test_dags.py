import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import manual
from tests.test_manual import runnable

DAGS = Path(__file__).parents[2] / "dags"
MANUAL = manual.ROOT / "docs" / "airflow.md"
ORDERS = pa.table({"day": [index * 7 % 31 for index in range(300)], "amount": list(range(300))})


@pytest.fixture
def orders(tmp_path):
    pq.write_table(ORDERS, tmp_path / "orders.parquet")
    return {"connection": "local", "input": f"{tmp_path}/orders.parquet", "output": f"{tmp_path}/out put/{{ds}}"}


def test_parsing_the_dags_imports_no_spark(airflow):
    program = (
        "import json, runpy, sys\n"
        "dags = [runpy.run_path(file)['dag'].dag_id for file in sys.argv[1:]]\n"
        "print(json.dumps([dags, sorted({'pyspark', 'py4j', 'pyarrow'} & sys.modules.keys())]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, *sorted(DAGS.glob("*.py"))], text=True)
    assert json.loads(printed.splitlines()[-1]) == [["daily_table", "nightly_compaction", "terasort"], []]


def test_the_manuals_example_is_a_dag(airflow, tmp_path):
    [example] = [each for each in manual.examples(MANUAL) if each.language == "python"]
    manual.run(example, tmp_path, names := {})
    assert names["dag"].get_task("announce").upstream_task_ids == {"sort"}


@pytest.mark.slow
def test_the_manuals_commands_run(airflow, tmp_path):
    (tmp_path / "docs").symlink_to(MANUAL.parent)
    for example in runnable(MANUAL):
        if example.language != "python":
            manual.run(example, tmp_path)
    assert list(tmp_path.glob("runs/*/sorted/_SUCCESS")) and len(list(tmp_path.glob("by-city/*/part-*"))) == 2


def test_terasort_passes_each_result_on(airflow, tmp_path):
    run = airflow.run("terasort", connection="local", size="1MB", folder=str(tmp_path), partitions=3)
    assert run.state == "success"
    summary = run.results["summarize"]
    assert (summary["rows"], summary["partitions"]) == (10_000, 3)
    assert summary["checksum"] == run.results["generate"]["checksum"]
    content = b"".join(part.read_bytes() for part in sorted(Path(summary["output"]).glob("part-*")))
    keys = [content[at : at + 10] for at in range(0, len(content), 100)]
    assert len(keys) == 10_000 and keys == sorted(keys)


def test_the_nightly_compaction_rewrites_the_partitions_before_its_date(airflow, tmp_path):
    for day in ("2020-01-01", "2020-01-01", "9999-01-01", "9999-01-01"):
        pq.write_to_dataset(ORDERS, tmp_path / f"orders/loaded={day}")
    table = {"table": f"{tmp_path}/orders", "keys": ["day"], "where": "loaded < '{ds}'"}
    run = airflow.run("nightly_compaction", connection="local", **table)
    assert (run.state, run.results["summarize"]["files_after"]) == ("success", 1)
    assert len(list(tmp_path.glob("orders/*/*"))) == 3 and len(pq.read_table(tmp_path / "orders")) == 1200


def test_the_daily_table_is_sorted_and_validated(airflow, orders, tmp_path):
    run = airflow.run("daily_table", **orders, keys=["day", "amount:desc"], partitions=2)
    assert (run.state, run.tasks["repartition"]) == ("success", "skipped")
    assert run.results["validate"]["valid"]
    assert run.results["summarize"]["output"] == f"{tmp_path}/out put/{run.day}"
    expected = ORDERS.sort_by([("day", "ascending"), ("amount", "descending")])
    assert pq.read_table(run.results["summarize"]["output"]).to_pydict() == expected.to_pydict()


@pytest.mark.slow
def test_the_daily_table_is_repartitioned(airflow, orders):
    run = airflow.run("daily_table", **orders, by="modulus(amount)", partitions=3)
    assert (run.state, run.tasks["sort"]) == ("success", "skipped")
    parts = sorted(Path(run.results["summarize"]["output"]).glob("part-*"))
    assert [{amount % 3 for amount in pq.read_table(part)["amount"].to_pylist()} for part in parts] == [{0}, {1}, {2}]


def test_a_failed_validation_fails_the_dag_with_no_retry(airflow, orders, tmp_path):
    (tmp_path / "short").mkdir()
    pq.write_table(ORDERS.sort_by("day").slice(1), tmp_path / "short" / "part-r-00000.parquet")
    run = airflow.run("daily_table", skip="sort", **orders | {"output": str(tmp_path / "short")})
    assert (run.state, run.tasks["validate"], run.tries["validate"]) == ("failed", "failed", 1)
    assert run.tasks["summarize"] == "upstream_failed"
    assert "lost, doubled or changed" in run.results["validate"]["faults"][0]
