"""On the development cluster. A kill takes Airflow's own scheduler and API server, which listen on loopback."""

import json
import os
import signal
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack

import psutil
import pytest
import requests

from partitioners.cli.pack import pack

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

# The sort is soon over, and is then repeated for ever.
ENDLESS = ["1000", "--repeat=1000000"]


@pytest.fixture(scope="module", autouse=True)
def hadoop_environment(cluster, airflow):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in cluster.environment().items():
            patch.setenv(name, value)
        # A worker need not have Hadoop's commands.
        patch.setenv("PATH", os.environ["PATH"].replace(f"{cluster.home / 'bin'}{os.pathsep}", ""))
        yield


@pytest.fixture(scope="module")
def api(airflow, hadoop_environment, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, logs = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("services")
    env = os.environ | {
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "tester:admin",
        "AIRFLOW__CORE__PARALLELISM": "1",
        "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
    }
    airflow.command("dags", "reserialize")
    with ExitStack() as stack:
        for words in (["api-server"], ["scheduler", "--skip-serve-logs"]):
            log = stack.enter_context(open(logs / words[0], "w"))
            service = subprocess.Popen(["airflow", *words], env=env, stdout=log, stderr=log)
            stack.callback(end_with_children, service)
        wait_for(lambda: is_listening(port))
        yield signed_in(url)


def signed_in(url):
    with open(f"{os.environ['AIRFLOW_HOME']}/simple_auth_manager_passwords.json.generated") as file:
        login = {"username": "tester", "password": json.load(file)["tester"]}
    token = requests.post(f"{url}/auth/token", json=login, timeout=60).json()["access_token"]

    def call(method, path, **body):
        headers = {"Authorization": f"Bearer {token}"}
        answer = requests.request(method, f"{url}/api/v2/dags/{path}", json=body, headers=headers, timeout=60)
        assert answer.ok, answer.text

    return call


def end_with_children(service):
    for process in [*psutil.Process(service.pid).children(recursive=True), service]:
        process.kill()
    service.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return found


@pytest.fixture
def applications(cluster):
    """Gives the states of the applications that tasks started during the test, oldest first."""

    def every():
        url = f"http://127.0.0.1:{cluster.ports['rm-http']}/ws/v1/cluster/apps"
        found = (requests.get(url, timeout=30).json()["apps"] or {}).get("app", [])
        return {each["id"]: each["state"] for each in found if "tera-" in each["applicationTags"]}

    before = every()
    return lambda: [state for name, state in sorted(every().items()) if name not in before]


def test_terasort_in_cluster_mode(airflow, cluster, hdfs_path, applications):
    run = airflow.run("terasort", connection="cluster", size="1MB", folder=hdfs_path, partitions=3)
    assert run.state == "success"
    assert (run.results["summarize"]["rows"], run.results["summarize"]["partitions"]) == (10_000, 3)
    assert run.results["summarize"]["output"].startswith(f"{cluster.hdfs}{hdfs_path}/")
    assert applications() == ["FINISHED"] * 4
    assert "tera-" not in cluster.run("hdfs", "dfs", "-ls", ".sparkStaging").stdout


def test_a_failed_validation_in_cluster_mode_is_not_retried(airflow, tmp_path):
    (tmp_path / "part-r-00000").write_bytes(b"b" * 100 + b"a" * 100)
    run = airflow.run("any_job", connection="cluster", job="teravalidate", arguments=[tmp_path.as_uri()])
    assert (run.state, run.tries["job"]) == ("failed", 1)
    assert "out of order" in run.results["job"]["faults"][0]


def test_client_mode_with_a_packed_environment(airflow, hdfs_path, tmp_path):
    pack(tmp_path / "packed.tar.gz")
    run = airflow.run(
        "any_job", connection="client", arguments=[100, hdfs_path], environment=f"{tmp_path}/packed.tar.gz"
    )
    assert (run.state, run.results["receive"]) == ("success", 100)


def test_a_timeout_ends_the_application(airflow, hdfs_path, applications):
    run = airflow.run("timed_out", connection="client", job="benchmark", arguments=[*ENDLESS, f"--dir={hdfs_path}"])
    assert run.state == "failed"
    # In client mode the application master may notice first that its driver is gone.
    assert applications() in (["KILLED"], ["FINISHED"])


def test_a_lost_worker_and_then_a_kill_each_end_their_application(airflow, api, hdfs_path, applications):
    run_id = uuid.uuid4().hex
    params = {"connection": "cluster", "job": "benchmark", "arguments": [*ENDLESS, f"--dir={hdfs_path}"]}
    api("POST", "any_job/dagRuns", dag_run_id=run_id, logical_date=None, conf=params)
    wait_for(lambda: applications() == ["RUNNING"])
    # With no warning, as when the worker runs out of memory. The task leads a process group.
    os.killpg(airflow.state("any_job", run_id).pids["job"], signal.SIGKILL)
    wait_for(lambda: applications() == ["KILLED", "RUNNING"])
    api("PATCH", f"any_job/dagRuns/{run_id}/taskInstances/job", new_state="failed")
    wait_for(lambda: applications() == ["KILLED", "KILLED"], 60)
