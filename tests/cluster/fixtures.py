"""Development clusters for tests in any folder. Mark a test that uses one with `pytest.mark.cluster`."""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests

from partitioners.storage.listing import list_files
from partitioners.storage.schemes import locate
from scripts.devcluster.cluster import Cluster
from scripts.devcluster.layout import Layout


class ClusterUnderTest(Cluster):
    def environment(self, venv=Path(sys.prefix)):
        env = super().environment(venv)
        # Test data is small, so starting Spark's JVMs is most of the work.
        quick = "-XX:TieredStopAtLevel=1"
        options = [f"-Dspark.{role}.defaultJavaOptions={quick}" for role in ("driver", "executor")]
        return env | {
            "SPARK_SUBMIT_OPTS": " ".join([env["SPARK_SUBMIT_OPTS"], quick, "-Dspark.ui.enabled=false", *options])
        }

    def run(self, *command, status=0, env=None, timeout=600, **options):
        """Runs a command as `scripts/cluster run` does, and checks its exit status unless that is None."""
        command = [str(word) for word in command]
        env = self.environment() | (env or {})
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout, **options)
        assert status in (None, done.returncode), (
            f"exit {done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-6000:]}"
        )
        return done

    def start_job(self, *command):
        """Starts a command in a process group of its own, as a shell does."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = [str(word) for word in command]
        return subprocess.Popen(words, env=self.environment(), text=True, start_new_session=True, **pipes)

    def tera(self, *arguments, **options):
        return json.loads(self.run("tera", *arguments, "--json", **options).stdout)

    def locate(self, path, **settings):
        return locate(path, self.settings() | {key.replace("_", "."): value for key, value in settings.items()})

    def ask_namenode(self, operation, path):
        url = f"http://localhost:{self.ports['nn1-http']}/webhdfs/v1{path}"
        return requests.get(url, {"op": operation, "user.name": self.user}, timeout=30).json()

    def last_application(self):
        found = requests.get(f"http://localhost:{self.ports['rm-http']}/ws/v1/cluster/apps", timeout=30).json()
        return max((found["apps"] or {}).get("app", []), key=lambda each: each["id"], default=None)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return value


def content_of(folder):
    """The data files of a folder, end to end."""
    return b"".join(file.location.read_bytes() for file in list_files(folder))


@contextmanager
def running_cluster(layout, settings=None):
    cluster = ClusterUnderTest(Path(tempfile.mkdtemp(prefix="cluster-")))
    try:
        cluster.start(layout, settings)
        yield cluster
    finally:
        cluster.stop(erase=True)


@pytest.fixture(scope="session")
def cluster():
    """HDFS and YARN with two workers. PARTITIONERS_TEST_CLUSTER may name the folder of one that is running."""
    if home := os.environ.get("PARTITIONERS_TEST_CLUSTER"):
        yield ClusterUnderTest(Path(home))
    else:
        with running_cluster(Layout(workers=2)) as started:
            yield started


@pytest.fixture
def hdfs_path(cluster):
    """A bare path on the cluster's HDFS where nothing is yet."""
    return f"/tests/{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def packed(tmp_path_factory):
    """The archive that scripts/pack makes."""
    archive = tmp_path_factory.mktemp("pack") / "partitioners.tar.gz"
    subprocess.run([sys.executable, "-m", "partitioners.cli.pack", archive], check=True, capture_output=True)
    return archive
