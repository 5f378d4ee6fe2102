"""Makes plain folders to compact, and judges them by what DuckDB reads."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SIZE = 100_000


def some_rows(count, seed, low=0, high=10**9):
    random = np.random.default_rng(seed)
    return pa.table({"k": random.integers(low, high, count), "x": random.random(count), "seed": [seed] * count})


def write(folder, name, rows):
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(rows, folder / f"{name}.parquet")


def make_table(root, files_by_day, rows=2_000):
    for day, files in files_by_day.items():
        for index in range(files):
            write(root / f"day={day}", f"in-{index}", some_rows(rows, [*files_by_day].index(day) * 1000 + index))
    return root


def data_files(root):
    return sorted(root.rglob("*.parquet"))


def content(root):
    query = "SELECT * FROM read_parquet(?, hive_partitioning = true, union_by_name = true) ORDER BY ALL"
    return duckdb.execute(query, [f"{root}/**/*.parquet"]).fetchall()


def everything_in(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def is_in_order(folder, name="k"):
    """Within each file, and from one to another."""
    parts = sorted(pq.ParquetFile(path).read([name])[name].to_pylist() for path in folder.glob("*.parquet"))
    values = [value for part in parts for value in part]
    return values == sorted(values)


def are_sized(folder):
    return all(0.8 * SIZE <= path.stat().st_size <= 1.2 * SIZE for path in folder.glob("*.parquet"))


def before_first(monkeypatch, owner, name, action):
    """Has another writer act just before the first call of a function."""
    real, actions = getattr(owner, name), [action]

    def patched(*arguments):
        while actions:
            actions.pop()()
        return real(*arguments)

    monkeypatch.setattr(owner, name, patched)
