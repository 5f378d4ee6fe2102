"""Gives each row of a DataFrame a partition and a place in it that are the same on any cluster and in any query.

Spark cuts files by the number of cores, merges a shuffle's partitions as it runs, and hands over a shuffle's blocks
as they arrive. A number made from a row's position there would differ in a rerun task.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from partitioners.spark.internals import calls, plans
from partitioners.spark.internals.nodes import Kind, Node
from partitioners.spark.internals.plans import plan_of
from partitioners.strategies.facts import Facts, Placement, Ties
from partitioners.strategies.frames.columns import collation_of, helper, resolve
from partitioners.strategies.frames.file_order import files_by_name, metadata_name, with_file
from partitioners.strategies.frames.knowledge import (
    ByContent,
    Passes,
    Stated,
    builds_on_child,
    facts_at,
    facts_of,
)
from partitioners.strategies.frames.placement import Routed, route_by_hash
from partitioners.strategies.frames.real_order import carried_through, in_real_order, united
from partitioners.strategies.frames.rows import ROW_BITS, ROW_ID, ROW_INDEX, Rows, Term
from partitioners.units import MIB

ONE_TASK_NBYTES = 32 * MIB  # of input, up to which one task is quicker than the jobs that share the work out
_ONE_PIECE_NBYTES = 4 * MIB  # by default, Spark gives a file of this size to one task on any cluster


@dataclass(frozen=True)
class Numbered:
    """Rows, with SQL for each one's partition and for its place there, both from 0."""

    rows: Rows
    partitions: int
    partition: str = "spark_partition_id()"
    index: str = ROW_INDEX

    @property
    def place(self) -> str:
        """Both in one number."""
        return self.index_plus(2**ROW_BITS)

    def index_plus(self, step: int) -> str:
        """The index, with a step added for each partition before. Each operator takes Spark time to analyze."""
        return self.index if self.partition == "0" else f"({self.index} + ({self.partition}) * {step}L)"

    def adding(self, name: str, value: str) -> DataFrame:
        """The user's frame with one more column."""
        frame = calls.with_column(self.rows.frame, name, value)
        return self.rows.on(frame).finished()


def default_partitions(frame: DataFrame) -> int:
    return int(frame.sparkSession.conf.get("spark.sql.shuffle.partitions") or 1)


def numbered(frame: DataFrame, any_order_in: int | None = None) -> Numbered:
    """Each file is a partition, and a union has those of its inputs. The rest is as in `with_fixed_partitions`."""
    facts = facts_of(frame)
    if facts.order.needs_its_sort and _is_one_partition(facts, any_order_in):
        return _ranked(frame)
    if facts.placement.method in ("files", "union"):
        above, source = _down_to_source(frame)
        if source.kind is Kind.FILES:
            return _of_files(above, source)
        return (_lifted if all(map(_keeps_rows, above)) else _after_shuffle)(above, _of_union(source))
    frame = with_fixed_partitions(frame, any_order_in)
    return Numbered(in_place(frame), facts_of(frame).placement.partitions or 1)


def located(frame: DataFrame) -> Numbered:
    """As `numbered`, but only the partition is right. That takes no sort."""
    facts = facts_of(frame)
    if facts.order.needs_its_sort and _is_one_partition(facts):
        return Numbered(Rows(frame), 1, "0")
    if facts.placement.method in ("files", "union"):
        above, source = _down_to_source(frame)
        return _lifted(above, _by_file(source) if source.kind is Kind.FILES else _of_union(source, located))
    frame = with_fixed_partitions(frame)
    return Numbered(Rows(frame), facts_of(frame).placement.partitions or 1)


def with_fixed_partitions(frame: DataFrame, any_order_in: int | None = None) -> DataFrame:
    """The frame, shuffled if Spark is free to place its rows.

    Equal keys that were together stay so. Other rows that have an order become one partition, and the rest are placed
    by their content. A step that needs no order gives as `any_order_in` the number of partitions that suits it.
    """
    facts = facts_of(frame)
    placement = facts.placement
    if placement.is_fixed:
        return frame
    if _is_one_partition(facts, any_order_in):
        return _settled(Rows(frame), "0", 1)
    if placement.method in ("files", "union"):
        found = located(frame) if placement.partitions != 1 else Numbered(Rows(frame), 1, "0")
        return _settled(found.rows, found.partition, found.partitions)
    count = placement.partitions or any_order_in or default_partitions(frame)
    keys = resolve(frame, placement.keys) if placement.method == "hash" and placement.keys else []
    if keys and not any(collation_of(key.kind) for key in keys):
        routed = route_by_hash(Rows(frame), keys, Placement("hash", placement.keys, count, is_fixed=True))
        return routed.shuffled(is_strategy=False).finished()
    rows, (content, _) = Rows(frame).with_content()
    return _settled(rows, f"INT(pmod({content.sql}, {count}))", count)


def in_place(frame: DataFrame) -> Rows:
    """Sorts each partition, unless its rows come in one sequence anyway. Content decides what no real order does."""
    facts = facts_of(frame)
    order = facts.order
    if order.is_in_place:
        return Rows(frame)
    if order.ties is Ties.ALL or order.is_shuffled:
        rows, content = Rows(frame).with_content()
        return rows.sorted_by(content).marked(ByContent(facts.placement))
    rows = in_real_order(frame)
    rows, content = rows.with_content() if order.ties else (rows, ())
    stated = replace(facts, order=replace(order, is_in_place=True, needs_its_sort=True))
    return rows.sorted_by([*rows.order, *content]).marked(Stated(stated, rows.order, rows.route))


def _is_one_partition(facts: Facts, any_order_in: int | None = None) -> bool:
    """Whether the rows have an order but no partitions of their own, and so count as one."""
    placement, order = facts.placement, facts.order
    if placement.is_fixed or placement.method in ("files", "union") or (placement.method == "hash" and placement.keys):
        return False
    return not (order.ties is Ties.ALL or order.is_shuffled or (any_order_in and facts.has_shuffles))


def _ranked(frame: DataFrame) -> Numbered:
    """After a sort. With no ties left, a row's place in the whole is the same wherever Spark cuts the ranges."""
    above, source = _down_to_source(frame)
    if isinstance(source.mark, Stated) and source.mark.rank and all(step.kind is Kind.MAP for step in above):
        return _lifted(above, Numbered(Rows(source.frame), 1, "0", source.mark.rank))
    facts, rows = facts_of(frame), in_real_order(frame)
    rows, content = rows.with_content() if facts.order.ties else (rows, ())
    terms, nbytes = [*rows.order, *content], plan_of(frame).source_nbytes
    if nbytes is not None and nbytes <= ONE_TASK_NBYTES:
        rows, (rank,) = rows.on(calls.sent_to(rows.frame, 1, "0")).sorted_by(terms).adding(ROW_ID)
    else:
        rows, (rank,) = rows.sorted_by(terms, is_total=True).adding(calls.place_in_whole())
    # The ranges are now cut by all the terms, so they may part a key's rows.
    known = Facts(Placement(), replace(facts.order, is_in_place=False), facts.unique)
    return Numbered(rows.marked(Stated(known, rows.order, None, rank)), 1, "0", rank)


def _settled(rows: Rows, partition: str, partitions: int) -> DataFrame:
    if partition != "0":
        rows, (partition,) = rows.adding(partition)  # Spark would put a step of its own above one that names metadata
    return Routed(rows, partition, Placement("source", (), partitions, True)).shuffled(is_strategy=False).finished()


def _down_to_source(frame: DataFrame) -> tuple[list[Node], Node]:
    above, node = [], plan_of(frame)
    while builds_on_child(node):
        above.append(node)
        node = node.children[0]
    return above, node


def _keeps_rows(step: Node) -> bool:
    return step.kind is Kind.MAP or step.mark in (Passes.LOOKUP, Passes.DETOUR)


def _lifted(above: list[Node], found: Numbered) -> Numbered:
    """Carries the numbers of a source's rows through the steps above it."""
    if not above:
        return found
    is_carried = found.index != ROW_INDEX
    rows, names = found.rows.adding(found.partition, *[found.index] * is_carried)
    for step in reversed(above):
        rows = carried_through(step, rows)
    return Numbered(rows, found.partitions, *names)


def _of_union(union: Node, number: Callable[[DataFrame], Numbered] = numbered) -> Numbered:
    inputs, values, partitions = [], [], 0
    for child in union.children:
        found = number(child.frame)
        inputs.append(found.rows)
        values.append([f"{partitions} + {found.partition}", found.index])
        partitions += found.partitions
    rows = united(union, inputs, values)
    return Numbered(rows, partitions, *rows.helpers)


def _by_file(scan: Node, frame: DataFrame | None = None) -> Numbered:
    """The index is right only where each task reads one whole file."""
    indices = files_by_name(scan)
    rows, file = with_file(Rows(scan.frame if frame is None else frame), indices)
    return Numbered(rows, max(1, len(indices)), file)


def _of_files(above: list[Node], scan: Node) -> Numbered:
    """All ways give the same numbers. The first that is open is the quickest."""
    top = [*above, scan][0]
    is_one_file = facts_at(top).order.is_flat
    if is_one_file and any(node.is_cached for node in [*above, scan]):
        return _after_shuffle([], Numbered(Rows(top.frame), 1, "0"))  # the other ways read the file again
    if is_one_file and scan.source_nbytes is not None and scan.source_nbytes <= _ONE_PIECE_NBYTES:
        return Numbered(Rows(top.frame.coalesce(1)).marked(Passes.LOOKUP), 1, "0", ROW_ID)
    metadata = metadata_name(scan.frame)
    if scan.has_row_index and all(map(_keeps_rows, above)):
        return _lifted(above, replace(_by_file(scan), index=f"{metadata}.row_index"))
    pieces = None if any(step.mark is Passes.DETOUR for step in above) else scan.in_pieces()
    if pieces is None:
        return _after_shuffle(above, _by_file(scan))
    found, start = _by_file(scan, pieces[0]), f"{metadata}.file_block_start"
    if pieces[1]:
        # Naming the metadata also keeps Spark from using a cached scan, which has other partitions.
        refusal = "raise_error('A file of over a terabyte is among small ones. Read it on its own.')"
        rows, (file,) = found.rows.adding(f"IF({start} = 0, {found.partition}, {refusal})")
        return _lifted(above, Numbered(rows, found.partitions, file))
    rows, (file, piece) = found.rows.adding(found.partition, start)
    for step in reversed(above):
        rows = carried_through(step, rows)
    return _after_counting_pieces(rows, file, piece, found.partitions)


def _after_counting_pieces(rows: Rows, file: str, piece: str, files: int) -> Numbered:
    """Large files stay cut into pieces. A pass that reads no more columns than it must counts the rows of each."""
    its_file, its_piece, before = helper(), helper(), helper()
    sizes = calls.selected(rows.frame, f"{file} AS {its_file}", f"{piece} AS {its_piece}").groupBy(its_file, its_piece)
    earlier = f"sum(`count`) OVER (PARTITION BY {its_file} ORDER BY {its_piece}) - `count` AS {before}"
    starts = calls.selected(sizes.count(), its_file, its_piece, earlier)
    rows, (index,) = rows.adding(ROW_INDEX)
    joined = calls.broadcast_join(rows.frame, starts, f"{file} = {its_file} AND {piece} = {its_piece}", "left")
    rows = Rows(joined, (*rows.helpers, its_file, its_piece, before)).marked(Passes.LOOKUP)
    return Numbered(rows, files, file, f"({before} + {index})")


def _after_shuffle(above: list[Node], found: Numbered) -> Numbered:
    """For a source whose index ascends but may have gaps."""
    rows, (partition, index) = found.rows.adding(found.partition, ROW_ID if found.index == ROW_INDEX else found.index)
    rows = Rows(rows.frame, rows.helpers, (Term(index),))
    for step in reversed(above):
        rows = carried_through(step, rows)
        rows = rows.then_by(ROW_ID) if step.kind is Kind.EXPAND else rows
    moved = rows.on(calls.sent_to(rows.frame, found.partitions, partition)).marked(Passes.DETOUR)
    return Numbered(moved.sorted_by(rows.order).marked(Passes.DETOUR), found.partitions)


def partition_count(frame: DataFrame) -> int | None:
    """Spark's own. None over Spark Connect, unless the frame's partitions are fixed."""
    placement = facts_of(frame).placement
    return placement.partitions if placement.is_fixed else plans.frame_partition_count(frame)
