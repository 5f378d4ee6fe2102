"""The file that describes a data set: a folder in which file i holds partition i."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from partitioners.errors import DAMAGE, DataError
from partitioners.storage.base import Location
from partitioners.storage.whole_reads import read_small_text
from partitioners.units import MIB

NAME = "_data-set.json"
VERSION = 1
KINDS = ("parquet", "orc", "json", "csv", "text")
# All that a stored file may set in Spark's reader.
READ_OPTIONS = ("header", "sep", "quote", "escape", "multiLine", "lineSep", "timestampFormat", "timestampNTZFormat")


@dataclass(frozen=True)
class Manifest:
    format: str
    files: list[tuple[str, int]]  # each partition's file: its name and bytes
    schema: dict[str, Any] | None  # as Spark writes one in JSON, or None for Spark to find in the files
    options: dict[str, str]  # of Spark's reader
    strategy: str | None = None

    def write(self, folder: Location) -> None:
        (folder / NAME).write_bytes(json.dumps({"version": VERSION, **asdict(self)}).encode())

    @classmethod
    def read(cls, folder: Location) -> Manifest:
        source = folder / NAME
        if not source.stat():
            raise DataError(f"{folder} is no data set: it has no {NAME}. Read other folders with spark.read.")
        try:
            fields = json.loads(read_small_text(source, 128 * MIB, "description of a data set"))
            if (version := fields.pop("version")) != VERSION:
                raise DataError(f"{source} has version {version!r:.20}, not {VERSION}. Upgrade partitioners.")
            manifest = cls(**fields | {"files": [(name, int(nbytes)) for name, nbytes in fields["files"]]})
            if manifest.format not in KINDS or not set(manifest.options) <= set(READ_OPTIONS) or not manifest.files:
                raise ValueError("it has a value that is not known")
            return manifest
        except DAMAGE as error:
            raise DataError(f"{source} is damaged ({error!s:.200}). Write the data set again.") from error
