"""A compaction of a Delta or Iceberg table that is killed, beside a writer."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.compaction.lake_tables import both

pytestmark = [pytest.mark.tables, pytest.mark.slow]

# With the numbers of batches that may be in the log by then.
STEPS = {"written": {0}, "half moved": {0}, "moved": {0}, "in the commit": {0, 1}, "committed": {1}, "next moved": {1}}


@both
@pytest.mark.parametrize("step", STEPS)
def test_no_row_is_lost_or_doubled_and_the_next_run_resumes(new_table, lake_conf, kind, step):
    table, stopped = new_table(kind).append(0, 8000, "id, rand(1), if(id % 2 = 0, 'a', 'b')"), threading.Event()

    def keep_appending(end=8000):
        while True:
            table.append(end, end := end + 2, "id, 0d, 'b'", files=1)
            if stopped.wait(4):
                return end

    with ThreadPoolExecutor(1) as thread:
        end = thread.submit(keep_appending)
        try:
            table.kill_compaction(step, lake_conf if step == "in the commit" else None)
        finally:
            stopped.set()
    assert sorted(table.sql("SELECT k FROM {t}").toArrow()["k"].to_pylist()) == list(range(end.result()))
    before = table.rows()
    committed = sum(operation in ("OPTIMIZE", "replace") for _, operation in table.history())
    assert committed in STEPS[step]
    assert table.compact("k", file_size="20kB").rewritten_partitions == 2 - committed
    assert table.rows() == before == table.rows_without_jvm()
    assert not list(table.folder.glob(".compaction*"))
