"""Sorts files, a table or a DataFrame into files, in total order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from partitioners.errors import UsageError
from partitioners.files.committer import Committer
from partitioners.files.file_sizes import USUAL_FILE_NBYTES
from partitioners.files.job import Job, JobOptions, PathLike, Paths, as_nbytes
from partitioners.files.layout import Layout
from partitioners.files.pipeline import run
from partitioners.files.result import Result
from partitioners.files.source import DESCRIBING, FileOptions, Source, describe, parse_keys
from partitioners.order.key_spec import Key, quote_name
from partitioners.storage.base import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from partitioners.order.range_map import RangeMap

OUTPUT_FORMATS = ("parquet", "orc", "csv", "json")


class SortOptions(JobOptions, total=False):
    """Each is the flag of `tera sort` of the same name."""

    partitions: int | None
    file_size: int | str | None
    one_file: bool
    unique: bool
    tie_break: Key | str | Sequence[Key | str]
    range_map: RangeMap | PathLike | None
    output_format: str | None
    compression: str | None
    seed: int
    report: PathLike | None


class SortFileOptions(SortOptions, FileOptions, total=False):
    keep_folders: bool


_SORTING = sorted(SortOptions.__optional_keys__ - JobOptions.__optional_keys__)


def sort_files(input: Paths, output: PathLike, *keys: Key | str, **options: Unpack[SortFileOptions]) -> Result:
    """Does what `tera sort` does, now, on the active SparkSession. A string is a key as in `"amount:number:desc"`.

    Nulls are the least value. Rows with equal keys follow `tie_break`, and then their order in the input: files by
    name, and rows by position. The output appears whole or not at all.
    """
    job = Job("sort", options, [*_SORTING, *DESCRIBING, "keep_folders"])
    layout, committer = _sorted_into(job, output, options)
    description = describe(keys, options, compression=options.get("compression"), output_format=layout.output_format)
    if keeps_folders := options.get("keep_folders"):
        if layout.count is not None:
            raise UsageError("--keep-folders goes by --file-size. Leave out --partitions, --one-file and --range-map.")
        layout = replace(layout, file_nbytes=layout.file_nbytes or USUAL_FILE_NBYTES)
    source = Source.named(job, input, description)
    return job.finish(run(source.keeping_folders() if keeps_folders else source, layout, committer, job))


def write_sorted(frame: DataFrame, output: PathLike, *keys: Key | str, **options: Unpack[SortOptions]) -> Result:
    """Writes the frame's rows in total order, as Parquet unless `output_format` says otherwise.

    The frame is evaluated once, so it may be costly or not deterministic. Keys, nulls and options are as for
    `sort_files`. Rows that tie keep the order of the frame's files, or else of its partitions, and with no keys
    `one_file` writes them in that order. `unique` follows the frame's real order, as `sort` does.
    """
    source = Source.of_frame(frame)
    job = Job("sort", options, _SORTING, frame.sparkSession)
    layout, committer = _sorted_into(job, output, options)
    if not keys:
        if layout.unique or not committer.one_file:
            raise UsageError("Name the columns to sort by, after the output. Only one_file=True can do without.")
        layout = replace(layout, sorts=bool(layout.tie_break))
    named = [
        Key(quote_name(key)) if isinstance(key, str) and ":" in key and key in frame.columns else key for key in keys
    ]
    description = describe(named, {}, compression=options.get("compression"))
    return job.finish(run(replace(source, description=description), layout, committer, job))


def read_range_map(job: Job, given: RangeMap | PathLike | None) -> tuple[RangeMap | None, list[Location]]:
    """With the file that it came from, which an output must not replace."""
    if given is None:
        return None, []
    from partitioners.order.range_map import RangeMap

    return (given, []) if isinstance(given, RangeMap) else (RangeMap.read(location := job.locate(given)), [location])


def _sorted_into(job: Job, output: PathLike, options: SortOptions) -> tuple[Layout, Committer]:
    one_file, kind = options.get("one_file", False), options.get("output_format")
    if one_file and options.get("partitions") not in (None, 1):
        raise UsageError("--one-file writes one partition. Leave out --partitions.")
    if kind not in (None, *OUTPUT_FORMATS):
        raise UsageError(f"{kind!r:.80} is not a format to write. Use one of: {', '.join(OUTPUT_FORMATS)}.")
    job.report_to(options.get("report"))
    range_map, maps = read_range_map(job, options.get("range_map"))
    layout = Layout(
        tie_break=parse_keys(options.get("tie_break") or ()),
        unique=options.get("unique", False),
        partitions=1 if one_file else options.get("partitions"),
        range_map=range_map,
        file_nbytes=as_nbytes(options.get("file_size")),
        output_format=kind,
        seed=options.get("seed", 0),
        counts_keys=options.get("report") is not None,
    )
    return layout, Committer(job.target(output), maps, one_file)
