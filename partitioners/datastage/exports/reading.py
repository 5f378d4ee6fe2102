"""`read_datastage`: from export files to jobs."""

import codecs
import gc
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from partitioners.datastage.exports.design import Designs
from partitioners.datastage.exports.dsexport import read_dsexport
from partitioners.datastage.exports.dsx import read_dsx
from partitioners.datastage.exports.isx import read_isx
from partitioners.datastage.exports.job import Job, listed
from partitioners.datastage.exports.parameters import Parameters
from partitioners.datastage.exports.resolution import resolve
from partitioners.errors import DataError, UsageError
from partitioners.units import MIB, format_size

MOST_FILE_NBYTES = 2048 * MIB
_CHARACTER_SET = re.compile(rb'\s*BEGIN HEADER\s+CharacterSet\s+"([\w .-]{1,40})"')
_ENCODINGS = {"ENGLISH": "cp1252", "MS1252": "cp1252"}


@dataclass(frozen=True, eq=False)
class Export(Mapping[str, Job]):
    """The parallel jobs by name. `skipped` gives the kind of each other job, such as server or sequence."""

    jobs: dict[str, Job]
    skipped: dict[str, str]

    def __getitem__(self, name: str) -> Job:
        if name in self.skipped and name not in self.jobs:
            raise NoSuchJob(f"{name!r} is a {self.skipped[name]} job. Only parallel jobs partition their rows.")
        if name not in self.jobs:
            raise NoSuchJob(f"There is no parallel job {name!r}. The export has: {listed(self.jobs)}.")
        return self.jobs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.jobs)

    def __len__(self) -> int:
        return len(self.jobs)

    def as_json(self) -> dict[str, Any]:
        skipped = [{"name": name, "kind": kind} for name, kind in self.skipped.items()]
        return {"jobs": [job.as_json() for job in self.jobs.values()], "skipped": skipped}


class NoSuchJob(UsageError, KeyError):
    __str__ = UsageError.__str__


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Reading makes millions of objects and no cycles. Python's search for cycles would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collecting()
def read_datastage(*paths: str | os.PathLike[str], parameters: Mapping[str, object] | None = None) -> Export:
    """Reads .dsx, .xml and .isx exports on this machine, and works out every link. It starts no Spark.

    `parameters` fill the job parameters in keys, in place of their defaults. Where jobs that differ share a name, the
    second is `name (2)`.
    """
    designs = Designs()
    for path in paths:
        _read_file(Path(path), designs)
    given = {name: str(value) for name, value in (parameters or {}).items()}
    defaults = {each.name: each for each in designs.set_parameters}
    export, known, seen = Export({}, {}), set(defaults), Counter[str]()
    while designs.jobs:
        design = designs.jobs.popleft()  # which frees memory for the next
        if design.kind != "parallel":
            export.skipped[design.name] = design.kind
            continue
        values = Parameters(design.parameters, defaults, given)
        job = resolve(design, values)
        known |= values.names
        if export.jobs.get(job.name) != job:
            while job.name in export.jobs:
                seen[design.name] += 1
                job.name = f"{design.name} ({seen[design.name] + 1})"
            export.jobs[job.name] = job
    if strays := sorted(given.keys() - known):
        raise UsageError(f"No job has a parameter {strays[0]!r}. The jobs have: {listed(sorted(known))}.")
    return export


def _read_file(path: Path, designs: Designs) -> None:
    """What a file holds decides how it is read, since exports are often renamed."""
    if not path.is_file():
        raise DataError(f"The export {path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    if path.stat().st_size > MOST_FILE_NBYTES:
        raise DataError(
            f"{path} is too large: the limit is {format_size(MOST_FILE_NBYTES)}. Export fewer jobs at once."
        )
    with path.open("rb") as stream:
        start = stream.peek(4096)
        if start.startswith(b"PK"):
            return read_isx(stream, str(path), designs)
        try:
            text = stream.read().decode(encoding := _stated_encoding(start), "replace")
        except LookupError, UnicodeError:
            raise DataError(f"{path} is in the unknown character set {encoding}. Export it as .xml.") from None
    if re.match(r"\s*<", text):
        read_dsexport(text, str(path), designs)
    elif re.match(r"\s*BEGIN\s", text):
        read_dsx(text, str(path), designs)
    else:
        raise DataError(f"{path}, line 1: this is not the start of a .dsx, .xml or .isx export. Check the path.")


def _stated_encoding(start: bytes) -> str:
    """An .xml export is UTF-8 whatever its header says."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    stated = _CHARACTER_SET.match(start)
    return _ENCODINGS.get(name := stated[1].decode().upper(), name) if stated else "utf-8-sig"
