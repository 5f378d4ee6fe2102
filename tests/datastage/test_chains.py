"""Random chains of steps give the rows, partitions and order of the model, however Spark is set to run them.

CHAINS=2000 runs that many of each form, and FIRST_CHAIN=123 starts at that seed. With -s it shows its progress.
"""

import os
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from random import Random
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

import partitioners as P
from partitioners.strategies.frames import positions
from tests.datastage.chains import FrameSteps, RddSteps
from tests.datastage.model import COLUMNS, NO_ORDER, Fails, Frame, Rdd, Refused, Row
from tests.strategies.support import database, layout, settings

SCHEMA = "k int, s string, id bigint, n bigint"
FIRST, COUNT = int(os.environ.get("FIRST_CHAIN", 0)), int(os.environ.get("CHAINS", 0))
# Compiling costs more than it saves on so few rows.
INTERPRETED = {"spark.sql.codegen.wholeStage": "false", "spark.sql.codegen.factoryMode": "NO_CODEGEN"}


def some_rows(seed, *sizes):
    """Later files are the larger, so Spark reads them first. Some rows are there twice."""
    random, places = Random(seed), iter(range(sum(sizes)))
    ids = [*random.sample(range(40), sum(sizes) - 2), 41, 41]
    values = [(random.choice([None, 0, 1, 2, 3]), random.choice("aAbBc"), id, 0) for id in ids]
    values[-1] = values[-2]
    random.shuffle(values)
    return [[Row(*values.pop(), rank=(next(places),)) for _ in range(size)] for size in sizes]


class FrameForm:
    steps, sorts_stably = FrameSteps, False

    def __init__(self, frames, folder):
        self.frames, spark = frames, frames.spark
        listed, one, days, parts, stored = (
            some_rows(*sizes) for sizes in [(1, 5, 0, 7), (2, 11), (3, 2, 4, 7), (4, 3, 9), (5, 10)]
        )
        for name, rows in [("one.csv", one[0]), *zip(["day2.csv", "day9.csv", "day10.csv"], days, strict=True)]:
            (folder / name).write_text("".join(f"{'' if r.k is None else r.k},{r.s},{r.id},{r.n}\n" for r in rows))
        schema = pa.schema(zip(COLUMNS, [pa.int32(), pa.string(), pa.int64(), pa.int64()], strict=True))
        for index, rows in enumerate(parts):
            table = pa.Table.from_pylist([dict(zip(COLUMNS, row.values, strict=True)) for row in rows], schema)
            pq.write_table(table, folder / f"part-{index}.parquet", row_group_size=4)
        files = {"placed": "sources", "in_place": False}
        self.sources = [
            ("list", self._of(listed), Frame(listed)),
            ("one file", spark.read.csv(str(folder / "one.csv"), SCHEMA), Frame(one, **files)),
            ("days", spark.read.csv(str(folder / "day*.csv"), SCHEMA), Frame(days, **files)),
            ("parquet", spark.read.parquet(str(folder / "*.parquet")), Frame(parts, **files)),
            (
                "database",
                database(spark, self._of(stored), "chains"),
                Frame(stored, ties=NO_ORDER, in_place=False).without_order(),
            ),
        ]

    def _of(self, parts):
        return self.frames.of(SCHEMA, *([row.values for row in part] for part in parts))

    def source(self, random):
        return random.choice(self.sources[:4] * 2 + self.sources[4:])

    def reference(self, rows):
        return self.frames.of("k int, added int", rows[:2], rows[2:])

    def noted(self, frame):
        return frame.withColumn("n", F.expr("(n * 31 + coalesce(added, 0)) % 1000003")).drop("added")

    def after_function(self, data):
        # `distinct` has made the rows unique in all columns, and one of those now has other values.
        def without_n(keys):
            return keys is not None and all(key.column != "n" for key in keys)

        return replace(
            data,
            together=data.together * without_n(data.together),
            unique=data.unique if without_n(data.unique) else None,
        )

    @contextmanager
    def cluster(self, random):
        """Settings that stand for another cluster. Each chain is built under some, and run under others."""
        chosen = {
            "spark.sql.adaptive.enabled": random.choice(["true", "false"]),
            "spark.sql.files.maxPartitionBytes": random.choice(["40", "700", "128m"]),
            "spark.sql.files.openCostInBytes": random.choice(["1", "4m"]),
            "spark.sql.leafNodeDefaultParallelism": random.choice(["1", "3"]),
        }
        if chosen["spark.sql.files.maxPartitionBytes"] == "40":
            chosen["spark.sql.files.maxPartitionNum"] = "3"
        small = random.choice([0, 2**30])  # large inputs take other ways
        with (
            settings(self.frames.spark, chosen | (INTERPRETED if random.random() < 0.95 else {})),
            patch.multiple(positions, ONE_TASK_NBYTES=small, _ONE_PIECE_NBYTES=small),
        ):
            yield

    def clean(self):
        self.frames.spark.catalog.clearCache()


class RddForm:
    steps, sorts_stably = RddSteps, True

    def __init__(self, context):
        self.context = context

    def source(self, random):
        sizes = random.choice([(9,), (5, 7), (4, 0, 6)])
        parts = some_rows(random.randrange(9), *sizes)
        rows = [[dict(zip(COLUMNS, row.values, strict=True)) for row in part] for part in parts]
        return f"list{sizes}", self.context.parallelize(rows, len(rows)).flatMap(iter), Rdd(parts)

    def reference(self, rows):
        return self.context.parallelize([{"k": key, "added": number} for key, number in rows], 1)

    def noted(self, pairs):
        def note(pair):
            row, added = pair
            return row | {
                "n": (row["n"] * 31 + (added["added"] if isinstance(added, dict) else added or 0)) % 1_000_003
            }

        return pairs.map(note)

    def after_function(self, data):
        return data.opaque()

    @contextmanager
    def cluster(self, random):
        yield

    def clean(self):
        pass


def run_chain(form, seed, story):
    """Gives how the chain ended."""
    random = Random(seed)
    steps = form.steps(form, random)
    with form.cluster(random):
        text, data, model = form.source(random)
        story.append(text)
        for _ in range(random.randint(2, 6)):
            step = steps.draw()
            story.append(step.text)
            try:
                model = step.model(model)
            except Refused:
                with pytest.raises(P.UsageError, match="tie_break"):
                    step.real(data)
                story[-1] += " is refused"
                continue
            except Fails as failure:
                with pytest.raises(Exception, match=f"{failure}|known order"):
                    step.real(data).collect()
                return "failed as it must"
            data = step.real(data)
    with form.cluster(random):
        found = layout(data)
    expected = [[row.values for row in part] for part in model.parts]
    if model.placed != "fixed":
        assert Counter(row for part in found for row in part) == Counter(row.values for row in model.rows)
        return "same rows"
    found += [[]] * (len(expected) - len(found))
    assert list(map(Counter, found)) == list(map(Counter, expected))
    if model.in_place:
        assert found == expected
    return "same rows, partitions and order" if model.in_place else "same rows and partitions"


def run_chains(form, count):
    endings = Counter()
    for seed in range(FIRST, FIRST + (COUNT or count)):
        story = []
        try:
            endings[run_chain(form, seed, story)] += 1
        except (Exception, pytest.fail.Exception) as error:
            endings["wrong"] += 1
            print(f"FIRST_CHAIN={seed} CHAINS=1", *story, f"{type(error).__name__}: {error!s:.500}", sep="\n  ")
        form.clean()
        if endings.total() % 25 == 0:
            print(endings.total(), dict(endings), flush=True)
    assert not endings["wrong"]
    assert endings["same rows, partitions and order"] or COUNT


def test_chains_of_frames(frames, tmp_path):
    run_chains(FrameForm(frames, tmp_path), 30)


def test_content_orders_a_unions_input_by_the_users_columns_alone(frames, tmp_path):
    form, dealing = FrameForm(frames, tmp_path), P.RoundRobin(2, datastage=True)
    steps, (_, data, model) = FrameSteps(form, Random(0)), form.sources[0]
    join = steps.join()
    data, model = join.real(data), join.model(model)
    data, model = form.noted(P.partition_number(data.union(data), "added")), model.union(model).partition_number()
    expected = [Counter(row.values for row in part) for part in model.place(dealing).parts]
    assert list(map(Counter, layout(dealing(data)))) == expected


def test_chains_of_rdds(sc):
    run_chains(RddForm(sc), 12)
