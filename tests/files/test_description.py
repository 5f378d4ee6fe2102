import gzip

import pytest

from partitioners.errors import DataError, UsageError
from partitioners.files.description import Description, block_format, check_is_terasort, find_kind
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
        ({"part-0": b'{"a": 1}\n'}, "a", "json"),
        ({"a.log": b"a" * 9000 + b"\n"}, "1", "text"),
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
        ({"a.txt": "a\n".encode("utf-16")}, {}, DataError, "--encoding utf-16"),
        ({"a.dat": "ANN   0012BOB   0007".encode("cp037")}, {}, DataError, "no line.*--record-length"),
        ({"a.dat": b"ANN   0012BOB   0007"}, {}, DataError, "no line.*--record-length"),
        ({"a.dat": "ANN ".encode("cp037") + b"\x01\n\x12\x3c"}, {}, DataError, "--record-length"),
        ({"a.csv": b"a\n1\n"}, {"format": "parquet"}, UsageError, "format csv.*--output-format parquet"),
        ({"a.csv": b"a\n1\n"}, {"format": "json"}, UsageError, "--output-format json"),
        ({"a.jsonl": b'{"a":1}\n'}, {"format": "csv"}, UsageError, "--output-format csv"),
        ({"a": b"PAR1\x15\x04"}, {"format": "csv"}, UsageError, "format parquet.*--output-format csv"),
        ({"a.csv": b"a"}, {"encoding": "klingon"}, UsageError, "--encoding 'klingon' is unknown"),
        ({"a.csv": b"a"}, {"encoding": "hex"}, UsageError, "is unknown"),
        ({"a.csv": b"a"}, {"quoting": "single"}, UsageError, "is no quoting"),
        ({"a.csv": b""}, {}, DataError, "is empty"),
        ({"a.xz": b"a"}, {}, DataError, "Unpack it"),
        ({"a.parquet": b"a"}, {"separator": ","}, UsageError, "--separator means nothing for the format parquet"),
        ({"a": b"a"}, {"format": "records"}, UsageError, "--record-length"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, files, settings, error, message):
    with pytest.raises(error, match=message):
        kind_of(tmp_path, files, "1", **settings)


@pytest.mark.parametrize("files", [{"a": b"PAR1\0"}, {"a.orc": b"x"}, {"a.csv": b"x"}, {"a.txt": b"x"}])
def test_only_terasorts_records_are_validated_with_no_key(tmp_path, files):
    (tmp_path / "part-r-00000").write_bytes(b"")
    check_is_terasort(list_files(locate(str(tmp_path), {})))
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match="with --key"):
        check_is_terasort(list_files(locate(str(tmp_path), {})))


def test_csv_never_loses_the_values_of_partition_folders(tmp_path):
    kind = kind_of(tmp_path, {"day=1/a.csv": b"a\n1\n"}, "a")
    with pytest.raises(DataError, match=r"no = in it: .*/\*/\*.\. To keep"):
        block_format(kind, list_files(locate(str(tmp_path), {})), Description((Key("a"),)), Site())
    assert (
        block_format(kind, list_files(locate(f"{tmp_path}/*/*", {})), Description((Key("a"),)), Site()).suffix == ".csv"
    )
