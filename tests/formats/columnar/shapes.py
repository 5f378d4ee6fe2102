"""Tables whose shapes make readers and writers take far more memory than their files suggest."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import orc


def wide_orc(path, columns=2000, rows=100):
    numbers = np.random.default_rng(0).integers(0, 100, rows)
    kinds = [pa.array(numbers), pa.array(numbers).cast(pa.string())]
    table = pa.table({"k": numbers} | {f"c{n}": kinds[n % 2] for n in range(columns)})
    # Arrow's own writer would take a megabyte for each column.
    from partitioners.formats.columnar.output import plan_output
    from partitioners.formats.site import Site

    with (
        path.open("wb") as stream,
        plan_output("orc", table.to_batches()[0][:0], [], "gzip", Site()).writer(stream) as write,
    ):
        write(table.to_batches()[0])


def late_long_values(path, empty=130_000, long=10_000, nbytes=30_000, name="k", nested=False):
    """A column is empty for many rows, and then has one of five long values."""
    random = np.random.default_rng(0)
    values = pa.array(["", *(random.bytes(nbytes // 2).hex() for _ in range(5))])
    codes = np.append(np.zeros(empty, np.int32), random.integers(1, 6, long, np.int32))
    column = pa.DictionaryArray.from_arrays(codes, values)
    column = pa.ListArray.from_arrays(np.arange(len(codes) + 1, dtype=np.int32), column) if nested else column
    table = pa.table({"k": random.random(len(codes))} | {name: column})
    if path.suffix == ".parquet":
        pq.write_table(table, path, store_schema=False, dictionary_pagesize_limit=1 << 24, row_group_size=len(table))
        return
    with orc.ORCWriter(path, dictionary_key_size_threshold=1.0, compression="zstd", stripe_size=1 << 30) as file:
        for rows in table.to_batches(2000):
            file.write(
                pa.table(rows).cast(table.schema.set(table.column_names.index(name), pa.field(name, pa.string())))
            )


def wide_parquet(path, columns=2000, rows=20_000):
    numbers = pa.array(np.random.default_rng(0).random(rows))
    pq.write_table(pa.table({"k": numbers} | {f"c{n}": numbers for n in range(columns)}), path)


def one_page(path, nbytes=250_000_000, rows=1000, dictionary=True):
    offsets = np.arange(rows + 1, dtype=np.int32) * (nbytes // rows)
    content = np.zeros(nbytes, np.uint8)
    content[offsets[:-1, None] + np.arange(4)] = np.arange(rows, dtype="<u4").view(np.uint8).reshape(-1, 4)
    values = pa.Array.from_buffers(pa.binary(), rows, [None, pa.py_buffer(offsets), pa.py_buffer(content)])
    limits = {"dictionary_pagesize_limit": 1 << 30, "data_page_size": 1 << 30}
    pq.write_table(pa.table({"k": np.arange(rows)[::-1], "v": values}), path, use_dictionary=dictionary, **limits)


def large_dictionary(path, nbytes=300_000_000, rows=3000):
    with orc.ORCWriter(path, dictionary_key_size_threshold=1.0, compression="zstd", stripe_size=1 << 31) as file:
        file.write(pa.table({"k": range(rows), "v": [str(row).ljust(nbytes // rows) for row in range(rows)]}))


def blank_lines(path, lines=30_000_000):
    path.write_bytes(b"k\n" + b"\n" * lines + b"a\n")


def tiny_rows(path, rows=30_000_000):
    pq.write_table(pa.table({"k": pa.nulls(rows, pa.string())}), path)
