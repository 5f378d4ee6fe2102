"""The keys of a mainframe's records: bytes, signed binary, and packed or zoned decimal."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partitioners.errors import UsageError
from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_codec import KeyCodec, as_keys
from partitioners.order.key_spec import Key
from partitioners.order.keys import Bytes, FixedKeys, Keys
from partitioners.units import MIB

# Gives so many bytes from an offset in each of some records, as a matrix.
type Cut = Callable[[int, int], Bytes]

# COBOL's names for what fills a field that was never set. Spaces are EBCDIC's or ASCII's.
_FILLERS = {"spaces": (0x40, 0x20), "low-values": (0x00,), "high-values": (0xFF,)}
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

    def is_bad(self, content: Bytes) -> NDArray[np.bool_]:
        body, last, _ = _DECIMALS[self.kind]
        bad = last.take(content[:, -1]) == _BAD
        for column in content.T[:-1]:
            bad |= body.take(column) == _BAD
        return bad

    def values(self, content: Bytes) -> pa.Array:
        if self.kind == "bytes":
            return buffers.from_matrix(content)
        if self.kind == "signed":
            words = FixedKeys(content).word(0).view(np.int64)
            return buffers.from_numpy(words >> (8 * (8 - self.nbytes)))
        body, last, digits = _DECIMALS[self.kind]
        ends = last.take(content[:, -1])
        steps = [*((body.take(column), 10**digits) for column in content.T[:-1]), (ends & 0xF, 10)]
        signs = np.where(ends & _NEGATIVE, -1, 1)
        # Horner's rule, in limbs of 32 bits where one word is too short.
        limbs = np.zeros((1 if self.type == pa.int64() else 4, len(content)), np.int64)
        for value, factor in steps:
            limbs *= factor
            limbs[0] += value * signs
            for lower, upper in pairwise(limbs):
                upper += lower >> 32
                lower &= 0xFFFFFFFF
        if len(limbs) == 1:
            return buffers.from_numpy(limbs[0])
        return buffers.from_matrix(np.ascontiguousarray(limbs.T, np.uint32).view(np.uint8), self.type)


class RecordKeys:
    """A key's column is its bytes counted from 1, as `11-18`, or an offset from 0 and a length, as `10+8`.

    Numbers are big-endian, and a negative zero equals zero. A decimal is null if one of `null_values` fills it.
    """

    def __init__(self, keys: Sequence[Key], record_nbytes: int, null_values: Sequence[str] = ()) -> None:
        if unknown := [name for name in null_values if name.lower() not in _FILLERS]:
            raise UsageError(f"For records, --null-value is one of {', '.join(_FILLERS)}, and not {unknown[0]!r:.40}.")
        self._fillers = [byte for name in null_values for byte in _FILLERS[name.lower()]]
        self.fields = [_field(key, record_nbytes, bool(null_values)) for key in keys]
        self.codec = KeyCodec(tuple(keys), tuple(field.type for field in self.fields), bool(null_values))

    def notes(self) -> list[str]:
        return [*filter(None, map(_offset_hint, self.codec.keys))]

    def values(self, cut: Cut) -> list[pa.Array]:
        return [self._values(field, cut(field.offset, field.nbytes)) for field in self.fields]

    def encoded(self, cut: Cut) -> Keys:
        (field, *others), key = self.fields, self.codec.keys[0]
        if not others and field.kind == "bytes" and not key.descending and not self.codec.nullable:
            return FixedKeys(cut(field.offset, field.nbytes))
        return as_keys(self.codec.encode(self.values(cut)))

    def faults(self, cut: Cut) -> Iterator[tuple[NDArray[np.bool_], str]]:
        """For each key that some records lack: which do, and what completes "record 7 ..." for the first."""
        for key, field in zip(self.codec.keys, self.fields, strict=True):
            if field.kind in _DECIMALS and (is_bad := field.is_bad(content := cut(field.offset, field.nbytes))).any():
                is_bad &= ~_is_filled(content, self._fillers)
                if is_bad.any():
                    yield is_bad, _not_decimal(key, field.kind, content[is_bad.argmax()])

    def _values(self, field: _Field, content: Bytes) -> pa.Array:
        values = field.values(content)
        if self._fillers and field.kind in _DECIMALS:
            return pc.if_else(buffers.from_mask(_is_filled(content, self._fillers)), None, values)
        return values


def _is_filled(content: Bytes, fillers: Sequence[int]) -> NDArray[np.bool_]:
    is_filled = np.isin(content[:, 0], fillers)
    for column in content.T[1:]:
        is_filled &= column == content[:, 0]
    return is_filled


def _not_decimal(key: Key, kind: str, value: Bytes) -> str:
    problem = f"has 0x{value.tobytes().hex()} for the key {key.column}, which is not {kind} decimal"
    for name, fillers in _FILLERS.items():
        if _is_filled(value[None], fillers)[0]:
            return f"{problem} but {name}. To sort such records as nulls, before all numbers, give --null-value {name}."
    remedy = "Check the key's place and the record's length, and that the file was copied as binary"
    return f"{problem}. {remedy}. {_offset_hint(key)}".rstrip()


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


def _field(key: Key, record_nbytes: int, has_nulls: bool) -> _Field:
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
    if key.ebcdic or not key.case_sensitive or (key.nulls_first == key.descending and not has_nulls):
        raise UsageError(
            f"A record's bytes compare as they are, so EBCDIC text is in EBCDIC order. Give {key.column} only a type "
            "and a direction."
        )
    return _Field(offset, nbytes, kind)
