"""Counts and sizes as people type and read them."""

import re
from fractions import Fraction

from partitioners.errors import UsageError

MIB = 1 << 20
GIB = 1 << 30
MOST_PARTITIONS = 1_000_000
RATE_NAMES = {
    "MB/s": "mb_per_second",
    "MB/s a core": "mb_per_second_per_core",
    "GB a minute": "gb_per_minute",
    "TB an hour": "tb_per_hour",
}

_AMOUNT = re.compile(r"\s*(\d{1,3}(?:[,_]\d{3}){1,6}|\d{1,20}(?:\.\d{1,12})?)\s*([a-z]{0,3})\s*", re.ASCII)
_COUNTS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}
_SIZES = {f"{prefix}b": 1000**power for power, prefix in enumerate("kmgtp", 1)}
_SIZES |= {f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgtp", 1)}
_JVM_SIZES = {prefix: 1024**power for power, prefix in enumerate("kmgtp", 1)}


def _amount(text: str, units: dict[str, int], expected: str) -> tuple[Fraction, str]:
    match = _AMOUNT.fullmatch(text.lower())
    if not match or match[2] not in units:
        raise UsageError(f"{text[:60]!r} is not {expected}.")
    if re.fullmatch(r"\d+,\d{3}", match[1]) and match[2]:
        raise UsageError(f"The comma in {text!r} could be a decimal mark. Write it with a point, or with neither.")
    return Fraction(re.sub("[,_]", "", match[1])) * units[match[2]], match[2]


def parse_size(text: str) -> int:
    """Bytes. `GB` is 10^9; `GiB`, and a bare `g` as in Spark's settings, are 2^30."""
    return int(_amount(text, {"": 1, "b": 1} | _SIZES | _JVM_SIZES, "a size, such as 512MB, 4GB or 1GiB")[0])


def parse_count(text: str) -> int:
    """A whole number, such as `1000`, `1,000` or `1k`."""
    amount, _ = _amount(text, _COUNTS, "a whole number, such as 1000, 10m or 1b")
    if amount.denominator != 1:
        raise UsageError(f"{text!r} is not a whole number. Write one, such as 1500 or 1.5k.")
    return int(amount)


def parse_rows(text: str, row_nbytes: int) -> int:
    """A count such as `1000`, `10m` or `1b` (a billion), or the whole rows that fit a size such as `4GB`."""
    amount, unit = _amount(text, _COUNTS | _SIZES, "a number of rows or a size, such as 1000, 10m, 1b or 4GB")
    return amount // row_nbytes if unit in _SIZES else parse_count(text)


def check_partitions(partitions: int) -> int:
    if not 1 <= partitions <= MOST_PARTITIONS:
        raise UsageError(f"There must be from 1 to {MOST_PARTITIONS:,} partitions, not {partitions:,}.")
    return partitions


def format_size(nbytes: float) -> str:
    for unit in ("PB", "TB", "GB", "MB", "kB"):
        if nbytes >= 0.9995 * _SIZES[unit.lower()]:
            return f"{nbytes / _SIZES[unit.lower()]:.3g} {unit}"
    return f"{nbytes:.0f} bytes"
