"""Sorts, samples and validates people's own files: with the block engine where it can, else through Spark SQL."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from partitioners.errors import UsageError
from partitioners.files.description import Description, block_format, find_kind
from partitioners.files.engine import SortOptions, sample_ranges, sort_files
from partitioners.files.validation import Verdict, expected_from_input, summarize, validate_files
from partitioners.formats.site import Site
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.order.sampling import DEFAULT_SEED
from partitioners.order.trie import RangePartitioner
from partitioners.spark.file_system import JvmStorage
from partitioners.spark.hadoop import locate_for_spark, runs_in_utc
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile, blaming_changes, list_files
from partitioners.storage.publish import Target, publishing

if TYPE_CHECKING:
    from partitioners.formats.keyed import KeyedFormat
    from partitioners.order.range_map import RangeMap
    from partitioners.spark.session import Session

Say = Callable[[str], object]


class Source:
    """Files at a path, or the catalog's table of that name."""

    def __init__(self, session: Session, name: str, description: Description) -> None:
        self.name, self.description, self._session = name, description, session
        self.location: Location | None = None
        self.files: list[InputFile] = []
        if description.format == "table":
            self.kind = "table"
            description.check_fits(self.kind)
        else:
            self.location = locate_for_spark(session.context, name)
            self.files = list_files(self.location)
            self.kind = find_kind(self.location, self.files, description)

    @property
    def locations(self) -> list[Location]:
        return [*filter(None, [self.location]), *(file.location for file in self.files)]

    def block_format(self, *others: Location) -> KeyedFormat[Any]:
        """`others` are further places that its tasks would open."""
        for location in [*self.locations[:1], *others]:
            if isinstance(location.storage, JvmStorage):
                if self.kind in ("text", "csv", "tsv", "records"):
                    raise UsageError(
                        f"Only Spark's JVM can reach {location}, and the format {self.kind} is read and written in "
                        "Python. Use a local, hdfs or webhdfs path outside an encryption zone."
                    )
                raise NeedsSpark(f"only Spark can reach {location}")
        make = partial(block_format, self.kind, self.files, self.description)
        with blaming_changes(self.files):
            if self.kind != "orc":
                return make(Site())
            # A damaged stripe can crash Arrow's reader, which must not take the driver with it.
            return self._session.map("open", make, [Site(is_utc=runs_in_utc())], needs=[self.files[0].location])[0]


def sort_user_files(
    session: Session,
    source: Source,
    target: Target,
    partitions: int | None = None,
    range_map: RangeMap | None = None,
    unique: bool = False,
    seed: int = DEFAULT_SEED,
    inputs: tuple[Location, ...] = (),
    say: Say = print,
    find_heaviest: bool = False,
) -> dict[str, Any]:
    """Stable. `inputs` are other files that the output must not replace, and `say` takes notes for the user.

    The block engine always gives the heaviest keys. Through Spark SQL they cost a pass, so they need `find_heaviest`.
    """

    def with_blocks() -> dict[str, Any]:
        form = source.block_format(target.location)
        for note in form.check_before_sorting():
            say(note)
        options = SortOptions(partitions, _partitioner(form, range_map), unique, seed)
        with publishing(target, [*source.locations, *inputs]) as stage:
            return sort_files(session, form, source.files, stage, options).result

    def with_spark() -> dict[str, Any]:
        from partitioners.files.spark_route import sort_with_spark

        return sort_with_spark(session, source, target, inputs, partitions, range_map, unique, seed, find_heaviest)

    result, route = either_route(with_blocks, with_spark, say)
    return result | {"format": source.kind, "route": route, "output": str(target.location)}


def sample_user_files(
    session: Session,
    source: Source,
    target: Target,
    partitions: int | None = None,
    seed: int = DEFAULT_SEED,
    say: Say = print,
) -> dict[str, Any]:
    """Writes a range map. The result's `rows` counts the keys sampled, or is None where Spark took the sample."""

    def with_blocks() -> tuple[RangeMap, int | None]:
        form = source.block_format()
        for note in form.check_before_sorting():
            say(note)
        if form.guesses_types:
            summarize(session, form, source.files, ordered=False)
        choice = sample_ranges(session, form, source.files, partitions, seed)
        partitioner = choice.boundaries.partitioner
        boundaries = partitioner.boundaries if choice.sampled_keys else ()
        return form.to_range_map(boundaries, partitioner.num_partitions), choice.sampled_keys

    def with_spark() -> tuple[RangeMap, int | None]:
        from partitioners.files.spark_route import sample_with_spark

        return sample_with_spark(session, source, partitions, seed), None

    (range_map, sampled), route = either_route(with_blocks, with_spark, say)
    range_map.write(target, source.locations)
    return {"rows": sampled, "partitions": range_map.partitions, "route": route, "output": str(target.location)}


def validate_user_files(
    session: Session,
    output: Source,
    source: Source | None = None,
    range_map: RangeMap | None = None,
    unique: bool = False,
    say: Say = print,
) -> Verdict:
    """With `source`, also that the output holds the same rows."""
    if unique and source:
        raise UsageError("An output made with --unique has fewer rows than its input. Leave out --input or --unique.")

    def with_blocks() -> Verdict:
        source_form = source.block_format() if source else None
        if dialect := getattr(source_form, "dialect", None):
            # The output's first rows need not show what the input's did.
            output.description = replace(output.description, separator=dialect.separator, quoting=dialect.quoting)
        form = output.block_format()
        expected = expected_from_input(session, source_form, source.files) if source and source_form else None
        return validate_files(session, form, output.files, expected, _partitioner(form, range_map))

    def with_spark() -> Verdict:
        from partitioners.files.spark_validation import validate_with_spark

        return validate_with_spark(session, output, source, range_map)

    verdict, _ = either_route(with_blocks, with_spark, say)
    if unique:
        verdict.checks.append("no key repeats")
        if verdict.total.duplicates:
            verdict.faults.append(f"{verdict.total.duplicates:,} rows have the key of the row before them.")
    return verdict


def as_written(description: Description) -> Description:
    """What describes the output of a sort of the input that `description` describes."""
    kind = None if description.format == "table" else description.format
    return replace(description, format=kind, header_line=description.header_line and 1)


def either_route[Result](
    with_blocks: Callable[[], Result], with_spark: Callable[[], Result], say: Say
) -> tuple[Result, str]:
    try:
        return with_blocks(), "blocks"
    except NeedsSpark as reason:
        say(f"Reading with Spark SQL, which is slower, because {reason}.")
    return with_spark(), "spark"


def _partitioner(form: KeyedFormat[Any], range_map: RangeMap | None) -> RangePartitioner | None:
    return RangePartitioner(form.boundaries_of(range_map)) if range_map else None
