"""A bucket of S3, or of any store that speaks its protocol. A folder is a prefix that some key has."""

import errno
import io
import itertools
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO, cast

from partitioners.storage.base import Entry, in_parallel
from partitioners.storage.remote import Patience, in_background
from partitioners.storage.s3_client import S3Settings
from partitioners.storage.streams import RangeReader, flat_view
from partitioners.storage.whole_reads import fill
from partitioners.units import MIB

MARK = "tera-upload"
_PART_NBYTES = 8 * MIB
_PARTS_OF_ONE_SIZE = 2000  # an upload has at most 10,000 parts, so they double after this many
_PARTS_UNDER_WAY = 2
_COPIED_PART_NBYTES = 512 * MIB
_MOST_KEYS_DELETED = 1000
_BROKEN_READS = Patience(60, 4)  # botocore retries a request, but not the body of its answer


@dataclass(frozen=True)
class Upload:
    """A multipart upload. Nothing shows at its path until it is completed, which takes one quick call."""

    path: str
    id: str
    mark: str = ""  # in the finished object's metadata
    tags: list[str] = field(default_factory=list)  # one for each part


@dataclass(frozen=True)
class S3Storage:
    scheme: str = field(compare=False)
    bucket: str
    endpoint: str
    settings: S3Settings = field(compare=False, repr=False)

    def uri(self, path: str) -> str:
        return f"{self.scheme}://{self.bucket}{path}"

    def stat(self, path: str) -> Entry | None:
        file = None
        with suppress(FileNotFoundError):
            if path != "/":
                head = self.call("head_object", path)
                file = _entry(path, head["ContentLength"], head["LastModified"])
        if not (file and file.size):  # some tools mark a folder with an empty object
            with suppress(FileNotFoundError):
                page = self._ask("list_objects_v2", path, Prefix=_prefix(path), MaxKeys=1)
                if page.get("Contents") or path == "/":
                    return Entry(path, 0, True, 0)
        return file

    def children(self, path: str) -> list[Entry]:
        """A folder that is missing and one that is empty are the same."""
        found: dict[str, Entry] = {}
        for page in self._pages(path, Delimiter="/"):
            for each in page.get("Contents", ()):
                if each["Size"] or not each["Key"].endswith(("/", "_$folder$")):
                    found[each["Key"]] = _entry(f"/{each['Key']}", each["Size"], each["LastModified"])
            for each in page.get("CommonPrefixes", ()):
                if (file := found.get(key := each["Prefix"][:-1])) and not file.size:
                    del found[key]
                found[each["Prefix"]] = Entry(f"/{key}", 0, True, 0)
        return list(found.values())

    def open(self, path: str) -> BinaryIO:
        head = self.call("head_object", path)

        def read(offset: int, view: memoryview) -> None:
            span = f"bytes={offset}-{offset + len(view) - 1}"
            body = self.call("get_object", path, Range=span, IfMatch=head["ETag"])["Body"]
            with self.settings.translated_errors(self.uri(path)), body:
                # In steps, as urllib3 holds a copy of all that one call reads.
                if sum(fill(body, view[start : start + MIB]) for start in range(0, len(view), MIB)) < len(view):
                    raise ConnectionError(errno.ECONNRESET, "S3 sent less than was asked for", self.uri(path))

        reader = RangeReader(
            head["ContentLength"], lambda offset, view: _BROKEN_READS.retry(lambda: read(offset, view))
        )
        return cast(BinaryIO, reader)

    def create(self, path: str) -> BinaryIO:
        return cast(BinaryIO, UploadWriter(self, path, None))

    def make_folder(self, path: str) -> None:
        """It comes with its first file."""

    def rename(self, source: str, target: str) -> None:
        """Of a file alone, and by a copy that the server makes."""
        if self.stat(target):
            raise FileExistsError(errno.EEXIST, "It exists already", self.uri(target))
        upload = self.start_copy(source, target)
        try:
            self.complete(upload)
        except BaseException:
            self.abort(upload)
            raise
        self.call("delete_object", source)

    def delete(self, path: str, recursive: bool = True) -> None:
        paths = self.paths_under(path)
        if not recursive and set(paths) - {f"{path}/"}:
            raise OSError(errno.ENOTEMPTY, "The folder is not empty", self.uri(path))
        self.delete_files([*paths, path])

    def paths_under(self, path: str) -> list[str]:
        return [f"/{each['Key']}" for page in self._pages(path) for each in page.get("Contents", ())]

    def delete_files(self, paths: Sequence[str]) -> None:
        for some in itertools.batched((path[1:] for path in paths), _MOST_KEYS_DELETED, strict=False):
            answer = self._ask("delete_objects", f"/{some[0]}", Delete={"Objects": [{"Key": key} for key in some]})
            for failure in answer.get("Errors", ()):
                if failure["Code"] == "AccessDenied" or self.stat(f"/{failure['Key']}"):
                    raise OSError(
                        errno.EACCES, f"It was not deleted ({failure['Code']})", self.uri(f"/{failure['Key']}")
                    )

    def start_upload(self, path: str) -> Upload:
        mark = uuid.uuid4().hex
        answer = self.call("create_multipart_upload", path, Metadata={MARK: mark}, **self.settings.of_new_objects)
        return Upload(path, answer["UploadId"], mark)

    def send_part(self, upload: Upload, number: int, content: bytes | bytearray) -> str:
        return self.call("upload_part", upload.path, UploadId=upload.id, PartNumber=number, Body=content)["ETag"]

    def start_copy(self, source: str, target: str) -> Upload:
        size, upload = self.call("head_object", source)["ContentLength"], self.start_upload(target)

        def copy(start: int) -> str:
            return self.call(
                "upload_part_copy",
                target,
                UploadId=upload.id,
                PartNumber=1 + start // _COPIED_PART_NBYTES,
                CopySource={"Bucket": self.bucket, "Key": source[1:]},
                CopySourceRange=f"bytes={start}-{min(size, start + _COPIED_PART_NBYTES) - 1}",
            )["CopyPartResult"]["ETag"]

        try:
            if size <= _PART_NBYTES:  # AWS copies no range of a small object
                with self.open(source) as stream:
                    upload.tags.append(self.send_part(upload, 1, stream.read()))
            else:
                upload.tags.extend(in_parallel(copy, range(0, size, _COPIED_PART_NBYTES)))
        except BaseException:
            self.abort(upload)
            raise
        return upload

    def complete(self, upload: Upload) -> None:
        parts = [{"ETag": tag, "PartNumber": number} for number, tag in enumerate(upload.tags, 1)]
        self.call("complete_multipart_upload", upload.path, UploadId=upload.id, MultipartUpload={"Parts": parts})

    def abort(self, upload: Upload) -> None:
        with suppress(FileNotFoundError):
            self.call("abort_multipart_upload", upload.path, UploadId=upload.id)

    def open_uploads(self, path: str) -> Iterator[Upload]:
        """Those of every path that starts so."""
        place: dict[str, str] = {}
        while True:
            page = self._ask("list_multipart_uploads", path, Prefix=path[1:], **place)
            yield from (Upload(f"/{each['Key']}", each["UploadId"]) for each in page.get("Uploads", ()))
            if not page.get("IsTruncated"):
                return
            place = {name: page[f"Next{name}"] for name in ("KeyMarker", "UploadIdMarker") if page.get(f"Next{name}")}

    def call(self, operation: str, path: str, **parameters: object) -> Any:
        return self._ask(operation, path, Key=path[1:], **parameters)

    def _ask(self, operation: str, path: str, **parameters: object) -> Any:
        return self.settings.call(operation, self.uri(path), Bucket=self.bucket, **parameters)

    def _pages(self, path: str, **parameters: object) -> Iterator[Any]:
        while True:
            yield (page := self._ask("list_objects_v2", path, Prefix=_prefix(path), **parameters))
            if not page.get("IsTruncated"):
                return
            parameters["ContinuationToken"] = page["NextContinuationToken"]


class UploadWriter(io.RawIOBase):
    """Sends parts in the background. Only `close` makes a file: an error or a dropped writer leaves none.

    With `keep`, closing hands it the finished upload instead, to be completed later.
    """

    def __init__(self, storage: S3Storage, path: str, keep: Callable[[Upload], None] | None) -> None:
        self._storage, self._path, self._keep = storage, path, keep
        self._upload: Upload | None = None
        self._sending: deque[Future[str]] = deque()
        self._part, self._parts, self._position = bytearray(), 0, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, buffer: Any) -> int:
        view = whole = flat_view(buffer)
        while len(view) > (room := (_PART_NBYTES << self._parts // _PARTS_OF_ONE_SIZE) - len(self._part)):
            self._part += view[:room]
            view = view[room:]
            self._send(_PARTS_UNDER_WAY)
        self._part += view
        self._position += len(whole)
        return len(whole)

    def close(self) -> None:
        if self.closed:
            return
        try:
            if self._upload or self._keep:
                (self._keep or self._storage.complete)(self._send(0))
                self._upload = None
            else:
                self._storage.call("put_object", self._path, Body=self._part, **self._storage.settings.of_new_objects)
        finally:
            self._drop()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._drop() if kind else self.close()

    def __del__(self) -> None:
        self._drop()

    def _send(self, most_under_way: int) -> Upload:
        upload = self._upload = self._upload or self._storage.start_upload(self._path)
        self._parts += 1
        self._sending.append(in_background(partial(self._storage.send_part, upload, self._parts, self._part)))
        self._part = bytearray()
        while len(self._sending) > most_under_way:
            upload.tags.append(self._sending[0].result())
            self._sending.popleft()
        return upload

    def _drop(self) -> None:
        super().close()
        upload, self._upload = self._upload, None
        if upload:
            wait(self._sending)
            with suppress(OSError):  # the first failure is the one to report
                self._storage.abort(upload)


def _prefix(path: str) -> str:
    return "" if path == "/" else f"{path[1:]}/"


def _entry(path: str, size: int, modified: Any) -> Entry:
    return Entry(path, size, False, int(modified.timestamp()) * 10**9)  # only a listing has fractions of a second
