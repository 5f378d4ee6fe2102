"""Gives a DataFrame's rows an order that is the same on every run and retry.

Spark hands over a shuffle's blocks as they arrive. A partition number made from a row's position there would differ
in a rerun task, so that some rows were lost and others doubled.
"""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.errors import UsageError
from partitioners.order.key_spec import quote_name
from partitioners.spark.internals import plans as spark_plans
from partitioners.strategies.frames.columns import EXACT_JSON_TIMES, HELPER, collation_of, resolve
from partitioners.strategies.frames.plans import POSITION, Order, Plan, read_plan

ROW_BITS = 33  # Spark's increasing id holds the partition above these
ROW_INDEX = f"(monotonically_increasing_id() & {2**ROW_BITS - 1})"

_HASH, _SECOND_HASH = f"{HELPER}hash", f"{POSITION}_by_content"


def in_any_repeatable_order(frame: DataFrame) -> DataFrame:
    """The frame itself where its order is repeatable, and else with each partition sorted by its rows' content."""
    plan = read_plan(frame)
    return frame if plan.order is Order.REPEATABLE else _with_ties_broken(frame, plan)


def in_own_order(frame: DataFrame, needed_by: str | None = None) -> DataFrame:
    """As `in_any_repeatable_order`, but never at the price of the user's sort.

    `needed_by` names a step that makes no sense in an order of our choosing, such as keeping the first row.
    """
    plan = read_plan(frame)
    if plan.order is Order.REPEATABLE:
        return frame
    if plan.order is Order.SORTED and not plan.sort_keys:
        raise UsageError(
            "This step depends on row order, and the frame's sort may leave ties that differ from run to run. "
            "Sort it with link_sort or sort(..., stable=True), or by plain columns right before this step."
        )
    if plan.order is Order.LOST and needed_by:
        raise UsageError(order_lost(needed_by))
    return _with_ties_broken(frame, plan)


def order_lost(needed_by: str) -> str:
    return (
        f"{needed_by} needs rows in a known order, and these have none, as after a shuffle. Give link_sort the rows "
        "from before the shuffle and the strategy as `partitioning`, or give a `tie_break` key."
    )


def with_position(frame: DataFrame) -> DataFrame:
    return frame.selectExpr("*", f"monotonically_increasing_id() AS {POSITION}")


def partition_count(frame: DataFrame) -> int | None:
    """None over Spark Connect, unless the frame's last shuffle states it."""
    return read_plan(frame).partitions or spark_plans.frame_partition_count(frame)


def required_partition_count(frame: DataFrame) -> int:
    count = partition_count(frame)
    if count is None:
        raise UsageError("Spark Connect does not tell how many partitions a frame has. Apply a strategy to it first.")
    return max(count, 1)


def _with_ties_broken(frame: DataFrame, plan: Plan) -> DataFrame:
    content = _content(frame)
    hashed = frame.select("*", F.xxhash64(content).alias(_HASH), F.hash(content).alias(_SECOND_HASH))
    keys = [column.order for column in resolve(frame, plan.sort_keys)] if plan.sort_keys else []
    return hashed.sortWithinPartitions(*keys, F.col(_HASH), F.col(_SECOND_HASH)).drop(_HASH, _SECOND_HASH)


def _content(frame: DataFrame) -> Column:
    """A value whose hash differs where rows do. Spark's hashes skip nulls, and refuse maps."""
    names = frame.columns
    is_flat = all(
        isinstance(field.dataType, T.AtomicType) and type(field.dataType).__name__ != "VariantType"
        for field in frame.schema
    )
    # Spark's parser would substitute `${...}`, even in backticks.
    are_nameable = len({name.lower() for name in names}) == len(names) and "${" not in "".join(names)
    if names and is_flat and are_nameable and not collation_of(frame.schema):
        return F.expr(f"struct({', '.join(f'{name}, {name} IS NULL' for name in map(quote_name, names))})")
    return F.to_json(F.struct("*"), EXACT_JSON_TIMES)
