"""Turns columns of values into bytes whose unsigned order is Spark SQL's order of the values, and back.

A key is its columns end to end. Each has a byte that places nulls, then its value, with every bit flipped for a
descending order. Numbers are big-endian with the sign bit flipped. Strings end with 00, and write the bytes 00 and
01 as 01 01 and 01 02, so that a string sorts before its extensions whatever follows it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partitioners.order import arrow_buffers as buffers
from partitioners.order.key_spec import EBCDIC_ORDER, Key
from partitioners.order.keys import Bytes, FixedKeys, Keys, VariableKeys, describe_bytes

_EBCDIC_BYTES = np.array(list(EBCDIC_ORDER.values()), np.uint8)
_WORD_DIGITS = 18  # a decimal this short is whole in its low word
_FLIPPED = bytes(range(255, -1, -1))


def is_orderable(kind: pa.DataType) -> bool:
    """Whether this is a scalar type that `KeyCodec` takes."""
    types = pa.types
    checks = (buffers.is_bytes, types.is_fixed_size_binary, types.is_decimal, types.is_null, types.is_primitive)
    return any(check(kind) for check in checks) and not types.is_interval(kind)


def as_keys(encoded: pa.Array) -> Keys:
    """Shares the memory of what `KeyCodec.encode` gives."""
    if pa.types.is_fixed_size_binary(encoded.type):
        return FixedKeys(buffers.value_matrix(encoded))
    return VariableKeys.from_arrow(encoded)


def nearest(values: pa.Array) -> pa.Array:
    """A number that was read from text is a double and what that leaves over. This gives the double."""
    return values.flatten()[0] if pa.types.is_struct(values.type) else values


@dataclass(frozen=True)
class KeyCodec:
    """`types` are scalars, or structs of numbers that are never null. NaN is the greatest number, and -0.0 is 0.0."""

    keys: tuple[Key, ...]
    types: tuple[pa.DataType, ...]
    nullable: bool = True

    @property
    def is_one_string(self) -> bool:
        """Whether nearly every string can stand as its own key, with no copy."""
        (key, *others), kind = self.keys, self.types[0]
        return not others and buffers.is_bytes(kind) and not key.descending and (key.nulls_first or not self.nullable)

    def encode(self, columns: Sequence[pa.Array]) -> pa.Array:
        """Binaries, of one width where the types allow."""
        if self.is_one_string:
            strings = folded_strings(columns[0].view(pa.binary()), self.keys[0])
            return _with_room_for_null(strings) if self.nullable else strings
        count = len(columns[0])
        pieces: list[pa.Array] = []
        words: list[NDArray[Any]] = []
        for index, (key, column) in enumerate(zip(self.keys, columns, strict=True)):
            nulls = buffers.null_mask(column) if column.null_count else None
            if self.nullable:
                mark = np.ones(count, np.uint8) if nulls is None else np.where(nulls, 0 if key.nulls_first else 2, 1)
                words.append(mark.astype(np.uint8, copy=False))
            if not buffers.is_bytes(column.type):
                for word in _words(column):
                    if nulls is not None:
                        word[nulls] = 0
                    words.append(np.invert(word, out=word) if key.descending else word)
                continue
            strings = folded_strings(column.view(pa.binary()), key)
            strings = strings if nulls is None else strings.fill_null(b"")
            pieces += [_as_binary(_matrix(words, count))] if words else []
            words = []
            if self._needs_end(index):
                strings = _escaped(strings)
                words.append(np.full(count, 0xFF if key.descending else 0, np.uint8))
            pieces.append(buffers.with_content(strings, ~buffers.content_of(strings)) if key.descending else strings)
        if not pieces:
            return buffers.from_matrix(_matrix(words, count))
        pieces += [_as_binary(_matrix(words, count))] if words else []
        return pc.binary_join_element_wise(*pieces, b"")

    def decode(self, encoded: Sequence[bytes]) -> list[pa.Array]:
        """A column a key, in Python's time for each. Strings come back folded, and keys may be cut short."""
        rows = [self._decode(key) for key in encoded]
        return [pa.concat_arrays([pa.nulls(0, kind), *(row[i] for row in rows)]) for i, kind in enumerate(self.types)]

    def describe(self, encoded: bytes) -> str:
        shown = self.describe_each(encoded)
        return f"({', '.join(shown)})" if len(shown) > 1 else shown[0]

    def describe_each(self, encoded: bytes) -> list[str]:
        return [_describe(nearest(value)) for value in self._decode(encoded)]

    def _needs_end(self, index: int) -> bool:
        return self.keys[index].descending or index < len(self.keys) - 1

    def _decode(self, rest: bytes) -> list[pa.Array]:
        if self.is_one_string:
            if self.nullable and not rest:
                return [pa.nulls(1, self.types[0])]
            return [_string(rest.removeprefix(b"\0") if self.nullable else rest, self.keys[0], self.types[0])]
        values = []
        for index, (key, kind) in enumerate(zip(self.keys, self.types, strict=True)):
            is_null = self.nullable and rest[:1] != b"\1"
            rest = rest[self.nullable :]
            own = rest.translate(_FLIPPED) if key.descending else rest
            if not buffers.is_bytes(kind):
                value, used = _number(own, kind)
            elif self._needs_end(index):
                content = own.partition(b"\0")[0]
                plain = content.replace(b"\1\1", b"\0").replace(b"\1\2", b"\1")
                value, used = _string(plain, key, kind), len(content) + 1
            else:
                value, used = _string(own, key, kind), len(own)
            values.append(pa.nulls(1, kind) if is_null else value)
            rest = rest[used:]
        return values


def _words(column: pa.Array) -> list[NDArray[Any]]:
    """New arrays of unsigned numbers, or matrices of bytes, most significant first."""
    kind = column.type
    if pa.types.is_null(kind):
        return []
    if pa.types.is_struct(kind):
        return [word for index in range(kind.num_fields) for word in _words(column.field(index))]
    if pa.types.is_boolean(kind):
        return [buffers.to_mask(column).astype(np.uint8)]
    values = buffers.value_matrix(column)
    if pa.types.is_fixed_size_binary(kind):
        return [values.copy()]
    width = min(values.shape[1], 8)
    unsigned = values.view(f"<u{width}")
    sign = unsigned.dtype.type(1 << (8 * width - 1))
    if pa.types.is_unsigned_integer(kind):
        return [unsigned[:, 0].copy()]
    if pa.types.is_floating(kind):
        with np.errstate(invalid="ignore"):
            numbers = values.view(f"<f{width}")[:, 0] + 0  # -0.0 becomes 0.0
        words = (numbers.view(f"<i{width}") >> (8 * width - 1)).view(unsigned.dtype) | sign
        words ^= numbers.view(unsigned.dtype)
        words[np.isnan(numbers)] = ~unsigned.dtype.type(0)
        return [words]
    top = -(-_width(kind) // 8) - 1
    return [unsigned[:, top] ^ sign, *(unsigned[:, index].copy() for index in reversed(range(top)))]


def _width(kind: pa.DataType) -> int:
    is_short_decimal = pa.types.is_decimal(kind) and kind.precision <= _WORD_DIGITS
    return min(8, kind.bit_width // 8) if is_short_decimal else -(-kind.bit_width // 8)


def _number(content: bytes, kind: pa.DataType) -> tuple[pa.Array, int]:
    """Undoes `_words` for one value, and says how many bytes it took."""
    if pa.types.is_null(kind):
        return pa.nulls(1), 0
    if pa.types.is_struct(kind):
        fields, used = [], 0
        for field in kind:
            value, width = _number(content[used:], field.type)
            fields.append(value)
            used += width
        return pa.StructArray.from_arrays(fields, fields=list(kind)), used
    width = _width(kind)
    raw = content[:width].ljust(width, b"\0")
    if not (pa.types.is_fixed_size_binary(kind) or pa.types.is_boolean(kind)):
        number, sign = int.from_bytes(raw, "big"), 1 << (8 * width - 1)
        if pa.types.is_floating(kind):
            number ^= sign if number & sign else 2 * sign - 1
        elif not pa.types.is_unsigned_integer(kind):
            number = (number - sign) % (1 << kind.bit_width)
        raw = number.to_bytes(kind.bit_width // 8, "little")
    return pa.Array.from_buffers(kind, 1, [None, pa.py_buffer(raw)]), width


def _matrix(words: list[NDArray[Any]], count: int) -> Bytes:
    widths = [word.shape[1] if word.ndim == 2 else word.itemsize for word in words]
    matrix = np.empty((count, sum(widths)), np.uint8)
    start = 0
    for word, width in zip(words, widths, strict=True):
        place = matrix[:, start : start + width]
        (place if word.ndim == 2 else place.view(f">u{width}")[:, 0])[...] = word
        start += width
    return matrix


def _as_binary(matrix: Bytes) -> pa.Array:
    return buffers.from_offsets(matrix.reshape(-1), np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1])


def _escaped(strings: pa.Array) -> pa.Array:
    if buffers.content_of(strings).min(initial=2) > 1:
        return strings
    return pc.replace_substring(pc.replace_substring(strings, b"\1", b"\1\2"), b"\0", b"\1\1")


def _with_room_for_null(strings: pa.Array) -> pa.Array:
    """Null is the empty key. A zero byte goes before the strings that are less than 01."""
    offsets, content = buffers.offsets_of(strings), buffers.content_of(strings)
    is_low = offsets[1:] == offsets[:-1]
    if content.min(initial=1) == 0:
        is_low |= content.take(offsets[:-1] - offsets[0], mode="clip") == 0
    if strings.null_count:
        is_low &= ~buffers.null_mask(strings)
        strings = strings.fill_null(b"")
    if not is_low.any():
        return strings
    marks = np.zeros(len(offsets), np.int32)
    np.cumsum(is_low, out=marks[1:])
    return pc.binary_join_element_wise(buffers.from_offsets(np.zeros(marks[-1], np.uint8), marks), strings, b"")


def folded_strings(strings: pa.Array, key: Key) -> pa.Array:
    """Applies `nocase` and `ebcdic`: by table to ASCII, and in Python to the other values."""
    if key.case_sensitive and not key.ebcdic:
        return strings
    table = np.frombuffer(bytes(range(256)) if key.case_sensitive else bytes(range(256)).lower(), np.uint8)
    offsets, content = buffers.offsets_of(strings), buffers.content_of(strings)
    folded = buffers.with_content(strings, (_EBCDIC_BYTES[table] if key.ebcdic else table).take(content))
    if content.max(initial=0) > 127:
        rows = np.unique(np.searchsorted(offsets, np.flatnonzero(content > 127) + offsets[0], "right") - 1)
        values = [_fold(value or b"", key) for value in buffers.take(strings, rows).to_pylist()]
        folded = buffers.replace_rows(folded, rows, values)
    return pc.if_else(strings.is_valid(), folded, None) if strings.null_count else folded


def _fold(value: bytes, key: Key) -> bytes:
    text = value.decode(errors="surrogateescape")
    text = text if key.case_sensitive else text.lower()
    if not key.ebcdic:
        return text.encode(errors="surrogateescape")
    # One byte for each of the first 255 characters, and FF before three for each of the rest.
    codes = map(ord, text.translate(EBCDIC_ORDER))
    return b"".join(bytes([code]) if code < 0xFF else b"\xff" + code.to_bytes(3, "big") for code in codes)


def _string(content: bytes, key: Key, kind: pa.DataType) -> pa.Array:
    if key.ebcdic:
        codes = [int.from_bytes(code[-3:], "big") for code in re.findall(rb"\xff...|[^\xff]", content, re.DOTALL)]
        text = "".join(chr(code) if code > 0xFF else bytes([code]).decode("cp037") for code in codes)
        content = text.encode(errors="surrogateescape")
    return pa.array([content.decode(errors="replace") if pa.types.is_string(kind) else content], kind)


def _describe(value: pa.Array) -> str:
    if value.null_count:
        return "null"
    show: Callable[[Any], str] = repr if pa.types.is_string(value.type) else describe_bytes
    if buffers.is_bytes(value.type) or pa.types.is_fixed_size_binary(value.type):
        return show(value[0].as_py()[:200])
    # Without its zone, which would need a database of them.
    plain = value.cast(pa.timestamp(value.type.unit)) if pa.types.is_timestamp(value.type) else value
    return str(plain.cast(pa.string())[0])
