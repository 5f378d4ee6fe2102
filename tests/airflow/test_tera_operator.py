import psutil
import pytest

from partitioners.records.generators import generate


def test_a_retry_after_publishing_gives_the_same_output(airflow, tmp_path):
    run = airflow.run("retried", arguments=[1000, str(tmp_path / "out")])
    assert (run.state, run.tries["job"]) == ("success", 2)
    written = b"".join(part.read_bytes() for part in sorted((tmp_path / "out").glob("part-*")))
    assert written == b"".join(records.tobytes() for records in generate("teragen", 0, 1000))


@pytest.mark.slow
def test_another_run_does_not_replace_an_output(airflow, tmp_path, capfd):
    first = airflow.run("any_job", arguments=[10, str(tmp_path / "out")])
    assert first.results["receive"] == 10
    second = airflow.run("any_job", arguments=[20, str(tmp_path / "out")])
    assert second.state == "failed"
    assert "already exists. Pass --overwrite" in capfd.readouterr().out
    assert sum(part.stat().st_size for part in (tmp_path / "out").glob("part-*")) == 1000


@pytest.mark.parametrize(
    ("params", "tries", "message"),
    [
        ({"job": "terasrot"}, 1, "That is not a job. Use one of: benchmark, compact"),
        ({"arguments": ["many", "out"]}, 1, "is not a number of rows"),
        ({"arguments": "10 out"}, 1, "Give a list with an item for each word"),
        ({"arguments": ["10", "out", "--result=x"]}, 1, "Leave out --result"),
        ({"arguments": ["10", "out"], "environment": "env.tar.gz"}, 1, "are for YARN"),
        ({"arguments": ["10", "out"], "connection": "locla"}, 2, "`locla` isn't defined"),
    ],
)
def test_wrong_use_fails_before_spark_starts(airflow, capfd, params, tries, message):
    run = airflow.run("any_job", **params)
    printed = capfd.readouterr().out
    assert (run.state, run.tries["job"]) == ("failed", tries)
    assert message in printed
    assert "Spark-Submit cmd" not in printed


@pytest.mark.slow
def test_a_timeout_leaves_no_local_process(airflow, tmp_path):
    option = f"--dir={tmp_path}"
    run = airflow.run("timed_out", job="benchmark", arguments=["1000", "--repeat=1000000", option])
    assert run.state == "failed"
    left = [process for process in psutil.process_iter(["cmdline"]) if option in (process.info["cmdline"] or ())]
    assert not [process for process in psutil.wait_procs(left, 15)[1] if process.status() != psutil.STATUS_ZOMBIE]
