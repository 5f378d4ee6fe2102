"""Validates sorted records against whatever their folder says of them."""

from typing import Unpack

from partitioners.files.job import Job, JobOptions, PathLike, Paths
from partitioners.files.manifest import Manifest
from partitioners.files.result import Result
from partitioners.files.summaries import Expected
from partitioners.files.validate import judge, read_expected, read_parts, with_report
from partitioners.formats.records.fixed import FixedFormat
from partitioners.terasort.partition_file import PARTITION_FILE_NAME, read_partition_file
from partitioners.terasort.source import record_source


def teravalidate(
    output: PathLike, report: PathLike | None = None, *, source: Paths | None = None, **options: Unpack[JobOptions]
) -> Result:
    """Does what `tera teravalidate` does, with `source` for `--input`. Look at `valid` and `faults`.

    Count and checksum are compared with `source`, or else with the generator's manifest. Invalid data raises no error.
    """
    job = Job("teravalidate", options)
    parts, given = record_source(job, output), None if source is None else record_source(job, source)
    root = parts.roots[0]
    is_folder = bool((entry := root.stat()) and entry.is_folder)

    def validate() -> Result:
        partitioner = read_partition_file(root) if is_folder and (root / PARTITION_FILE_NAME).stat() else None
        expected = read_expected(job.runner, FixedFormat(), given.files) if given else None
        # A folder answers for all that its manifest lists, so that a missing file is a fault.
        if not given and (manifest := Manifest.read(root) if is_folder else Manifest.of_records(parts.files)):
            expected = Expected("the generator's manifest", manifest.rows, manifest.checksum)
        return judge(
            parts.files, read_parts(job.runner, FixedFormat(), parts.files, partitioner), expected, is_whole=is_folder
        )

    target = None if report is None else job.target(report, for_tasks=True)
    return job.finish(with_report(validate, target, [*parts.locations, *(given.locations if given else ())]))
