import os

import pytest

from partitioners import DataError
from partitioners.storage.listing import check_unchanged, list_files, list_input
from tests.storage.trees import ACID_FILE, TABLES, make
from tests.support import local

NAMES = ["a b/part-r-99999", "a b/part-r-100000", "a b/_SUCCESS", "a b/.x.crc", "a b/_tmp/x", "c[1]/day=2/x", "c1/y"]


@pytest.fixture
def folder(tmp_path):
    return make(tmp_path, *NAMES)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a b", NAMES[:2]),
        ("a b/*", NAMES[:2]),
        ("a*/part-r-{99999,5}", NAMES[:1]),
        ("a b/part-r-100000", NAMES[1:2]),
        ("c[1]", NAMES[5:6]),
        ("c[1]/*/x", NAMES[5:6]),
        ("c[0-9]", NAMES[6:]),
    ],
)
def test_files_folders_and_globs(folder, pattern, expected):
    assert [str(file) for file in list_files(local(folder / pattern))] == [str(folder / name) for name in expected]


@pytest.mark.parametrize("pattern", ["nothing", "a b/nothing*"])
def test_missing_input(folder, pattern):
    with pytest.raises(DataError, match="does not exist"):
        list_files(local(folder / pattern))


def test_a_link_to_nothing_is_not_skipped(folder):
    (folder / "c1/z").symlink_to(folder / "gone")
    for source in ("c1", "c1/z", "c1/*/x"):
        with pytest.raises(DataError, match="link to nothing"):
            list_files(local(folder / source))


@pytest.mark.parametrize("count", [2, 20])
def test_notices_a_file_that_changes_or_goes(tmp_path, count):
    for index in range(count):
        (tmp_path / str(index)).write_text("x")
    files = list_files(local(tmp_path))
    check_unchanged(files)
    (tmp_path / "1").write_text("xy")
    with pytest.raises(DataError, match="/1 changed"):
        check_unchanged(files)
    (tmp_path / "0").unlink()
    with pytest.raises(DataError, match="/0 vanished"):
        check_unchanged(files)


def test_inputs_keep_their_order_and_no_file_comes_twice(tmp_path):
    make(tmp_path, "a/10", "a/9", "b/1")
    (tmp_path / "link").symlink_to(tmp_path / "a")
    listing = list_input([local(tmp_path / name) for name in ("b", "a/10", "a", "link", "link/9")])
    assert [str(file) for file in listing.files] == [str(tmp_path / name) for name in ("b/1", "a/10", "a/9")]
    assert "read once" in listing.notes[0]


@pytest.mark.parametrize("pattern", ["", "*"])
def test_says_what_it_skips_but_for_markers(tmp_path, pattern):
    make(tmp_path, "a.csv", "_2024.csv", "b.csv._COPYING_", "_old/x", "_SUCCESS", ".a.csv.crc", ".DS_Store")
    listing = list_input([local(tmp_path / pattern)])
    assert [each.name for each in listing.skipped] == ["_2024.csv", "_old", "b.csv._COPYING_"]
    assert len(listing.files) == 1 and "_2024.csv" in listing.notes[0]


@pytest.mark.parametrize("pattern", ["", "*", "_*.csv"])
def test_skipping_everything_is_no_empty_input(tmp_path, pattern):
    make(tmp_path, "_2024.csv").joinpath("empty.csv").touch()
    with pytest.raises(DataError, match=r"no data but .*_2024\.csv"):
        list_files(local(tmp_path / pattern))
    assert len(list_files(local(tmp_path / "_2024.csv"))) == 1


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("source", ["wh", "wh/t", "wh/t/data", "wh/t/data/x", "wh/*/d*/x", "wh/t/*", "link", "links"])
def test_the_files_of_a_table_are_refused(tmp_path, kind, source):
    make(tmp_path / "wh/t", TABLES[kind], "data/x")
    (tmp_path / "link").symlink_to(tmp_path / "wh/t/data")
    (make(tmp_path / "links") / "x").symlink_to(tmp_path / "wh/t/data/x")
    with pytest.raises(DataError, match=f"{kind}.*--format table"):
        list_files(local(tmp_path / source))


@pytest.mark.parametrize("source", ["", "day=1", "day=1/0*", "*/delta*", ACID_FILE])
def test_the_files_of_a_transactional_table_are_refused(tmp_path, source):
    with pytest.raises(DataError, match="transactional Hive table"):
        list_files(local(make(tmp_path, ACID_FILE, "day=1/000000_0") / source))


def test_names_like_a_tables_are_not_enough(tmp_path):
    names = ["base_20240101/x", "delta_1_2/x", "metadata/photo.metadata.json"]
    assert len(list_files(local(make(tmp_path, *names)))) == 3


@pytest.mark.parametrize("source", ["/dev/stdin", "/dev/fd/0", "/dev/zero", "/proc/self/status", "pipe", "", "*"])
def test_pipes_and_devices_are_refused(tmp_path, source):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(DataError, match="Save it to a file"):
        list_files(local(tmp_path / source))


@pytest.mark.parametrize(("target", "message"), [("..", "no end"), (".", "no end"), ("loop", "link to nothing")])
def test_a_loop_of_links_is_refused(tmp_path, target, message):
    (make(tmp_path / "in", "x") / "loop").symlink_to(target)
    with pytest.raises(DataError, match=f"loop .*{message}"):
        list_files(local(tmp_path / "in"))


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads everything")
def test_a_closed_folder_is_not_skipped(tmp_path):
    make(tmp_path, "x", "closed/y").joinpath("closed").chmod(0)
    with pytest.raises(DataError, match=r"cannot be listed whole.*closed"):
        list_files(local(tmp_path))
    (tmp_path / "closed").chmod(0o700)
