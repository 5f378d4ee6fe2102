"""The six record formats. A row depends on its number alone, so any task can start anywhere."""

import zlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partitioners.order.keys import Bytes, Words
from partitioners.records.checksum import checksum, crcs
from partitioners.records.congruential import Congruential
from partitioners.records.layout import RECORD_NBYTES

_GENSORT = Congruential(0x2360ED051FC65DA44385DF649FCCF645, 0x4A696D47726179524950202020202001)
_CLASSIC = Congruential(3141592621, 663896637)  # only its low 32 bits are used
_GENSORT_MASKS = np.frombuffer(
    bytes.fromhex(
        "00000000000000000000 F0E8E4E2E1D8D4D2D1CC CAC9C6C5C3B8B4B2B1AC AAA9A6A5A39C9A999695 938E8D8B87787472716C"
        "6A696665635C5A595655 534E4D4B473C3A393635 332E2D2B271E1D1B170F C8C4C2C1989492918CE0 170F332E2D2B271E1D1B"
    ),
    np.uint8,
)
_HEX = np.frombuffer(b"0123456789ABCDEF", np.uint8)
_CHUNK_ROWS = 16384  # fits the cache, and is long enough to hide NumPy's cost per call


def generate(format_name: str, first_row: int, rows: int) -> Iterator[Bytes]:
    """The records from `first_row` on, as matrices of one row a record."""
    return (_GENERATORS[format_name](*chunk) for chunk in _chunks(first_row, rows))


def generate_summed(format_name: str, first_row: int, rows: int) -> Iterator[tuple[Bytes, int]]:
    """As `generate`, with each matrix's checksum."""
    if format_name == "teragen":
        return (_summed_teragen(*chunk) for chunk in _chunks(first_row, rows))
    return ((records, checksum(records)) for records in generate(format_name, first_row, rows))


def _chunks(first_row: int, rows: int) -> Iterator[tuple[int, int]]:
    start, end = first_row, first_row + rows
    while start < end:
        # A chunk's rows share their high bits, and so their bit length, which the formats rely on.
        stop = min(end, (start // _CHUNK_ROWS + 1) * _CHUNK_ROWS, 1 << start.bit_length())
        yield start, stop - start
        start = stop


def _field(records: Bytes, offset: int, dtype: str) -> NDArray[Any]:
    return records[:, offset : offset + np.dtype(dtype).itemsize].view(dtype)[:, 0]


def _filled(template: bytes, rows: int) -> Bytes:
    return np.frombuffer(bytearray(template) * rows, np.uint8).reshape(rows, RECORD_NBYTES)


@cache
def _hex_table(digits: int, repeats: int) -> NDArray[Any]:
    """Each number of that many hex digits as text, each digit repeated, in one machine word."""
    nibbles = np.arange(16**digits)[:, None] >> (4 * np.arange(digits)[::-1]) & 15
    return _HEX[nibbles].repeat(repeats, axis=1).view(f"u{digits * repeats}")[:, 0]


def _hex_rows(key_end: bytes, first_row: int, rows: int, number_end: bytes, low: Words, end: bytes) -> Bytes:
    """Records with no key yet: the row number in hex, then `low`'s last hex digits, four times each, until `end`."""
    start = bytes(10) + key_end + b"%032X" % first_row + number_end
    records = _filled(start.ljust(RECORD_NBYTES - len(end)) + end, rows)
    _field(records, 40, "u4")[:] = _hex_table(4, 1)[first_row % 65536 :][:rows]
    digits_end = RECORD_NBYTES - len(end)
    low_bytes = low.astype("<u8", copy=False).view(np.uint8).reshape(rows, 8)
    for byte in range(6):
        _field(records, digits_end - 8 * (byte + 1), "u8")[:] = _hex_table(2, 4).take(low_bytes[:, byte])
    if digits_end - len(start) > 48:
        _field(records, len(start), "u4")[:] = _hex_table(1, 4).take(low_bytes[:, 6] & 15)
    return records


def _put_top_bytes(target: Bytes, high: Words, low: Words) -> None:
    _field(target, 0, ">u8")[:] = high
    _field(target, 8, ">u2")[:] = low >> np.uint64(48)


def _teragen(first_row: int, rows: int) -> Bytes:
    return _teragen_of(first_row, *_GENSORT.stretch(first_row + 1, rows))


def _teragen_of(first_row: int, high: Words, low: Words) -> Bytes:
    records = _hex_rows(b"\x00\x11", first_row, len(low), b"\x88\x99\xaa\xbb", low, b"\xcc\xdd\xee\xff")
    _put_top_bytes(records, high, low)
    return records


@cache
def _teragen_crc_changes() -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """How a record's CRC differs from a blank one's, by its row's low 16 bits and by each 16 of its random number."""
    blank = np.zeros(1 << 16, np.uint64)
    by_row = crcs(_teragen_of(0, blank, blank))
    numbers = np.zeros((16, 256, 16), np.uint8)
    numbers[np.arange(16), :, np.arange(16)] = np.arange(256)
    low, high = numbers.reshape(-1, 16).view("<u8").T.copy()
    by_byte = (crcs(_teragen_of(0, high, low)) ^ by_row[: len(low)]).reshape(8, 2, 256)
    return by_row ^ by_row[0], (by_byte[:, 1, :, None] ^ by_byte[:, 0, None, :]).reshape(8, -1)


def _summed_teragen(first_row: int, rows: int) -> tuple[Bytes, int]:
    """A CRC is linear, so the 16 random bytes behind a record give it six times as fast as its 100 bytes do."""
    high, low = _GENSORT.stretch(first_row + 1, rows)
    records = _teragen_of(first_row, high, low)
    by_row, by_part = _teragen_crc_changes()
    changes = by_row[first_row % 65536 :][:rows].copy()
    parts = [part for half in (low, high) for part in half.astype("<u8", copy=False).view("<u2").reshape(-1, 4).T]
    for table, part in zip(by_part, parts, strict=True):
        changes ^= table.take(part, mode="wrap")
    changes ^= changes[0] ^ np.uint32(zlib.crc32(records[0].data))
    return records, int(changes.sum(dtype=np.uint64))


def _gensort(first_row: int, rows: int) -> Bytes:
    fields = np.empty((rows + 9, 10), np.uint8)
    _put_top_bytes(fields, *_GENSORT.stretch(first_row + 1, rows + 9))
    windows = np.ndarray((rows, RECORD_NBYTES), np.uint8, fields, strides=(10, 1))
    return windows ^ _GENSORT_MASKS


def _put_base_95(records: Bytes, numbers: NDArray[Any], columns: range) -> None:
    """Writes the lowest digits, lowest first."""
    for column in columns:
        rest = numbers // 95
        records[:, column] = numbers - rest * 95 + 32
        numbers = rest


def _ascii(first_row: int, rows: int) -> Bytes:
    high, low = _GENSORT.stretch(first_row + 1, rows)
    records = _hex_rows(b"  ", first_row, rows, b"  ", low, b"\r\n")
    _put_base_95(records, high, range(8))
    _put_base_95(records, low, range(8, 10))
    return records


def _skewed(plain: Callable[[int, int], Bytes], bit_counts: list[int]) -> Callable[[int, int], Bytes]:
    """Gives each key the leading bits of one early row. Its random number picks how many from `bit_counts`."""
    masks = np.array([2**64 - 2 ** (64 - count) for count in bit_counts], np.uint64)

    def skewed(first_row: int, rows: int) -> Bytes:
        records = plain(first_row, rows)
        model = _field(plain(first_row.bit_length(), 1), 0, ">u8")[0]
        _, low = _GENSORT.stretch(first_row + 1, rows)
        mask = masks.take((low >> np.uint64(32)).view(np.int64) & (len(masks) - 1))
        keys = _field(records, 0, ">u8")
        keys[:] = (keys & ~mask) | (model & mask)
        return records

    return skewed


@cache
def _classic_values() -> Bytes:
    """The records without key and number. They repeat every 13 rows."""
    letters = (8 * np.arange(13)[:, None] + np.arange(78) // 10) % 26 + ord("A")
    return np.hstack([np.zeros((13, 20)), letters, np.tile(list(b"\r\n"), (13, 1))]).astype(np.uint8)


def _classic(first_row: int, rows: int) -> Bytes:
    numbers = np.arange(first_row, first_row + rows)
    records = _classic_values().take(numbers % 13, axis=0)
    randoms = _CLASSIC.stretch(3 * first_row + 1, 3 * rows)[1].astype(np.uint32) // 52
    for part in range(3):
        _put_base_95(records, randoms[part::3], range(4 * part + 3, 4 * part - 1, -1))
    for column in range(19, 9, -1):
        rest = numbers // 10
        digits = numbers - rest * 10 + ord("0")
        records[:, column] = digits if column == 19 else np.where(numbers, digits, ord(" "))
        numbers = rest
    return records


_GENERATORS: dict[str, Callable[[int, int], Bytes]] = {
    "teragen": _teragen,
    "gensort": _gensort,
    "gensort-skewed": _skewed(_gensort, [*range(49), *[0] * 15]),
    "ascii": _ascii,
    "ascii-skewed": _skewed(_ascii, [*range(0, 56, 8), 0]),
    "classic": _classic,
}
