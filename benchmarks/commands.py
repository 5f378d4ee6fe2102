"""Times every job through `tera` and through spark-submit, beside Spark SQL doing the same by hand.

usage: python benchmarks/commands.py FOLDER [--only small|large]...
"""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import TUNED_SPARK_SQL, run_cases, spark_session, tera, timed, warm
from pyarrow import dataset, parquet
from tables_data import orders, write_orders

ROOT = Path(__file__).parents[1]
HEADER = ["job", "job, s", "`tera`, s", "spark-submit, s", "Spark SQL's job, s", "ratio of jobs"]
PARTITIONS = 8


def by_hand(step: str, kind: str, source: str, output: str) -> None:
    """Like our jobs' times, this one leaves out starting Spark but not starting Spark SQL."""
    from pyspark import SparkConf, SparkContext

    SparkContext("local[*]", conf=SparkConf().setAll(list(TUNED_SPARK_SQL.items())))
    started = time.monotonic()
    frame = spark_session({}).read.load(source, kind, header=True, mergeSchema=" " in Path(source).name)
    if step == "sort":
        keys = "city", frame["id"].cast("long")
        frame = frame.repartitionByRange(PARTITIONS, *keys).sortWithinPartitions(*keys)
    else:
        frame = frame.repartition(PARTITIONS, "city")
    frame.write.save(output, kind, header=True)
    print("\n" + json.dumps({"seconds": time.monotonic() - started}))


def row(name: str, job: str, *arguments: object, peer: tuple[object, ...] = ()) -> list[object]:
    script = ROOT / "jobs" / f"{job.replace('inspect', 'inspect_')}.py"
    submit = ["spark-submit", "--properties-file", ROOT / "conf/local.properties", script]
    submitted, ours = timed([*submit, *arguments, "--overwrite", "--json"]), tera(job, *arguments, "--overwrite")
    figures: list[object] = [name, ours.job_seconds, ours.process_seconds, submitted.process_seconds]
    if not peer:
        return [*figures, "", ""]
    theirs = timed([sys.executable, __file__, "--by-hand", *peer]).job_seconds
    return [*figures, theirs, theirs / ours.job_seconds]


def jobs(folder: Path, rows: int) -> Iterator[list[object]]:
    records, output, theirs = folder / "records", folder / "output", folder / "theirs"
    yield row("teragen", "teragen", rows, records)
    yield row("sample", "sample", warm(records), folder / "map")
    yield row("terasort", "terasort", warm(records), output)
    yield row("teravalidate", "teravalidate", warm(output))
    yield row("inspect", "inspect", output)
    table = orders(rows)
    for name in ("parquet", "csv", "orc", "json", "parquet of two schemas"):
        kind = name.split()[0]
        source = write_orders(table, folder / name, kind, 4)
        if name != kind:
            parquet.write_table(table[:0].append_column("more", table["id"][:0]), source / "4.parquet")
        keys = ["--key=city", f"--key=id{':int' * (kind == 'csv')}"]
        for job, options in (("sort", keys), ("repartition", ["--by=hash(city)"])):
            arguments = warm(source), output, *options, f"--partitions={PARTITIONS}"
            yield row(f"{job}, {name}", job, *arguments, peer=(job, kind, source, theirs))
            check_alike(job, kind, output, theirs)
            shutil.rmtree(theirs)
            if job == "sort":
                yield [f"teravalidate, {name}", *checked(output, source, keys), "", "", ""]


def check_alike(job: str, kind: str, ours: Path, theirs: Path) -> None:
    """Sorts must give the same ids in the same order, and hashing must give each partition the same ids."""
    both = [
        [dataset.dataset(part, format=kind).to_table(["id"])["id"].to_numpy() for part in sorted(each.glob("part-*"))]
        for each in (ours, theirs)
    ]
    if job == "repartition":
        both = [[np.append(np.sort(ids), -1) for ids in parts] for parts in both]
    if not np.array_equal(*map(np.concatenate, both)):
        raise RuntimeError(f"{job} of {kind} gave other rows than Spark SQL")


def checked(output: Path, source: Path, keys: list[str]) -> tuple[float, float]:
    timing = tera("teravalidate", output, "--input", source, *keys)
    return timing.job_seconds, timing.process_seconds


def small(folder: Path) -> Iterator[list[object]]:
    return jobs(folder, 1000)


def large(folder: Path) -> Iterator[list[object]]:
    return jobs(folder, 4_000_000)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--by-hand"]:
        by_hand(*sys.argv[2:])
    else:
        run_cases(__doc__, HEADER, [small, large])
