import doctest

from tests.support import ROOT


def test_the_examples_of_the_manual(spark, tmp_path):
    names = {"spark": spark, "folder": tmp_path}
    result = doctest.testfile(str(ROOT / "docs" / "datastage.md"), module_relative=False, globs=names)
    assert result.attempted > 20 and not result.failed
