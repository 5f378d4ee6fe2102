"""Writes generated records, one file a task."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from partitioners.engine.planning import task_count
from partitioners.errors import UsageError
from partitioners.records.generators import generate_summed
from partitioners.records.layout import FORMATS, MOST_ROWS, RECORD_NBYTES
from partitioners.spark.tasks import attempt_name
from partitioners.storage.base import Location
from partitioners.storage.publish import Target, publishing
from partitioners.terasort.checksums import Content, Manifest
from partitioners.units import GIB, check_partitions

if TYPE_CHECKING:
    from partitioners.spark.session import Session


def teragen(
    session: Session,
    rows: int,
    target: Target,
    format_name: str = FORMATS[0],
    first_row: int = 0,
    partitions: int | None = None,
) -> dict[str, Any]:
    if format_name not in FORMATS:
        raise UsageError(f"{format_name!r} is not a record format. Use one of: {', '.join(FORMATS)}.")
    if min(rows, first_row) < 0 or first_row + rows > MOST_ROWS:
        raise UsageError(f"Row numbers must lie from 0 to {MOST_ROWS:,}. Ask for fewer rows, or start earlier.")
    if partitions is None:
        partitions = task_count(rows * RECORD_NBYTES, session.resources.slots, GIB)
    check_partitions(partitions)
    edges = [first_row + rows * part // partitions for part in range(partitions + 1)]
    parts = [(f"part-m-{part:05d}", edges[part], edges[part + 1] - edges[part]) for part in range(partitions)]
    with publishing(target) as stage:
        written = session.map("generate", partial(_write, format_name, stage.attempts), parts, needs=[stage.attempts])
        stage.accept((attempt, content.files[0]) for attempt, content in written)
        manifest = Manifest(format_name, [content for _, content in written])
        manifest.write(stage.output)
    return {
        "rows": manifest.rows,
        "bytes": manifest.rows * RECORD_NBYTES,
        "format": format_name,
        "partitions": partitions,
        "checksum": f"{manifest.checksum:x}",
        "output": str(target.location),
    }


def _write(format_name: str, folder: Location, part: tuple[str, int, int]) -> tuple[str, Content]:
    name, first_row, rows = part
    attempt = attempt_name(name)
    written = total = 0
    with (folder / attempt).create() as stream:
        for records, checksum in generate_summed(format_name, first_row, rows):
            stream.write(records.reshape(-1).data)
            written += len(records)
            total += checksum
    return attempt, Content((name,), written, total)
