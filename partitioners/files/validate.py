"""Proves that files are in total order and hold the rows that they should."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Unpack

from partitioners.engine.reducer import part_name
from partitioners.engine.runner import Runner
from partitioners.errors import UsageError
from partitioners.files.description import Description, as_written, rereading
from partitioners.files.job import Job, PathLike, Paths
from partitioners.files.result import Result
from partitioners.files.sort import read_range_map
from partitioners.files.source import DESCRIBING, FileOptions, Source, describe
from partitioners.files.summaries import Expected, Reading, Summary, summarize
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.order.key_spec import Key
from partitioners.order.trie import RangePartitioner
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile, list_files
from partitioners.storage.publish import Target, publishing

if TYPE_CHECKING:
    from partitioners.order.range_map import RangeMap


def validate_files(
    output: PathLike,
    *keys: Key | str,
    source: Paths | None = None,
    range_map: RangeMap | PathLike | None = None,
    unique: bool = False,
    report: PathLike | None = None,
    **options: Unpack[FileOptions],
) -> Result:
    """Does what `tera teravalidate --key` does, with `source` for `--input`. Look at `valid` and `faults`.

    Invalid data raises no error. It does not check that ties kept their order. `report` is a folder, as in Hadoop.
    """
    job, description = Job("teravalidate", options, DESCRIBING), describe(keys, options)
    if unique and source is not None:
        raise UsageError("An output made with --unique has fewer rows than its input. Leave out --input or --unique.")
    given = None if source is None else Source.named(job, source, description)
    range_map, _ = read_range_map(job, range_map)
    # The options describe the input, and so an output only if that is text too.
    is_table = given and given.kind in ("csv", "tsv", "json") and _is_table(job, output)
    untyped = Description(tuple(replace(key, type=None) for key in description.keys))
    parts = Source.named(job, output, untyped if is_table else as_written(description) if given else description)

    def with_blocks(learnt: Description) -> tuple[Reading, Expected | None]:
        given_form = replace(given, description=learnt).checked_format(job, None) if given else None
        is_copy = given and given.written_kind == parts.written_kind
        described = replace(parts, description=as_written(learnt, given_form if is_copy else None) if given else learnt)
        described = parts if is_table else described
        form = described.block_format(job.runner) if given else described.checked_format(job, None)
        for key, kind in zip(description.keys, form.codec.types, strict=True) if is_table else ():
            if key.type not in (None, "string", "bytes") and "string" in str(kind):
                raise UsageError(f"{key.column} is text in {parts}, so its order as {key.type} cannot be checked.")
        partitioner = RangePartitioner(form.boundaries_of(range_map)) if range_map else None
        found = read_parts(job.runner, form, parts.files, partitioner)
        return found, read_expected(job.runner, given_form, given.files) if given else None

    def validate() -> Result:
        try:
            with parts.blaming_damage(), (given or parts).blaming_damage():
                found, expected = rereading(description, with_blocks)
        except NeedsSpark as reason:
            runner = job.leave_to_spark(reason)
            from partitioners.files.sql_validation import read_by_sql

            found, expected = read_by_sql(runner, parts, given, range_map)
        if given and expected and given.written_kind != parts.written_kind:
            expected = replace(expected, checksum=None, columns=())
        return judge(
            parts.files, found, expected, unique, all(file.location.parent in parts.roots for file in parts.files)
        )

    inputs = [*parts.locations, *(given.locations if given else ())]
    return job.finish(with_report(validate, None if report is None else job.target(report), inputs))


def read_parts(runner: Runner, form: Any, files: Sequence[InputFile], partitioner: RangePartitioner | None) -> Reading:
    reading = Reading(summarize(runner, form, files), form.columns(), form.row_name, form.describe_key)
    if partitioner is None:
        return reading
    return replace(reading, partitions=partitioner.num_partitions, strays=partial(_strays, form, partitioner))


def read_expected(runner: Runner, form: Any, files: Sequence[InputFile]) -> Expected:
    summaries = summarize(runner, form, files, ordered=False)
    rows, checksum = sum(each.rows for each in summaries), sum(each.checksum for each in summaries)
    return Expected("the input", rows, checksum, form.columns())


def judge(
    files: Sequence[InputFile], found: Reading, expected: Expected | None, unique: bool = False, is_whole: bool = False
) -> Result:
    """`is_whole` says that the files are all those of a folder."""
    total, faults = _order_faults(files, found)
    checks = ["order within and across files"]
    if found.partitions:
        checks.append("each part inside its boundaries")
        faults += _misplaced(files, found)
    elif is_whole:
        faults += _gaps(files)
    if expected:
        what = "count alone, as the formats differ," if expected.checksum is None else "count and checksum"
        checks.append(f"{what} against {expected.origin}")
        faults += _differences(total, found, expected)
    if unique:
        checks.append("no key repeats")
        faults += [f"{total.duplicates:,} rows have the key of the row before them."] * bool(total.duplicates)
    return Result(
        valid=not faults,
        rows=total.rows,
        checksum=f"{total.checksum:x}",
        duplicate_keys=total.duplicates,
        unordered_rows=total.unordered,
        checks=checks,
        faults=faults,
    )


def with_report(validate: Callable[[], Result], report: Target | None, inputs: Sequence[Location]) -> Result:
    """Validates, and publishes what Hadoop's teravalidate would. A report that cannot be written is refused first."""
    if report is None:
        return validate()
    with publishing(report, inputs) as stage:
        result = validate()
        lines = [
            f"checksum\t{result.checksum}\n",
            *(f"error\t{' '.join(each.split())}\n" for each in result.faults or ()),
        ]
        (stage.output / part_name(0)).write_bytes("".join(lines).encode(errors="backslashreplace"))
    return result


def _is_table(job: Job, output: PathLike) -> bool:
    return all(file.location.name.endswith((".parquet", ".orc")) for file in list_files(job.locate(output)))


def _order_faults(files: Sequence[InputFile], found: Reading) -> tuple[Summary, list[str]]:
    def disorder(file: InputFile, row: int, before: bytes, key: bytes, neighbour: str) -> str:
        show = found.describe_key
        why = (
            f"Its key {show(key)} sorts before {neighbour}, {show(before)}" if show else f"It sorts before {neighbour}"
        )
        return f"{file}: {found.row_name} {row} (counting from 0) is out of order. {why}."

    total, faults, previous = Summary(), [], None
    for file, summary in zip(files, found.summaries, strict=True):
        if summary.rows and previous and summary.first_key < total.last_key:
            faults.append(disorder(file, 0, total.last_key, summary.first_key, f"the last of {previous}"))
        if summary.first_unordered:
            more = f" {summary.unordered:,} in this file are out of order." * (summary.unordered > 1)
            faults.append(disorder(file, *summary.first_unordered, "the one before it") + more)
        total.extend(summary)
        previous = file if summary.rows else previous
    return total, faults


def _misplaced(files: Sequence[InputFile], found: Reading) -> Iterator[str]:
    missing = set(range(found.partitions))
    for index, file in enumerate(files):
        name = re.fullmatch(r"part-(?:r-)?([0-9]{1,9})\b.*", file.location.name)
        if not name or int(name[1]) not in missing:
            yield f"{file} is not one of the {found.partitions} parts that the boundaries call for."
            continue
        missing.remove(part := int(name[1]))
        yield from (f"{file}: {stray}" for stray in found.strays(found.summaries[index], part))
    if missing:
        yield f"{len(missing):,} of {found.partitions:,} parts are missing, the first being {min(missing)}."


def _gaps(files: Sequence[InputFile]) -> Iterator[str]:
    """Our jobs write empty parts too."""
    names = [re.fullmatch(r"part-r-([0-9]{5,7})(\.[a-z]+)?", file.location.name) for file in files]
    numbers = {int(name[1]) for name in names if name}
    if all(names) and (missing := set(range(min(numbers, default=0), max(numbers, default=0))) - numbers):
        yield f"{len(missing):,} parts are missing from the numbering, the first being {min(missing)}."


def _strays(form: Any, partitioner: RangePartitioner, summary: Summary, part: int) -> Iterable[str]:
    for row, key in {0: summary.first_key, summary.rows - 1: summary.last_key}.items() if summary.rows else ():
        home = partitioner(key)
        # A key equal to a boundary may be on either side of it.
        if home > part or (home < part and key != partitioner.boundaries[part - 1]):
            yield (
                f"{form.row_name} {row} (counting from 0) is outside the part's boundaries. "
                f"Its key {form.describe_key(key)} belongs to partition {home}."
            )


def _differences(total: Summary, found: Reading, expected: Expected) -> Iterator[str]:
    if expected.columns and list(expected.columns) != list(found.columns):
        pairs = zip_longest(found.columns, expected.columns)
        place, *both = next((place, *pair) for place, pair in enumerate(pairs, 1) if pair[0] != pair[1])
        ours, theirs = (" of type ".join(column) if column else "missing" for column in both)
        yield f"Column {place} is {ours} in the output, but {theirs} in {expected.origin}."
    if total.rows != expected.rows or expected.checksum not in (None, total.checksum):
        ours, theirs = (
            "" if expected.checksum is None else f" with checksum {each:x}"
            for each in (total.checksum, expected.checksum)
        )
        yield (
            f"The output has {total.rows:,} {found.row_name}s{ours}, but {expected.origin} has "
            f"{expected.rows:,}{theirs}: some are lost, doubled or changed."
        )
