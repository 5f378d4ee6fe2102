"""The files of a data set: those that its manifest lists, and those that each append has added.

An append moves its parts into the folder, and then one small file that lists them. That last rename commits it.
"""

import json
import re
from dataclasses import dataclass

from partitioners.errors import DAMAGE, DataError
from partitioners.files.manifest import NAME, Manifest
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile
from partitioners.storage.whole_reads import read_small_text
from partitioners.units import MIB

_APPENDED_PART = re.compile(r"part-r-\d{5,}-(\d{5,})\.\w+")


@dataclass(frozen=True)
class DataSet:
    """`strays` are what an append has left that is unfinished, or that died."""

    manifest: Manifest
    partitions: list[list[InputFile]]
    appends: int
    keeps_placement: bool
    strays: list[Location]

    @classmethod
    def open(cls, folder: Location) -> DataSet:
        """Refuses a folder where a file is missing, changed or added."""
        manifest = Manifest.read(folder)
        if not (manifest and manifest.files):
            raise DataError(
                f"{folder} is no data set: it has no {NAME} that lists one. Read other folders with spark.read."
            )
        listed, appends, keeps_placement = [[file] for file in manifest.files], 0, True
        # Commits are read before the folder is listed, so that every part of them is in the listing.
        while (commit := folder / commit_name(appends + 1)).stat():
            keeps_placement &= _read_commit(commit, listed)
            appends += 1
        entries = {entry.name: entry for entry in folder.children()}
        strays = {name for name in entries if (part := _APPENDED_PART.fullmatch(name)) and int(part[1]) > appends}
        found = {name: entry.size for name, entry in entries.items() if name[0] not in "_." and name not in strays}
        if changed := sorted(found.items() ^ {file for files in listed for file in files}):
            raise DataError(
                f"{folder / changed[0][0]} was removed, changed or added since the data set was written. "
                "Write it again, or read the folder with spark.read."
            )
        if any(name.startswith("_append-") and name > commit.name for name in entries) and not commit.stat():
            raise DataError(f"{commit} was removed, though later appends follow it. Restore it.")
        partitions = [[InputFile(folder / n, size, entries[n].modified_ns) for n, size in files] for files in listed]
        return cls(manifest, partitions, appends, keeps_placement, [folder / name for name in sorted(strays)])

    @property
    def files(self) -> list[InputFile]:
        return [file for files in self.partitions for file in files]


def appended_name(name: str, append: int) -> str:
    stem, _, suffix = name.partition(".")
    return f"{stem}-{append:05d}.{suffix}"


def commit_name(append: int) -> str:
    return f"_append-{append:05d}.json"


def commit_content(parts: list[tuple[int, str, int]], keeps_placement: bool) -> bytes:
    """Each part is its partition, name and size."""
    return json.dumps({"parts": parts, "keeps_placement": keeps_placement}).encode()


def _read_commit(commit: Location, listed: list[list[tuple[str, int]]]) -> bool:
    try:
        fields = json.loads(read_small_text(commit, 128 * MIB, "list of parts"))
        for partition, name, nbytes in fields["parts"]:
            listed[partition].append((str(name), int(nbytes)))
        return bool(fields["keeps_placement"])
    except DAMAGE as error:
        raise DataError(f"{commit} is damaged ({error!s:.200}). Restore it, or write the data set again.") from error
