"""Header, separator, quotes, key types and encoding: each has one legal reading, or the job asks."""

import gzip

import pytest

from partitioners.errors import DataError, UsageError
from partitioners.files.description import Description
from tests.formats.driving import as_dealt, as_sorted, form_of, keys

PLAIN = "".join(f"{n},x\n" for n in range(60_000))  # more than the driver looks at


@pytest.fixture
def saved(tmp_path):
    def save(text, name="in.csv", encoding="utf-8"):
        content = text.replace(" / ", "\n").encode(encoding)
        (tmp_path / name).write_bytes(gzip.compress(content, 1) if name.endswith(".gz") else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        ",amount / 0,10 / 1,20",
        ",,amount / a,x,10 / b,y,20",
        ",name / a,bob / b,al",
        "id,, / 1,, / 2,x,y",
        "name, / bob,3 / al,4",
        "#id,name / 1,a / 2,b",
        "tags / red / green / red;blue",
        "tags / red;blue / green / a;b",
        "tags / a|b / c|d / green",
        "id;note / 1;a,b / 2;c,d",
        'note / "a,b" / c',
    ],
)
def test_the_first_line_is_the_header_and_every_other_is_a_row(saved, text):
    header, *rows = (f"{line}\n".encode() for line in text.split(" / "))
    assert as_dealt(saved(text)) == (header, rows)


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("1,zed,30 / 3,bob,20 / 0,cy,10", "--header-line"),
        ("zed,2024-01-31 / bob,2024-02-01", "--header-line"),
        ("10,5, / 11,7, / 13,2,x / 14,1,y", "--header-line"),
        ("red / green / red", "--header-line"),
        ("7", "--header-line"),
        ("A-17,bob / A-20,al", "--header-line"),
        ("Sales,, / id,name,n / 1,a,2", "--header-line"),
        ("a,b / x,1,2 / y,3,4", "--header-line"),
        ("name / Smith, John / Doe, Jane", "--header-line"),
        ("tags / red / a;b / c;d", "--separator"),
        ("a,b;c / x,y;z", "--separator"),
        ('id\ttitle / 1\t"Weird Al / 2\tx / 3\t5"', "line 2 .*--quoting double .*--quoting none"),
        (f'id,title / {PLAIN}1,"Weird Al / 2,x / 3,5" / {PLAIN}', "line 60002 .*--quoting none"),
    ],
    ids=range(13),
)
def test_two_legal_readings_get_a_question(saved, text, flag):
    with pytest.raises(DataError, match=flag):
        as_dealt(saved(text))


@pytest.mark.parametrize(
    ("text", "key"),
    [("10,5, / 11,7, / 13,2,x / 14,1,y", "2:int"), ("1,zed,30 / 3,bob,20 / 0,cy,10", "1:int"), ("1,a / b,c", "1")],
)
def test_a_key_that_counts_columns_never_finds_a_header(saved, text, key):
    with pytest.raises(DataError, match="--header-line 0"):
        as_sorted(saved(text), key)
    assert sorted(as_sorted(saved(text), key, header_line=0).decode().splitlines()) == sorted(text.split(" / "))


@pytest.mark.parametrize("text", [",kind / a,name / b,x", "id,kind, / 1,name, / 2,x,", "tags / name / x"])
def test_a_value_that_spells_the_key_is_no_header(saved, text):
    with pytest.raises(DataError, match="has no column 'name'"):
        as_sorted(saved(text), "name")


def test_the_flag_settles_whether_quotes_join_lines(saved):
    path = saved('id\ttitle / 1\t"Weird Al / 2\tx / 3\t5"', "in.tsv")
    assert [len(as_dealt(path, quoting=quoting)[1]) for quoting in ("none", "double")] == [3, 1]
    assert len(as_dealt(saved('id,title / 1,"a / 2,b" / 3,"c,d"'))[1]) == 2


def test_titles_are_counted_in_every_file(saved, tmp_path):
    saved("id,n / 1,2", "1.csv")
    saved("Sales /  / id,n / 3,4", "2.csv")
    saved("sep=, / id,n / 5,6", "3.csv")
    form = form_of(tmp_path, Description(keys("id"), sorts=False))
    assert (form.skipped_title_lines, len(form.notes())) == (3, 1)
    assert as_dealt(tmp_path / "2.csv") == (b"id,n\n", [b"3,4\n"])


def test_a_header_that_nothing_confirms_is_announced(saved):
    assert "--header-line 0" in form_of(saved("a,b / c,d"), Description(sorts=False)).notes()[0]
    assert form_of(saved("a,b / c,1"), Description(sorts=False)).notes() == []


@pytest.mark.parametrize("row", [r'-1,"a \"b\" c"', r'-1,"5\""', r'-1,"\",\""'])
def test_a_late_quote_as_spark_writes_it_needs_no_flag(saved, row):
    path = saved(f'id,note / {PLAIN}{row} / 60000,"x,y" / ')
    assert as_sorted(path, "id:int") == f'id,note\n{row}\n{PLAIN}60000,"x,y"\n'.encode()


IDS = " / ".join(map(str, range(10_000, 120_000)))
ZIPS = " / ".join(f"{n:05}" for n in range(60_000))


@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz"])
@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ("9 / 10", "number"),
        ("-1 / -2", "number"),
        ("9 / 100 / NA / 20", "number"),
        ("NULL / n/a / - / 9 / 10", "number"),
        ("9 / 100 / unknown / 20", "number"),
        ("1e3 / 2e2", "number"),
        (IDS, "number"),
        (f"{ZIPS} / 123 / {ZIPS}", "number"),
        ('"" / ' * 100_000 + "9 / 10" + ' / ""' * 100_000, "number"),
        ("9/1/24 / 10/1/24", "date"),
        ("31.01.2024 / 01.02.2024", "date"),
        ("2024-9-1 / 2024-10-1", "date"),
        ("1 Feb 2024 / 2 Jan 2024", "date"),
        ("2024-01-31 9:00 / 2024-01-31 10:00", "timestamp"),
    ],
    ids=range(14),
)
def test_a_key_whose_order_as_text_would_mislead_needs_a_type(saved, values, kind, name):
    path = saved(f"a / {values}", name)
    with pytest.raises(UsageError, match=f"--key a:{kind} or --key a:string"):
        as_sorted(path, "a")


@pytest.mark.parametrize(
    "values",
    [
        ZIPS,
        "2024-01-31 / NA / 2023-12-01",
        "2024-01-31 10:00:00.5 / 2024-01-31 09:00:00",
        "10.0.0.2 / 10.0.0.10",
        "9 / 10 / red / green",
        " / ".join([*map(str, range(20_000)), *(f"x{n}" for n in range(60_000))]),
    ],
    ids=range(6),
)
def test_a_key_with_one_order_needs_no_type(saved, values):
    assert as_sorted(saved(f"a / {values}"), "a").decode().splitlines()[1:] == sorted(values.split(" / "))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "windows-1252", "utf-32"])
@pytest.mark.parametrize(
    ("name", "key", "head", "rows"),
    [
        ("in.csv", "Größe:int", "Größe\tName\r\n", ["10\t€\r\n", "9\tÉ\r\n"]),
        ("in.txt.gz", "line", "", ["€\n", "É\n"]),
        ("in.jsonl", "é", "", ['{"é": 10}\n', '{"é": 9}\n']),
    ],
)
def test_the_output_keeps_the_stated_encoding(saved, encoding, name, key, head, rows):
    path = saved(head + "".join(rows) * 9000, name, encoding)
    assert as_sorted(path, key, encoding=encoding) == (head + rows[1] * 9000 + rows[0] * 9000).encode(encoding)


@pytest.mark.parametrize(
    ("name", "encoding", "settings"),
    [
        ("in.csv", "windows-1252", {}),
        ("in.csv", "utf-16", {}),
        ("in.csv", "utf-16-le", {}),
        ("in.txt", "utf-16", {}),
        ("in.jsonl", "utf-16", {}),
        ("in.csv", "utf-8", {"encoding": "ascii"}),
        ("in.csv", "utf-8", {"encoding": "utf-16"}),
    ],
)
def test_a_wrong_encoding_names_the_flag(saved, name, encoding, settings):
    with pytest.raises(DataError, match=rf"{name} .*--encoding"):
        as_sorted(saved("Größe,n / a,1", name, encoding), "Größe", **settings)
