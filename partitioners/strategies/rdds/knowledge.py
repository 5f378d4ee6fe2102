"""Works out the `Facts` of an RDD. Its functions cannot be read, so a step of the user's keeps no keys."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from pyspark import RDD

from partitioners.spark.internals import lineage
from partitioners.strategies.facts import Facts, Order, Placement, Ties

_FACTS = "_partitioners_facts"


def stated(rdd: RDD[Any], facts: Callable[[], Facts]) -> RDD[Any]:
    """Records the facts of a step's result. They are worked out when first needed, as that may ask the JVM."""
    vars(rdd)[_FACTS] = cache(facts)
    return rdd


def rdd_facts(rdd: RDD[Any]) -> Facts:
    for step in lineage.python_steps(rdd):
        if _FACTS in vars(step):
            facts = vars(step)[_FACTS]()
            return facts if step is rdd else _mapped(facts)
    root = lineage.java_rdd(step)
    has_order = lineage.has_real_order(root)
    order = Order(Ties.NONE if has_order else Ties.ALL, is_in_place=has_order or lineage.is_repeatable(root))
    return Facts(Placement("source", (), rdd.getNumPartitions(), True), order)


def _mapped(facts: Facts) -> Facts:
    # Where a sort has left ties, they can no longer be told from rows that follow each other.
    ties = Ties.ALL if facts.order.ties else Ties.NONE
    return Facts(replace(facts.placement, keys=()), Order(ties, is_in_place=facts.order.is_in_place))


def safe_to_count(rdd: RDD[Any]) -> RDD[Any]:
    """For a step that goes by rows' positions: after a retry every row is there once, or the job fails."""
    return rdd if rdd_facts(rdd).order.is_in_place else lineage.order_sensitive(rdd)
