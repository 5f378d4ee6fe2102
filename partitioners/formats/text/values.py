"""Reads fields of text as values of a key's stated type."""

from contextlib import suppress
from decimal import Context, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partitioners.formats.text.spellings import Misspelled, Spelling
from partitioners.order import arrow_buffers as buffers

# Numbers compare exactly, as in `sort -n`: by the nearest double, then by what its shortest spelling leaves over.
EXACT_NUMBER = pa.struct([("nearest", pa.float64()), ("rest", pa.float64())])
VALUE_TYPES = {
    "string": pa.string(),
    "bytes": pa.binary(),
    "int": pa.int64(),
    "number": EXACT_NUMBER,
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
}

_DOUBLE_DIGITS = 15  # numbers this short never share a double
_EXACT = Context(prec=1000)
_TRIAL_ROWS = 8


class BadValue(Exception):
    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


def parse_values(fields: pa.Array, kind: str, spelling: Spelling) -> pa.Array:
    """`fields` are binaries. Raises `BadValue` for the first that is not of the type."""
    if kind in ("string", "bytes"):
        return with_nulls(fields, spelling)
    text = with_nulls(fields, spelling).view(pa.string())
    plain = _plain(text, kind, spelling)
    values = None if plain is None else _cast(plain, kind)
    if plain is not None and values is None:
        plain = with_nulls(pc.ascii_trim_whitespace(plain).view(pa.binary()), spelling).view(pa.string())
        values = _cast(plain, kind)
    if plain is None or values is None:
        plain = _standardized(fields, kind, spelling)
        values = _cast(plain, kind)
        assert values is not None  # Arrow reads every standard spelling
    return _exact(plain, values) if kind == "number" else values


def with_nulls(fields: pa.Array, spelling: Spelling) -> pa.Array:
    for value in spelling.null_values:
        if value or not np.diff(buffers.offsets_of(fields)).all():
            fields = pc.if_else(pc.equal(fields, value.encode()), None, fields)
    return fields


def _plain(text: pa.Array, kind: str, spelling: Spelling) -> pa.Array | None:
    """Text that Arrow either reads rightly or refuses. None where it could misread some."""
    content = buffers.content_of(text)
    if kind == "int":
        return text if content.max(initial=0) <= ord("9") else None  # Arrow takes 0x1F
    if kind != "number":
        return None if spelling.date_format else text
    if spelling.decimal_mark == "." or not (spelling.decimal_mark or spelling.comma_is_likely):
        return text
    raw = text.view(pa.binary())
    doubtful = r"\." if spelling.decimal_mark else r"^\s*[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"
    if pc.any(pc.match_substring_regex(raw, doubtful)).as_py():
        return None
    return pc.replace_substring(raw, ",", ".").view(pa.string())


def _cast(text: pa.Array, kind: str) -> pa.Array | None:
    targets = [pa.float64() if kind == "number" else VALUE_TYPES[kind]]
    for target in [pa.timestamp("us"), *targets] if kind == "timestamp" else targets:
        # Arrow words a message for every bad value, so a few are tried first. One may quote bytes that are not UTF-8.
        with suppress(pa.ArrowInvalid, UnicodeDecodeError):
            if len(text) > 100 * _TRIAL_ROWS:
                text[:_TRIAL_ROWS].cast(target)
            return text.cast(target).view(targets[0])
    return None


def _standardized(fields: pa.Array, kind: str, spelling: Spelling) -> pa.Array:
    encoded = fields.dictionary_encode()
    standard = []
    for value in encoded.dictionary.to_pylist():
        try:
            standard.append(spelling.standard(value, kind))
        except Misspelled as problem:
            raise BadValue(pc.index(fields, value).as_py(), str(problem)) from None
    return pa.array(standard, pa.string()).take(encoded.indices)


def _exact(text: pa.Array, nearest: pa.Array) -> pa.Array:
    is_doubtful = np.diff(buffers.offsets_of(text)) > _DOUBLE_DIGITS
    is_extreme = np.zeros(len(text), bool)
    if buffers.content_of(text).max(initial=0) > ord("9"):
        magnitudes = np.abs(buffers.to_numpy(nearest, np.float64))
        is_extreme = (magnitudes < 1e-300) | np.isinf(magnitudes)
    rest = np.zeros(len(text))
    rows = np.flatnonzero(is_doubtful | is_extreme)
    if len(rows):
        some = buffers.take(text, rows)
        is_long = pc.greater(pc.binary_length(pc.ascii_rtrim(some, "0")), _DOUBLE_DIGITS)
        differs = pc.not_equal(some, buffers.take(nearest, rows).cast(pa.string()))
        needs_care = pc.and_(pc.or_(is_long, buffers.from_mask(is_extreme[rows])), differs).fill_null(False)
        rows = rows[buffers.to_mask(needs_care)]
        rest[rows] = list(map(_rest, rows.tolist(), buffers.take(text, rows).to_pylist(), strict=False))
    return exact_numbers(nearest, rest)


def exact_numbers(nearest: pa.Array, rest: NDArray[np.float64]) -> pa.Array:
    parts = [nearest, buffers.from_numpy(rest)]
    return pa.StructArray.from_arrays(
        parts, fields=list(EXACT_NUMBER), mask=nearest.is_null() if nearest.null_count else None
    )


def _rest(row: int, text: str) -> float:
    with suppress(ArithmeticError):
        exact = Decimal(text)
        if not exact.is_finite():
            return 0.0
        rest = _EXACT.subtract(exact, Decimal(repr(float(exact))))
        if rest.is_finite() and Decimal(repr(float(rest))) == rest and (float(exact) or not exact):
            return float(rest)
    raise BadValue(row, "is past the limits of a number: 30 significant digits, and exponents of 290. Round it")
