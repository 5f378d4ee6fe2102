"""Repartitions files with the block engine, which leaves each partition in input order at no cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T

from partitioners.engine.boundaries import Boundaries, Choice, choose_boundaries
from partitioners.engine.mapper import Mapper, Placement, Stretch
from partitioners.engine.planning import cut_pieces, group_splits
from partitioners.engine.reducer import Reducer, part_name
from partitioners.engine.sampler import sample_input
from partitioners.errors import UsageError
from partitioners.files.engine import Phases, move_rows, plan_sort
from partitioners.files.manifest import Manifest
from partitioners.files.repartitioning import Repartitioned, Repartitioning
from partitioners.files.user_sort import Say
from partitioners.formats.arrow_rows import ArrowFormat
from partitioners.formats.base import Piece
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.text.csv import CsvFormat
from partitioners.order.key_codec import nearest
from partitioners.order.keys import Indices
from partitioners.order.sampling import DEFAULT_SEED
from partitioners.order.trie import RangePartitioner
from partitioners.report.balance import DescribedKey
from partitioners.storage.publish import publishing
from partitioners.strategies.balance_counts import scaled_keys
from partitioners.strategies.base import Strategy
from partitioners.strategies.keyless import Entire
from partitioners.strategies.ranges import Range


@dataclass(frozen=True)
class _ByValues:
    strategy: Strategy

    def place(self, form: ArrowFormat, rows: pa.RecordBatch, origin: Sequence[Stretch]) -> Indices:
        return self.strategy.route_arrays(list(map(nearest, form.key_values(rows))), 0, 0, len(rows))


@dataclass(frozen=True)
class _ByPosition:
    strategy: Strategy
    sources: Sequence[int]  # for each piece

    def place(self, form: ArrowFormat, rows: pa.RecordBatch, origin: Sequence[Stretch]) -> Indices:
        route = self.strategy.route_arrays
        return np.concatenate([route((), self.sources[each.piece], each.first, each.rows) for each in origin])


def repartition_blocks(work: Repartitioning, say: Say) -> Repartitioned:
    """Raises `NeedsSpark`, with nothing published, for what the engine does not read."""
    session, strategy, files, phases = work.session, work.strategy, work.source.files, Phases()
    with phases.timing("plan"):
        form = _format(work, say)
        pieces = cut_pieces(form, files, whole=work.counts_in_files)
        count = max(1, len(files)) if work.keeps_files else vars(strategy)["partitions"]
        plan = plan_sort(session, form, pieces, count)
        placement = _placement(work, form, pieces)
    with publishing(work.target, work.inputs) as stage:
        with phases.timing("sample"):
            choice = _sample(work, form, pieces, count)
        if isinstance(strategy, Range):
            placement = placement or choice.boundaries
        reducer = Reducer(form, plan.run_nbytes, False, stage.attempts, sorts=bool(work.sort_keys))
        splits = group_splits(pieces, plan.split_nbytes)
        moved = move_rows(session, Mapper(form, placement, plan), reducer, files, splits, stage, phases)
        _manifest(work, form, moved["partition_bytes"]).write(stage.output)
    sampled = choice.sampled_keys
    found = [
        DescribedKey(tuple(form.codec.describe_each(key)), round(share * sampled))
        for key, share in choice.heaviest_keys
    ]
    scale = moved["rows"] / max(1, sampled)
    balance = work.balance(moved["partition_rows"], scaled_keys(found, scale), bool(found) and scale != 1)
    return Repartitioned(
        balance, moved["skipped_empty_rows"], moved["bytes"], phases.seconds, moved["partition_seconds"]
    )


def _format(work: Repartitioning, say: Say) -> ArrowFormat:
    keys = work.source.description.keys
    if work.source.kind in ("parquet", "orc") and any(key.type for key in keys):
        raise NeedsSpark("a key is to be read as another type than its column's")
    form = cast(ArrowFormat, work.source.block_format(work.target.location))
    try:
        notes = form.check_before_sorting()
    except UsageError as untyped:
        # Equal text lands together whatever it spells. Only an order depends on the type.
        if isinstance(work.strategy, Range):
            raise UsageError(str(untyped).replace("--key ", "")) from None
        notes = []
    for note in notes:
        say(note)
    return form.with_key_values() if keys and not isinstance(work.strategy, Range) else form


def _placement(work: Repartitioning, form: ArrowFormat, pieces: Sequence[Piece]) -> Placement | None:
    """None for entire, and for a range whose boundaries are still to be sampled. Refuses keys that cannot work."""
    strategy = work.strategy
    if isinstance(strategy, Range):
        return Boundaries(RangePartitioner(form.boundaries_of(strategy.range_map))) if strategy.range_map else None
    if isinstance(strategy, Entire):
        return None
    if work.keeps_files:
        indices = {file: index for index, file in enumerate(work.source.files)}
        return _ByPosition(strategy, [indices[piece.file] for piece in pieces])
    if strategy.by_position:
        return _ByPosition(strategy, range(len(pieces)))
    strategy.route_arrays([nearest(column) for column in form.codec.decode([])], 0, 0, 0)
    return _ByValues(strategy)


def _sample(work: Repartitioning, form: ArrowFormat, pieces: Sequence[Piece], partitions: int) -> Choice:
    """For the heaviest keys, and for a range's boundaries."""
    strategy = work.strategy
    count, seed = 1, DEFAULT_SEED
    if isinstance(strategy, Range) and strategy.range_map is None:
        count, seed = partitions, strategy.seed
    samples = sample_input(work.session, form, pieces, count, seed) if strategy.keys else []
    return choose_boundaries(samples, count, spread=False, blank_key=form.blank_key)


def _manifest(work: Repartitioning, form: ArrowFormat, sizes: Sequence[int]) -> Manifest:
    files = [(part_name(index, form.suffix), nbytes) for index, nbytes in enumerate(sizes)]
    kind = work.source.kind.replace("tsv", "csv")
    return Manifest(kind, files, *_as_spark_reads(form, kind), work.stated)


def _as_spark_reads(form: ArrowFormat, kind: str) -> tuple[dict[str, Any] | None, dict[str, str]]:
    """The manifest's schema and options."""
    if not isinstance(form, CsvFormat):
        return None, {"lineSep": "\n"} if kind == "text" else {}
    dialect = form.dialect
    folded = [name.lower() for name in dialect.columns]
    names = [
        name if name and folded.count(name.lower()) == 1 else f"{name or '_c'}{index}"
        for index, name in enumerate(dialect.columns)
    ]
    options = {
        "header": str(bool(dialect.header)),
        "sep": dialect.separator.replace("\\", "\\\\"),
        "multiLine": "true",
        "quote": "" if dialect.quoting == "none" else '"',
        "escape": "\\" if dialect.quoting == "backslash" else '"',
    }
    return T.StructType([T.StructField(name, T.StringType()) for name in names]).jsonValue(), options
