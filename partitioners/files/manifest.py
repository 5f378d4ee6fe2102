"""`_manifest.json`, which describes an output: its parts, how Spark reads them, and what TeraSort's records sum to."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from partitioners.errors import DAMAGE, DataError
from partitioners.files.layout import Moved
from partitioners.order.key_spec import Key
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile, by_folder
from partitioners.storage.names import MANIFEST
from partitioners.storage.whole_reads import read_small_text
from partitioners.units import MIB

NAME = MANIFEST
_FIRST_DATA_SET_NAME = "_data-set.json"  # where the first release kept the fields of a data set
VERSION = 1
DATA_SET_FORMATS = ("parquet", "orc", "json", "csv", "text", "records")
# All that a stored file may set in Spark's reader.
READ_OPTIONS = {"header", "sep", "quote", "escape", "multiLine", "lineSep", "encoding"}
READ_OPTIONS |= {"timestampFormat", "timestampNTZFormat"}


@dataclass(frozen=True)
class Content:
    """What some files of records hold together: one generated file, or all the parts of a sort."""

    files: tuple[str, ...]
    rows: int
    checksum: int


@dataclass(frozen=True)
class Manifest:
    format: str
    files: Sequence[tuple[str, int]] = ()  # of a data set, each partition's: its name and bytes
    schema: dict[str, Any] | None = None  # as Spark writes one in JSON, or None for Spark to find in the files
    options: Mapping[str, str] = field(default_factory=dict)  # of Spark's reader
    strategy: str | None = None
    contents: Sequence[Content] = ()
    order: Sequence[str] = ()  # the keys that each file is sorted by
    is_bucketed: bool = False  # named as Spark names buckets

    @property
    def rows(self) -> int:
        return sum(content.rows for content in self.contents)

    @property
    def checksum(self) -> int:
        return sum(content.checksum for content in self.contents)

    def as_side_file(self) -> dict[str, bytes]:
        contents = [vars(each) | {"checksum": f"{each.checksum:x}"} for each in self.contents]
        document = {"version": VERSION, **vars(self), "contents": contents}
        return {NAME: json.dumps({name: value for name, value in document.items() if value}).encode()}

    @classmethod
    def read(cls, folder: Location) -> Manifest | None:
        location = next((folder / name for name in (NAME, _FIRST_DATA_SET_NAME) if (folder / name).stat()), None)
        if location is None:
            return None
        try:
            fields = json.loads(read_small_text(location, 128 * MIB, "manifest"))
            if (version := fields.pop("version")) != VERSION:
                raise DataError(f"{location} has version {version!r:.20}, not {VERSION}. Upgrade partitioners.")
            fields["files"] = [(str(name), int(nbytes)) for name, nbytes in fields.get("files", ())]
            fields["contents"] = [
                Content(tuple(map(str, each["files"])), int(each["rows"]), int(each["checksum"], 16))
                for each in fields.get("contents", ())
            ]
            fields["order"] = [str(Key.parse(key)) for key in fields.get("order", ())]
            manifest = cls(**fields)
            if (manifest.files and manifest.format not in DATA_SET_FORMATS) or set(manifest.options) - READ_OPTIONS:
                raise ValueError("it has a value that is not known")
            return manifest
        except DAMAGE as error:
            raise DataError(
                f"The manifest {location} is damaged ({error!s:.200}). Restore it, or delete it."
            ) from error

    @classmethod
    def of_records(cls, files: Sequence[InputFile]) -> Manifest | None:
        """What the manifests beside these files say of just these files, if they cover them exactly."""
        formats, contents = set(), []
        for folder, some in by_folder(files).items():
            manifest = cls.read(folder) or cls("")
            names = {file.location.name for file in some}
            covered = [content for content in manifest.contents if names.issuperset(content.files)]
            if names != {name for content in covered for name in content.files}:
                return None
            formats.add(manifest.format)
            contents += covered
        return cls(formats.pop() if len(formats) == 1 else "mixed", contents=contents) if contents else None


def data_set_manifest(
    strategy: str | None, moved: Moved, order: Sequence[Key] = (), is_bucketed: bool = False
) -> dict[str, bytes]:
    kind, schema, options = str(moved.result.format).replace("tsv", "csv"), moved.schema, moved.read_options
    if spark_reading := getattr(moved.form, "spark_reading", None):
        names, options = spark_reading()
        fields = [{"name": name, "type": "string", "nullable": True, "metadata": {}} for name in names or ()]
        schema = {"type": "struct", "fields": fields} if names else schema
    files = list(zip(moved.names, moved.result.partition_bytes or (), strict=True))
    return Manifest(kind, files, schema, options, strategy, (), list(map(str, order)), is_bucketed).as_side_file()
