import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners.errors import DataError
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.text.json_lines import JsonFormat
from partitioners.formats.text.spellings import Spelling
from tests.formats.driving import estimates, files_at, keys, sorted_bytes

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


@pytest.mark.parametrize(
    "line",
    [b'{"k": 1.5}', b'{"k": "1"}', b'{"K": 0}', b'{"k": 1} {"k": 2}', b'{"k": 1} {"k":\n{"k": 2}}', b"[1]", b"{oops}"],
)
def test_a_line_that_breaks_the_guess_is_left_to_spark(tmp_path, line):
    with pytest.raises(NeedsSpark, match=r"in\.json"):
        sort(tmp_path, PADDING + line + b"\n" + PADDING, "k")


def test_a_key_that_is_null_in_all_first_lines_is_typed_by_the_last(tmp_path):
    assert sort(tmp_path, b"{}\n" * 100_000 + b'{"k": 10}\n{"k": 9}\n', "k").endswith(b'{"k": 9}\n{"k": 10}\n')


def test_a_sample_stands_for_the_whole_file(tmp_path):
    (tmp_path / "in.json").write_text("".join(f'{{"k": {n}}}\n' for n in range(200_000)))
    files = files_at(tmp_path / "in.json")
    sampled, rows, _ = estimates(JsonFormat(files, keys("k"), Spelling()), files)
    assert sampled == sorted(sampled) and rows.sum() == pytest.approx(200_000, rel=0.05)
