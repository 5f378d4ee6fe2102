"""Under a budget of 256 MB, no process of a job takes more than twice that above an idle one."""

import shutil
import subprocess
import sys
from functools import partial

import pytest

from tests.formats.columnar import shapes

BUDGET_NBYTES = 256_000_000
# The workers' peaks count once they are waited for, so the job runs in this one process.
JOB = """
import sys
import pyarrow.compute, pyarrow.orc, pyarrow.parquet
import partitioners as P
from partitioners.engine.process_runner import ProcessRunner
from partitioners.engine.worker import keep_freed_memory
from partitioners.errors import DataError

def peak():
    return 1024 * int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])

keep_freed_memory()
ProcessRunner.expect = lambda *_, **__: None
sort, idle = P.sort_files, peak()
try:
    print(sort(*sys.argv[1:3], "k", runner=ProcessRunner(worker_nbytes=int(sys.argv[3]))).rows, "rows")
except DataError as error:
    print(error)
print(peak() - idle)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "make", "outcome"),
    [
        ("wide.orc", shapes.wide_orc, "100 rows"),
        ("late.parquet", partial(shapes.late_long_values, long=20_000), "150000 rows"),
        ("page.parquet", shapes.one_page, "page.parquet has a page of 238 MiB, which must fit in memory whole. Give"),
        ("row.parquet", partial(shapes.one_page, nbytes=60_000_000, rows=1), "row.parquet has a row of 57 MiB"),
        slow("late.orc", shapes.late_long_values, "140000 rows"),
        slow("lists.parquet", partial(shapes.late_long_values, name="v", nested=True), "140000 rows"),
        slow("later.parquet", partial(shapes.late_long_values, long=4000, nbytes=300_000), "134000 rows"),
        slow("wide.parquet", shapes.wide_parquet, "20000 rows"),
        slow("large.parquet", partial(shapes.one_page, nbytes=70_000_000), "1000 rows"),
        slow("nulls.parquet", shapes.tiny_rows, "30000000 rows"),
        slow("words.orc", shapes.large_dictionary, "words.orc has dictionaries of 28"),
        slow("blank.csv", shapes.blank_lines, "1 rows"),
        slow("tenfold-wide.orc", partial(shapes.wide_orc, columns=20_000), "100 rows"),
        slow("tenfold-long.orc", partial(shapes.wide_orc, rows=1000), "1000 rows"),
        slow("tenfold-late.parquet", partial(shapes.late_long_values, empty=1_300_000, long=100_000), "1400000 rows"),
        slow("tenfold-wide.parquet", partial(shapes.wide_parquet, columns=20_000, rows=2000), "Give --memory 391MiB"),
        slow("widest.parquet", partial(shapes.wide_parquet, columns=12_000, rows=2000), "2000 rows"),
        slow("tenfold-long.parquet", partial(shapes.wide_parquet, rows=200_000), "200000 rows"),
        slow("tenfold-blank.csv", partial(shapes.blank_lines, lines=300_000_000), "1 rows"),
        slow("tenfold-nulls.parquet", partial(shapes.tiny_rows, rows=200_000_000), "200000000 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.endswith(("orc", "parquet", "csv")) else "",
)
def test_a_shape_is_sorted_or_refused_within_the_budget(tmp_path, name, make, outcome):
    make(tmp_path / name)
    command = [sys.executable, "-c", JOB, tmp_path / name, tmp_path / "out", str(BUDGET_NBYTES)]
    said, nbytes = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    shutil.rmtree(tmp_path)
    assert outcome in said
    assert int(nbytes) < 2 * BUDGET_NBYTES
