import bz2
import gzip
import os
import subprocess
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners.errors import DataError, UsageError
from partitioners.files.description import Description
from partitioners.formats.site import Site
from partitioners.formats.text.lines import LinesFormat
from tests.formats.driving import as_sorted, batches, estimates, files_at, form_of, keys, sorted_bytes

JUNK = st.lists(st.sampled_from([b"a", b"b", b" ", b"\t", b",", b"\0", b"\1", b"\r", b"\xff"]), max_size=7).map(
    b"".join
)
NUMBERS = st.from_regex(rb" ?-?(0?[0-9]{1,2}|900719925474099[0-9]|1[01]{20})(\.[05]{1,3}|\.0{8}1)?", fullmatch=True)
SPANS = st.sampled_from([(1, 1), (2, 2), (3, 3), (1, 2), (2, 3), (1, None), (2, None), (9, 9)])
SIZES = st.integers(1, 40)


def gnu_sort(path, *options):
    command = ["sort", "-s", *options, str(path)]
    return subprocess.run(command, env=os.environ | {"LC_ALL": "C"}, capture_output=True, check=True).stdout


def ours(path, *key_texts, separator=None, sizes=()):
    files = files_at(path)
    return sorted_bytes(LinesFormat(files, keys(*key_texts), separator), files, *sizes)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("lines") / "in.txt"


@settings(max_examples=200)
@given(
    st.lists(JUNK, max_size=20),
    st.lists(st.tuples(SPANS, st.booleans()), max_size=2),
    st.sampled_from([None, ",", " "]),
    st.tuples(SIZES, SIZES),
)
def test_bytes_sort_as_in_gnu_sort_wherever_the_pieces_end(path, lines, spans, separator, sizes):
    path.write_bytes(b"\n".join(lines))
    texts = [f"{first}-{last or ''}{':desc' * down}" for (first, last), down in spans]
    options = [f"-k{first}{f',{last}' * bool(last)}{'r' * down}" for (first, last), down in spans]
    expected = gnu_sort(path, *options, *([f"-t{separator}"] if separator else []))
    assert ours(path, *texts, separator=separator, sizes=sizes) == expected


@given(st.lists(st.tuples(st.sampled_from([b"a", b"b"]), NUMBERS), max_size=20), st.booleans())
def test_numbers_sort_exactly_as_in_gnu_sort(path, rows, down):
    path.write_bytes(b"".join(b"%s|%s|%d\n" % (*row, index) for index, row in enumerate(rows)))
    expected = gnu_sort(path, "-t|", "-k2,2n" + "r" * down, "-k1,1")
    assert ours(path, "2:number" + ":desc" * down, "1", separator="|") == expected


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "zst": lambda content: pa.compress(content, "zstd", asbytes=True)}


@pytest.mark.parametrize("suffix", PACKERS)
def test_every_member_of_a_compressed_file_is_read(tmp_path, suffix):
    (tmp_path / f"a.log.{suffix.upper()}").write_bytes(PACKERS[suffix](b"c\nb") + PACKERS[suffix](b"b\na"))
    (tmp_path / f"empty.{suffix}").write_bytes(b"")
    assert ours(tmp_path, sizes=(2, 2)) == b"a\nbb\nc\n"


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("damage", [lambda packed: packed[:-20], lambda packed: packed[:-8] + bytes(8), bytes.swapcase])
def test_a_damaged_compressed_file_is_refused(tmp_path, damage, suffix):
    (tmp_path / f"a.{suffix}").write_bytes(damage(PACKERS[suffix](b"".join(b"%d\n" % number for number in range(999)))))
    with pytest.raises(DataError, match=rf"a\.{suffix} is not a whole \w+ file"):
        ours(tmp_path)


def test_gzip_may_be_padded_with_zeros(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"b\n") + bytes(512) + gzip.compress(b"a\n") + bytes(9000))
    assert ours(tmp_path) == b"a\nb\n"


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_damaged_later_member_is_no_padding(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_bytes(PACKERS[suffix](b"a\n") + b"?" + PACKERS[suffix](b"b\n")[1:])
    with pytest.raises(DataError, match="is not a whole"):
        ours(tmp_path)


def test_a_key_that_no_line_has_is_refused(path):
    path.write_bytes(b"b 1\n" * 100_000 + b"a 2 x\n")
    assert as_sorted(path, "3:desc").startswith(b"a 2 x\n")
    with pytest.raises(DataError, match=r"No line of .* has the key 263-278: none has more than 3 fields"):
        as_sorted(path, "1", "263-278")


def test_blank_lines_are_read_within_the_budget(path):
    path.write_bytes(b"\n" * (4 << 20))
    form = form_of(path, Description(keys("1")), Site(worker_nbytes=256 << 20))
    (piece,) = form.pieces(files_at(path)[0], 1 << 30)
    tracemalloc.start()
    rows = sum(len(batch.rows) for batch in form.read(piece, 8 << 20))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 4 << 20 and peak < 32 << 20


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_a_bad_field_is_reported_with_its_line(tmp_path, name):
    content = b"a 1\n" * 500 + b"b 0x1F\n" + b"c 3\n" * 9
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    with pytest.raises(DataError, match=rf"{name}: line 501 has ' 0x1F' for the key 2, which is not a number"):
        ours(tmp_path, "2:int", sizes=(300, 100))


def test_a_line_may_be_as_long_as_the_limit_and_no_longer(path):
    path.write_bytes(b"z\n" + b"y" * (LinesFormat.most_row_nbytes - 1) + b"\na")
    assert ours(path, sizes=(4 << 20, 1 << 20))[:3] == b"a\ny"
    path.write_bytes(b"z\n" + b"y" * LinesFormat.most_row_nbytes + b"\na")
    with pytest.raises(DataError, match="line 2 is longer than 16 MiB"):
        ours(path, sizes=(4 << 20, 1 << 20))


def test_an_endless_gzipped_line_is_refused_in_little_memory(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"y" * (8 << 20)) * 200)
    tracemalloc.start()
    with pytest.raises(DataError, match="line 1 is longer"):
        ours(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 128 << 20


def test_batches_stay_small_and_progress_rises(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(np.random.default_rng(0).bytes(1 << 20), 1))
    form = LinesFormat(files_at(tmp_path))
    read = batches(form, files_at(tmp_path), batch_nbytes=50_000)
    assert max(form.nbytes(batch.rows) for batch in read) < 60_000
    assert [batch.progress for batch in read] == sorted(batch.progress for batch in read)


@pytest.mark.parametrize("large_nbytes", [20, 2_000, 200_000])
def test_the_sample_weighs_rows_and_bytes_of_any_size(path, large_nbytes):
    lines = [b"a%07d\n" % n for n in range(500_000)] + [b"b" * large_nbytes + b"\n"] * (4_000_000 // large_nbytes)
    path.write_bytes(b"".join(lines[row] for row in np.random.default_rng(0).permutation(len(lines))))
    sampled, rows, nbytes = estimates(LinesFormat(files_at(path)), files_at(path))
    is_large = np.array([key[:1] == b"b" for key in sampled])
    assert rows[~is_large].sum() == pytest.approx(500_000, rel=0.25)
    assert nbytes[is_large].sum() == pytest.approx(4_000_000, rel=0.3)


@pytest.mark.parametrize("key", ["0", "3-2", "name", "2:packed", "2:int:nocase", "2:nulls-last"])
def test_wrong_keys_are_refused(key):
    with pytest.raises(UsageError):
        LinesFormat([], keys(key))
