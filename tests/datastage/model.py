"""The steps in plain Python, on lists of partitions. It follows the manual, and knows nothing of plans."""

import math
import struct
from dataclasses import dataclass, field, replace
from itertools import groupby

import pyarrow as pa

import partitioners as P
from partitioners.strategies.rdds.values import stable_hashes
from partitioners.strategies.spark_hash import hash_keys

DEFAULT_PARTITIONS = 4  # spark.sql.shuffle.partitions in the tests
COLUMNS = ("k", "s", "id", "n")
NO_TIES, SOME_TIES, NO_ORDER = range(3)


class Refused(Exception):
    """The step must refuse when it is called."""


class Fails(Exception):
    """The job must fail."""


@dataclass(frozen=True)
class Row:
    k: int | None
    s: str
    id: int
    n: int
    rank: tuple = field(default=(), compare=False)  # its place in the real order

    @property
    def values(self):
        return self.k, self.s, self.id, self.n

    def noting(self, number):
        """Every column that a step adds is folded into `n`, so that all frames have one schema."""
        return replace(self, n=(self.n * 31 + number) % 1_000_003)


def value(key, row):
    found = getattr(row, key.column)
    return found if key.case_sensitive else found.lower()


def ranked(keys, row):
    def one(key):
        found = value(key, row)
        if found is None:
            return -math.inf if key.nulls_first else math.inf
        return (ord(found) if isinstance(found, str) else found) * (-1 if key.descending else 1)

    return tuple(map(one, keys))


def implies(keys, others):
    """Whether rows that are equal in `keys` are equal in `others`."""
    return all(any(a.column == b.column and a.case_sensitive >= b.case_sensitive for a in keys) for b in others)


def xxhash64(*parts):
    """Spark's, for values of under 32 bytes."""
    a, b, c = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
    d, e, mask, state = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5, 2**64 - 1, 42

    def turned(number, bits):
        return (number << bits | (number & mask) >> (64 - bits)) & mask

    for part in parts:
        state, number = (state + e + len(part)) & mask, int.from_bytes(part, "little")
        if len(part) == 8:
            state = turned(state ^ turned(number * b, 31) * a & mask, 27) * a + d
        else:
            state = (
                turned(state ^ number * a & mask, 23) * b + c
                if len(part) == 4
                else turned(state ^ number * e & mask, 11) * a
            )
        for bits, factor in ((33, b), (29, c), (32, 1)):
            state = ((state & mask) ^ (state & mask) >> bits) * factor & mask
    return state - (state >> 63 << 64)


def content(row):
    integer, long = struct.Struct("<i").pack, struct.Struct("<q").pack
    key = [integer(1)] if row.k is None else [integer(row.k), integer(0)]
    return xxhash64(*key, row.s.encode(), integer(0), long(row.id), integer(0), long(row.n), integer(0))


@dataclass(frozen=True)
class Frame:
    parts: list
    placed: str = "fixed"  # or "sources", where each file or input has its own, or "free"
    ties: int = NO_TIES
    in_place: bool = True  # whether the lists have the sequence that Spark must give
    shuffled: bool = False
    moved: bool = False  # whether anything was shuffled so far
    method: str = ""
    together: tuple = ()
    sorted_by: tuple = ()
    is_total: bool = False
    ranked_by: tuple = ()  # the columns that an order with ties goes by, or None for one that is hidden
    unique: tuple | None = None
    inputs: tuple = ()  # of a union, whose partitions are worked out when a step asks for them

    @property
    def rows(self):
        return [row for part in self.parts for row in part]

    def mapped(self, change, **facts):
        """`change` turns a row into a list of rows."""
        parts = [[new for row in part for new in change(row)] for part in self.parts]
        return replace(self, parts=parts, **facts)

    def keeps_together(self, keys):
        return self.placed == "fixed" and (len(self.parts) == 1 or (self.together and implies(keys, self.together)))

    def is_unique_in(self, keys):
        return self.unique is not None and implies(keys, self.unique)

    def leading(self, keys):
        first = self.sorted_by[: len(keys)]
        return first if implies(keys, first) and implies(first, keys) else ()

    def dealt(self, count, partitions_of, **facts):
        parts = [[] for _ in range(count)]
        for source, part in enumerate(self.parts):
            for index, row in enumerate(part):
                for partition in partitions_of(row, source, index):
                    parts[partition].append(row)
        known = {"placed": "fixed", "in_place": False, "moved": True, "method": "", "together": (), "inputs": ()}
        return replace(self, parts=parts, sorted_by=(), is_total=False, **known | facts)

    def sorted(self, key, **facts):
        return replace(self, parts=[sorted(part, key=key) for part in self.parts], **facts)

    # Partitions that Spark is free to choose

    def settled(self, any_order_in=None):
        if self.placed == "fixed":
            return self
        if self.placed == "sources":
            return self.dealt(len(self.parts), lambda row, source, index: [source])
        count = any_order_in or DEFAULT_PARTITIONS
        if self.counts_as_one(any_order_in):
            return self.dealt(1, lambda *_: [0])
        if self.method == "hash" and self.together:
            return replace(self.place(P.Hash(count, *self.together)), shuffled=self.shuffled)
        return self.dealt(count, lambda row, *_: [content(row) % count])

    def counts_as_one(self, any_order_in=None):
        is_spread = self.ties == NO_ORDER or self.shuffled or (any_order_in and self.moved)
        return self.placed == "free" and not is_spread and not (self.method == "hash" and self.together)

    def located(self):
        """With lists whose places are the partitions' numbers."""
        if self.placed == "sources":
            return self.with_inputs_located()
        return replace(self, parts=[self.rows]) if self.counts_as_one() else self.settled()

    def countable(self, any_order_in=None):
        """With lists whose places are the rows' numbers."""
        if self.placed == "sources":
            return self
        if self.counts_as_one(any_order_in):
            whole = replace(self.located(), in_place=False, moved=True, method="", together=())
            return whole.sorted(lambda row: (row.rank, content(row)))
        data = self.settled(any_order_in)
        if data.in_place:
            return data
        if data.ties == NO_ORDER or data.shuffled:
            return data.without_order().sorted(content, in_place=True, sorted_by=(), is_total=False)
        return data.sorted(lambda row: (row.rank, content(row)), in_place=True)

    def without_order(self):
        return self.mapped(lambda row: [replace(row, rank=())], ties=NO_ORDER, shuffled=False, ranked_by=())

    # Our steps

    def hash_of(self, keys, row):
        kinds = {"k": pa.int32(), "s": pa.string(), "id": pa.int64(), "n": pa.int64()}
        return int(hash_keys(keys, [pa.array([getattr(row, key.column)], kinds[key.column]) for key in keys])[0])

    def draw(self, strategy, source, index):
        return xxhash64(struct.pack("<q", strategy.seed), struct.pack("<q", (source << 33) + index))

    def place(self, strategy):
        if strategy == P.Same():
            return self
        count, keys = strategy.partitions, strategy.keys
        data = self.numbered_for(strategy) if strategy.by_position else self
        ordered = sorted(ranked(keys, row) for row in self.rows)
        cuts = [ordered[math.ceil(place * len(ordered) / count) - 1] for place in range(1, count) if ordered]
        partitions_of = {
            "hash": lambda row, *_: [self.hash_of(keys, row) % count],
            "modulus": lambda row, *_: [(row.k or 0) % count],
            "range": lambda row, *_: [sum(cut < ranked(keys, row) for cut in cuts)],
            "roundrobin": lambda row, source, index: [(index + source * strategy.stagger) % count],
            "random": lambda row, source, index: [self.draw(strategy, source, index) % count],
        }[strategy.method]
        return data.dealt(count, partitions_of, shuffled=True, method=strategy.method, together=keys)

    def numbered_for(self, strategy):
        return self.with_inputs_counted().countable(
            None if getattr(strategy, "datastage", False) else strategy.partitions
        )

    def with_inputs_counted(self):
        return self.inputs[0](lambda data: data.with_inputs_counted().countable()) if self.inputs else self

    def with_inputs_located(self):
        return self.inputs[0](Frame.located) if self.inputs else self

    def fixed(self):
        return self.with_inputs_located().settled()

    def number(self, formula):
        def counted(data):
            count = len(data.parts)
            parts = [
                [row.noting(formula(p, i, count)) for i, row in enumerate(part)] for p, part in enumerate(data.parts)
            ]
            return replace(data, parts=parts)

        data = counted(self.with_inputs_counted().countable())
        return replace(data, inputs=())

    def partition_number(self):
        data = self.located()

        def noted(data):
            return replace(data, parts=[[row.noting(p) for row in part] for p, part in enumerate(data.parts)])

        return noted(data).then(noted, data)

    def then(self, step, before):
        """Keeps a union's inputs open to a later step, with `step` applied after them."""
        return replace(self, inputs=(lambda ready: step(before.inputs[0](ready)),) if before.inputs else ())

    def narrow(self, step):
        return step(self).then(step, self)

    def link_sort(self, keys, strategy=None, ties=(), keep=None, flag=False):
        if keep and self.is_unique_in(keys) and not flag:
            keep = None
        parts_keys = strategy not in (None, P.Same()) and not (strategy.keys and implies(keys, strategy.keys))
        if keep and parts_keys and strategy.partitions > 1:
            return self.link_sort(keys, None, ties, keep).link_sort(keys, strategy, ties, None, flag)
        if strategy and strategy.by_position and not isinstance(self, Rdd):
            return self.place(strategy).link_sort(keys, P.Same(), ties, keep, flag)
        ranking = (*keys, *ties)
        level = NO_TIES if self.is_unique_in(ranking) else self.ties
        if (keep or flag) and level == NO_ORDER and not ties:
            raise Refused
        ranked_by = (*(key.column if key.case_sensitive else None for key in ranking), *self.ranked_by)
        if keep and level and set(ranked_by[len(keys) :]) <= {key.column for key in keys if key.case_sensitive}:
            raise Refused
        data = self.gathered(keys, strategy) if keep or flag else self.place(strategy or P.Same())
        data = data.mapped(lambda row: [replace(row, rank=(*ranked(ranking, row), *row.rank))])
        data = data.sorted(lambda row: (row.rank, content(row)))
        is_one_a_key = keep and (strategy != P.Same() or data.keeps_together(keys))
        if keep:
            data = replace(data, parts=[list(_winners(part, keys, keep)) for part in data.parts])
        if flag:
            data = data.flagged(keys)
        sorted_by = tuple(dict.fromkeys([*ranking, *self.sorted_by]))
        by_ranges = data.method == "range" and data.together and sorted_by[: len(data.together)] == data.together
        return replace(
            data,
            placed="free" if data.placed == "sources" else data.placed,
            ties=NO_TIES if is_one_a_key else min(level, SOME_TIES),
            in_place=True,
            shuffled=False,
            moved=data.moved or bool(strategy or keep or flag),
            sorted_by=sorted_by,
            ranked_by=ranked_by,
            is_total=bool(by_ranges) or (data.is_total and data.sorted_by[: len(keys)] == keys),
            unique=keys if is_one_a_key else data.unique,
            inputs=(),
        )

    def gathered(self, keys, strategy):
        if strategy is not None:
            return self.fixed() if strategy == P.Same() else self.place(strategy)
        if self.keeps_together(keys):
            return self
        count = len(self.parts) if self.placed == "fixed" else DEFAULT_PARTITIONS
        if not (self.is_total and self.sorted_by[: len(keys)] == keys):
            return self.place(P.Hash(count, *keys))
        by_spark = self.placed != "fixed" and all(key.case_sensitive for key in keys)
        return replace(self.place(P.Range(count, *keys)), placed="free" if by_spark else "fixed")

    def flagged(self, keys):
        def flags(part):
            for _, run in groupby(part, lambda row: ranked(keys, row)):
                yield from (row.noting(int(index == 0)) for index, row in enumerate(run))

        return replace(self, parts=[list(flags(part)) for part in self.parts])

    def side_by_side(self):
        data = self.fixed().sorted(lambda row: (row.rank, content(row)), in_place=True, shuffled=False, moved=True)
        is_total = self.is_total and (self.placed == "fixed" or len(data.parts) == 1)
        return replace(data, sorted_by=self.sorted_by, is_total=is_total)

    def remove_duplicates(self, keys, keep, strategy, ties):
        if strategy != P.Same() or ties or self.leading(keys):
            return self.link_sort(self.leading(keys) or keys, strategy, ties, keep)
        if self.ties:
            raise Refused
        data = self.side_by_side()
        runs = [[list(run) for _, run in groupby(part, lambda row: ranked(keys, row))] for part in data.parts]
        return replace(data, parts=[[run[0 if keep == "first" else -1] for run in part] for part in runs])

    def key_change(self, keys):
        if self.ties == NO_ORDER:
            raise Refused
        if self.leading(keys):
            return self.link_sort(self.leading(keys), None if self.is_total else P.Same(), flag=True)
        return self.side_by_side().flagged(keys)

    def lookup(self, table, no_match, every):
        def matched(row):
            found = table.get(row.k, []) if every else table.get(row.k, [])[:1]
            if not found and no_match == "fail":
                raise Fails("found no key")
            numbers = found or [0] * (no_match == "continue")
            return [
                replace(row.noting(n), rank=(*row.rank, place)[: len(row.rank) + (every and not self.ties)])
                for place, n in enumerate(numbers)
            ]

        return self.narrow(lambda data: data.mapped(matched, unique=None if every else data.unique))

    # Spark's steps

    def filter(self, wanted):
        return self.narrow(lambda data: data.mapped(lambda row: [row] * wanted(row)))

    def with_key(self, change):
        def step(data):
            def has_key(keys):
                return any(key.column == "k" for key in keys)

            kept = next((place for place, key in enumerate(data.sorted_by) if key.column == "k"), None)
            return data.mapped(
                lambda row: [replace(row, k=change(row))],
                together=() if has_key(data.together) else data.together,
                sorted_by=data.sorted_by[:kept],
                ranked_by=tuple(None if column == "k" else column for column in data.ranked_by),
                unique=None if has_key(data.unique or ()) else data.unique,
            )

        return self.narrow(step)

    def union(self, other):
        def united(ready):
            first, second = ready(self), ready(other)
            ties = max(first.ties, second.ties)
            parts = [
                [replace(row, rank=(number, *row.rank) if ties != NO_ORDER else ()) for row in part]
                for number, data in enumerate((first, second))
                for part in data.parts
            ]
            # Once it is counted, an input stays as it was counted.
            again = first.union(second).inputs if first is not self or second is not other else (united,)
            return Frame(
                parts,
                "sources",
                ties,
                False,
                first.shuffled or second.shuffled,
                first.moved or second.moved,
                ranked_by=(None,) * (ties != NO_ORDER),
                inputs=again,
            )

        return united(lambda data: data)

    def join(self, table):
        joined = self.without_order().mapped(
            lambda row: [row.noting(n) for n in table.get(row.k, []) if row.k is not None]
        )
        return Frame(joined.parts, "free", NO_ORDER, in_place=False, moved=True)

    def distinct(self):
        rows = list(dict.fromkeys(self.without_order().rows))
        return Frame([rows], "free", NO_ORDER, False, moved=True, method="hash", together=_ALL, unique=_ALL)

    def repartition(self, count, keys):
        return replace(self.without_order().place(P.Hash(count, *keys)), shuffled=False)

    def order_by(self, keys, is_total):
        data = self.mapped(lambda row: [replace(row, rank=(*ranked(keys, row), *row.rank))]).sorted(
            lambda row: row.rank
        )
        if is_total:
            data = replace(data, placed="free", method="range", together=keys, moved=True)
        return replace(
            data,
            placed="free" if data.placed == "sources" else data.placed,
            ties=NO_TIES if self.is_unique_in(keys) else min(self.ties, SOME_TIES),
            in_place=self.is_unique_in(keys),
            shuffled=False,
            sorted_by=keys,
            ranked_by=(*(key.column for key in keys), *self.ranked_by),
            is_total=data.method == "range" and bool(data.together) and keys[: len(data.together)] == data.together,
            inputs=(),
        )


_ALL = tuple(map(P.Key, COLUMNS))


def _winners(rows, keys, keep):
    for _, run in groupby(rows, lambda row: ranked(keys, row)):
        run = list(run)
        winner = run[0 if keep == "first" else -1]
        if any(row.rank == winner.rank and row != winner for row in run):
            raise Fails("could each be")
        yield winner


class Rdd(Frame):
    """An RDD has no hidden columns. Its real order is that of its last sort's keys, and then of its partitions."""

    def hash_of(self, keys, row):
        return next(iter(stable_hashes([[value(key, row)] for key in keys])))

    def draw(self, strategy, source, index):
        return int(strategy.route_arrays((), source, index, 1)[0])

    def as_it_lies(self):
        places = iter(range(len(self.rows)))
        return self.mapped(
            lambda row: [replace(row, rank=(*ranked(self.sorted_by, row), next(places)))], in_place=True, shuffled=False
        )

    def place(self, strategy):
        return self if strategy == P.Same() else replace(super().place(strategy), in_place=True, shuffled=False)

    def opaque(self):
        """After a function of the user's."""
        return replace(self, together=(), sorted_by=(), is_total=False, unique=None).as_it_lies()

    def union(self, other):
        return Rdd(self.parts + other.parts).opaque()
