"""The one way that rows go from a source to a published output."""

import posixpath
from dataclasses import replace

from partitioners.errors import PartitionersError, UsageError
from partitioners.files.block_route import move_blocks
from partitioners.files.committer import Committer
from partitioners.files.job import Job
from partitioners.files.layout import Layout, Moved
from partitioners.files.result import Result
from partitioners.files.source import Source
from partitioners.files.unpacked import unpacked
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.storage.listing import staying_unchanged

_KIND_OF = {"parquet": "parquet", "orc": "orc", "csv": "csv", "tsv": "csv", "json": "json", "jsonl": "json"}


class KeptFolders(PartitionersError):
    """Rows that are to stay in their folders need Spark. Its cause says why."""


def run(source: Source, layout: Layout, committer: Committer, job: Job) -> Result:
    """Publishes only if the input stayed as it was listed, and as many rows were written as were read."""
    _check_name(committer, layout.output_format or source.written_kind, job)
    read = source.protected(job)
    with committer.staging(read) as stage, staying_unchanged(source.files):
        stage = stage if source.folders or layout.rename else stage.with_final_names()
        try:
            with unpacked(source, layout, job.runner) as plain:
                moved = plain.rereading(lambda learnt: move_blocks(learnt, layout, stage, job))
        except NeedsSpark as reason:
            if source.folders:
                raise KeptFolders(
                    f"Only Spark SQL can sort this input, because {reason}, and it cannot keep the folders. "
                    "Sort each folder on its own."
                ) from reason
            runner = job.leave_to_spark(reason, silently=source.frame is not None)
            from partitioners.files.spark_rows import move_spark_rows

            moved = move_spark_rows(source, read, reason, layout, stage, job, runner)
        _check_nothing_lost(moved, layout)
        if layout.rename:
            names = [layout.rename(part, index) for index, part in enumerate(moved.names)]
            for old, new in zip(moved.names, names, strict=True):
                stage.rename(old, new)
            moved = replace(moved, names=names)
        for side, content in layout.side_files(moved).items():
            (stage.output / side).write_bytes(content)
    return replace(moved.result, output=str(committer.target.location), skipped_files=source.skipped_files)


def _check_name(committer: Committer, kind: str, job: Job) -> None:
    name = committer.target.location.name
    extension = posixpath.splitext(name)[1][1:].lower()
    if not committer.one_file:
        if extension in (*_KIND_OF, "txt", "dat", "gz"):
            job.say(f"{name} will be a folder of parts. A sort writes a single file with --one-file.")
    elif extension in ("gz", "bz2", "zst"):
        raise UsageError(f"{name} is the name of a packed file, and the output is not packed. Leave out .{extension}.")
    elif (named := _KIND_OF.get(extension, kind)) != kind and not (kind == "text" and named in ("csv", "json")):
        raise UsageError(f"{name} would hold {kind}. Give --output-format {named}, or another name.")


def _check_nothing_lost(moved: Moved, layout: Layout) -> None:
    written = (moved.result.rows or 0) + (moved.result.dropped_duplicates or 0)
    if written != moved.rows_read * layout.copies:
        raise PartitionersError(
            f"The job read {moved.rows_read:,} rows, but wrote {written:,} rows. Nothing was published. "
            "Check that the input does not change, and run the job again."
        )
