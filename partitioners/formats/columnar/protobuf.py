"""Protocol Buffers, for the parts of ORC's footers that Arrow does not show. Damage raises one of `errors.DAMAGE`."""

from typing import Any

from partitioners.formats.columnar.varints import read_varint, varint

# By its number, each field's values: numbers, bytes, or tuples of a wire type and the bytes of a fixed width.
type Message = dict[int, list[Any]]

_NUMBER, _BYTES = 0, 2
_FIXED_NBYTES = {1: 8, 5: 4}


def first(message: Message, number: int, default: Any = 0) -> Any:
    return message[number][0] if message.get(number) else default


def read_message(data: bytes) -> Message:
    message: Message = {}
    at = 0
    while at < len(data):
        tag, at = read_varint(data, at)
        value: Any
        if (kind := tag & 7) == _NUMBER:
            value, at = read_varint(data, at)
        else:
            nbytes, at = read_varint(data, at) if kind == _BYTES else (_FIXED_NBYTES[kind], at)
            value, at = data[at : at + nbytes] if kind == _BYTES else (kind, data[at : at + nbytes]), at + nbytes
        message.setdefault(tag >> 3, []).append(value)
    if at > len(data):
        raise ValueError("it ends inside a value")
    return message


def message_bytes(message: Message) -> bytes:
    parts = []
    for number, values in sorted(message.items()):
        for value in values:
            if isinstance(value, int):
                parts += [varint(number << 3), varint(value)]
            elif isinstance(value, bytes):
                parts += [varint(number << 3 | _BYTES), varint(len(value)), value]
            else:
                parts += [varint(number << 3 | value[0]), value[1]]
    return b"".join(parts)


def unpacked(values: list[Any]) -> list[int]:
    """The numbers of a repeated field, however it was written."""
    numbers = []
    for value in values:
        at = 0
        while isinstance(value, bytes) and at < len(value):
            number, at = read_varint(value, at)
            numbers.append(number)
        numbers += [value] if isinstance(value, int) else []
    return numbers
