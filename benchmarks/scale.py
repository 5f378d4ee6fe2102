"""How the sort holds up under skew, little memory, growth, small files and many blocks. Every output is validated.

usage: python benchmarks/scale.py FOLDER [--only skew|sizes|memory|growth|files|table_files|blocks]...
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Timing, run_cases, tera, timed, warm
from skews import SKEWS, lines, uniform
from tables_data import orders, write_orders

PEERS = [sys.executable, Path(__file__).with_name("record_peers.py")]
THROUGH_SHUFFLE = ("--conf", "spark.partitioners.alwaysShuffle=true")
HEADER = ["case", "job, s", "over the first", "largest over mean", "worker's peak, MB", "note"]


def sort(data: Path, *options: object, against_input: bool = False) -> Timing:
    output = data.with_name("sorted")
    timing = tera("terasort", warm(data), output, *options)
    tera("teravalidate", output, *(["--input", data] if against_input else []))
    shutil.rmtree(output)
    return timing


def row(name: str, timing: Timing, first: Timing, note: str = "") -> list[object]:
    figures = timing.result["largest_over_mean"], timing.result["peak_worker_bytes"] // 10**6
    return [name, timing.job_seconds, timing.job_seconds / first.job_seconds, *figures, note]


def write_records(folder: Path, keys: np.ndarray, files: int) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for index, rows in enumerate(np.array_split(np.arange(len(keys)), files)):
        records = np.zeros((len(rows), 100), np.uint8)
        records[:, :10] = keys[rows]
        records[:, 10:18] = rows.astype(">u8").view(np.uint8).reshape(-1, 8)
        records.tofile(folder / f"part-{index:05d}")
    return folder


def skew(folder: Path) -> Iterator[list[object]]:
    first = None
    for name, keys in {"uniform, 1 GB": uniform, **SKEWS}.items():
        timing = sort(write_records(folder / "data", keys(10**7), 8), against_input=True)
        first = first or timing
        yield row(name, timing, first)


def sizes(folder: Path) -> Iterator[list[object]]:
    first = None
    for name, large_nbytes in {"1 GB of lines of 50 bytes": 50, "half of it in lines of 50 kB": 50_000}.items():
        with open(folder / "lines.txt", "wb") as file:
            file.writelines(lines(10**9, large_nbytes))
        timing = tera("sort", warm(folder) / "lines.txt", folder / "sorted")
        tera("teravalidate", folder / "sorted", "--key", "line", "--input", folder / "lines.txt")
        shutil.rmtree(folder / "sorted")
        first, nbytes = first or timing, timing.result["partition_bytes"]
        yield row(
            name, timing, first, f"by bytes the largest is {max(nbytes) * len(nbytes) / sum(nbytes):.2f} of the mean"
        )


def memory(folder: Path) -> Iterator[list[object]]:
    tera("teragen", "10GB", folder / "data")
    usual = sort(folder / "data", "--master", "local[1]")
    yield row("10 GB, the usual plan on one core", usual, usual)
    yield row(
        "one partition, 512 MB",
        sort(folder / "data", "--master", "local[1]", "--partitions", 1, "--memory", "512MB"),
        usual,
    )


def growth(folder: Path) -> Iterator[list[object]]:
    first = None
    for size in (1, 4, 10):
        tera("teragen", f"{size}GB", folder / "data", "--overwrite")
        copy = timed([*PEERS, "copy", warm(folder / "data"), folder / "copy"]).job_seconds
        shutil.rmtree(folder / "copy")
        timing = sort(folder / "data")
        first = first or timing
        yield row(
            f"{size} GB", timing, first, f"{timing.job_seconds / size:.2f} s a GB; a plain copy {copy / size:.2f}"
        )


def files(folder: Path) -> Iterator[list[object]]:
    few, many = (
        sort(write_records(folder / "data", uniform(10**7), count), against_input=True) for count in (8, 20_000)
    )
    yield row("1 GB in 8 files", few, few)
    yield row("in 20,000", many, few, f"{(many.job_seconds - few.job_seconds) / 20_000 * 1e6:.0f} us a file")


def table_files(folder: Path) -> Iterator[list[object]]:
    table = orders(10**7)
    for kind, key in (("parquet", "amount"), ("csv", "amount:number")):
        first = None
        for count in (8, 20_000):
            data, output = write_orders(table, folder / "data", kind, count), folder / "sorted"
            timing = tera("sort", warm(data), output, "--key", key)
            tera("teravalidate", output, "--key", key, "--input", data)
            first = first or timing
            yield row(f"10 million rows of {kind} in {count:,} files", timing, first)
            for each in (data, output):
                shutil.rmtree(each)


def blocks(folder: Path) -> Iterator[list[object]]:
    """Through Spark's shuffle on little data, so that what is left is the cost of tasks and of blocks."""

    def run(splits: int, partitions: int) -> Timing:
        options = ("--partitions", partitions, "--split-size", 10**9 // splits, *THROUGH_SHUFFLE)
        return sort(folder / "data", *options)

    tera("teragen", "1GB", folder / "data", "--partitions", 1000)
    few, tall, full = run(10, 10), run(10, 1000), run(1000, 1000)
    task = (tall.job_seconds - few.job_seconds) / 990
    block = (full.job_seconds - tall.job_seconds - 990 * task) / 990_000
    yield row("1 GB, 10 splits, 10 partitions", few, few)
    yield row("10 splits, 1,000 partitions", tall, few, f"{task * 1e3:.1f} ms a task")
    yield row("1,000 splits, 1,000 partitions", full, few, f"{block * 1e6:.0f} us a block and its fetch")


if __name__ == "__main__":
    run_cases(__doc__, HEADER, [skew, sizes, memory, growth, files, table_files, blocks])
