"""DataStage's collectors as transforms. Each gives a DataFrame of one partition, and no row passes the driver."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from partitioners.datastage.collectors import in_sequence
from partitioners.errors import UsageError
from partitioners.order.key_spec import Key, KeyLike, to_keys
from partitioners.strategies.facts import Facts, Order, Placement, Ties
from partitioners.strategies.frames.columns import known_keys, resolve
from partitioners.strategies.frames.knowledge import Stated, facts_of
from partitioners.strategies.frames.placement import Routed
from partitioners.strategies.frames.positions import numbered
from partitioners.strategies.frames.rows import Rows, Term, distinct_terms

_ONE = Placement("source", (), 1, is_fixed=True)


def gather_auto(frame: DataFrame) -> DataFrame:
    """In no promised order. The steps before it still run in parallel, which they do not after `coalesce(1)`."""
    return frame if _is_gathered(frame) else frame.repartition(1)


def gather_ordered(frame: DataFrame) -> DataFrame:
    """All of partition 0, then all of partition 1, and so on. Files come by name."""
    if _is_gathered(frame):
        return frame
    return _gathered(frame, *in_sequence(frame))


def gather_round_robin(frame: DataFrame) -> DataFrame:
    """One row from each partition in turn, skipping those that have run out."""
    if _is_gathered(frame):
        return frame
    found = numbered(frame)
    rows, names = found.rows.adding(found.index, found.partition)
    return _gathered(frame, rows, list(map(Term, names)))


def gather_sort_merge(frame: DataFrame, *keys: KeyLike) -> DataFrame:
    """In key order, with ties going to the lower partition. Partitions that are not sorted come out sorted too."""
    _check(frame)
    columns = resolve(frame, to_keys(keys), ordered=True)
    rows, sequence = in_sequence(frame)
    rows, terms = rows.terms_for(columns)
    return _gathered(frame, rows, [*terms, *sequence], known_keys(columns))


def _check(frame: DataFrame) -> None:
    if not isinstance(frame, DataFrame) or frame.isStreaming:
        raise UsageError("Gathering takes a DataFrame that is no stream. For an RDD, use P.collect_*.")


def _is_gathered(frame: DataFrame) -> bool:
    _check(frame)
    facts = facts_of(frame)
    return facts.placement.is_fixed and facts.placement.partitions == 1 and facts.order.is_in_place


def _gathered(frame: DataFrame, rows: Rows, terms: Sequence[Term], keys: tuple[Key, ...] = ()) -> DataFrame:
    """Rows that had no order get one by their content, which later steps must not take for a real one."""
    before, terms = facts_of(frame), distinct_terms(terms)
    ties = Ties.ALL if before.order.is_shuffled or before.order.ties else Ties.NONE
    order = Order(min(ties, Ties.SOME) if keys else ties, keys, bool(keys), is_in_place=True, needs_its_sort=True)
    real = terms if ties is Ties.NONE else terms[: len(keys)]
    moved = Routed(rows, "0", _ONE).shuffled(is_strategy=False).sorted_by(terms)
    return moved.marked(Stated(Facts(_ONE, order, before.unique), real, None)).finished()
