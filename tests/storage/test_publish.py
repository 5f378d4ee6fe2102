import os
import sys

import pytest

from partitioners import StorageError, UsageError
from partitioners.storage import owners
from partitioners.storage.publish import Target, check_output, publish_file, publishing
from tests.support import local, run

# Publishes over an old output, and dies just before or after its nth rename.
CRASH = """
import os, sys
from partitioners.storage.publish import Target, publishing
from partitioners.storage.schemes import locate

steps = iter(range(int(sys.argv[2])))
def rename(source, target, rename=os.rename):
    for act in (lambda: rename(source, target), lambda: None):
        if next(steps, None) is None:
            os._exit(9)
        act()
os.rename = rename
with publishing(Target(locate(sys.argv[1], {}), overwrite=True)) as stage:
    (stage.output / "part-r-00000").write_bytes(b"new")
"""


def publish(path, content, inputs=(), **options):
    with publishing(Target(local(path), **options), [local(each) for each in inputs]) as stage:
        if content is None:
            raise ZeroDivisionError
        (stage.output / "part-r-00000").write_bytes(content)


@pytest.fixture
def out(tmp_path):
    publish(tmp_path / "out", b"old")
    return tmp_path / "out"


def test_leaves_the_output_and_nothing_else(out):
    publish(out, b"new", overwrite=True)
    assert (out / "part-r-00000").read_bytes() == b"new"
    assert (os.listdir(out.parent), sorted(os.listdir(out))) == (["out"], ["_SUCCESS", "part-r-00000"])


def test_an_existing_output_needs_overwrite(out):
    with pytest.raises(StorageError, match="overwrite=True"):
        publish(out, b"new")
    assert (out / "part-r-00000").read_bytes() == b"old"


def test_a_failed_job_leaves_the_old_output_whole(out):
    with pytest.raises(ZeroDivisionError):
        publish(out, None, overwrite=True)
    assert ((out / "part-r-00000").read_bytes(), os.listdir(out.parent)) == (b"old", ["out"])


@pytest.mark.parametrize("source", ["out", "out/part-r-00000", "link/part-r-00000", "link", "."])
def test_never_replaces_or_joins_its_input(out, source):
    (out.parent / "link").symlink_to(out)
    with pytest.raises(UsageError, match="the input"):
        publish(out, b"new", [out.parent / source], overwrite=True)
    assert (out / "part-r-00000").read_bytes() == b"old"


def test_a_similar_name_is_no_overlap(out):
    publish(out.parent / "out2", b"new", [out, out / "part-r-00000"])
    publish(out / "_hidden", b"new", [out])
    assert (out.parent / "out2/part-r-00000").exists() and (out / "_hidden/part-r-00000").exists()


def test_never_replaces_the_current_folder(out, monkeypatch):
    monkeypatch.chdir(out)
    with pytest.raises(UsageError, match="current"):
        publish(out.parent, b"new", overwrite=True)


@pytest.mark.parametrize(("step", "survivor"), [*((step, b"old") for step in (1, 5, 7, 9, 11, 13, 15)), (17, b"new")])
def test_a_rerun_restores_what_a_crash_moved_aside(out, step, survivor):
    run(sys.executable, "-c", CRASH, out, step, status=9)
    with pytest.raises(StorageError, match="already exists"):
        check_output(Target(local(out)))
    assert sorted(os.listdir(out)) == ["_SUCCESS", "part-r-00000"]
    assert ((out / "part-r-00000").read_bytes(), os.listdir(out.parent)) == (survivor, ["out"])


def test_an_old_output_is_kept_if_its_place_is_taken(out):
    run(sys.executable, "-c", CRASH, out, 9, status=9)
    out.mkdir()
    with pytest.raises(StorageError, match="earlier output"):
        publish(out, b"third", overwrite=True)
    assert [path.read_bytes() for path in out.parent.glob(".out.tera/*/kept/part-r-00000")] == [b"old"]


@pytest.mark.parametrize("on_this_machine", [True, False])
def test_a_second_job_steps_back_from_a_live_one(out, monkeypatch, on_this_machine):
    monkeypatch.setattr(owners, "HEARTBEAT_SECONDS", 0.05)
    if not on_this_machine:
        monkeypatch.setattr(owners, "_process_name", lambda pid: None)
    with publishing(Target(local(out), overwrite=True)) as stage:
        (stage.output / "part-r-00000").write_bytes(b"first")
        with pytest.raises(StorageError, match="Another job is writing"):
            publish(out, b"second", overwrite=True)
    assert ((out / "part-r-00000").read_bytes(), os.listdir(out.parent)) == (b"first", ["out"])


def test_a_job_elsewhere_is_dead_once_its_heartbeat_is_old(out):
    dead = out.parent / ".out.tera/elsewhere-0-1"
    dead.mkdir(parents=True)
    (dead / "heartbeat").touch()
    os.utime(dead / "heartbeat", (0, 0))
    publish(out, b"new", overwrite=True)
    assert os.listdir(out.parent) == ["out"]


def test_a_retry_of_the_same_run_succeeds(tmp_path):
    for _ in range(2):
        publish(tmp_path / "out", b"data", run_id="a")
        publish_file(Target(local(tmp_path / "map"), run_id="a"), b"keys")
    with pytest.raises(StorageError, match="already exists"):
        publish(tmp_path / "out", b"data", run_id="b")
    with pytest.raises(StorageError, match="already exists"):
        publish_file(Target(local(tmp_path / "map"), run_id="b"), b"other keys")


def test_a_file_never_replaces_a_folder(out):
    with pytest.raises(StorageError, match="is a folder"):
        publish_file(Target(local(out), overwrite=True), b"x")
