"""Times `tera sort` beside tuned Spark SQL, DuckDB and Polars, and checks every output.

    python benchmarks/tables.py FOLDER [CASE...] [--scale 0.1] [--steps make,time,check]

Parquet is written with Snappy by all, and text uncompressed.
"""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import tables_data as data
from harness import TUNED_SPARK_SQL, print_table, spark_session, tera, timed, warm


@dataclass(frozen=True)
class Case:
    source: str
    kind: str
    options: list[str]  # of `tera sort`
    spark_order: list[str]
    duckdb_order: str
    polars_order: tuple[tuple[str, bool], ...] = ()  # each column with `descending`; only for Parquet


INPUTS: dict[str, Callable[[Path, float], None]] = {
    "sales": lambda folder, scale: data.sales(folder, int(20e6 * scale)),
    "lineitem": lambda folder, scale: data.lineitem(folder, 5 * scale, "parquet"),
    "urls": lambda folder, scale: data.urls(folder, int(15e6 * scale)),
    "wide": lambda folder, scale: data.wide(folder, int(1.125e6 * scale)),
    "csv": lambda folder, scale: data.lineitem(folder, 2 * scale, "csv"),
    "logs": lambda folder, scale: data.logs(folder, int(15e6 * scale)),
}
CASES = {
    "sales": Case(
        "sales",
        "parquet",
        ["--key=city", "--key=amount:desc"],
        ["city", "-amount"],
        "city NULLS FIRST, amount DESC",
        (("city", False), ("amount", True)),
    ),
    "lineitem": Case(
        "lineitem",
        "parquet",
        ["--key=l_shipdate", "--key=l_orderkey"],
        ["l_shipdate", "l_orderkey"],
        "l_shipdate, l_orderkey",
        (("l_shipdate", False), ("l_orderkey", False)),
    ),
    "urls": Case("urls", "parquet", ["--key=url"], ["url"], "url", (("url", False),)),
    "wide": Case("wide", "parquet", ["--key=c0"], ["c0"], "c0", (("c0", False),)),
    "csv": Case(
        "csv",
        "csv",
        ["--key=l_shipdate:date", "--key=l_orderkey:int"],
        ["cast(l_shipdate AS date)", "cast(l_orderkey AS long)"],
        "l_shipdate::date, l_orderkey::bigint",
    ),
    "logs": Case("logs", "text", ["--key=line"], ["value"], "line"),
    "logs-by-size": Case(
        "logs",
        "text",
        ["--key=10:int", "--separator=space"],
        ["cast(substring_index(substring_index(value, ' ', 10), ' ', -1) AS long)"],
        "split_part(line, ' ', 10)::bigint",
    ),
}
PEERS = ("spark", "duckdb", "polars")


def sort_with_spark(case: Case, source: Path, output: Path, partitions: int) -> float:
    from pyspark.sql import functions as F

    spark = spark_session(TUNED_SPARK_SQL | {"spark.sql.shuffle.partitions": str(partitions)})
    spark.range(1).count()  # Spark SQL's own start is left out of its time
    started = time.monotonic()
    # CSV is read as strings, with no pass to infer types, and without `multiLine`, so that files split.
    frame = spark.read.load(str(source), case.kind, header=True, recursiveFileLookup=True)
    frame.orderBy(*map(F.expr, case.spark_order)).write.save(str(output), case.kind, header=True)
    return time.monotonic() - started


def sort_with_duckdb(case: Case, source: Path, output: Path) -> float:
    import duckdb

    reader, writer = {
        "parquet": ("read_parquet($source)", "FORMAT parquet, COMPRESSION snappy"),
        "csv": ("read_csv($source, all_varchar = true)", "FORMAT csv"),
        "text": (
            "read_csv($source, columns = {line: 'varchar'}, delim = '\t', quote = '', auto_detect = false)",
            "FORMAT csv, HEADER false, QUOTE '', DELIMITER '\t'",
        ),
    }[case.kind]
    output.mkdir()
    paths = {"source": f"{source}/**/*.*", "output": f"{output}/sorted.{case.kind}"}
    started = time.monotonic()
    database = duckdb.connect(config={"temp_directory": f"{output}/_spill"})
    database.execute(f"COPY (SELECT * FROM {reader} ORDER BY {case.duckdb_order}) TO $output ({writer})", paths)
    return time.monotonic() - started


def sort_with_polars(case: Case, source: Path, output: Path) -> float:
    import polars as pl

    output.mkdir()
    columns, descending = zip(*case.polars_order, strict=True)
    started = time.monotonic()
    rows = pl.scan_parquet(f"{source}/**/*.parquet").sort(columns, descending=descending)
    rows.sink_parquet(output / "sorted.parquet", compression="snappy")
    return time.monotonic() - started


def peers_of(name: str, args: argparse.Namespace) -> list[str]:
    return [peer for peer in args.peers if peer != "polars" or CASES[name].polars_order]


def time_case(name: str, args: argparse.Namespace) -> list[object]:
    case = CASES[name]
    for sorter in ("tera", *args.peers):
        shutil.rmtree(args.folder / f"{name}.{sorter}", ignore_errors=True)
    ours = tera("sort", warm(args.folder / case.source), args.folder / f"{name}.tera", *case.options)
    row: list[object] = [name, f"{ours.result['rows']:,}", ours.job_seconds, ours.process_seconds]
    for peer in peers_of(name, args):
        command = [sys.executable, __file__, args.folder, name, "--as", peer, "--partitions", args.partitions]
        warm(args.folder / case.source)
        seconds = timed(command).job_seconds
        row += [seconds, seconds / ours.job_seconds]
    return row


def check_case(name: str, args: argparse.Namespace) -> list[object]:
    """Validation fails the run if an output is out of order, or ours has other rows than the input."""
    case = CASES[name]
    ours = tera("teravalidate", args.folder / f"{name}.tera", "--input", args.folder / case.source, *case.options)
    # The peers quote CSV in their own ways.
    compared = ["rows"] if case.kind == "csv" else ["rows", "checksum"]
    for peer in peers_of(name, args):
        theirs = tera("teravalidate", args.folder / f"{name}.{peer}", *case.options)
        if any(theirs.result[figure] != ours.result[figure] for figure in compared):
            raise RuntimeError(f"{peer} wrote other rows for {name}: {theirs.result} against {ours.result}")
    folders = [
        args.folder / case.source,
        *(args.folder / f"{name}.{sorter}" for sorter in ("tera", *peers_of(name, args))),
    ]
    sizes = [sum(file.stat().st_size for file in folder.rglob("[!._]*.*")) / 1e9 for folder in folders]
    for folder in folders[1:]:
        shutil.rmtree(folder)
    return [name, *sizes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--steps", type=lambda text: text.split(","), default=["make", "time", "check"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--partitions", type=int, default=32, help="of Spark SQL's shuffle")
    parser.add_argument("--as", dest="peer", choices=PEERS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    names = args.cases or list(CASES)
    if args.peer:
        job = CASES[names[0]], args.folder / CASES[names[0]].source, args.folder / f"{names[0]}.{args.peer}"
        others = {"duckdb": sort_with_duckdb, "polars": sort_with_polars}
        seconds = sort_with_spark(*job, args.partitions) if args.peer == "spark" else others[args.peer](*job)
        print("\n" + json.dumps({"seconds": seconds}))
        return
    for source in {CASES[name].source for name in names} if "make" in args.steps else ():
        if not (args.folder / source).exists():
            INPUTS[source](args.folder / source, args.scale)
    if "time" in args.steps:
        peers = [column for peer in args.peers for column in (f"{peer}, s", "ratio")]
        print_table(["case", "rows", "job, s", "process, s", *peers], (time_case(name, args) for name in names))
    if "check" in args.steps:
        sizes = [f"{name}, GB" for name in ("input", "tera", *args.peers)]
        print_table(["valid", *sizes], (check_case(name, args) for name in names))


if __name__ == "__main__":
    main()
