"""TeraSort on one machine beside Spark SQL, DuckDB, PySpark's sortByKey and a plain copy. Every output is checked.

usage: python benchmarks/records.py FOLDER [--only peers|rdd|formats|start]...
"""

import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Timing, run_cases, tera, timed, warm
from record_peers import parts

from partitioners.records.layout import FORMATS

SIZE = "4GB"
PEERS = [sys.executable, Path(__file__).with_name("record_peers.py")]
HEADER = ["program", "job, s", "process, s", "job over ours", "process over ours"]
IDLE_SPARK = "from pyspark import SparkContext; SparkContext('local[*]').stop(); print('{\"seconds\": 0}')"


def records(folder: Path) -> Iterator[np.ndarray]:
    """The folder's records in order, from raw files or from Parquet files of key and value."""
    for path in parts(str(folder)):
        if path.suffix == ".parquet":
            for batch in pq.ParquetFile(path).iter_batches():
                columns = [column.cast(pa.binary(width)) for column, width in zip(batch.columns, (10, 90), strict=True)]
                yield np.hstack([_matrix(column) for column in columns])
        else:
            with path.open("rb") as file:
                while content := file.read(100_000_000):
                    yield np.frombuffer(content, np.uint8).reshape(-1, 100)


def _matrix(column: pa.Array) -> np.ndarray:
    width = column.type.byte_width
    return np.frombuffer(column.buffers()[1], np.uint8, len(column) * width, column.offset * width).reshape(-1, width)


def digest_and_delete(folder: Path) -> int:
    """Depends on order, so equal digests mean the same records in the same order."""
    digest = 0
    for some in records(folder):
        digest = zlib.crc32(some, digest)
    shutil.rmtree(folder)
    return digest


def write_parquet(source: Iterable[np.ndarray], folder: Path) -> None:
    folder.mkdir()
    for index, some in enumerate(source):
        columns = {
            name: pa.Array.from_buffers(pa.binary(cut.shape[1]), len(cut), [None, pa.py_buffer(cut.copy())]).cast(
                pa.binary()
            )
            for name, cut in (("key", some[:, :10]), ("value", some[:, 10:]))
        }
        pq.write_table(
            pa.table(columns), folder / f"part-{index:05d}.parquet", compression="none", use_dictionary=False
        )


def row(name: str, timing: Timing, ours: Timing) -> list[object]:
    ratios = timing.job_seconds / ours.job_seconds, timing.process_seconds / ours.process_seconds
    return [name, timing.job_seconds, timing.process_seconds, *ratios]


def sort_and_validate(source: Path, output: Path, *options: str) -> tuple[Timing, Timing]:
    warm(source)
    return tera("terasort", source, output, *options), tera("teravalidate", output)


def run_peer(name: str, source: Path, output: Path, expected: int, *options: object) -> Timing:
    warm(source)
    timing = timed([*PEERS, name, source, output, *options])
    if digest_and_delete(output) != expected:
        raise SystemExit(f"{name} and terasort disagree")
    return timing


def peers(folder: Path) -> Iterator[list[object]]:
    data, table, output = folder / "data", folder / "table", folder / "output"
    generated = tera("teragen", SIZE, data)
    ours, validated = sort_and_validate(data, output)
    expected = digest_and_delete(output)
    yield row(f"terasort (largest partition {ours.result['largest_over_mean']:.2f} of the mean)", ours, ours)
    yield row("teragen", generated, ours)
    yield row("teravalidate", validated, ours)
    shuffled = tera("terasort", warm(data), output, "--conf", "spark.partitioners.alwaysShuffle=true")
    if digest_and_delete(output) != expected:
        raise SystemExit("the two exchanges disagree")
    yield row("terasort through Spark's shuffle", shuffled, ours)
    yield row("plain copy", timed([*PEERS, "copy", warm(data), output]), ours)
    shutil.rmtree(output)
    write_parquet(records(data), table)
    shutil.rmtree(data)
    yield row("Spark SQL, tuned", run_peer("spark_sql", table, output, expected, 64), ours)
    yield row("DuckDB", run_peer("duckdb", table, output, expected), ours)


def rdd(folder: Path) -> Iterator[list[object]]:
    data, output = folder / "data", folder / "output"
    tera("teragen", "1GB", data)
    ours, _ = sort_and_validate(data, output)
    yield row("terasort, 1 GB", ours, ours)
    yield row("PySpark sortByKey", run_peer("sort_by_key", data, output, digest_and_delete(output), 16), ours)


def formats(folder: Path) -> Iterator[list[object]]:
    data, output, again = folder / "data", folder / "output", folder / "again"
    timings = []
    for name in FORMATS:
        tera("teragen", SIZE, data, "--format", name)
        timings.append(sort_and_validate(data, output)[0])
        shutil.rmtree(data)
        yield row(f"{name} ({timings[-1].result['largest_over_mean']:.2f} of the mean)", timings[-1], timings[0])
        if name == FORMATS[0]:
            resorted, _ = sort_and_validate(output, again)
            shutil.rmtree(again)
            yield row(f"sorted input ({resorted.result['largest_over_mean']:.2f} of the mean)", resorted, timings[0])
        shutil.rmtree(output)


def start(folder: Path) -> Iterator[list[object]]:
    data, output = folder / "data", folder / "output"
    generated = tera("teragen", "1MB", data)
    ours, validated = sort_and_validate(data, output)
    idle = timed([sys.executable, "-c", IDLE_SPARK])
    for name, timing in {"teragen": generated, "terasort": ours, "teravalidate": validated}.items():
        yield row(f"{name}, 1 MB", timing, ours)
    yield row("idle SparkContext", idle, ours)


if __name__ == "__main__":
    run_cases(__doc__, HEADER, [peers, rdd, formats, start])
