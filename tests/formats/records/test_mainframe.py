import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners.errors import DataError, UsageError
from partitioners.formats.records.mainframe import MainframeFormat
from tests.formats.driving import files_at, keys, sorted_bytes


def packed(number, nbytes, style):
    return bytes.fromhex(
        f"{abs(number):0{2 * nbytes - 1}d}" + ("db" if number < 0 else "cf" if number else "cd")[style]
    )


def zoned(number, nbytes, style):
    *body, last = f"{abs(number):0{nbytes}d}"
    text = "".join(body) + ("}JKLMNOPQR" if number < 0 else "{ABCDEFGHI")[int(last)]
    return text.encode(("cp037", "ascii")[style])


# How to write a value, the most bytes, and the least and greatest value for some bytes.
TYPES = {
    "packed": (packed, 19, lambda nbytes: (1 - 10 ** (2 * nbytes - 1), 10 ** (2 * nbytes - 1) - 1)),
    "zoned": (zoned, 38, lambda nbytes: (1 - 10**nbytes, 10**nbytes - 1)),
    "signed": (
        lambda number, nbytes, _: number.to_bytes(nbytes, "big", signed=True),
        8,
        lambda nbytes: (-(256**nbytes) // 2, 256**nbytes // 2 - 1),
    ),
    "bytes": (lambda number, nbytes, _: number.to_bytes(nbytes, "big"), 12, lambda nbytes: (0, 256**nbytes - 1)),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("records") / "in.dat"


@settings(max_examples=200)
@given(st.data())
def test_records_sort_by_the_values_of_their_keys(path, data):
    count = data.draw(st.integers(1, 12))
    records, ranks, texts = [bytes([row]) for row in range(count)], [()] * count, []
    for kind in data.draw(st.lists(st.sampled_from(list(TYPES)), min_size=1, max_size=3)):
        write, most_nbytes, limits = TYPES[kind]
        nbytes, down = data.draw(st.integers(1, most_nbytes)), data.draw(st.booleans())
        pool = [0, *limits(nbytes), *data.draw(st.lists(st.integers(*limits(nbytes)), max_size=4))]
        texts.append(f"{len(records[0]) + 1}-{len(records[0]) + nbytes}:{kind}{':desc' * down}")
        for row in range(count):
            number = data.draw(st.sampled_from(pool))
            records[row] += write(number, nbytes, row % 2)
            ranks[row] += (-number if down else number,)
    path.write_bytes(b"".join(records))
    form = MainframeFormat(len(records[0]), sort_keys=keys(*texts))
    expected = b"".join(records[row] for row in sorted(range(count), key=ranks.__getitem__))
    stream = sorted_bytes(form, files_at(path), 100, 50)
    assert stream == expected


@pytest.mark.parametrize(
    ("kind", "good", "bad"), [("packed", "123c", "1a3c"), ("packed", "123c", "1234"), ("zoned", "f1c2", "4040")]
)
def test_a_bad_decimal_names_its_record(path, kind, good, bad):
    path.write_bytes(bytes.fromhex(f"00{good}" * 7 + f"00{bad}"))
    with pytest.raises(DataError, match=rf"in\.dat: record 7 .* 0x{bad} for the key 1\+2, which is not {kind}"):
        sorted_bytes(MainframeFormat(3, sort_keys=keys(f"1+2:{kind}")), files_at(path), 9, 9)


@pytest.mark.parametrize("key", ["0-3", "5-4", "20-21", "name", "1-9:signed", "1-4:date", "1-4:ebcdic"])
def test_wrong_keys_are_refused(key):
    with pytest.raises(UsageError):
        MainframeFormat(20, sort_keys=keys(key))


def test_an_offset_says_that_it_counts_from_0():
    hint = "counts from 0, so it is bytes 264-279. For position 263 .* give 263-278"
    assert re.search(hint, MainframeFormat(300, sort_keys=keys("263+16")).notes()[0])
    with pytest.raises(UsageError, match=hint):
        MainframeFormat(278, sort_keys=keys("263+16"))
