"""TeraSort's records as a source for the pipeline."""

from dataclasses import replace

from partitioners.files.description import Description, check_is_terasort
from partitioners.files.job import Job, Paths
from partitioners.files.source import Source
from partitioners.formats.records.fixed import FixedFormat


def record_source(job: Job, paths: Paths) -> Source:
    source = Source.listed(job, job.locate_all(paths, for_tasks=True), Description())
    check_is_terasort(source.files)
    job.runner.expect(source.nbytes)
    return replace(source, kind="records", format_for=lambda _: FixedFormat())
