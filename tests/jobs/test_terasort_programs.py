"""The programs as users start them: what they print where, and how they exit."""

import json
import os
import signal
import subprocess
import time

import pytest

from tests.support import ROOT, random_keys, records_with, run, write_files


def test_the_pipeline_through_tera_and_spark_submit(tmp_path):
    options = ["-Dmapreduce.job.maps=3", "-D", "mapreduce.task.io.sort.mb=9"]
    generated = run("tera", "teragen", *options, "10MB", "my data", "--json", cwd=tmp_path)
    assert generated.stderr.startswith("tera teragen: -D mapreduce.task.io.sort.mb has no effect here.\n")
    assert "WARN" not in generated.stderr
    assert {"rows": 100_000, "partitions": 3}.items() <= json.loads(generated.stdout).items()

    arguments = ["my data", "out", "-Dmapreduce.job.reduces=4", "-Dunknown=1", "--json", "--result", "result.json"]
    done = run("spark-submit", ROOT / "jobs/terasort.py", *arguments, cwd=tmp_path)
    assert json.loads(done.stdout) == json.loads((tmp_path / "result.json").read_text())
    assert "no effect" in done.stderr and "INFO" not in done.stderr
    parts = [f"part-r-0000{index}" for index in range(4)]
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", "_manifest.json", "_partition.lst", *parts]

    validated = run("tera", "teravalidate", "out", "report", cwd=tmp_path)
    assert "Valid: 100,000 rows" in validated.stdout and "manifest" in validated.stdout
    assert (tmp_path / "report/part-r-00000").read_text() == f"checksum\t{json.loads(generated.stdout)['checksum']}\n"


def test_invalid_data_exits_with_1_under_spark_submit(tmp_path):
    write_files(tmp_path, records_with([b"b", b"a"]))
    done = run("spark-submit", ROOT / "jobs/teravalidate.py", tmp_path, "--json", status=1)
    assert json.loads(done.stdout)["valid"] is False
    assert "part-00000: record 1 " in done.stderr


def test_a_failure_is_one_message(tmp_path):
    done = run("tera", "terasort", "nothing", "out", "--result", "result.json", status=1, cwd=tmp_path)
    assert done.stdout == "" and done.stderr.count("\n") == 1 and "nothing does not exist" in done.stderr
    assert json.loads((tmp_path / "result.json").read_text())["error"] in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("shuffle", "not a job"),
        ("teragen many out", "not a number of rows"),
        ("teragen 5 out --format xml", "invalid choice"),
        ("terasort in", "the output"),
        ("terasort in out --partitions 0", "from 1 to"),
        ("terasort in out --partitions 2 -Dmapreduce.job.reduces=3", "disagree"),
        ("terasort --plan --size 1TB --nodes 2 --memory 1MB", "Raise --memory"),
        ("benchmark 1MB --repeat 0", "at least 1"),
    ],
)
def test_wrong_usage_exits_with_2(tmp_path, words, cause):
    assert cause in run("tera", *words.split(), status=2, cwd=tmp_path).stderr


def test_a_plan_for_a_stated_cluster_needs_no_java():
    words = ["terasort", "--plan", "--size", "1TB", "--nodes", "40", "--json"]
    plan = json.loads(run("tera", *words, env=os.environ | {"JAVA_HOME": "/nowhere"}).stdout)
    assert (plan["rows"], plan["slots"], plan["partitions"] % 640) == (10**10, 640, 0)


def test_the_benchmark_fails_on_a_slowdown(tmp_path):
    rates = {phase: {"mb_per_second": 1e9} for phase in ("generate", "sort", "validate", "total")}
    (tmp_path / "earlier.json").write_text(json.dumps({"rows": 10_000, "rates": rates}))
    done = run("tera", "benchmark", "1MB", "--repeat", "2", "--baseline", "earlier.json", status=1, cwd=tmp_path)
    assert "GB a minute" in done.stdout and "spread" in done.stdout and "Valid: 10,000 rows" in done.stdout
    assert "sort is" in done.stderr and os.listdir(tmp_path) == ["earlier.json"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_sort_leaves_the_old_output(tmp_path, stop):
    write_files(tmp_path / "in", records_with(random_keys(20_000)))
    write_files(tmp_path / "out", b"old")
    command = ["tera", "terasort", "in", "out", "--overwrite", "--partitions", "5000"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as job:
        while job.poll() is None and not list(tmp_path.glob(".out.tera/*/attempts/*")):
            time.sleep(0.05)
        job.send_signal(stop)
        errors = job.communicate(timeout=60)[1]
    assert (job.returncode, errors.splitlines()[-1]) == (1, "tera terasort: interrupted.")
    assert (sorted(os.listdir(tmp_path)), (tmp_path / "out/part-00000").read_bytes()) == (["in", "out"], b"old")
