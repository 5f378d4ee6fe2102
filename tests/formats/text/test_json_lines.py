import gzip
import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners.errors import DataError
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.text.json_lines import JsonFormat
from partitioners.formats.text.spellings import Spelling
from tests.formats.driving import as_dealt, as_sorted, estimates, files_at, keys, sorted_bytes

PADDING = b'{"k": 1}\n' * 20_000  # more than is read to find the keys' types


def sort(folder, content, *names, name="in.json", piece_nbytes=1 << 20, **spelling):
    (folder / name).write_bytes(content)
    files = files_at(folder / name)
    form = JsonFormat(files, keys(*names), Spelling(**{"null_values": ()} | spelling))
    return sorted_bytes(form, files, piece_nbytes, piece_nbytes)


TEXTS = st.text(st.characters(codec="utf-8"), max_size=4)
VALUES = st.sampled_from([TEXTS, st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats(-1e300, 1e300)])
OTHERS = st.recursive(
    st.none() | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(st.just("k"), inner), max_leaves=3
)


@given(st.data(), st.sampled_from([b"\n", b"\r\n", b" \n\n"]), st.integers(5, 200), st.booleans())
def test_lines_come_out_as_written_in_the_order_of_a_nested_key(tmp_path_factory, data, newline, nbytes, escapes):
    kind = data.draw(VALUES)
    values = [data.draw(kind), *data.draw(st.lists(kind | st.none(), max_size=12))]
    rows = [{"v": data.draw(OTHERS), "a": {"K": value}} if value is not None else {} for value in values]
    lines = [json.dumps(row, ensure_ascii=escapes).encode() + newline for row in rows]
    order = sorted(range(len(rows)), key=lambda row: (values[row] is not None, values[row]))
    found = sort(tmp_path_factory.mktemp("json"), b"\xef\xbb\xbf" + b"".join(lines), "a.k", piece_nbytes=nbytes)
    assert found == b"".join(lines[row] for row in order).replace(b"\n\n", b"\n")


def test_a_stated_type_reads_strings_as_people_write_them(tmp_path):
    lines = [b'{"day": "1 Feb 2024"}\n', b'{"day": "2024-01-31"}\n', b'{"day": ""}\n', b'{"day": "n/a"}\n']
    found = sort(tmp_path, gzip.compress(b"".join(lines)), "day:date", name="in.json.gz", null_values=("n/a",))
    assert found == lines[2] + lines[3] + lines[1] + lines[0]
    with pytest.raises(DataError, match="line 4 has 'n/a' for the key day"):
        sort(tmp_path, b"".join(lines), "day:date")


def test_an_empty_string_is_not_null(tmp_path):
    assert sort(tmp_path, b'{"k": ""}\n{"k": null}\n', "k") == b'{"k": null}\n{"k": ""}\n'


def saved(folder, *lines, name="in.json"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(b"".join(line + b"\n" for line in lines))
    return folder / name


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"k": "1"}', "has '1' for the key k, which has another type.*--key k:number or --key k:string"),
        (b'{"k": true}', "has true for the key k, which has another type"),
        (b'{"k": [1]}', "has an array for the key k"),
        (b'{"k": 1} {"k": 2}', "is not JSON"),
        (b'{"k": 1} {"k":\n{"k": 2}}', "is not JSON"),
        (b'{"k": 1},', "is not JSON"),
        (b'{"k": 01}', "is not JSON"),
        (b"[1]", "is not a JSON object"),
        (b"{oops}", "is not JSON"),
        (b'{"k": 1, "v": "\xe9"}', "is not UTF-8.*--encoding"),
    ],
)
def test_a_late_fault_names_its_line(tmp_path, line, message):
    with pytest.raises(DataError, match=rf"in\.json: line 20001 {message}"):
        sort(tmp_path, PADDING + line + b"\n" + PADDING, "k")


@pytest.mark.parametrize(
    "line",
    [
        *(b'{"k": %s}' % number for number in (b"0.5", b"-1e3", b"-99999999999999999999", b"-Infinity")),
        b'{"k": 0.99999999999999999999}',
        b'{"K": 0}',
        b'{"k": 0, "x": NaN, "y": 1e999, "z": "\\ud800"}',
        b'{"k": 5, "k": 0}',
        b' {"\\u006b": 0.5} ',
    ],
)
def test_a_late_line_of_another_form_takes_its_place(tmp_path, line):
    assert as_sorted(saved(tmp_path, PADDING + line), "k") == line + b"\n" + PADDING


NUMBERS = st.from_regex(r"-?([1-9]|150000000000000000[0-3]|1[01]{22})(\.[05]{1,2}|\.0{4}1|e[12])?", fullmatch=True)


@given(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=8), st.sampled_from(["id", "id:number"]))
def test_numbers_compare_exactly(tmp_path_factory, pairs, key):
    lines = [f'{{"up": {{"id": {other}}}, "s": "\\"id\\": 7", "id": {own}}}'.encode() for own, other in pairs]
    order = sorted(range(len(pairs)), key=lambda row: Decimal(pairs[row][0]))
    found = as_sorted(saved(tmp_path_factory.mktemp("json"), *lines), key, sizes=(100, 100))
    assert found.splitlines() == [lines[row] for row in order]


def test_a_stated_type_reads_numbers_and_strings_alike(tmp_path):
    lines = [b'{"k": 10}', b'{"k": "9"}', b'{"k": 9.50}', b'{"k": null}']
    assert as_sorted(saved(tmp_path, *lines), "k:number").splitlines() == [lines[n] for n in (3, 1, 2, 0)]
    assert as_sorted(saved(tmp_path, *lines), "k:string").splitlines() == [lines[n] for n in (3, 0, 1, 2)]
    assert as_sorted(saved(tmp_path, *lines), "k:number", decimal_mark=",").splitlines()[2] == lines[2]


def test_the_values_of_folders_join_lines_that_stay_as_spelt(tmp_path):
    saved(tmp_path, b'{"v": 12345678901234567.89, "w": 1}\r', b"{ }", name="zip=07/a.json")
    saved(tmp_path, b'{"w": "x", "n": null, "o": {"zip": 1}} ', b'{"zip": "007"}', name="zip=007/a.json")
    assert as_sorted(tmp_path, "zip").split(b"\n") == [
        b'{"w": "x", "n": null, "o": {"zip": 1},"zip":"007"} ',
        b'{"zip": "007"}',
        b'{"v": 12345678901234567.89, "w": 1,"zip":"07"}\r',
        b'{ "zip":"07"}',
        b"",
    ]
    saved(tmp_path, b"{}", b'{"zip": 8}', name="zip=07/a.json")
    with pytest.raises(DataError, match="line 2 has another zip than its folder's"):
        as_dealt(tmp_path)


def test_folders_of_numbers_give_numbers(tmp_path):
    for name in ("10", "9", "__HIVE_DEFAULT_PARTITION__"):
        saved(tmp_path, b"{}", name=f"n={name}/a.json")
    assert as_sorted(tmp_path, "n") == b'{"n":null}\n{"n":9}\n{"n":10}\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([{"k": 1}, {"k": 2}]), "holds a JSON array"),
        (json.dumps([{"k": 1}], indent=2), "holds a JSON array"),
        (json.dumps({"k": {"0": 1, "1": 2}}), "is one JSON object"),
        (json.dumps({"k": 1}, indent=2), "line 1 is not JSON"),
        (json.dumps({"rows": [{"k": 1}]}), "No line of .* has the key k. The first has: 'rows'"),
    ],
)
def test_other_shapes_of_json_are_refused(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        as_sorted(saved(tmp_path, content.encode()), "k")


def test_only_spark_orders_arrays(tmp_path):
    with pytest.raises(NeedsSpark, match="array"):
        as_sorted(saved(tmp_path, b'{"k": [2]}', b'{"k": [1]}'), "k")


def test_a_key_may_be_null_in_every_line(tmp_path):
    assert as_sorted(saved(tmp_path, b"{}", b'{"k": null}'), "k") == b'{}\n{"k": null}\n'


def test_a_key_is_typed_by_its_values_wherever_they_lie(tmp_path):
    nulls = b'{}\n{"k": null}\n' * 50_000
    assert sort(tmp_path, nulls + b'{"k": 10}\n{"k": 9}\n' + nulls, "k").endswith(b'{"k": 9}\n{"k": 10}\n')


def test_a_sample_stands_for_the_whole_file(tmp_path):
    (tmp_path / "in.json").write_text("".join(f'{{"k": {n}}}\n' for n in range(200_000)))
    files = files_at(tmp_path / "in.json")
    sampled, rows, _ = estimates(JsonFormat(files, keys("k"), Spelling()), files)
    assert sampled == sorted(sampled) and rows.sum() == pytest.approx(200_000, rel=0.05)
