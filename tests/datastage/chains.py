"""Draws random steps. Each is a description, a function of the real data, and a function of the model."""

from typing import NamedTuple

from pyspark.sql import functions as F

import partitioners as P
from partitioners.strategies.frames.columns import directed
from tests.datastage.model import COLUMNS, Rdd

KEYS = [
    [P.Key("k")],
    [P.Key("k")],
    [P.Key("k")],
    [P.Key("k", descending=True)],
    [P.Key("k", nulls_first=False)],
    [P.Key("s")],
    [P.Key("s", case_sensitive=False)],
    [P.Key("k"), P.Key("s")],
    [P.Key("k"), P.Key("id", descending=True)],
]
REFERENCE = [(2, 20), (None, 90), (0, 10), (2, 21), (1, 30), (3, 40), (0, 11)]


class Step(NamedTuple):
    text: str
    real: object
    model: object


def _keys(random, plain=False):
    return tuple(random.choice([keys for keys in KEYS if not plain or keys[0].case_sensitive]))


def _strategy(random, keys=None):
    count, keys = random.choice([1, 2, 2, 3, 4]), keys if keys and random.random() < 0.7 else _keys(random)
    keyed = [P.Hash(count, *keys), P.Hash(count, *keys), P.Hash(count, keys[0]), P.Range(count, *keys)]
    dealing = [P.RoundRobin(count), P.RoundRobin(count, datastage=True), P.Random(count, seed=5)]
    return random.choice([*keyed, P.Modulus(count, "k"), random.choice(dealing), random.choice(dealing)])


def _text(*parts):
    return " ".join(f"({_text(*part)})" if isinstance(part, tuple) else str(part) for part in parts)


def _table(rows):
    return {key: [number for other, number in rows if other == key] for key, _ in rows}


class Steps:
    """Ours. `form` makes references, and folds what a step adds into the column `n`."""

    def __init__(self, form, random):
        self.form, self.random = form, random

    def _adding(self, text, real, model):
        return Step(text, lambda data: self.form.noted(real(data)), lambda data: self.form.after_function(model(data)))

    def place(self):
        strategy = _strategy(self.random)
        return Step(_text(strategy, strategy.partitions), strategy, lambda data: data.place(strategy))

    def link_sort(self):
        random, keys = self.random, _keys(self.random)
        strategy = random.choice([None, P.Same(), *[_strategy(random, keys)] * 4])
        unique, flag, ties = random.random() < 0.25, random.random() < 0.15, (P.Key("id"),) * (random.random() < 0.25)
        options = {
            "partitioning": strategy,
            "unique": unique,
            "tie_break": ties,
            "key_change": "added" if flag else None,
        }
        return (self._adding if flag else Step)(
            _text("link_sort", keys, strategy, getattr(strategy, "partitions", ""), unique, ties, flag),
            lambda data: P.link_sort(data, *keys, **options),
            lambda data: data.link_sort(keys, strategy, ties, "first" if unique else None, flag),
        )

    def sort(self):
        keys, count = _keys(self.random, plain=True), self.random.choice([2, 3])
        ranges, stable = P.Range(count, *keys), self.form.sorts_stably or self.random.random() < 0.5
        return Step(
            _text("sort", keys, count, stable),
            lambda data: P.sort(data, *keys, partitions=count, stable=stable),
            lambda data: data.link_sort(keys, ranges) if stable else data.place(ranges).order_by(keys, False),
        )

    def remove_duplicates(self):
        random, keys = self.random, _keys(self.random)
        keep, strategy = random.choice(["first", "last"]), random.choice([None, None, P.Same()])
        ties = (P.Key("id"),) * (random.random() < 0.25)
        return Step(
            _text("remove_duplicates", keys, keep, strategy, ties),
            lambda data: P.remove_duplicates(data, *keys, keep=keep, partitioning=strategy, tie_break=ties),
            lambda data: data.remove_duplicates(keys, keep, strategy, ties),
        )

    def key_change(self):
        keys = _keys(self.random)
        return self._adding(
            _text("key_change", keys),
            lambda data: P.key_change(data, *keys, name="added"),
            lambda data: data.key_change(keys),
        )

    def number(self):
        step, model = self.random.choice(
            [
                (P.row_number, lambda data: data.number(lambda partition, index, count: index + 1)),
                (
                    P.surrogate_key,
                    lambda data: data.number(lambda partition, index, count: partition + count * index + 1),
                ),
                (P.partition_number, lambda data: data.partition_number()),
            ]
        )
        return self._adding(step.__name__, lambda data: step(data, "added"), model)

    def lookup(self):
        random = self.random
        rows = random.choice([REFERENCE, REFERENCE, REFERENCE[:4]])
        no_match, matches = (
            random.choice(["fail", "continue", "drop", "reject"]),
            random.choice(["first", "first", "all"]),
        )
        copies = random.choice([P.Same(), P.Same(), P.Entire(2)])
        reference = copies(self.form.reference(rows))
        return self._adding(
            _text("lookup", len(rows), no_match, matches, copies),
            lambda data: P.lookup(data, reference, "k", no_match=no_match, matches=matches).rows,
            lambda data: data.lookup(_table(rows), no_match, matches == "all"),
        )

    def union(self):
        text, other, model = self.form.source(self.random)
        if self.random.random() < 0.5:
            return Step("union with itself", lambda data: data.union(data), lambda data: data.union(data))
        return Step(f"union({text})", lambda data: data.union(other), lambda data: data.union(model))

    def draw(self):
        ours = [self.place, self.sort, self.key_change, self.lookup, self.union]
        return self.random.choice([*ours, *[self.link_sort, self.remove_duplicates, self.number] * 2, *self.sparks])()


class FrameSteps(Steps):
    @property
    def sparks(self):
        return [
            self.select,
            self.filter,
            self.with_key,
            self.join,
            self.cache,
            self.order_by,
            self.order_by,
            self.shuffle,
        ]

    def select(self):
        forms = [
            lambda frame: (
                frame.select("n", "id", "s", F.col("k").alias("j")).withColumnRenamed("j", "k").select(*COLUMNS)
            ),
            lambda frame: frame.selectExpr("*", "id * 2 AS twice").drop("twice"),
            lambda frame: frame.alias("t").toDF("a", "b", "c", "d").selectExpr("a AS k", "b s", "c AS id", "d AS n"),
            lambda frame: frame.select(*(frame[name] for name in COLUMNS)),
        ]
        index = self.random.randrange(len(forms))
        return Step(f"select {index}", forms[index], lambda data: data)

    def filter(self):
        text, wanted = self.random.choice(
            [("id % 3 != 0", lambda row: row.id % 3 != 0), ("k > 0", lambda row: (row.k or 0) > 0)] * 3
            + [("id > 99", lambda row: False)]
        )
        return Step(text, lambda frame: frame.where(text), lambda data: data.filter(wanted))

    def with_key(self):
        return Step(
            "withColumn k",
            lambda frame: frame.withColumn("k", F.expr("INT((coalesce(k, 1) + id) % 3)")),
            lambda data: data.with_key(lambda row: ((1 if row.k is None else row.k) + row.id) % 3),
        )

    def join(self):
        other = self.form.reference(REFERENCE[:3]).hint(self.random.choice(["broadcast", "merge"]))
        return self._adding("join", lambda frame: frame.join(other, "k"), lambda data: data.join(_table(REFERENCE[:3])))

    def cache(self):
        return Step("cache", lambda frame: frame.cache(), lambda data: data)

    def order_by(self):
        keys, is_total = _keys(self.random, plain=True), self.random.random() < 0.6
        order = [directed(F.col(key.column), key) for key in keys]
        return Step(
            _text("order_by", keys, is_total),
            lambda frame: frame.orderBy(*order) if is_total else frame.sortWithinPartitions(*order),
            lambda data: data.order_by(keys, is_total),
        )

    def shuffle(self):
        if self.random.random() < 0.5:
            return Step("distinct", lambda frame: frame.distinct(), lambda data: data.distinct())
        return Step(
            "repartition", lambda frame: frame.repartition(2, "k"), lambda data: data.repartition(2, [P.Key("k")])
        )


class RddSteps(Steps):
    @property
    def sparks(self):
        return [self.filter, self.with_key, self.cache]

    def draw(self):
        text, real, model = super().draw()
        return Step(text, real, lambda data: model(data).as_it_lies())

    def filter(self):
        return Step(
            "filter",
            lambda rdd: rdd.filter(lambda row: row["id"] % 3 != 0),
            lambda data: Rdd.opaque(data.filter(lambda row: row.id % 3 != 0)),
        )

    def with_key(self):
        return Step(
            "map k",
            lambda rdd: rdd.map(lambda row: row | {"k": row["id"] % 3}),
            lambda data: Rdd.opaque(data.with_key(lambda row: row.id % 3)),
        )

    def cache(self):
        return Step("cache", lambda rdd: rdd.cache(), lambda data: data)
