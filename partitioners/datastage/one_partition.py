"""DataStage's collectors as transforms. Each gives a DataFrame of one partition, and no row passes the driver."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from partitioners.datastage.collectors import in_sequence
from partitioners.datastage.numbering import row_number
from partitioners.errors import UsageError
from partitioners.order.key_spec import KeyLike, to_keys
from partitioners.strategies.facts import Facts, Order, Placement, Ties
from partitioners.strategies.frames.columns import known_keys, resolve
from partitioners.strategies.frames.knowledge import Stated, facts_of
from partitioners.strategies.frames.placement import Routed
from partitioners.strategies.frames.rows import distinct_terms

_TURN = "_partitioners_turn"


def gather_auto(frame: DataFrame) -> DataFrame:
    """In no promised order. The steps before it still run in parallel, which they do not after `coalesce(1)`."""
    return _checked(frame).repartition(1)


def gather_ordered(frame: DataFrame) -> DataFrame:
    """All of partition 0, then all of partition 1, and so on."""
    return gather_sort_merge(_checked(frame).withColumn(_TURN, F.lit(0)), _TURN).drop(_TURN)


def gather_round_robin(frame: DataFrame) -> DataFrame:
    """One row from each partition in turn, skipping those that have run out."""
    return gather_sort_merge(row_number(_checked(frame), _TURN), _TURN).drop(_TURN)


def gather_sort_merge(frame: DataFrame, *keys: KeyLike) -> DataFrame:
    """In key order, with ties going to the lower partition. Partitions that are not sorted come out sorted too."""
    columns = resolve(_checked(frame), to_keys(keys), ordered=True)
    rows, sequence = in_sequence(frame)
    rows, terms = rows.terms_for(columns)
    placement, order = Placement("source", (), 1, is_fixed=True), distinct_terms([*terms, *sequence])
    ties = min(facts_of(frame).order.ties, Ties.SOME)
    facts = Facts(placement, Order(ties, known_keys(columns), is_total=True, is_in_place=True, needs_its_sort=True))
    real = terms if ties else order
    return Routed(rows, "0", placement).shuffled().sorted_by(order).marked(Stated(facts, real, None)).finished()


def _checked(frame: DataFrame) -> DataFrame:
    if not isinstance(frame, DataFrame):
        raise UsageError(f"Gathering takes a DataFrame, not a {type(frame).__name__}. For an RDD, use P.collect_*.")
    return frame
