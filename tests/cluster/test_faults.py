"""With default settings a job gives a clean run's bytes, or fails clearly with nothing lost or half published."""

import os
import signal
import sys
from contextlib import suppress

import pytest

from scripts.devcluster import processes
from tests.cluster.fixtures import content_of, wait_for
from tests.support import ROOT, random_keys, records_with, stably_sorted

pytestmark = pytest.mark.cluster

RECORDS = records_with(random_keys(400_000))
SORTED = stably_sorted(RECORDS).tobytes()
# Enough tasks to give a test time to strike.
MANY_PARTS = ("--partitions", 60)
# A driver that dies just after it has moved the old output aside.
DYING_DRIVER = """
import os, signal
from partitioners.cli import tera
from partitioners.storage.base import Location

def rename_and_die(source, target, rename=Location.rename):
    rename(source, target)
    if target.name == "emptied":
        os.killpg(0, signal.SIGKILL)

Location.rename = rename_and_die
tera.main()
"""


def inject(cluster, *options):
    lines = cluster.run(sys.executable, "-m", "tests.cluster.faults", cluster.home, *options, cwd=ROOT).stdout
    return {tuple(line.split()[:2]): line.split(maxsplit=2)[2] for line in lines.splitlines()}


def test_terasort_under_faults(cluster):
    survived = ["worker", "shuffle", "straggler", "executor", "datanode"]

    verdicts = inject(cluster, "--jobs", "terasort", "--faults", "change", "vanish", *survived)

    assert [verdicts["terasort", fault] for fault in survived] == ["same output"] * len(survived)
    assert "changed while the job ran" in verdicts["terasort", "change"]
    assert "vanished while the job ran" in verdicts["terasort", "vanish"]


@pytest.mark.slow
@pytest.mark.parametrize("job", ["roundrobin", "through-sql"])
def test_round_robin_under_faults(cluster, job):
    verdicts = inject(cluster, "--jobs", job, "--faults", "shuffle", "node", "quota", "vanish")
    assert [verdicts[job, fault] for fault in ("shuffle", "node")] == ["same output"] * 2
    assert "quota of" in verdicts[job, "quota"]
    assert "vanished while the job ran" in verdicts[job, "vanish"]


@pytest.fixture
def folder(cluster, hdfs_path):
    """Holds `in`, and an old `out`."""
    folder = cluster.locate(hdfs_path)
    for name, content in [("in", RECORDS.tobytes()), ("out", b"old")]:
        (folder / name).make_folder()
        (folder / name / "part-00000").write_bytes(content)
    return folder


def sorting(folder, *options):
    return ["terasort", folder / "in", folder / "out", "--overwrite", *options]


def wait_until_it_writes(folder):
    def is_writing():
        with suppress(FileNotFoundError):
            return any(folder.storage.children(f"{job.path}/attempts") for job in (folder / ".out.tera").children())

    wait_for(is_writing)


def assert_holds_only(folder, output):
    assert sorted(entry.path for entry in folder.children()) == [(folder / name).path for name in ("in", "out")]
    assert content_of(folder / "out") == output


def test_ctrl_c_ends_the_application_and_keeps_the_old_output(cluster, folder):
    with cluster.start_job("tera", *sorting(folder, "--master", "yarn", *MANY_PARTS)) as job:
        wait_until_it_writes(folder)
        os.killpg(job.pid, signal.SIGINT)
        assert job.communicate(timeout=120)[1].endswith("tera terasort: interrupted.\n")
    assert job.returncode == 1
    assert_holds_only(folder, b"old")
    wait_for(lambda: cluster.last_application()["state"] != "RUNNING", 30)


def test_a_driver_killed_while_it_publishes_loses_nothing(cluster, folder):
    cluster.run(sys.executable, "-c", DYING_DRIVER, *sorting(folder), status=-signal.SIGKILL, start_new_session=True)
    assert (folder / "out").stat() is None

    assert "already exists" in cluster.run("tera", "terasort", folder / "in", folder / "out", status=1).stderr
    assert_holds_only(folder, b"old")


def test_a_second_job_leaves_the_first_ones_output_alone(cluster, folder):
    with cluster.start_job("tera", *sorting(folder, *MANY_PARTS)) as first:
        wait_until_it_writes(folder)
        first.send_signal(signal.SIGSTOP)
        try:
            refusal = cluster.run("tera", "teragen", 10, folder / "out", "--overwrite", status=1).stderr
        finally:
            first.send_signal(signal.SIGCONT)
        first.communicate(timeout=120)
    assert "Another job is writing" in refusal
    assert first.returncode == 0
    assert_holds_only(folder, SORTED)


@pytest.mark.slow
def test_yarn_runs_a_killed_driver_again(cluster, folder):
    with cluster.start_job(
        "tera", *sorting(folder, "--master", "yarn", "--deploy-mode", "cluster", *MANY_PARTS)
    ) as job:
        wait_until_it_writes(folder)
        application = cluster.last_application()["id"]
        (master,) = cluster.home.glob(f"data/nm*/nmPrivate/{application}/container_*_01_000001/*.pid")
        processes.kill(master, cluster.home)
        messages = job.communicate(timeout=400)[1]
    assert job.returncode == 0, messages
    assert list(cluster.home.glob(f"logs/nm*/{application}/container_*_02_000001"))
    assert_holds_only(folder, SORTED)
