import csv
import gzip
import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners.errors import DataError
from partitioners.formats.text.csv import CsvFormat
from partitioners.formats.text.csv_dialect import MOST_ROW_NBYTES, CsvOptions
from partitioners.formats.text.spellings import Spelling
from tests.formats.driving import batches, estimates, files_at, keys, sorted_bytes

VALUES = st.text('ab,"\n\r\\ é', max_size=5)
SIZES = st.tuples(st.integers(1, 30), st.integers(1, 30))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("csv") / "in.csv"


def ours(path, *key_texts, sizes=(), spelling=None, keep_empty_rows=False, **options):
    files = files_at(path)
    form = CsvFormat(files, keys(*key_texts), CsvOptions(**options), spelling, keep_empty_rows)
    return sorted_bytes(form, files, *sizes).decode()


def ids(path, content, *key_texts, **options):
    """The first character of each row, in the order of the output."""
    path.write_bytes(content.encode())
    return "".join(line[0] for line in ours(path, *key_texts, **options).splitlines()[1:])


def written(value, quoting, always):
    if not always and not value.startswith('"') and not {*value} & {*",\r\n"}:
        return value  # with any later quotes as plain text
    escaped = value.replace('"', '""') if quoting == "double" else value.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


@settings(max_examples=300)
@given(
    st.lists(st.tuples(VALUES, VALUES, st.booleans()), max_size=12),
    st.sampled_from(["double", "backslash"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([0, 1]),
    SIZES,
)
def test_rows_come_out_as_written_wherever_the_pieces_end(path, rows, quoting, newline, column, sizes):
    lines = [f"{written(a, quoting, q)},{n},{written(b, quoting, q)}{newline}" for n, (a, b, q) in enumerate(rows)]
    path.write_bytes(f"a,n,b{newline}{''.join(lines)}".encode().removesuffix(newline.encode() * (len(rows) % 2)))
    order = sorted(range(len(rows)), key=lambda row: rows[row][column].encode())
    expected = f"a,n,b{newline if rows or not len(rows) % 2 else ''}" + "".join(lines[row] for row in order)
    assert ours(path, "ab"[column], sizes=sizes, quoting=quoting, separator=",") == expected


@settings(max_examples=400)
@given(st.text('a,"\n\\', max_size=30), st.sampled_from(["double", "backslash", "none"]), SIZES)
def test_any_text_gives_the_same_rows_or_an_error_however_it_is_cut(path, text, quoting, sizes):
    path.write_text(f"a,b\n{text}")
    outcomes = []
    for each in ((), sizes):
        try:
            outcomes.append(ours(path, "b", sizes=each, quoting=quoting, separator=","))
        except DataError:
            outcomes.append(None)
    assert outcomes[0] == outcomes[1]
    if outcomes[0] and quoting == "double":
        rows = [row for row in csv.reader(io.StringIO(text), strict=True) if any(row)]
        read = [row for row in csv.reader(io.StringIO(outcomes[0])) if any(row)]
        assert read[1:] == sorted(rows, key=lambda row: row[1])


@given(st.binary(max_size=60) | st.text('ab,;"\t\r\n\\\0sep=', max_size=40).map(str.encode))
@settings(max_examples=300)
def test_any_file_is_read_or_gets_one_of_our_errors(path, content):
    path.write_bytes(content)
    with suppress(DataError):
        files = files_at(path)
        assert sorted_bytes(CsvFormat(files, keys("a")), files)


@pytest.mark.parametrize(
    "content",
    [
        "id,Amount\n1,10\n2,9\n",
        "\ufeffid;amount\r\n1;10,5\r\n2;9,25",
        "id\t AMOUNT \n1\t10\n\n  \n2\t9\n\t\n",
        "id|amount|\r1|10|\r2|9|\r",
        'id, amount\n1, 10\n2,"9"\n',
        '"id","amount"\n1,"1,000.5"\n2,"(9)"\n',
        "Sales,\n,\nid,amount\n1,1e1\n2,9\n",
        "# from: a, b, c\nid,amount\n1,10\n2,9\n",
        "sep=;\nid;amount\n1;10\n2;9\n",
        "Who,,Money,\nid,name,amount,unit\n1,a,10,x\n2,b,9,x\n",
        'id,note,amount\n1,"a \\"b\\", c",10\n2,5" pipe,9\n',
    ],
)
def test_files_as_people_save_them(path, content):
    assert ids(path, content, "amount:number") == "21"


def test_empty_rows_are_counted_or_kept(path):
    path.write_text("a,b\n1,x\n,\n\n2,\n")
    files = files_at(path)
    assert sum(batch.skipped for batch in batches(CsvFormat(files, keys("b")), files, 3, 3)) == 2
    assert ours(path, "b:nulls-last") == "a,b\n1,x\n2,\n"
    assert ours(path, "b", keep_empty_rows=True) == "a,b\n,\n2,\n1,x\n"


def test_a_title_is_announced_and_a_row_is_never_taken_for_one(path):
    path.write_text("Sales\n\nid,name\n1,x\n")
    assert "2 lines above the header" in CsvFormat(files_at(path), keys("name")).notes()[0]
    path.write_text("id,kind\n1,name\n2,x\n")
    with pytest.raises(DataError, match=r"no column 'name'\. Its header, on line 1, has: 'id', 'kind'"):
        ours(path, "name")


def test_a_file_with_no_header_has_numbered_columns(path):
    path.write_text("a,2\nb,1\n")
    assert ours(path, "2:int", header_line=0) == "b,1\na,2\n"


def test_each_file_has_its_own_head(tmp_path):
    (tmp_path / "0.csv").write_text("")
    (tmp_path / "1.csv").write_text("id,zip\n1,00501")
    (tmp_path / "2.csv.gz").write_bytes(gzip.compress(b"Title\nID,Zip\n2,00007\n"))
    (tmp_path / "3.csv").write_text("id,zip")
    assert ours(tmp_path, "zip") == "id,zip\n2,00007\n1,00501\n"
    (tmp_path / "4.csv").write_text("zip,id\n3,3\n")
    with pytest.raises(DataError, match=r"4\.csv has the columns 'zip', 'id', but"):
        ours(tmp_path, "zip")


@pytest.mark.parametrize(
    ("last_rows", "message"),
    [
        ("7\n", "line 202 has 1 field where the header has 2"),
        ("7,a,b\n", "line 202 has 3 fields"),
        ('7,"a\n8,b\n', "line 202 opens a quote that never closes"),
        ('7,"a"b\n', "line 202 has text after a closing quote"),
        ("n/a,b\n", "line 202 has 'n/a' for the key id, which is not a number"),
        (f'7,"{"x" * MOST_ROW_NBYTES}"\n', "line 202 starts a row of over 4 MiB"),
    ],
    ids=range(6),
)
def test_faults_name_the_line(path, last_rows, message):
    path.write_text("id,note\n" + '1,"a\nb"\n' * 100 + last_rows)
    with pytest.raises(DataError, match=rf"in\.csv: {message}"):
        ours(path, "id:int", sizes=(100, 100))


def test_utf_16_is_refused(path):
    path.write_text("id,note\n1,a\n", "utf-16")
    with pytest.raises(DataError, match="--encoding utf-16"):
        ours(path, "id")


def test_a_piece_that_starts_deep_in_a_field_of_row_like_lines(path):
    note = '"' + "5,looks like a row\n" * 150_000 + '"'
    path.write_text(f"id,note\n9,{note}\n1,x\n")
    assert ours(path, "id:int", sizes=(300_000, 100_000)) == f"id,note\n1,x\n9,{note}\n"


def test_named_nulls(path):
    spelling = Spelling(null_values=("", "n/a"))
    assert ids(path, "i,a\n1,n/a\n2,5\n3,\n4,6\n", "a:int:desc", spelling=spelling) == "4213"


@pytest.mark.parametrize("lines", [0, 1, 40])
def test_the_sample_finds_rows_among_quoted_newlines(path, lines):
    note = "7,x\n" * lines
    rows = 6_000_000 // (len(note) + 10)
    path.write_text("id,note\n" + "".join(f'{row % 5},"{note}abcde"\n' for row in range(rows)))
    sampled, weights, _ = estimates(CsvFormat(files_at(path), keys("id")), files_at(path))
    assert {*sampled} == {b"0", b"1", b"2", b"3", b"4"}
    assert np.sum(weights) == pytest.approx(rows, rel=0.05)
