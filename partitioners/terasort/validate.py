"""Validates sorted records against whatever their folder says of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from partitioners.files.validation import Expected, Verdict, expected_from_input, validate_files
from partitioners.formats.records.fixed import FixedFormat
from partitioners.storage.base import Location
from partitioners.storage.listing import list_files
from partitioners.terasort.checksums import Manifest, manifest_of
from partitioners.terasort.partition_file import PARTITION_FILE_NAME, read_partition_file

if TYPE_CHECKING:
    from partitioners.spark.session import Session


def teravalidate(session: Session, output: Location, source: Location | None = None) -> Verdict:
    """Compares count and checksum with `source`, or else with the generator's manifest if there is one."""
    form, files = FixedFormat(), list_files(output)
    entry = output.stat()
    is_folder = bool(entry and entry.is_folder)
    has_boundaries = is_folder and (output / PARTITION_FILE_NAME).stat()
    partitioner = read_partition_file(output) if has_boundaries else None
    expected = None
    if source is not None:
        expected = expected_from_input(session, form, list_files(source))
    # A folder answers for all that its manifest lists, so that a missing file is a fault.
    elif manifest := (Manifest.read(output) if is_folder else manifest_of(files)):
        expected = Expected(manifest.rows, manifest.checksum, "the generator's manifest")
    return validate_files(session, form, files, expected, partitioner)
