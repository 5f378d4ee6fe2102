from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners.errors import UsageError
from partitioners.units import format_size, parse_count, parse_rows, parse_size

ROWS = {
    "1000": 1000,
    "10m": 10**7,
    "1B": 10**9,
    "4GB": 4 * 10**7,
    "1.5 k": 1500,
    "1,000,000": 10**6,
    "1 KiB": 10,
    "0": 0,
}


@pytest.mark.parametrize(("text", "rows"), ROWS.items())
def test_rows(text, rows):
    assert parse_rows(text, 100) == rows


@pytest.mark.parametrize("text", ["", "-5", "1.5", "4g", "1,5GB", "1,500GB", "1e9", "ten", "9" * 5000])
def test_wrong_or_ambiguous_rows(text):
    with pytest.raises(UsageError):
        parse_rows(text, 100)


def test_sizes():
    assert [parse_size(text) for text in ("512MB", "512m", "1GiB", "7")] == [512 * 10**6, 2**29, 2**30, 7]
    assert [format_size(size) for size in (999, 999_999, 4 * 10**9)] == ["999 bytes", "1 MB", "4 GB"]


@settings(max_examples=500)
@given(st.text() | st.text("0123456789.,_ kmgtbi-e", max_size=30))
def test_any_text_gives_a_number_or_our_error(text):
    for parse in (parse_size, parse_count, lambda text: parse_rows(text, 100)):
        with suppress(UsageError):
            assert 0 <= parse(text) < 10**40
