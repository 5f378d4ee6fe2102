import hashlib
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners.records.checksum import checksum
from partitioners.records.generators import generate, generate_summed
from partitioners.records.layout import FORMATS
from tests.support import stably_sorted

# Format, first row, rows, checksum, and the start of the SHA-256 as generated and as sorted.
# The gensort and ascii formats' are gensort 1.5's. The first teragen checksum is Hadoop 3.4.2's.
ANSWERS = [
    ("gensort", 0, 1000, "1ea6370b955", "f524474116510d1debac6d38", "dfa3bccf620f355643837e48"),
    ("gensort", 4294967000, 1000, "1ff3abdb77b", "7e22c086b67a365371028bc4", "4b59303368f7eeb83f71a629"),
    ("gensort", 9999999000, 1000, "2010d66055f", "8a673f1b80b4efded1865ddf", "4ace6ea263fcba8b982eba39"),
    ("gensort", 10000000000000, 1000, "1fd3fa20e2e", "d4592322747a36163f760a33", "2fa005119996dbe1df610f65"),
    ("gensort-skewed", 0, 1000, "1e96301166b", "e29ce5d551d332a974d978a4", "d9a92de436909914451dc236"),
    ("gensort-skewed", 4294967000, 1000, "1f44400e385", "f8374feb08d99cf1960fb0c6", "8bfcd606eccd7f2f3be92d36"),
    ("gensort-skewed", 9999999000, 1000, "1f28e6ed73c", "ae20914eedfe9338f16e45a0", "1dd9754aad3fa091c064a576"),
    ("gensort-skewed", 10000000000000, 1000, "1e6af4cd523", "3a42d58bf95d468045dcebfe", "24be50c2d2508fb0bc53f0c2"),
    ("ascii", 0, 1000, "1f5dfb3631a", "6c26b26a61464dd78038f9c6", "70c5bf6b95f8d89a04504495"),
    ("ascii", 4294967000, 1000, "1fb2272be23", "3a9dd624ac82c4c80d68708e", "ac253f924af80ff845c28151"),
    ("ascii", 9999999000, 1000, "1faeb8446ac", "320395f0438f792c74fd66f4", "60a8afcbfa9f8526da019a65"),
    ("ascii", 10000000000000, 1000, "1efe0ccc6aa", "6fa50f150c0ea7b0fdefa8ff", "a5298e5f518c3af5c6018ad0"),
    ("ascii-skewed", 0, 1000, "1eef17d1cac", "33dc462ab1da5ddedecf127d", "69e33ec2e832fefdc3dad2b4"),
    ("ascii-skewed", 4294967000, 1000, "1eaaabc40a3", "e791ae4449655e84c5cc24e5", "8b202136d9f8a27d46d54d54"),
    ("ascii-skewed", 9999999000, 1000, "1f4f97e43bb", "8597df57f8ee69101fc7919a", "848b6bca01a42e558ebb0cdc"),
    ("ascii-skewed", 10000000000000, 1000, "20580b70708", "e4a5fcdd36445fa402d7b63e", "07147cf6523f95773deaf11b"),
    ("teragen", 0, 100000, "c327a1c42c28", "6ebfa85b2eb90fcf628e3e4f", "39a85639e828981ed5e2dd00"),
    ("teragen", 0, 1000, "1f9ffe645ec", "58bc059727593984c8b04682", "29f4ddc39cf4122053e56991"),
    ("teragen", 4294967000, 1000, "1f2f328218f", "26a5ca7f542c66be7910b7d4", "184c637f13f9c73327a521f6"),
    ("teragen", 9999999000, 1000, "1e160a72a8a", "a35445e133661d4bfac629e6", "0639a671dbee0bf01a6c2006"),
    ("classic", 0, 1000, "1f104b54ba5", "9154ff110221db07016893e5", "3ce1c4062ab02b93a9069ddd"),
    ("classic", 2000000000, 1000, "1fba5ff35e2", "c6fd0587dd980b049d09842c", "bc02f382bac679a7a58f5f79"),
]


def generated(name, first_row, rows):
    return np.concatenate([np.empty((0, 100), np.uint8), *generate(name, first_row, rows)])


@pytest.mark.parametrize(("name", "first_row", "rows", "total", "digest", "sorted_digest"), ANSWERS)
def test_known_answers(name, first_row, rows, total, digest, sorted_digest):
    records = generated(name, first_row, rows)
    assert f"{checksum(records):x}" == total
    assert hashlib.sha256(records).hexdigest().startswith(digest)
    assert hashlib.sha256(stably_sorted(records)).hexdigest().startswith(sorted_digest)


@given(st.sampled_from(FORMATS), st.integers(0, 61), st.integers(0, 200), st.integers(0, 200))
def test_a_row_depends_on_its_number_alone(name, power, before, after):
    first = max(0, 2**power - before)
    whole = generated(name, first, before + after)
    assert whole.tobytes() == generated(name, first, after).tobytes() + generated(name, first + after, before).tobytes()


@given(st.sampled_from(FORMATS), st.integers(0, 2**62 - 10**5) | st.integers(0, 10**5), st.integers(1, 20_000))
@settings(max_examples=40)
def test_the_generators_checksum_is_that_of_its_bytes(name, first_row, rows):
    chunks = list(generate_summed(name, first_row, rows))
    records = np.concatenate([records for records, _ in chunks])
    assert np.array_equal(records, np.concatenate(list(generate(name, first_row, rows))))
    assert sum(total for _, total in chunks) == sum(zlib.crc32(record.tobytes()) for record in records)


def test_classic_keeps_the_last_ten_digits_of_a_row_number():
    numbers = [record[10:20].tobytes() for record in generated("classic", 10**10 - 1, 3)]
    assert numbers == [b"9999999999", b"0000000000", b"0000000001"]


@given(st.integers(1, 300), st.integers(0, 40))
def test_checksum_is_the_sum_of_zlibs(width, rows):
    records = np.random.default_rng(width).integers(0, 256, (rows, width), np.uint8)
    assert checksum(records) == sum(zlib.crc32(record) for record in records)
