"""Times the ways from Python to a sorted table beside Spark SQL's own, in one application with the same settings.

usage: python benchmarks/frames.py FOLDER [--only small|large]...
"""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb
from harness import TUNED_SPARK_SQL, run_cases, spark_session, timed, warm
from tables_data import sales

HEADER = ["call", "first job, s", "again, s", "Spark SQL's first over this", "Spark SQL's second over this"]
CALLS = ["Spark SQL", "write_sorted", "sort_files of a table", "sort_files"]


def call_twice(name: str, source: str, output: str, partitions: str) -> None:
    """Spark SQL has started before the clock does."""
    import partitioners as P

    spark, count = spark_session(TUNED_SPARK_SQL | {"spark.sql.warehouse.dir": f"{output}-warehouse"}), int(partitions)
    spark.catalog.createTable("sales", source)
    frame, keys = spark.read.parquet(source), ("city", "amount:desc")
    order = "city", frame["amount"].desc()
    call = {
        "Spark SQL": lambda to: frame.repartitionByRange(count, *order).sortWithinPartitions(*order).write.parquet(to),
        "write_sorted": lambda to: P.write_sorted(frame, to, *keys),
        "sort_files of a table": lambda to: P.sort_files("sales", to, *keys, format="table"),
        "sort_files": lambda to: P.sort_files(source, to, *keys),
    }[name]
    times = []
    for _ in range(2):
        shutil.rmtree(output, ignore_errors=True)
        started = time.monotonic()
        result = call(output)
        times.append(time.monotonic() - started)
    print("\n" + json.dumps({"seconds": times[0], "again": times[1], "phases": result and result.phases}))


def digest(output: Path) -> tuple[object, ...]:
    """Of the keys in their order, and of whole rows in any."""
    rows = "SELECT *, row_number() OVER () AS place FROM read_parquet(?)"
    sums = "sum(hash(place, city, amount)), sum(hash(id, city, amount, day, quantity, note))"
    return duckdb.execute(f"SELECT {sums} FROM ({rows})", [sorted(map(str, output.glob("part-*")))]).fetchall()[0]


def calls(folder: Path, rows: int, partitions: int) -> Iterator[list[object]]:
    source, output = folder / "sales", folder / "output"
    sales(source, rows)
    for name in CALLS:
        command = [sys.executable, __file__, "--call", name, warm(source), output, partitions]
        result = timed(command).result | {"digest": digest(output)}
        if name == CALLS[0]:
            peer = result
        elif result["digest"] != peer["digest"]:
            raise SystemExit(f"{name} gave other rows than Spark SQL")
        print(result["phases"], file=sys.stderr)
        yield [name, result["seconds"], result["again"], *(peer[run] / result[run] for run in ("seconds", "again"))]


def small(folder: Path) -> Iterator[list[object]]:
    return calls(folder, 1000, 1)


def large(folder: Path) -> Iterator[list[object]]:
    return calls(folder, 20_000_000, 16)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        call_twice(*sys.argv[2:])
    else:
        run_cases(__doc__, HEADER, [small, large])
