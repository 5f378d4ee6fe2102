import io
import json
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from partitioners.errors import DataError, UsageError
from partitioners.formats.columnar.parquet import ParquetFormat
from partitioners.formats.columnar.parquet_schema import ROWS
from partitioners.formats.columnar.thrift import I64, read_struct, struct_bytes
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from tests.formats.driving import batches, estimates, files_at, keys, sorted_bytes


def write(path, columns, metadata=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata=metadata), path, **options)


def ours(path, *key_texts, sizes=()):
    files = files_at(path)
    return pq.ParquetFile(
        io.BytesIO(sorted_bytes(ParquetFormat(files, keys(*key_texts), None, True, Site()), files, *sizes))
    )


def form_of(path, *key_texts):
    return ParquetFormat(files_at(path), keys(*key_texts), None, True, Site())


def test_arrow_readers_get_their_own_types_back(tmp_path):
    table = pa.table(
        {
            "k": pa.array(["b", None, "a"], pa.large_string()),
            "category": pa.array(["x", "y", None]).dictionary_encode(),
            "local": pa.array([1, 2, 3], pa.timestamp("ns", "Asia/Tokyo")),
            "took": pa.array([1, 2, 3], pa.duration("ms")),
            "pair": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2)),
            "tags": pa.array([[("a", [1])], None, []], pa.map_(pa.string(), pa.list_(pa.int32()))),
            "nothing": pa.nulls(3),
        }
    )
    write(tmp_path / "a.parquet", table)
    result, expected = ours(tmp_path, "K").read(), pq.read_table(tmp_path).take([1, 2, 0])
    assert result.schema == expected.schema
    assert result.drop(["local"]).to_pylist() == expected.drop(["local"]).to_pylist()
    assert result["local"] == expected["local"]


@pytest.mark.parametrize(
    "kind", [pa.float16(), pa.uint32(), pa.time64("us"), pa.timestamp("ns"), pa.binary(2)], ids=str
)
def test_keys_of_types_that_only_other_writers_make(tmp_path, kind):
    width = kind.bit_width // 8
    # Big-endian for bytes, whose order is that of the first.
    numbers = np.arange(2000, dtype=f"{'>' if kind == pa.binary(2) else '<'}u{width}")
    values = pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(numbers)])
    write(tmp_path / "a.parquet", {"k": values, "again": values, "row": np.arange(2000)})
    assert ours(tmp_path, "k:desc").read()["row"].to_pylist() == list(range(1999, -1, -1))


def test_the_output_records_its_order_and_has_statistics(tmp_path):
    write(tmp_path / "a.parquet", {"list": [[1], [2]], "s": [{"x": "a", "y": 1}, {"x": "b", "y": 5}], "z": [0, 0]})
    metadata = ours(tmp_path, "s.y:desc", "z").metadata
    group = metadata.row_group(0)
    assert group.sorting_columns == (pq.SortingColumn(2, True, False), pq.SortingColumn(3, False, True))
    assert json.loads(metadata.metadata[b"partitioners.sort_order"]) == {"version": 1, "keys": ["s.y:desc", "z"]}
    assert (group.column(2).statistics.min, group.column(2).statistics.max) == (1, 5)
    assert group.column(2).has_column_index


def test_partition_folders_become_columns(tmp_path):
    write(tmp_path / "day=2024-02-01/n=07/s=a%2Fb/0.parquet", {"v": [1]})
    write(tmp_path / "day=2024-01-31/n=__HIVE_DEFAULT_PARTITION__/s=01/0.parquet", {"v": [2]})
    assert ours(tmp_path, "day").read().to_pylist() == [
        {"v": 2, "day": date(2024, 1, 31), "n": None, "s": "01"},
        {"v": 1, "day": date(2024, 2, 1), "n": "07", "s": "a/b"},
    ]
    assert len(estimates(form_of(tmp_path, "day"), files_at(tmp_path))[0]) == 2
    write(tmp_path / "stray.parquet", {"v": [3]})
    with pytest.raises(DataError, match="not one table"):
        ours(tmp_path, "v")


@pytest.mark.parametrize("row_group_size", [7, 1500, 10**6])
def test_strings_of_few_values_survive_files_that_have_many(tmp_path, row_group_size):
    few = {"k": np.arange(6000) % 97, "s": ["a", None, "b"] * 2000, "pad": np.random.default_rng(0).random(6000)}
    many = {"k": np.arange(400) % 89, "s": [f"{n:030}" for n in range(400)], "pad": np.zeros(400)}
    write(tmp_path / "a.parquet", few, row_group_size=row_group_size)
    write(tmp_path / "b.parquet", many)
    write(tmp_path / "c.parquet", pa.table(few)[1:2])
    write(tmp_path / "d.parquet", pa.table(few)[:0])
    assert ours(tmp_path, "k", sizes=(20_000, 5_000)).read() == pq.read_table(tmp_path).sort_by("k")


@pytest.mark.parametrize("repeats", [False, True])
def test_one_huge_row_group_is_read_in_little_memory(tmp_path, repeats):
    values = pa.array([f"{n:02000}" for n in range(1000)])
    text = pa.chunked_array([pa.repeat(values[0], 1000) if repeats else values] * 100)
    write(tmp_path / "a.parquet", {"k": text}, use_dictionary=repeats, row_group_size=10**6, compression="zstd")
    form, before, peak, rows = form_of(tmp_path, "k"), pa.total_allocated_bytes(), 0, 0
    (piece,) = form.pieces(files_at(tmp_path)[0], 1 << 20)
    for batch in form.read(piece, 4 << 20):
        peak, rows = max(peak, pa.total_allocated_bytes() - before), rows + len(batch.rows)
    assert rows == 100_000
    assert piece.nbytes > 200e6
    assert peak < 32 << 20


def test_the_sample_sees_rare_large_rows(tmp_path):
    random = np.random.default_rng(0)
    large = np.arange(200_000) % 5000 == 4999
    text = [random.bytes(100_000) if is_large else b"x" for is_large in large]
    write(tmp_path / "a.parquet", {"k": large, "text": text}, row_group_size=50_000)
    sampled, rows, nbytes = estimates(form_of(tmp_path, "k"), files_at(tmp_path))
    assert rows.sum() == pytest.approx(200_000, rel=0.1)
    assert nbytes[[key == max(sampled) for key in sampled]].sum() == pytest.approx(4e6, rel=0.25)


def test_checksums_tell_rows_apart(tmp_path):
    def checksum(**changes):
        write(tmp_path / "a.parquet", {"k": [1, 2], "s": ["ab", ""], "l": [[1], [2, 3]]} | changes)
        form = form_of(tmp_path, "k")
        return sum(form.checksum(batch.rows) for batch in batches(form, files_at(tmp_path)))

    changes = [{}, {"k": [2, 1]}, {"k": [1, None]}, {"s": ["a", "b"]}, {"s": ["ab", None]}, {"s": ["ab\0", ""]}]
    changes += [{"l": [[1, 2], [3]]}, {"l": [[1], [3, 2]]}, {"l": [[1], None]}, {"l": [[1], []]}]
    assert len({checksum(**change) for change in changes}) == len(changes)


def test_damage_names_the_file_and_the_row_group(tmp_path):
    path = tmp_path / "a.parquet"
    write(path, {"k": np.arange(9000)}, row_group_size=3000, write_page_checksum=True, use_dictionary=False)
    whole, offset = path.read_bytes(), pq.read_metadata(path).row_group(2).column(0).data_page_offset + 500
    path.write_bytes(whole[:offset] + b"\xee" + whole[offset + 1 :])
    with pytest.raises(DataError, match=r"Row group 2 of .*a\.parquet is damaged"):
        ours(path, "k")
    for content in (whole[:-100], whole[:-60] + b"\xff" * 52 + whole[-8:], b"PAR1"):
        path.write_bytes(content)
        with pytest.raises(DataError, match=r"a\.parquet is (not Parquet|damaged)"):
            ours(path, "k")


def test_rarer_rules_are_left_to_spark(tmp_path):
    write(tmp_path / "old/a.parquet", {"k": [date(1, 1, 1)]}, {"org.apache.spark.version": "2.4.8"})
    write(tmp_path / "nested/a.parquet", {"k": [[1]]})
    for name, reason in {"old": "legacy calendar", "nested": "not a scalar"}.items():
        with pytest.raises(NeedsSpark, match=reason):
            ours(tmp_path / name, "k")


@pytest.mark.parametrize("key", ["k:date", "k:nocase"])
def test_options_that_do_not_fit_the_column(tmp_path, key):
    write(tmp_path / "a.parquet", {"k": [1]})
    with pytest.raises(UsageError, match="Leave"):
        ours(tmp_path, key)


def test_a_footer_whose_total_was_left_at_zero(tmp_path):
    write(path := tmp_path / "a.parquet", {"k": [2, 1]})
    whole = path.read_bytes()
    start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    footer = struct_bytes(read_struct(whole[start:-8])[0] | {ROWS: (I64, 0)})
    path.write_bytes(whole[:start] + footer + whole[-8:])
    assert ours(tmp_path, "k").read()["k"].to_pylist() == [1, 2]
