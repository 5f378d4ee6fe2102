import gzip

import pytest

from partitioners.errors import DataError, UsageError
from partitioners.files.description import Description, block_format, find_kind
from partitioners.formats.site import Site
from partitioners.order.key_spec import Key
from partitioners.storage.listing import list_files
from partitioners.storage.schemes import locate


def kind_of(folder, files, key, **settings):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    source = locate(str(folder), {})
    return find_kind(source, list_files(source), Description((Key.parse(key),) if key else (), **settings))


@pytest.mark.parametrize(
    ("files", "key", "kind"),
    [
        ({"part-0.snappy.parquet": b"x", "_SUCCESS": b""}, "a", "parquet"),
        ({"000000_0": b"PAR1\0"}, "a", "parquet"),
        ({"000000_0": b"ORC\0"}, "a", "orc"),
        ({"orchard.txt": b"ORCHARD\n"}, None, "text"),
        ({"a.JSONL": b"{}"}, "a", "json"),
        ({"a.CSV.gz": gzip.compress(b"a\n")}, "a", "csv"),
        ({"export.txt": b"a\tb\n"}, "a", "csv"),
        ({"a.log": b"a b\n"}, "2-3", "text"),
        ({}, None, "text"),
    ],
)
def test_the_format_shows_in_names_starts_and_keys(tmp_path, files, key, kind):
    assert kind_of(tmp_path, files, key) == kind


@pytest.mark.parametrize(
    ("files", "settings", "error", "message"),
    [
        ({"a": gzip.compress(b"a\n", mtime=0)}, {}, DataError, "needs its extension"),
        ({"a.csv": b"a", "b.parquet": b"b"}, {}, DataError, "different formats"),
        ({"a.parquet": b"a", "_delta_log/0.json": b"{}"}, {}, DataError, "Delta table"),
        ({"a.csv": b""}, {}, DataError, "is empty"),
        ({"a.xz": b"a"}, {}, DataError, "Unpack it"),
        ({"a.parquet": b"a"}, {"separator": ","}, UsageError, "--separator means nothing for the format parquet"),
        ({"a": b"a"}, {"format": "records"}, UsageError, "--record-length"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, files, settings, error, message):
    with pytest.raises(error, match=message):
        kind_of(tmp_path, files, "1", **settings)


def test_csv_never_loses_the_values_of_partition_folders(tmp_path):
    kind = kind_of(tmp_path, {"day=1/a.csv": b"a\n1\n"}, "a")
    with pytest.raises(DataError, match=r"no = in it: .*/\*/\*.\. To keep"):
        block_format(kind, list_files(locate(str(tmp_path), {})), Description((Key("a"),)), Site())
    assert (
        block_format(kind, list_files(locate(f"{tmp_path}/*/*", {})), Description((Key("a"),)), Site()).suffix == ".csv"
    )
