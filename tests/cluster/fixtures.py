"""Development clusters for tests in any folder. Mark a test that uses one with `pytest.mark.cluster`."""

import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from scripts.devcluster.cluster import Cluster
from scripts.devcluster.layout import Layout


class ClusterUnderTest(Cluster):
    def environment(self, venv=Path(sys.prefix)):
        return super().environment(venv)

    def run(self, *command, status=0, env=None, timeout=600, **options):
        """Runs a command as `scripts/cluster run` does, and checks its exit status unless that is None."""
        command = [str(word) for word in command]
        env = self.environment() | (env or {})
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout, **options)
        assert status in (None, done.returncode), (
            f"exit {done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-6000:]}"
        )
        return done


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
