"""Finds a type that holds every one of some numbers that are written as text."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from partitioners.formats.text.spellings import Spelling
from partitioners.formats.text.values import BadValue, parse_values

_MOST_DECIMAL_DIGITS = 38
_WHOLE_DOUBLE_DIGITS = 15
# As JSON and Python write numbers. A leading zero or a thousands mark is part of a spelling that a type would lose.
_NUMBER = r"^(-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?|NaN|-?Infinity)$"


@dataclass(frozen=True)
class Numbers:
    fit_int: bool = True
    fit_double: bool = True  # as its shortest spelling
    fit_decimal: bool = True  # with the digits below
    whole_digits: int = 1
    scale: int = 0

    @classmethod
    def short(cls, are_whole: bool) -> Numbers:
        """Of at most 15 digits and no exponent."""
        return cls(are_whole, True, True, _WHOLE_DOUBLE_DIGITS, 0 if are_whole else _WHOLE_DOUBLE_DIGITS)

    @classmethod
    def of(cls, texts: pa.Array) -> Numbers:
        texts = texts.drop_null().view(pa.binary())
        if not len(texts):
            return cls()
        if not _all_match(texts, _NUMBER):
            return cls(False, False, False)
        parts = pc.extract_regex(texts, r"^-?(?P<whole>[0-9]*)\.?(?P<fraction>[0-9]*)").flatten()
        whole_digits, scale = (pc.max(pc.binary_length(part)).as_py() for part in parts)
        try:
            texts.view(pa.string()).cast(pa.int64())
            fit_int = True
        except pa.ArrowInvalid:
            fit_int = False
        # A long whole number is read back digit for digit, and not as its double's shortest spelling.
        is_long = whole_digits > _WHOLE_DOUBLE_DIGITS
        return cls(fit_int, not is_long and _fit_double(texts), _all_match(texts, "^[-0-9.]*$"), whole_digits, scale)

    def __or__(self, other: Numbers) -> Numbers:
        return Numbers(
            self.fit_int and other.fit_int,
            self.fit_double and other.fit_double,
            self.fit_decimal and other.fit_decimal,
            max(self.whole_digits, other.whole_digits),
            max(self.scale, other.scale),
        )

    @property
    def type(self) -> pa.DataType | None:
        if self.fit_int or self.fit_double:
            return pa.int64() if self.fit_int else pa.float64()
        fits = self.fit_decimal and self.whole_digits + self.scale <= _MOST_DECIMAL_DIGITS
        return pa.decimal128(self.whole_digits + self.scale, self.scale) if fits else None


def _all_match(texts: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(texts, pattern)).as_py()


def _fit_double(texts: pa.Array) -> bool:
    try:
        return not pc.any(pc.not_equal(parse_values(texts, "number", Spelling()).field("rest"), 0)).as_py()
    except BadValue:
        return False
