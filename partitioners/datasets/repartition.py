"""Applies a strategy to files, and writes a data set whose partitions keep the input's order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from partitioners.datasets import text_rows
from partitioners.datasets.manifest import Manifest
from partitioners.datasets.reading import INPUT_ORDER, SPLIT, by_file, read_in_order, route_by_file
from partitioners.datasets.writing import count_rows, write_files
from partitioners.errors import UsageError
from partitioners.formats.text import TextFormat
from partitioners.key_spec import Key
from partitioners.range_map import RangeMap
from partitioners.report.balance import Balance
from partitioners.report.balance_counts import sampled_heaviest_keys
from partitioners.sorting.engine import Phases
from partitioners.sorting.spark_route import read_frame
from partitioners.sorting.user_sort import Source
from partitioners.spark.session import Session
from partitioners.storage.base import Location
from partitioners.storage.listing import staying_unchanged
from partitioners.storage.publish import Stage, Target, publishing
from partitioners.strategies.auto import Auto
from partitioners.strategies.base import Strategy
from partitioners.strategies.columns import resolve
from partitioners.strategies.db2 import Db2
from partitioners.strategies.keyed import Modulus
from partitioners.strategies.keyless import RoundRobin, Same
from partitioners.strategies.ranges import Range

KINDS = ("parquet", "orc", "json", "csv", "tsv", "text")


@dataclass(frozen=True)
class Repartitioned:
    balance: Balance
    skipped_empty_rows: int
    nbytes: int  # of the output
    phases: dict[str, float]
    partition_seconds: list[float]  # of the task that wrote each


def file_keys(strategy: Strategy) -> tuple[Key, ...]:
    """The fields that a strategy reads from a file of text."""
    if isinstance(strategy, Db2):
        return (Key(strategy.index, type="int"),)
    default_type = "int" if isinstance(strategy, Modulus) else None
    return tuple(replace(key, type=key.type or default_type) for key in strategy.keys)


def repartition(
    session: Session,
    source: Source,
    target: Target,
    strategy: Strategy,
    inputs: Sequence[Location] = (),
    say: Callable[[str], object] = print,
) -> Repartitioned:
    """Each input file counts as one partition of the source. `inputs` are other files that the output must not harm."""
    if source.kind not in KINDS or source.location is None:
        raise UsageError(f"Files of the format {source.kind} cannot be repartitioned. Use one of: {', '.join(KINDS)}.")
    location = source.location
    form: TextFormat | None = None
    if source.kind in ("csv", "tsv", "text"):
        source.description = replace(source.description, keys=file_keys(strategy))
        form = cast(TextFormat, source.block_format(target.location))
        if isinstance(strategy, Range) and strategy.range_map is not None:
            form.boundaries_of(strategy.range_map)  # refuses a map of other types before any work
        for note in _notes(form, strategy):
            say(note)
    with publishing(target, [*source.locations, *inputs]) as stage, staying_unchanged(source.files):
        phases, skipped, applied = Phases(), 0, strategy
        with phases.timing("read"):
            if form is None:
                read_all = partial(read_in_order, session.spark, location, source.files, source.kind)
                frame = read_frame(session, source) if source.description.keys else session.watch("Reading", read_all)
            else:
                rows = text_rows.read_text_rows(session, form, source.files, stage.attempts)
                frame, skipped, applied = rows.frame, rows.skipped, _on_staged_keys(strategy)
        with phases.timing("shuffle and write"):
            manifest = session.watch(
                "Partitioning", partial(_write, frame, source, form, strategy, applied, stage, say)
            )
        with phases.timing("balance"):
            seconds = session.task_seconds(len(manifest.files))
            sizes = session.watch("Counting", partial(count_rows, frame, stage.output, manifest))
            heaviest, is_sampled = session.watch(
                "Keys", partial(sampled_heaviest_keys, frame, applied.keys, sum(sizes))
            )
    keys = tuple(map(str, strategy.keys))
    balance = Balance(tuple(sizes), keys, heaviest, strategy=str(strategy), keys_are_sampled=is_sampled)
    return Repartitioned(balance, skipped, sum(nbytes for _, nbytes in manifest.files), phases.seconds, seconds)


def _write(
    frame: DataFrame,
    source: Source,
    form: TextFormat | None,
    stated: Strategy,
    strategy: Strategy,
    stage: Stage,
    say: Callable[[str], object],
) -> Manifest:
    sort_keys: Sequence[Key] = ()
    if isinstance(strategy, Auto):
        (choice,) = strategy.choose(by_file(frame, len(source.files)))
        strategy, sort_keys = choice.strategy, choice.sort_keys
        say(f"Auto chose {type(strategy).__name__}, because {choice.reason}.")
    if strategy == Same():
        routed = route_by_file(frame, len(source.files))
    elif isinstance(strategy, RoundRobin) and strategy.datastage:
        routed = strategy.route_frame(by_file(frame, len(source.files)))
    else:
        routed = strategy.route_frame(frame)
    described: dict[str, Any] = {}
    order = [column.order for column in resolve(frame, sort_keys, ordered=True)] if sort_keys else []
    options = {"compression": source.description.compression} if source.description.compression else {}
    if form is not None:
        routed = text_rows.under_headers(routed, form)
        described = text_rows.as_spark_reads(form)
        options = {"lineSep": form.terminator.decode()}
        order = [F.col(SPLIT) >= 0, *order] if order else []  # the header stays first
    placed = routed.placed().sortWithinPartitions(*order, *INPUT_ORDER).drop(*INPUT_ORDER)
    kind, suffix = source.kind.replace("tsv", "csv"), form.suffix if form else None
    return write_files(placed, stage.output, kind, routed.partitions, options, suffix, described, str(stated))


def _notes(form: TextFormat, strategy: Strategy) -> list[str]:
    try:
        return form.check_before_sorting()
    except UsageError as untyped:
        # Equal text lands together whatever it spells. Only an order depends on the type.
        if isinstance(strategy, Range) or (isinstance(strategy, Auto) and strategy.stage == "sort"):
            raise UsageError(str(untyped).replace("--key ", "")) from None
        return []


def _on_staged_keys(strategy: Strategy) -> Strategy:
    """The same strategy for the columns of `read_text_rows`, which have their types already."""
    keys = [replace(key, column=f"key{index}", type=None) for index, key in enumerate(file_keys(strategy), 1)]
    if isinstance(strategy, Db2):
        return Db2(strategy.distribution_map, index="key1")
    if isinstance(strategy, Range):
        range_map = strategy.range_map
        if range_map is not None:
            columns = [column.combine_chunks() for column in range_map.boundaries.columns]
            table = pa.table(list(map(text_rows.plain, columns)), names=range_map.boundaries.column_names)
            range_map = RangeMap(tuple(keys), table, range_map.partitions, range_map.collations)
        return Range(strategy.partitions, *keys, range_map=range_map, seed=strategy.seed)
    if isinstance(strategy, Auto):
        return Auto(strategy.partitions, strategy.stage, *keys)
    return type(strategy)(vars(strategy)["partitions"], *keys) if keys else strategy  # type: ignore[call-arg]
