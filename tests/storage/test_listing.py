import pytest

from partitioners import DataError
from partitioners.storage.listing import check_unchanged, list_files
from tests.support import local

NAMES = ["a b/part-r-99999", "a b/part-r-100000", "a b/_SUCCESS", "a b/.x.crc", "a b/_tmp/x", "c[1]/day=2/x", "c1/y"]


@pytest.fixture
def folder(tmp_path):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path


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
    with pytest.raises(DataError, match="link to nothing"):
        list_files(local(folder / "c1"))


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
