"""Opens a file's content: unpacked as its name says, and in UTF-8 if the user states its encoding."""

import codecs
import io
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from isal import igzip, isal_zlib

from partitioners.errors import DataError
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import fill

if TYPE_CHECKING:
    from partitioners.formats.base import Piece

_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
_UNREADABLE = (".snappy", ".deflate", ".lz4", ".lzo", ".xz", ".zip", ".7z", ".br", ".tar", ".tgz")
_USUAL_INFLATION = 6
_PACKED_READ_NBYTES = 128 * 1024
_RECODED_NBYTES = 64 * 1024


def _extension(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def codec_of(file: InputFile) -> str | None:
    return _CODECS.get(_extension(file.location.name))


def is_readable(file: InputFile) -> bool:
    return _extension(file.location.name) not in _UNREADABLE


def check_readable(file: InputFile) -> None:
    if not is_readable(file):
        raise DataError(f"{file} is packed in a form that cannot be read. Unpack it, or use gzip, bzip2 or zstd.")


def whole_piece(file: InputFile) -> list[Piece]:
    """For a file that can only be read from its start. An empty one has none."""
    from partitioners.formats.base import Piece

    return [Piece(file, 0, file.size, file.size * (_USUAL_INFLATION if codec_of(file) else 1), 0)] if file.size else []


def content_extension(file: InputFile) -> str:
    """The extension under that of a codec, in lower case: `.csv` for `sales.CSV.gz`."""
    name = file.location.name
    is_packed = _extension(name) in _CODECS or _extension(name) in _UNREADABLE
    return _extension(posixpath.splitext(name)[0] if is_packed else name)


def is_storage_failure(error: Exception) -> bool:
    """Arrow passes a storage's errors through. Its own, for damaged data, are bare `OSError`s with no number."""
    return isinstance(error, OSError) and (type(error) is not OSError or error.errno is not None)


class _ShortReads(io.RawIOBase):
    """The place in the file tells how far a reader is, so the inflater must not run far ahead."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readinto(self, buffer: Any) -> int:
        return self._stream.readinto(memoryview(buffer)[:_PACKED_READ_NBYTES])


class _Inflated:
    def __init__(self, file: InputFile, stream: Any) -> None:
        import pyarrow as pa

        self._file = file
        # Arrow refuses gzip that is padded with zeros. Python takes a damaged later stream of bzip2 for padding.
        if codec_of(file) == "gzip":
            self._stream = igzip.GzipFile(fileobj=_ShortReads(stream), mode="rb")
        else:
            self._stream = pa.CompressedInputStream(pa.PythonFile(stream, mode="r"), codec_of(file))

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except (OSError, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
            if is_storage_failure(error) and not isinstance(error, igzip.BadGzipFile):
                raise
            raise DataError(
                f"{self._file} is not a whole {codec_of(self._file)} file ({error}). Fetch or write it again."
            ) from None


class _Recoded:
    def __init__(self, file: InputFile, content: Any, encoding: str) -> None:
        self._file, self._content, self._encoding = file, content, encoding
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._ready = memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            raw = bytearray(_RECODED_NBYTES)
            del raw[fill(self._content, raw) :]
            try:
                self._ready = memoryview(self._decoder.decode(bytes(raw), final=not raw).encode())
            except UnicodeError as error:
                cause = getattr(error, "reason", error)
                raise DataError(f"{self._file} is not {self._encoding} text ({cause}). Correct --encoding.") from None
            if not raw:
                break
        count = min(len(buffer), len(self._ready))
        buffer[:count], self._ready = self._ready[:count], self._ready[count:]
        return count


@contextmanager
def open_content(file: InputFile, encoding: str | None = None) -> Iterator[tuple[Any, Any]]:
    """The stream of the file's content, which has `readinto`, and the seekable stream of the file itself.

    With no `encoding`, the bytes pass as they are.
    """
    check_readable(file)
    with file.location.open() as stream:
        content = _Inflated(file, stream) if codec_of(file) and file.size else stream
        yield (_Recoded(file, content, encoding) if encoding else content), stream


def read_head(file: InputFile, nbytes: int, encoding: str | None = None) -> bytes:
    """Up to `nbytes` from the start of the file's content."""
    buffer = bytearray(nbytes if codec_of(file) else min(nbytes, file.size * (4 if encoding else 1)))
    with open_content(file, encoding) as (content, _):
        return bytes(memoryview(buffer)[: fill(content, buffer)])


def check_not_utf_16(file: InputFile, head: bytes) -> None:
    """Its line ends would be cut in half. `head` is the start of the content."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        bits = 32 if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)) else 16
        raise DataError(f"{file} is not UTF-8 text: it starts as UTF-{bits} does. Give --encoding utf-{bits}.")
