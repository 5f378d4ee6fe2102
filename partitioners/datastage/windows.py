"""Windows over a DataFrame's partitions as they stand, with no shuffle where Spark can see that none is needed."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from partitioners.order.key_spec import Key
from partitioners.spark.internals import calls
from partitioners.strategies.facts import Placement
from partitioners.strategies.frames.columns import failure_sql, resolve, text_sql
from partitioners.strategies.frames.placement import Routed, hashes_as_it_groups
from partitioners.strategies.frames.rows import Rows, Term


def grouped(
    rows: Rows, groups: Sequence[Term], order: Sequence[Term], placement: Placement, is_placed: bool = False
) -> tuple[Rows, str]:
    """The rows ready for a window over the groups in each of their fixed partitions, and that window's SQL."""
    parts = [Term(term.column) for term in groups]
    hashed_by = [str(key.column) for key in placement.keys if key == Key(key.column)]
    can_hash = placement.is_seen_by_spark and bool(hashed_by) and len(hashed_by) == len(placement.keys)
    if is_placed:
        pass
    elif rows.route:
        parts.append(Term(rows.route))
    elif placement.partitions == 1:
        rows, added = rows.on(rows.frame.coalesce(1)).adding(*["spark_partition_id()"] * (not parts))
        parts += map(Term, added)
    elif can_hash and _are_plain(rows.frame, hashed_by) and set(hashed_by) <= {term.sql for term in parts}:
        # Spark leaves this out where it can see that the rows are there already.
        rows = rows.on(calls.hashed(rows.frame, placement.partitions or 1, *hashed_by))
    else:
        # Spark has no window over a partition as it stands, so each is sent to itself.
        rows = Routed(rows, "spark_partition_id()", placement).shuffled_with_route()
        parts.append(Term(str(rows.route)))
    window = f"PARTITION BY {', '.join(term.sql for term in parts)} ORDER BY {', '.join(map(str, order))}"
    # Stating the window's sort lets Spark drop an earlier one.
    return rows.sorted_by([*parts, *order]), window


def _are_plain(frame: DataFrame, names: Sequence[str]) -> bool:
    return all(map(hashes_as_it_groups, resolve(frame, [Key(name) for name in names])))


def firsts(rows: Rows, window: str, groups: Sequence[Term], content: Term | None, refusal: str) -> Rows:
    """The first row of each group. With `content`, the task fails where another row could as well be the first."""
    if content is None:
        rows, (rank,) = rows.adding(f"row_number() OVER ({window})")
        return rows.on(rows.frame.where(f"{rank} = 1"))
    # A window's default frame ends with the rows that tie with this one.
    functions = ("row_number()", f"min({content.sql})", f"max({content.sql})")
    rows, (rank, least, most) = rows.adding(*(f"{function} OVER ({window})" for function in functions))
    failure = failure_sql(text_sql("The key "), f"struct({', '.join(term.sql for term in groups)})", text_sql(refusal))
    return rows.on(rows.frame.where(f"IF({rank} > 1, false, IF({least} = {most}, true, isnull({failure})))"))
