"""Turns a layout into the partition of each row in the block engine."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from partitioners.engine.boundaries import Boundaries, Choice, choose_boundaries, weighed_by_partition
from partitioners.engine.mapper import Placement, Stretch
from partitioners.engine.runner import Runner
from partitioners.engine.sampler import sample_input
from partitioners.files.job import Job
from partitioners.files.layout import Layout
from partitioners.files.source import Source
from partitioners.formats.base import Format, Piece, Sample
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.order.keys import Indices, Keys
from partitioners.order.trie import RangePartitioner
from partitioners.storage.base import Location
from partitioners.storage.listing import InputFile


def formats_for(source: Source, layout: Layout, job: Job, output: Location) -> tuple[Any, Any]:
    """The format that moves the rows, and the one whose keys place them. They differ by the keys that break ties."""
    keys = source.description.keys
    if not layout.sorts and source.kind in ("parquet", "orc") and any(key.type for key in keys):
        raise NeedsSpark("a key is to be read as another type than its column's")
    # Equal text lands together whatever it spells. Only an order depends on its type.
    option = None if layout.strategy else "--key " * layout.sorts
    keyed = source.checked_format(job, option, output) if layout.tie_break and keys else None
    option = "--tie-break " if layout.tie_break else option
    form = source.with_keys([*keys, *layout.tie_break]).checked_format(job, option, output)
    if layout.tie_break and layout.keeps_keys_together:
        return form.with_key_values(), keyed or source.checked_format(job, None)
    return (form := form.with_key_values() if layout.strategy and keys else form), form


@dataclass(frozen=True)
class _LeadingKeys:
    """The keys of `keyed`, of rows that `form` has read with more keys."""

    form: Any
    keyed: Any

    def keys(self, rows: Any) -> Keys:
        if not hasattr(self.form, "key_values"):
            return self.keyed.keys(rows)
        from partitioners.order.key_codec import as_keys

        return as_keys(self.keyed.codec.encode(self.form.key_values(rows)[: len(self.keyed.codec.keys)]))

    def search(self, partitioner: RangePartitioner, rows: Any) -> tuple[Indices, Indices]:
        return partitioner.search(self.keys(rows))


@dataclass(frozen=True)
class _ByLeadingKeys:
    boundaries: Boundaries
    leading: Any

    def place(self, form: Any, rows: Any, origin: Sequence[Stretch]) -> Indices:
        return self.boundaries.place(self.leading, rows, origin)


@dataclass(frozen=True)
class _ByValues:
    strategy: Any

    def place(self, form: Any, rows: Any, origin: Sequence[Stretch]) -> Indices:
        return self.route(form.key_values(rows), len(rows))

    def route(self, columns: Sequence[Any], rows: int) -> Indices:
        from partitioners.order.key_codec import nearest

        return self.strategy.route_arrays(list(map(nearest, columns)), 0, 0, rows)


@dataclass(frozen=True)
class _ByPosition:
    strategy: Any
    sources: Sequence[int]  # for each piece

    def place(self, form: Any, rows: Any, origin: Sequence[Stretch]) -> Indices:
        route = self.strategy.route_arrays
        return np.concatenate([route((), self.sources[each.piece], each.first, each.rows) for each in origin])


class Placer:
    """Making one refuses keys that the layout cannot work with."""

    def __init__(
        self, form: Format[Any], keyed: Any, layout: Layout, files: Sequence[InputFile], pieces: Sequence[Piece]
    ) -> None:
        self._keyed, self._layout, self._files, self._pieces = keyed, layout, files, pieces
        self._leading = form if form is keyed else _LeadingKeys(form, keyed)
        self._samples: list[Sample] = []
        self._choose = partial(choose_boundaries, spread=not layout.keeps_keys_together, blank_key=keyed.blank_key)
        self._choice: Choice = self._choose([], 1)
        self.partitioner: RangePartitioner | None = None
        if isinstance(layout.range_map, RangePartitioner):
            self.partitioner = layout.range_map
        elif layout.range_map:
            self.partitioner = RangePartitioner(keyed.boundaries_of(layout.range_map))
        elif layout.strategy and layout.strategy.keys:
            _ByValues(layout.strategy).route(keyed.codec.decode([]), 0)

    @property
    def distinct(self) -> Callable[[Any], Keys] | None:
        """The keys that must not repeat."""
        return self._leading.keys if self._layout.unique else None

    @property
    def sampled_keys(self) -> int:
        return self._choice.sampled_keys

    def sample(self, runner: Runner, partitions: int, even_of_one: bool) -> None:
        """For the boundaries of ranges, and for the heaviest keys."""
        layout = self._layout
        needs_boundaries = not (layout.strategy or layout.range_map) and (partitions > 1 or even_of_one)
        shows_keys = layout.counts_keys and (not layout.strategy or layout.strategy.keys)
        if needs_boundaries or shows_keys:
            count = partitions if needs_boundaries else 1
            self._samples = sample_input(runner, self._keyed, self._pieces, count, layout.seed)

    def of_stretches(self, runner: Runner, stretches: Sequence[range], partitions: int) -> list[Placer]:
        """One for each stretch of the pieces, to be cut apart from the others. One pass samples them all."""
        placers = [copy.copy(self) for _ in stretches]
        owners = [(index, placer) for placer, stretch in zip(placers, stretches, strict=True) for index in stretch]
        for placer in placers:
            placer._samples = []
        pieces = [self._pieces[index] for index, _ in owners]
        for sample in sample_input(runner, self._keyed, pieces, partitions, self._layout.seed):
            if len(sample.keys):
                index, placer = owners[place := min(int(sample.progress[0]), len(owners) - 1)]
                placer._samples.append(replace(sample, progress=sample.progress + (index - place)))
        return placers

    def weigh_by(self, file_sizes: Sequence[int]) -> None:
        """Makes the next boundaries even in the bytes of files, of which the last ones gave these."""
        if self.partitioner and self._samples:
            self._samples = weighed_by_partition(self._samples, self.partitioner, file_sizes)

    def placement(self, partitions: int) -> Placement | None:
        layout, strategy = self._layout, self._layout.strategy
        choice = self._choose(self._samples, 1 if strategy or layout.range_map else partitions)
        self._choice = self._choice if self.sampled_keys else choice
        if layout.file_nbytes is None:
            self._samples = []  # they can be gigabytes
        if strategy is None:
            boundaries = Boundaries(self.partitioner) if layout.range_map and self.partitioner else choice.boundaries
            self.partitioner = boundaries.partitioner
            return boundaries if self._leading is self._keyed else _ByLeadingKeys(boundaries, self._leading)
        if layout.keeps_files:
            indices = {file: index for index, file in enumerate(self._files)}
            return _ByPosition(strategy, [indices[piece.file] for piece in self._pieces])
        if strategy.method == "entire":
            return None
        return _ByPosition(strategy, range(len(self._pieces))) if strategy.by_position else _ByValues(strategy)

    @property
    def heaviest_keys(self) -> list[dict[str, Any]]:
        describe = self._keyed.describe_key
        return [{"key": describe(key), "share": round(share, 9)} for key, share in self._choice.heaviest_keys]
