"""Writes generated records, one file a task."""

from functools import partial
from typing import Unpack

from partitioners.engine.planning import task_count
from partitioners.engine.worker import attempt_name
from partitioners.errors import UsageError
from partitioners.files.job import Job, JobOptions, PathLike
from partitioners.files.manifest import Content, Manifest
from partitioners.files.result import Result
from partitioners.records.generators import generate_summed
from partitioners.records.layout import FORMATS, MOST_ROWS, RECORD_NBYTES
from partitioners.storage.base import Location
from partitioners.storage.publish import publishing
from partitioners.units import GIB, check_partitions, parse_rows


def teragen(
    rows: int | str,
    output: PathLike,
    *,
    format: str = FORMATS[0],
    first_row: int = 0,
    partitions: int | None = None,
    **options: Unpack[JobOptions],
) -> Result:
    """Does what `tera teragen` does, now, on the active SparkSession. `rows` is a count, or a size such as "4GB"."""
    job, format_name = Job("teragen", options), format.lower()
    rows, target = (
        parse_rows(rows, RECORD_NBYTES) if isinstance(rows, str) else rows,
        job.target(output, for_tasks=True),
    )
    job.runner.expect(rows * RECORD_NBYTES)
    if format_name not in FORMATS:
        raise UsageError(f"{format_name!r} is not a record format. Use one of: {', '.join(FORMATS)}.")
    if min(rows, first_row) < 0 or first_row + rows > MOST_ROWS:
        raise UsageError(f"Row numbers must lie from 0 to {MOST_ROWS:,}. Ask for fewer rows, or start earlier.")
    if partitions is None:
        partitions = task_count(rows * RECORD_NBYTES, job.runner.resources.slots, GIB)
    check_partitions(partitions)
    edges = [first_row + rows * part // partitions for part in range(partitions + 1)]
    parts = [(f"part-m-{part:05d}", edges[part], edges[part + 1] - edges[part]) for part in range(partitions)]
    with publishing(target) as stage:
        stage = stage.with_final_names()
        written = job.runner.map(
            "generate", partial(_write, format_name, stage.attempts), parts, needs=[stage.attempts]
        )
        stage.accept((attempt, content.files[0]) for attempt, content in written)
        manifest = Manifest(format_name, contents=[content for _, content in written])
        for name, content in manifest.as_side_file().items():
            (stage.output / name).write_bytes(content)
    result = Result(
        rows=manifest.rows,
        bytes=manifest.rows * RECORD_NBYTES,
        format=format_name,
        partitions=partitions,
        checksum=f"{manifest.checksum:x}",
        output=str(target.location),
    )
    return job.finish(result)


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
