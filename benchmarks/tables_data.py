"""The inputs of the table benchmarks. TPC-H comes from PyPI's tpchgen-cli, and the rest from DuckDB."""

import subprocess
from pathlib import Path

import duckdb
import pyarrow as pa
from pyarrow import csv, orc, parquet

FILES = 6


def lineitem(folder: Path, scale: float, kind: str) -> None:
    """About 6 million rows for each unit of `scale`."""
    command = ["tpchgen-cli", kind, f"--scale-factor={scale}", "--tables=lineitem", "--parts=8", "--quiet"]
    subprocess.run([*command, f"--output-dir={folder}"], check=True)


def sales(folder: Path, rows: int, files: int = FILES, kind: str = "parquet", city: str = "hash(i * 5) % 3600") -> None:
    """An id, one of 3,600 cities or null, a double, a date, a small integer and a note of 30 bytes."""
    columns = f"""
        i AS id, if(hash(i, 1) % 50 = 0, NULL, 'city-' || {city}) AS city,
        (hash(i * 5 + 1) % 10000000) / 100 AS amount, date '2020-01-01' + (hash(i * 5 + 2) % 2000)::int AS day,
        (hash(i * 5 + 3) % 100)::int AS quantity, 'note for item ' || lpad(hex(hash(i * 5 + 4)), 16, '0') AS note"""
    _write(folder, rows, columns, kind, f"FORMAT {kind}", files)


def sales_as_orc(folder: Path, rows: int) -> None:
    sales(folder, rows)
    for file in list(folder.iterdir()):
        orc.write_table(parquet.read_table(file), file.with_suffix(".orc"), compression="snappy")
        file.unlink()


def events(folder: Path, rows: int, delay: int) -> None:
    """In the order of `seen`, but for a delay of up to so many rows."""
    columns = f"""
        timestamp '2026-01-01' + to_milliseconds(i + (hash(i) % {delay + 1})::bigint) AS seen,
        (hash(i, 1) >> 1)::bigint AS visitor,
        (hash(i, 2) % 10000000) / 100 AS amount, 'page ' || hex(hash(i, 3)) AS page"""
    _write(folder, rows, columns, "parquet", "FORMAT parquet")


def nested(folder: Path, rows: int) -> None:
    """A struct, a list of up to five structs, and a map."""
    columns = """
        (hash(i) % 1000000000)::bigint AS customer,
        {'town': 'town-' || hash(i, 1) % 900, 'street': 'street ' || hex(hash(i, 2))} AS address,
        [{'item': (hash(i, n) % 100000)::int, 'price': (hash(n, i) % 10000) / 100}
            for n in range((hash(i, 3) % 6)::int)] AS lines,
        map(['channel', 'campaign'], ['c' || hash(i, 4) % 5, 'x' || hash(i, 5) % 300]) AS tags"""
    _write(folder, rows, columns, "parquet", "FORMAT parquet")


def urls(folder: Path, rows: int) -> None:
    """Every URL starts with the same 51 bytes."""
    columns = """
        format('https://www.example.com/catalogue/products/en-gb/p/{}/{}/item-{:x}.html',
            ['garden', 'kitchen', 'office', 'outdoor', 'toys'][1 + (hash(i, 1) % 5)::int],
            hash(i * 3 + 1) % 2000, hash(i * 3 + 2) % 4000000000) AS url,
        i AS visit,
        timestamp '2026-01-01' + to_seconds(i // 50) AS seen,
        [200, 200, 200, 304, 404][1 + (hash(i * 3) % 5)::int] AS status"""
    _write(folder, rows, columns, "parquet", "FORMAT parquet")


def wide(folder: Path, rows: int) -> None:
    """200 columns: longs, integers, doubles, dates, and strings of few and of many values."""
    kinds = [
        "({} % 1000000000000)::bigint",
        "({} % 1000)::int",
        "({} % 100000000) / 100",
        "date '2020-01-01' + ({} % 2000)::int",
        "'code-' || ({} % 40)",
        "({} % 100)::int",
        "({} % 100000) / 8",
        "'user-' || ({} % 5000000)",
    ]
    columns = ", ".join(f"{kinds[n % len(kinds)].format(f'hash(i * 200 + {n})')} AS c{n}" for n in range(200))
    _write(folder, rows, columns, "parquet", "FORMAT parquet")


def orders(rows: int) -> pa.Table:
    columns = """
        i AS id, 'city-' || hash(i) % 5000 AS city, date '2020-01-01' + (hash(i, 1) % 2000)::int AS day,
        (hash(i, 2) % 10000000) / 100 AS amount, md5(i::varchar) AS note"""
    return duckdb.sql(f"SELECT {columns} FROM range({rows}) AS numbers(i)").to_arrow_table()


def write_orders(table: pa.Table, folder: Path, kind: str, files: int) -> Path:
    def write_json(rows: pa.Table, path: str) -> None:
        duckdb.execute("COPY (FROM rows) TO ? (FORMAT json)", [path])

    write = {"parquet": parquet.write_table, "csv": csv.write_csv, "orc": orc.write_table, "json": write_json}[kind]
    folder.mkdir()
    step = -(-len(table) // files)
    for part in range(files):
        write(table.slice(part * step, step), f"{folder}/{part}.{kind}")
    return folder


def _write(folder: Path, rows: int, columns: str, extension: str, options: str, files: int = FILES) -> None:
    folder.mkdir(parents=True)
    for part in range(files):
        numbers = f"range({rows * part // files}, {rows * (part + 1) // files}) AS numbers(i)"
        duckdb.execute(f"COPY (SELECT {columns} FROM {numbers}) TO ? ({options})", [f"{folder}/{part}.{extension}"])
