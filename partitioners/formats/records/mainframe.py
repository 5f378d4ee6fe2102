"""Fixed-width records with keys of bytes, signed binary, and packed or zoned decimal, as mainframe extracts have."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from partitioners.errors import DataError, UsageError
from partitioners.formats.keyed import KeyedFormat
from partitioners.formats.records.fixed import FixedFormat
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_codec import KeyCodec, as_keys
from partitioners.order.key_spec import Key
from partitioners.order.keys import Bytes, FixedKeys, Keys
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

MOST_RECORD_NBYTES = 16 * MIB
_MOST_KEY_NBYTES = {"bytes": MOST_RECORD_NBYTES, "signed": 8, "packed": 19, "zoned": 38}
_WORD_DIGITS = 18
_PLACE = re.compile(r"([0-9]{1,9})(?:([-+])([0-9]{1,9}))?")
_BAD = 0xFF
_NEGATIVE = 0x80  # added to the value of a last byte


def _table(values: dict[int, int]) -> Bytes:
    return np.array([values.get(byte, _BAD) for byte in range(256)], np.uint8)


_DIGITS = range(10)
_SIGNS = {sign: _NEGATIVE * (sign in (0xB, 0xD)) for sign in range(0xA, 0x10)}
# For each type: the value of a byte but the last, that of the last with its sign, and the digits in the former.
_DECIMALS = {
    "packed": (
        _table({high << 4 | low: 10 * high + low for high in _DIGITS for low in _DIGITS}),
        _table({digit << 4 | sign: digit + mark for digit in _DIGITS for sign, mark in _SIGNS.items()}),
        2,
    ),
    "zoned": (
        _table({zone + digit: digit for zone in (0xF0, 0x30) for digit in _DIGITS}),
        _table(
            {sign << 4 | digit: digit + mark for digit in _DIGITS for sign, mark in _SIGNS.items()}
            # In ASCII: plain, EBCDIC's signs as they are translated, and the negatives of ASCII COBOL compilers.
            | {byte: digit for row in (b"0123456789", b"{ABCDEFGHI") for digit, byte in enumerate(row)}
            | {byte: digit + _NEGATIVE for row in (b"}JKLMNOPQR", b"pqrstuvwxy") for digit, byte in enumerate(row)}
        ),
        1,
    ),
}


@dataclass(frozen=True)
class _Field:
    offset: int
    nbytes: int
    kind: str

    @property
    def type(self) -> pa.DataType:
        if self.kind == "bytes":
            return pa.binary(self.nbytes)
        is_long = self.kind in _DECIMALS and (self.nbytes - 1) * _DECIMALS[self.kind][2] + 1 > _WORD_DIGITS
        return pa.decimal128(38, 0) if is_long else pa.int64()

    def of(self, rows: Bytes) -> Bytes:
        return rows[:, self.offset : self.offset + self.nbytes]

    def is_bad(self, rows: Bytes) -> NDArray[np.bool_]:
        body, last, _ = _DECIMALS[self.kind]
        bad = last.take(self.of(rows)[:, -1]) == _BAD
        for column in self.of(rows).T[:-1]:
            bad |= body.take(column) == _BAD
        return bad

    def values(self, rows: Bytes) -> pa.Array:
        if self.kind == "bytes":
            return buffers.from_matrix(self.of(rows))
        if self.kind == "signed":
            words = FixedKeys(self.of(rows)).word(0).view(np.int64)
            return buffers.from_numpy(words >> (8 * (8 - self.nbytes)))
        body, last, digits = _DECIMALS[self.kind]
        ends = last.take(self.of(rows)[:, -1])
        steps = [*((body.take(column), 10**digits) for column in self.of(rows).T[:-1]), (ends & 0xF, 10)]
        signs = np.where(ends & _NEGATIVE, -1, 1)
        # Horner's rule, in limbs of 32 bits where one word is too short.
        limbs = np.zeros((1 if self.type == pa.int64() else 4, len(rows)), np.int64)
        for value, factor in steps:
            limbs *= factor
            limbs[0] += value * signs
            for lower, upper in pairwise(limbs):
                upper += lower >> 32
                lower &= 0xFFFFFFFF
        if len(limbs) == 1:
            return buffers.from_numpy(limbs[0])
        return buffers.from_matrix(np.ascontiguousarray(limbs.T, np.uint32).view(np.uint8), self.type)


@dataclass(frozen=True)
class MainframeFormat(FixedFormat, KeyedFormat[Bytes]):
    """A key's column is its bytes counted from 1, as `11-18`, or an offset from 0 and a length, as `10+8`.

    Numbers are big-endian and have no nulls, and a negative zero equals zero.
    """

    sort_keys: Sequence[Key] = ()
    listing_notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.record_nbytes <= MOST_RECORD_NBYTES:
            raise UsageError(f"A record takes from 1 byte to 16 MiB, not {self.record_nbytes:,} bytes.")
        if not self._fields:
            raise UsageError("Name the key's bytes, as with --key 1-10, or --key 11-15:packed.")

    @cached_property
    def codec(self) -> KeyCodec:
        return KeyCodec(tuple(self.sort_keys), tuple(field.type for field in self._fields), nullable=False)

    def notes(self) -> list[str]:
        return [*self.listing_notes, *filter(None, map(_offset_hint, self.sort_keys))]

    def check(self, rows: Bytes, file: InputFile, record_number: Callable[[int], int]) -> None:
        for key, field in zip(self.sort_keys, self._fields, strict=True):
            if field.kind in _DECIMALS and (is_bad := field.is_bad(rows)).any():
                row = int(is_bad.argmax())
                value = field.of(rows)[row].tobytes().hex()
                raise DataError(
                    f"{file}: record {record_number(row)} (counting from 0) has 0x{value} "
                    f"for the key {key.column}, which is not {field.kind} decimal. Check the key's place and the "
                    f"record's length, and that the file was copied as binary. {_offset_hint(key)}".rstrip()
                )

    def keys(self, rows: Bytes) -> Keys:
        (field, *others), key = self._fields, self.sort_keys[0]
        if not others and field.kind == "bytes" and not key.descending:
            return FixedKeys(field.of(rows))
        return as_keys(self.codec.encode([field.values(rows) for field in self._fields]))

    @cached_property
    def _fields(self) -> list[_Field]:
        return [_field(key, self.record_nbytes) for key in self.sort_keys]


def _offset_hint(key: Key) -> str:
    """DFSORT and copybooks also give a place and a length, but count from 1."""
    match = _PLACE.fullmatch(str(key.column))
    if not match or match[2] != "+" or not (offset := int(match[1])):
        return ""
    end = offset + int(match[3])
    return (
        f"The key {key.column} counts from 0, so it is bytes {offset + 1}-{end}. For position {offset} as DFSORT and "
        f"copybooks count, from 1, give {offset}-{end - 1}."
    )


def _field(key: Key, record_nbytes: int) -> _Field:
    match = _PLACE.fullmatch(str(key.column))
    if not match:
        raise UsageError(
            f"{key.column!r} is no place in a record. Give its bytes from 1 (11-18), or an offset from 0 and a "
            "length (10+8)."
        )
    first, second = int(match[1]), int(match[3] or match[1])
    offset, nbytes = (first, second) if match[2] == "+" else (first - 1, second - first + 1)
    if offset < 0 or nbytes < 1 or offset + nbytes > record_nbytes:
        problem = f"The key {key.column} is not within a record, whose bytes are 1-{record_nbytes}."
        raise UsageError(f"{problem} {_offset_hint(key)}".rstrip())
    kind = "bytes" if key.type in (None, "string") else str(key.type)
    if kind not in _MOST_KEY_NBYTES:
        raise UsageError(f"Records have no {kind} fields. Give {key.column} one of: {', '.join(_MOST_KEY_NBYTES)}.")
    if nbytes > _MOST_KEY_NBYTES[kind]:
        raise UsageError(f"A {kind} key takes at most {_MOST_KEY_NBYTES[kind]} bytes, and {key.column} has {nbytes}.")
    if key.ebcdic or not key.case_sensitive or key.nulls_first == key.descending:
        raise UsageError(
            f"A record's bytes compare as they are, so EBCDIC text is in EBCDIC order. Give {key.column} only a type "
            "and a direction."
        )
    return _Field(offset, nbytes, kind)
