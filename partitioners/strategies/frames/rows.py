"""A DataFrame while a step works on it, with helper columns that say where its rows belong."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.order.key_spec import quote_name
from partitioners.spark.internals import calls, plans
from partitioners.strategies.frames.columns import EXACT_JSON_TIMES, KeyColumn, collation_of, helper, is_helper

ROW_BITS = 33  # Spark's increasing id holds the partition above these
ROW_ID = "monotonically_increasing_id()"
ROW_INDEX = f"({ROW_ID} & {2**ROW_BITS - 1}L)"


class Term(NamedTuple):
    """A column to sort by. Its name is safe in SQL."""

    column: str
    descending: bool = False
    nulls_first: bool = True

    @property
    def sql(self) -> str:
        return quote_name(self.column)

    @property
    def way(self) -> str:
        return f"{'desc' if self.descending else 'asc'}_nulls_{'first' if self.nulls_first else 'last'}"

    def __str__(self) -> str:
        return f"{self.sql} {self.way.replace('_', ' ')}"

    def reversed(self) -> Term:
        return Term(self.column, not self.descending, not self.nulls_first)


def distinct_terms(terms: Iterable[Term]) -> tuple[Term, ...]:
    firsts: dict[str, Term] = {}
    for term in terms:
        firsts.setdefault(term.column, term)
    return tuple(firsts.values())


@dataclass(frozen=True)
class Rows:
    frame: DataFrame
    helpers: tuple[str, ...] = ()  # the columns that the user does not see
    order: tuple[Term, ...] = ()  # the real order
    route: str | None = None  # the column that Spark knows the rows to be placed by

    def on(self, frame: DataFrame) -> Rows:
        return replace(self, frame=frame)

    def adding(self, *values: str | Column) -> tuple[Rows, list[str]]:
        """With a helper column for each value, and their names. A text is SQL."""
        names = [helper() for _ in values]
        pairs = list(zip(values, names, strict=True))
        if all(isinstance(value, str) for value in values):
            frame = calls.with_columns(self.frame, *(f"{value} AS {name}" for value, name in pairs))
        else:
            columns = [(F.expr(value) if isinstance(value, str) else value).alias(name) for value, name in pairs]
            frame = self.frame.select("*", *columns)
        return replace(self, frame=frame, helpers=(*self.helpers, *names)), names

    def then_by(self, *values: str) -> Rows:
        rows, names = self.adding(*values)
        return replace(rows, order=(*self.order, *map(Term, names)))

    def terms_for(self, columns: Sequence[KeyColumn]) -> tuple[Rows, tuple[Term, ...]]:
        rows, names = self.adding(*(column.comparable for column in columns if not column.name))
        added = iter(names)
        return rows, tuple(
            Term(column.name or next(added), column.key.descending, bool(column.key.nulls_first)) for column in columns
        )

    def with_content(self) -> tuple[Rows, tuple[Term, ...]]:
        """With two hashes of each row. They give an order that is the same on every run, but means nothing."""
        content = self._content()
        values = [f"xxhash64({content})", f"hash({content})"]
        rows, names = self.adding(*values)
        return rows, tuple(map(Term, names))

    def sorted_by(self, terms: Sequence[Term], is_total: bool = False) -> Rows:
        return self.on(calls.sorted_by(self.frame, [(term.sql, term.way) for term in distinct_terms(terms)], is_total))

    def marked(self, mark: object) -> Rows:
        return self.on(plans.marked(self.frame, mark))

    def finished(self) -> DataFrame:
        return plans.hiding(self.frame, self.helpers)

    def _content(self) -> str:
        """A value whose hash differs where rows do. Spark's hashes skip nulls, and refuse maps."""
        # The input of a union can have an earlier step's helpers, whose values may differ from run to run.
        hidden = [name for name in self.frame.columns if name in self.helpers or is_helper(name)]
        fields = T.StructType([field for field in self.frame.schema if field.name not in hidden])
        names = fields.names
        is_flat = all(
            isinstance(field.dataType, T.AtomicType) and type(field.dataType).__name__ != "VariantType"
            for field in fields
        )
        # Spark's parser would substitute `${...}`, even in backticks.
        are_nameable = len({name.lower() for name in names}) == len(names) and "${" not in "".join(names)
        if not names:
            return "0"
        if is_flat and are_nameable and not collation_of(fields):
            return f"struct({', '.join(f'{name}, {name} IS NULL' for name in map(quote_name, names))})"
        every = f"* EXCEPT ({', '.join(hidden)})" if hidden else "*"
        options = ", ".join(f"'{name}', '{form.replace("'", r'\u0027')}'" for name, form in EXACT_JSON_TIMES.items())
        listed = ", ".join(map(quote_name, names)) if are_nameable else every
        return f"to_json(struct({listed}), map({options}))"
