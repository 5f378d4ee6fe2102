from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners.formats.text.spellings import Spelling
from partitioners.formats.text.values import BadValue, parse_values

SEMICOLONS = Spelling(comma_is_likely=True)


def parse(texts, kind, spelling=None):
    values = parse_values(pa.array([text.encode() for text in texts], pa.binary()), kind, spelling or Spelling())
    if kind == "number":
        return [
            value and Decimal(repr(value["nearest"])) + Decimal(repr(value["rest"])) for value in values.to_pylist()
        ]
    return (values.cast(pa.timestamp("us")) if kind == "timestamp" else values).to_pylist()


@pytest.mark.parametrize(
    ("text", "spelling"),
    [
        *((text, None) for text in ("-1234.5", " -1234.50 ", "-1,234.5", "(1234.5)", "1234.5-", "-1.2345E3")),
        *((text, None) for text in ("\N{MINUS SIGN}1234.5", "-1'234.5", "-\N{FULLWIDTH DIGIT ONE}234.5")),
        *((text, SEMICOLONS) for text in ("-1234,5", "-1.234,5", "-1\N{NO-BREAK SPACE}234,5", "-1234.5")),
        ("-1.234,500", Spelling(decimal_mark=",")),
    ],
)
def test_spellings_of_a_number(text, spelling):
    assert parse([text, ""], "number", spelling) == [Decimal("-1234.5"), None]


def test_a_stated_mark_settles_three_digits():
    assert parse(["1.234", "1,234"], "number", Spelling(decimal_mark=",")) == [1234, Decimal("1.234")]
    assert parse(["1.234", "1,234"], "number", Spelling(decimal_mark=".")) == [Decimal("1.234"), 1234]
    assert parse(["+7", "7.0", "007", "1.000"], "int", Spelling()) == [7, 7, 7, 1]


@pytest.mark.parametrize(
    "text", ["2024-01-31", "2024/1/31", "31.01.2024", "31 Jan 2024", "January 31, 2024", "20240131"]
)
def test_spellings_of_a_date(text):
    assert parse([text, " "], "date") == [date(2024, 1, 31), None]


def test_timestamps_compare_as_instants():
    texts = ["2024-01-31 13:05:00", "2024-01-31T14:05:00+01:00", "31/Jan/2024:08:05:00 -0500", "2024-01-31 1:05 PM"]
    assert {*parse(texts, "timestamp")} == {datetime(2024, 1, 31, 13, 5)}
    assert parse(texts[1:2], "timestamp") == [datetime(2024, 1, 31, 13, 5)]
    assert parse(["01/02/2024"], "date", Spelling(date_format="%d/%m/%Y")) == [date(2024, 2, 1)]


@pytest.mark.parametrize(
    ("text", "kind", "spelling", "problem"),
    [
        ("1,234", "number", None, "--decimal-mark"),
        ("12,5", "number", None, "decimal comma"),
        ("1.234", "number", SEMICOLONS, "--decimal-mark"),
        ("12 kg", "number", None, "not a number"),
        ("--1", "number", None, "not a number"),
        ("1e999", "number", None, "limits"),
        ("1e-999", "number", None, "limits"),
        ("1." + "123456789" * 5, "number", None, "30 significant digits"),
        ("1.5", "int", None, "whole number"),
        ("0x10", "int", None, "not a number"),
        (str(2**63), "int", None, "64 bits"),
        ("01/02/2024", "date", None, "--date-format"),
        ("2024-02-30", "date", None, "not a date"),
        ("45322", "date", None, "not a date"),
        ("2024-01-31 10:00", "date", None, "timestamp"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused(text, kind, spelling, problem):
    with pytest.raises(BadValue) as caught:
        parse(["", text], kind, spelling)
    assert caught.value.row == 1
    assert problem in caught.value.problem


@settings(max_examples=500)
@given(
    st.binary(max_size=8)
    | st.from_regex(rb"[-+( ]?[0-9.,e]{0,9}[-) ]?|nan|-?inf|2024-01-31[T 0-9:+Z.-]{0,9}", fullmatch=True),
    st.sampled_from(["int", "number", "date", "timestamp"]),
    st.sampled_from([Spelling(), SEMICOLONS, Spelling(decimal_mark=","), Spelling(decimal_mark=".")]),
)
def test_a_value_reads_the_same_whatever_is_beside_it(value, kind, spelling):
    """A neighbour with an odd spelling sends the batch from Arrow's parser to ours."""
    outcomes = []
    for values in ([value], [value, b"(1)" if kind in ("int", "number") else b"31 Jan 2024"]):
        try:
            parsed = parse_values(pa.array(values), kind, spelling)[:1]
            outcomes.append(repr((parsed.cast(pa.int64()) if kind == "timestamp" else parsed).to_pylist()))
        except BadValue:
            outcomes.append(None)
    assert outcomes[0] == outcomes[1]
