"""`_manifest.json`: how many records some files held when they were generated, and their checksum."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from partitioners.errors import DAMAGE, DataError
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile, by_folder

MANIFEST_NAME = "_manifest.json"
_VERSION = 1


@dataclass(frozen=True)
class Content:
    """What some files hold together: one generated file, or all the parts of a sort."""

    files: tuple[str, ...]
    rows: int
    checksum: int


@dataclass(frozen=True)
class Manifest:
    format: str
    contents: Sequence[Content]

    @property
    def rows(self) -> int:
        return sum(content.rows for content in self.contents)

    @property
    def checksum(self) -> int:
        return sum(content.checksum for content in self.contents)

    def write(self, folder: Location) -> None:
        contents = [
            {"files": each.files, "rows": each.rows, "checksum": f"{each.checksum:x}"} for each in self.contents
        ]
        document = {"version": _VERSION, "format": self.format, "contents": contents}
        (folder / MANIFEST_NAME).write_bytes(json.dumps(document, indent=1).encode())

    @classmethod
    def read(cls, folder: Location) -> Manifest | None:
        location = folder / MANIFEST_NAME
        if not location.stat():
            return None
        try:
            document = json.loads(location.read_bytes())
            if document["version"] != _VERSION:
                raise DataError(
                    f"{location} is of version {document['version']!r}. Upgrade partitioners, or delete it."
                )
            contents = [
                Content(tuple(map(str, each["files"])), int(each["rows"]), int(each["checksum"], 16))
                for each in document["contents"]
            ]
            return cls(str(document["format"]), contents)
        except DAMAGE as error:
            raise DataError(f"The manifest {location} is damaged ({error!r}). Restore it, or delete it.") from error


def manifest_of(files: Sequence[InputFile]) -> Manifest | None:
    """What the manifests beside these files say of just these files, if they cover them exactly."""
    formats, contents = set(), []
    for folder, some in by_folder(files).items():
        manifest = Manifest.read(folder)
        if manifest is None:
            return None
        names = {file.location.name for file in some}
        covered = [content for content in manifest.contents if names.issuperset(content.files)]
        if names != {name for content in covered for name in content.files}:
            return None
        formats.add(manifest.format)
        contents += covered
    return Manifest(formats.pop() if len(formats) == 1 else "mixed", contents) if contents else None
