from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from partitioners import DataError
from partitioners.formats.partition_folders import folder_fields, folder_values, typed_value, without_folder_values
from partitioners.formats.site import Site
from partitioners.storage.listing import list_files, list_input
from tests.storage.trees import make
from tests.support import local


def column(folder, site=None):
    files = list_files(local(folder))
    (field,) = folder_fields(files, site)
    return {typed_value(folder_values(file)[field.name], field.type).as_py() for file in files}


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        (["t"], ["year", "day"]),
        (["t/year=1"], ["day"]),
        (["t/year=1/day=1"], []),
        (["t/year=1/day=1/*"], []),
        (["t/year=1/day=1/x", "t/year=1/day=1/y"], []),
        (["t/year=1/day=[12]"], ["year", "day"]),
        (["t/year=1/day=[1]"], ["year", "day"]),
        (["t/*/*/x"], ["year", "day"]),
        (["t/year=1/day=1", "t/year=1/day=2"], ["year", "day"]),
        (["t/year=1/day=1/x", "t/year=1/day=2/x"], ["year", "day"]),
    ],
)
def test_which_folders_give_values(tmp_path, sources, expected):
    root = make(tmp_path / "user=me/data", "t/year=1/day=1/x", "t/year=1/day=1/y", "t/year=1/day=2/x")
    files = list_input([local(root / source) for source in sources]).files
    assert [field.name for field in folder_fields(files)] == expected
    assert all("/".join([file.base.path, *file.folders, file.location.name]) == str(file) for file in files)


@pytest.mark.parametrize(
    "values",
    [
        {"7": 7, "-2147483649": -2147483649, "__HIVE_DEFAULT_PARTITION__": None},
        {"9" * 20: Decimal("9" * 20), "1": Decimal(1)},
        {"1.5": 1.5, "2": 2.0, "1.0E-7": 1e-7},
        {"1.50": Decimal("1.50"), "-0.10": Decimal("-0.10")},
        {"0.12345678901234567890123": Decimal("0.12345678901234567890123")},
        {"2024-02-29": date(2024, 2, 29)},
        {"2024-01-01 10%3A00%3A00.5": datetime(2024, 1, 1, 10, 0, 0, 500_000, UTC)},
        {"Z%C3%BCrich": "Zürich", "K%F6ln": "Köln", "a+b%2Fc": "a+b/c", "100%": "100%", "": ""},
    ],
)
def test_values_have_their_types(tmp_path, values):
    found = column(make(tmp_path, *(f"v={text}/x" for text in values)))
    assert {(type(each), each) for each in found} == {(type(each), each) for each in values.values()}


@pytest.mark.parametrize(
    "texts",
    [["007", "07"], ["007"], ["+1"], ["1.10", "1.9"], ["1", "1.0"], ["1e5"], ["12d"], ["2023-02-29"], ["9" * 39]],
)
def test_a_value_that_a_type_would_change_stays_a_string(tmp_path, texts):
    assert column(make(tmp_path, *(f"v={text}/x" for text in texts))) == set(texts)


def test_follows_the_settings_of_the_site(tmp_path):
    make(tmp_path, "v=2024-03-31 02%3A30%3A00/x")
    assert column(tmp_path, Site({"spark.sql.session.timeZone": "Europe/Zurich"})) == {datetime(2024, 3, 31, 2, 30)}
    plain = Site({"spark.sql.sources.partitionColumnTypeInference.enabled": "false"})
    assert column(tmp_path, plain) == {"2024-03-31 02:30:00"}


def test_reads_the_folders_that_arrow_writes(tmp_path):
    towns = ["Zürich", "東京", "a/b=c", "50% off", "007", None]
    table = pa.table({"town": towns, "n": range(6)})
    ds.write_dataset(table, tmp_path, format="parquet", partitioning=["town"], partitioning_flavor="hive")
    assert column(tmp_path) == set(towns)


def test_rows_of_text_go_without_the_values_only_when_asked(tmp_path):
    make(tmp_path, "day=1/a.csv", "day=2/a.csv")
    for sources in (["."], ["*"], ["day=*/*.csv"], ["day=1/a.csv", "day=2/a.csv"]):
        with pytest.raises(DataError, match=rf"'{tmp_path}/\*/\*'"):
            without_folder_values(list_input([local(tmp_path / source) for source in sources]).files)
    assert "(day)" in without_folder_values(list_files(local(tmp_path / "*/*.csv")))[0]
    assert without_folder_values(list_files(local(tmp_path / "day=1"))) == []
