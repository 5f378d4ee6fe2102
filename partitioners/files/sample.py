"""Samples the keys of files into a range map."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from partitioners.engine.boundaries import Choice, choose_boundaries
from partitioners.engine.planning import cut_pieces
from partitioners.engine.runner import Runner
from partitioners.engine.sampler import sample_input
from partitioners.files.block_route import plan_for
from partitioners.files.job import Job, PathLike, Paths
from partitioners.files.result import Result
from partitioners.files.source import DESCRIBING, FileOptions, Source, describe
from partitioners.files.summaries import summarize
from partitioners.formats.base import Format, Piece, Sample
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.order.key_spec import Key
from partitioners.storage.listing import InputFile
from partitioners.storage.publish import check_output

if TYPE_CHECKING:
    from partitioners.order.range_map import RangeMap


def sample_files(
    input: Paths,
    output: PathLike,
    *keys: Key | str,
    partitions: int | None = None,
    seed: int = 0,
    **options: Unpack[FileOptions],
) -> Result:
    """Does what `tera sample --key` does: writes a range map, in which a key equal to boundary i is in partition i.

    The result's `rows` counts the keys sampled, or is None where Spark took the sample.
    """
    job = Job("sample", options, DESCRIBING)
    source, target = Source.named(job, input, describe(keys, options)), job.target(output)
    check_output(target, source.protected(job), one_file=True)

    def with_blocks(source: Source) -> tuple[RangeMap, int | None]:
        form = source.checked_format(job, "--key ")
        if form.guesses_types:
            summarize(job.runner, form, source.files, ordered=False)
        choice = sample_ranges(job.runner, form, source.files, partitions, seed)
        partitioner, sampled = choice.boundaries.partitioner, choice.sampled_keys
        return form.to_range_map(partitioner.boundaries if sampled else (), partitioner.num_partitions), sampled

    try:
        (range_map, sampled), route = source.rereading(with_blocks), "blocks"
    except NeedsSpark as reason:
        runner = job.leave_to_spark(reason)
        from partitioners.files.sql_route import sample_with_sql

        range_map, sampled, route = sample_with_sql(runner, source, partitions, seed), None, "spark"
    range_map.write(target, source.locations)
    return job.finish(Result(rows=sampled, partitions=range_map.partitions, route=route, output=str(target.location)))


def sample_ranges(
    runner: Runner,
    form: Format[Any],
    files: Sequence[InputFile],
    partitions: int | None,
    seed: int,
    draw: Callable[[Runner, Any, Sequence[Piece], int, int], list[Sample]] = sample_input,
) -> Choice:
    """Boundaries that keep equal keys together."""
    pieces = cut_pieces(form, files)
    count = plan_for(runner, form, pieces, partitions).partitions
    return choose_boundaries(draw(runner, form, pieces, count, seed), count, spread=False, blank_key=form.blank_key)
