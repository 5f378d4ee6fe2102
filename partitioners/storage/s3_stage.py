"""Publishes on S3, which has no rename.

A task uploads its part straight to the part's own key, but leaves the upload unfinished, so nothing shows. The driver
completes those of the attempts that count. It first writes a journal, from which the next job finishes a commit that
was cut short. A file whose name is not known as it is written goes to the working folder, and the server copies it
into such an upload.
"""

import errno
import json
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, BinaryIO, cast
from urllib.parse import quote, unquote

from partitioners.errors import StorageError
from partitioners.storage import owners
from partitioners.storage.base import Location, in_parallel
from partitioners.storage.names import SUCCESS, UNFINISHED, is_hidden
from partitioners.storage.replacing import OldOutput
from partitioners.storage.s3 import MARK, S3Storage, Upload, UploadWriter
from partitioners.storage.stage import Stage

# In a working folder, an empty file here says that an upload to the output's file of that name may be open.
_STARTED = "started"
_JOURNAL = "journal"


@dataclass(frozen=True)
class _Attempts(S3Storage):
    """Here, creating `attempts/PART.ID` starts an upload to the output's PART, and leaves a note of it in that file."""

    stage: UploadStage = field(compare=False, repr=False)

    def create(self, path: str) -> BinaryIO:
        folder, name = posixpath.split(path)
        if folder != f"{self.stage.folder.path}/attempts" or not name.startswith("part-"):
            return super().create(path)
        note = self.stage.folder / "attempts" / name

        def keep(upload: Upload) -> None:
            self.stage.write_note(note, json.dumps(asdict(upload)).encode())

        return cast(BinaryIO, UploadWriter(self, self.stage.announce(name.rpartition(".")[0]), keep))


@dataclass(frozen=True)
class UploadStage(Stage):
    one_file: bool = False
    has_final_names: bool = False
    accepted: list[Upload] = field(default_factory=list, compare=False, repr=False)
    # For each other file of the output, the object in the working folder that the commit copies.
    sources: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def storage(self) -> S3Storage:
        return cast(S3Storage, self.folder.storage)

    @property
    def attempts(self) -> Location:
        storage = self.storage
        if self.has_final_names:
            storage = _Attempts(storage.scheme, storage.bucket, storage.endpoint, storage.settings, self)
        return Location(storage, f"{self.folder.path}/attempts")

    def with_final_names(self) -> Stage:
        return replace(self, has_final_names=True)

    def accept(self, attempts_and_names: Iterable[tuple[str, str]]) -> None:
        notes = {name: self.attempts / attempt for attempt, name in attempts_and_names}
        if not self.has_final_names:
            self.sources.update({name: file.path for name, file in notes.items()})
            return
        for name, note in zip(notes, in_parallel(Location.read_bytes, list(notes.values())), strict=True):
            self.accepted.append(upload := Upload(**json.loads(note)))
            if upload.path != self._destination(name):
                raise ValueError(f"The attempt for {upload.path} cannot become {name}.")

    def rename(self, name: str, new_name: str) -> None:
        self.sources[new_name] = self.sources.pop(name, (self.output / name).path)

    def announce(self, name: str) -> str:
        """Where to upload the output's file of that name."""
        self.write_note(self.folder / _STARTED / quote(name, safe=""), b"")
        return self._destination(name)

    def write_note(self, note: Location, content: bytes) -> None:
        """Fails once the folder is cleared, so that a task which outlives its job leaves nothing."""
        note.write_bytes(content)
        if not self.exists():
            note.delete()
            raise OSError(errno.ESTALE, "The job that was writing here has ended", self.location.uri)

    def exists(self) -> bool:
        return (self.folder / owners.BEAT).stat() is not None

    def is_alive(self, own: Stage) -> bool:
        return self.exists() and super().is_alive(own)

    def commit(self, old: OldOutput | None) -> None:
        moved = set(self.sources.values())
        written = (path for path in self.storage.paths_under(self.output.path) if path not in moved)
        sources = self.sources | {posixpath.relpath(path, self.output.path): path for path in written}
        names = [name for name in sources if not (self.one_file and is_hidden(name))]
        copies = in_parallel(lambda name: self.storage.start_copy(sources[name], self.announce(name)), names)
        uploads = [*self.accepted, *copies]
        taken = {upload.path for upload in uploads} | {(self.location / name).path for name in (SUCCESS, UNFINISHED)}
        doomed = [old.entry.path] if old and not old.entry.is_folder else []
        for child in old.children if old else ():
            doomed += self.storage.paths_under(child.path) if child.is_folder else [child.path]
        journal = {
            "one_file": self.one_file,
            "uploads": list(map(asdict, uploads)),
            "doomed": [path for path in doomed if path not in taken],
        }
        self.write_note(self.folder / _JOURNAL, json.dumps(journal).encode())
        self._finish(journal, is_resumed=False)

    def clear(self) -> None:
        if (self.folder / _JOURNAL).stat():
            self._finish(json.loads((self.folder / _JOURNAL).read_bytes()), is_resumed=True)
        (self.folder / owners.BEAT).delete()
        started = {(self.location / unquote(entry.name)).path for entry in (self.folder / _STARTED).children()}
        if started:
            started.add(self.location.path)
            uploads = self.storage.open_uploads(self.location.path)
            in_parallel(self.storage.abort, [each for each in uploads if each.path in started])
        # Those of tasks that were killed as they wrote a part whose name comes late.
        in_parallel(self.storage.abort, list(self.storage.open_uploads(f"{self.folder.path}/")))
        self.folder.delete()

    def _destination(self, name: str) -> str:
        return self.location.path if self.one_file else (self.location / name).path

    def _finish(self, journal: dict[str, Any], is_resumed: bool) -> None:
        """Can be run again from any point."""
        uploads, one_file = [Upload(**each) for each in journal["uploads"]], journal["one_file"]
        success, unfinished = self.location / SUCCESS, self.location / UNFINISHED
        if is_resumed and not unfinished.stat():
            # Nothing was touched yet, or all was done, or somebody else has written the output since.
            (self.folder / _JOURNAL).delete()
            return
        if not one_file:
            unfinished.write_bytes(b"")
            success.delete()
        lost = [upload for upload, done in zip(uploads, in_parallel(self._complete, uploads), strict=True) if not done]
        if lost:
            (self.folder / _JOURNAL).delete()
            raise StorageError(
                f"The upload of {self.storage.uri(lost[0].path)} was aborted by something else, so {self.location} is "
                "not whole. Run the job again with overwrite=True."
            )
        self.storage.delete_files(journal["doomed"])
        if not one_file:
            success.write_bytes(b"")
            unfinished.delete()
        (self.folder / _JOURNAL).delete()

    def _complete(self, upload: Upload) -> bool:
        with suppress(FileNotFoundError):
            self.storage.complete(upload)
            return True
        # An earlier try may have done it.
        with suppress(FileNotFoundError):
            return self.storage.call("head_object", upload.path)["Metadata"].get(MARK) == upload.mark
        return False
