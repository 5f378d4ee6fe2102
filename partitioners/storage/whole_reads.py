"""Reads that take all that was asked for, from streams that may give less at a time."""

from typing import Any

from partitioners.errors import DataError
from partitioners.storage.base import Location
from partitioners.units import format_size


def fill(stream: Any, buffer: Any) -> int:
    """Reads until a flat buffer of bytes is full or the stream ends, and says how many bytes came."""
    view, filled = memoryview(buffer), 0
    while filled < len(view) and (count := stream.readinto(view[filled:])):
        filled += count
    return filled


def read_exactly(stream: Any, offset: int, buffer: Any, name: object) -> None:
    """`name` is the file's, for the error where it is too short."""
    stream.seek(offset)
    if fill(stream, buffer) < len(buffer):
        raise DataError(f"{name} got shorter while it was read. Run the job again once nothing writes to it.")


def read_range(stream: Any, offset: int, nbytes: int) -> bytes:
    """Fewer bytes at the file's end."""
    stream.seek(offset)
    parts = []
    while nbytes > 0 and (part := stream.read(nbytes)):
        parts.append(part)
        nbytes -= len(part)
    return b"".join(parts)


def read_small(source: Location, most_nbytes: int, what: str) -> bytes:
    """A whole file that the user named as a `what`, such as a range map."""
    entry = source.stat()
    if entry is None or entry.is_folder:
        raise DataError(f"The {what} {source} {'is a folder' if entry else 'does not exist'}. Check the path.")
    if entry.size > most_nbytes:
        raise DataError(f"{source} is no {what}: those take at most {format_size(most_nbytes)}. Check the path.")
    return source.read_bytes()


def read_small_text(source: Location, most_nbytes: int, what: str) -> str:
    return read_small(source, most_nbytes, what).decode("utf-8-sig", errors="replace")
