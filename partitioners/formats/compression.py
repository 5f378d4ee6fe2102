"""Opens text files that their names say are compressed, as Hadoop does."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from partitioners.errors import DataError
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import fill

_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
_UNREADABLE = (".snappy", ".deflate", ".lz4", ".lzo", ".xz", ".zip", ".7z", ".br", ".tar", ".tgz")


def _extension(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def codec_of(file: InputFile) -> str | None:
    return _CODECS.get(_extension(file.location.name))


def is_readable(file: InputFile) -> bool:
    return _extension(file.location.name) not in _UNREADABLE


def content_extension(file: InputFile) -> str:
    """The extension under that of a codec, in lower case: `.csv` for `sales.CSV.gz`."""
    name = file.location.name
    is_packed = _extension(name) in _CODECS or _extension(name) in _UNREADABLE
    return _extension(posixpath.splitext(name)[0] if is_packed else name)


def is_storage_failure(error: Exception) -> bool:
    """Arrow passes a storage's errors through. Its own, for damaged data, are bare `OSError`s with no number."""
    return isinstance(error, OSError) and (type(error) is not OSError or error.errno is not None)


class _Inflated:
    def __init__(self, file: InputFile, stream: Any) -> None:
        import pyarrow as pa

        self._file = file
        self._stream = pa.CompressedInputStream(pa.PythonFile(stream, mode="r"), codec_of(file))

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except OSError as error:
            if is_storage_failure(error):
                raise
            raise DataError(
                f"{self._file} is not a whole {codec_of(self._file)} file ({error}). Fetch or write it again."
            ) from None


@contextmanager
def open_content(file: InputFile) -> Iterator[tuple[Any, Any]]:
    """The stream of the file's content, which has `readinto`, and the seekable stream of the file itself."""
    if not is_readable(file):
        raise DataError(f"{file} is packed in a form that cannot be read. Unpack it, or use gzip, bzip2 or zstd.")
    with file.location.open() as stream:
        yield (_Inflated(file, stream) if codec_of(file) and file.size else stream), stream


def read_head(file: InputFile, nbytes: int) -> bytes:
    """Up to `nbytes` from the start of the file's content."""
    buffer = bytearray(nbytes if codec_of(file) else min(nbytes, file.size))
    with open_content(file) as (content, _):
        return bytes(memoryview(buffer)[: fill(content, buffer)])
