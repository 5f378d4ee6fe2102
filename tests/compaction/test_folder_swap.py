"""A plain folder beside other writers, and after a crash."""

import itertools
import shutil
import subprocess
import sys
from functools import partial

import pytest

import partitioners as P
from partitioners.compaction import folder_swap
from partitioners.compaction.folder import FolderTable
from tests.compaction.tables import SIZE, before_first, content, data_files, is_in_order, make_table, some_rows, write

# Forks a compaction for each line of input, which dies just before its nth change to the table's names.
KILLER = """
import os, sys
import partitioners.engine.lean_start, partitioners.compaction.compact, partitioners.formats.columnar.parquet
import partitioners as P
from partitioners.engine.process_runner import ProcessRunner

def die(event, arguments):
    global left
    if event in ("os.rename", "os.remove") and str(arguments[0]).startswith(table) and (left := left - 1) < 0:
        os._exit(9)

for line in sys.stdin:
    table, left = line.split()[0], int(line.split()[1])
    if not (child := os.fork()):
        sys.addaudithook(die)
        P.compact(table, "k", file_size=100_000, batch_size=1, runner=ProcessRunner())
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture
def compact(process):
    return partial(P.compact, file_size=SIZE, runner=process)


@pytest.fixture
def is_killed():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLER], **pipes) as killer:

        def at(table, step):
            print(table, step, file=killer.stdin, flush=True)
            return {"9\n": True, "0\n": False}[killer.stdout.readline()]

        yield at


def test_a_crash_at_any_step_hides_no_row_and_the_next_run_mends_it(tmp_path, compact, is_killed):
    model = make_table(tmp_path / "model", {1: 3, 2: 2}, rows=3_000)
    rows, resumed = set(content(model)), set()
    write(model / "day=1", "late", late := some_rows(5, 77, 0, 10))
    wanted = content(model)
    (model / "day=1/late.parquet").unlink()
    for step in itertools.count():
        table = shutil.copytree(model, tmp_path / str(step))
        if not is_killed(table, step):
            break
        assert set(content(table)) == rows
        write(table / "day=1", "late", late)
        is_killed(table, step % 4)  # recovery dies too
        resumed.add(compact(table, "k").rewritten_partitions)
        assert content(table) == wanted and all(map(is_in_order, table.iterdir()))
        assert {path for path in table.rglob("*") if path.is_file()} == set(data_files(table))
    assert step > 15 and resumed == {1, 2}


def test_recovery_does_not_bring_back_a_partition_that_was_overwritten(tmp_path, compact, is_killed):
    for step in range(8):
        table = make_table(tmp_path / str(step), {1: 2}, rows=10)
        assert is_killed(table, step)
        shutil.rmtree(table / "day=1")
        write(table / "day=1", "in-0", some_rows(3, 5))
        wanted = content(table)
        compact(table, "k")
        assert content(table) == wanted


@pytest.mark.parametrize("moment", [(FolderTable, "source"), (FolderTable, "commit"), (folder_swap, "swap")])
def test_an_arrival_is_kept_and_a_deletion_is_not_undone(tmp_path, compact, monkeypatch, moment):
    table, wanted = make_table(tmp_path, {1: 3, 2: 3}, rows=10), []

    def meddle():
        write(table / "day=1", "late", some_rows(5, 77))
        (table / "day=2/in-1.parquet").unlink()
        wanted.extend(content(table))

    before_first(monkeypatch, *moment, meddle)
    result = compact(table, "k")
    assert content(table) == wanted and len(data_files(table / "day=2")) == 1
    assert "day=2" in result.replanned_partitions and not result.left_partitions and "planned again" in result.notes[0]


def test_a_partition_that_keeps_changing_is_left_and_named(tmp_path, compact, monkeypatch):
    table, real, seeds = make_table(tmp_path, {1: 2, 2: 2}, rows=10), FolderTable.commit, itertools.count(11)

    def commit(*arguments):
        write(table / "day=2", "in-0", some_rows(next(seeds), 0))
        return real(*arguments)

    monkeypatch.setattr(FolderTable, "commit", commit)
    result = compact(table, "k")
    assert (result.left_partitions, result.rewritten_files, len(content(table))) == (["day=2"], 2, 43)


def test_a_second_compaction_is_refused_also_of_one_partition(tmp_path, compact, monkeypatch):
    table = make_table(tmp_path, {1: 3}, rows=10)

    def second():
        for path in (table, table / "day=1"):
            with pytest.raises(P.StorageError, match="Another compaction"):
                compact(path, "k")

    before_first(monkeypatch, FolderTable, "commit", second)
    assert compact(table, "k").rewritten_files == 3 and len(content(table)) == 30
