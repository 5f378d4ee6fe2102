"""Restates a Spark Connect frame that is SQL text or a view in DataFrame calls, which the client can read.

Only the server has such a frame's plan. It parses each part of the text, and names the plan's steps after a query.
"""

import copy
import re
from collections import Counter
from itertools import pairwise
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.connect.dataframe import DataFrame as ConnectFrame
from pyspark.sql.connect.plan import CachedRelation

from partitioners.order.key_spec import quote_name
from partitioners.spark.internals.nodes import Kind

SOURCE_KIND = "_partitioners_kind"  # on a plan that stands for a source
NAME = r"`(?:[^`]|``)+`|[^\W\d]\w*"
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*(?!\+).*?\*/)|\br'[^']*'|\br"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|.""",
    re.DOTALL | re.IGNORECASE,
)
_SORT = re.compile(r"\b(order|sort)\s+by\b(.+?)(?:\blimit\s+(\d+))?[\s;]*", re.DOTALL | re.IGNORECASE)
_TERM = re.compile(r"\s*(.+?)(?:\s+(asc|desc))?(?:\s+nulls\s+(first|last))?\s*", re.DOTALL | re.IGNORECASE)
_IN_SEQUENCE = ("WholeStageCodegen", "InputAdapter", "ColumnarToRow", "Project", "Filter", "Generate", "LocalLimit")
# With these, Spark runs no stage of a query before its rows are asked for.
_LAZY = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.limit.initialNumPartitions": "1",
}


def restated(frame: Any) -> DataFrame | None:
    """The same rows and columns, or None unless the frame ends in a sort or only reads files or a list."""
    try:
        found = _with_its_sort(frame)
        found = _as_source(frame) if found is None else found
        return found if found is not None and found.schema == frame.schema else None
    except PySparkException:
        return None


def resolves(frame: DataFrame) -> bool:
    try:
        return frame.schema is not None
    except PySparkException:
        return False


def _with_its_sort(frame: Any) -> DataFrame | None:
    if not isinstance(frame._plan, CachedRelation):
        return None
    text = _query(frame._plan._plan).query
    outline = _outline(text)
    sort = re.search(rf"{_SORT.pattern}\Z", outline, _SORT.flags)
    if sort is None:
        return None
    rest, lost, order = text[: sort.start()], [], []
    unsorted = _with_text(frame, rest)
    commas = [place for place in range(*sort.span(2)) if outline[place] == ","]
    for before, end in pairwise([sort.start(2) - 1, *commas, sort.end(2)]):
        if (term := _TERM.fullmatch(outline, before + 1, end)) is None:
            return None
        value, way = text[slice(*term.span(1))], (term[2] or "asc").lower()
        if value.isdecimal():
            if frame.sparkSession.conf.get("spark.sql.orderByOrdinal") != "true":
                return None
            value = quote_name(frame.columns[int(value) - 1])
        elif not resolves(unsorted.selectExpr("*", value)):
            if not re.fullmatch(rf"(?:{NAME})(?:\.(?:{NAME}))*", value):
                return None
            lost.append(value)
            value = f"__sorted_{len(lost)}"
        order.append(getattr(F.expr(value), f"{way}_nulls_{term[3].lower()}" if term[3] else way)())
    names = [f"__sorted_{index + 1}" for index in range(len(lost))]
    if lost and (source := re.search(r"\bfrom\b", outline, re.IGNORECASE)):
        added = "".join(f", {value} AS {name} " for value, name in zip(lost, names, strict=True))
        unsorted = _with_text(frame, rest[: source.start()] + added + rest[source.start() :])
    result = unsorted.sort(*order) if sort[1].lower() == "order" else unsorted.sortWithinPartitions(*order)
    return (result.limit(int(sort[3])) if sort[3] else result).drop(*names)


def _outline(text: str) -> str:
    """The text at its length, with comments as blanks, and what is in quotes or brackets as underscores."""
    parts, depth = [], 0
    for token in _TOKEN.finditer(text):
        depth -= token[0] in (")", "]")
        length = len(token[0])
        parts.append(" " * length if token["comment"] else "_" * length if depth or length > 1 else token[0])
        depth += token[0] in ("(", "[")
    return "".join(parts)


def _query(relation: Any) -> Any:
    return (relation.with_relations.root if relation.HasField("with_relations") else relation).sql


def _with_text(frame: Any, text: str) -> DataFrame:
    relation = copy.deepcopy(frame._plan._plan)
    _query(relation).query = text
    return ConnectFrame(CachedRelation(relation), frame.sparkSession)


def _as_source(frame: Any) -> DataFrame | None:
    kind = _source_kind(frame)
    if kind is None:
        return None
    if kind is Kind.LIST:
        source = frame.select("*")
        vars(source._plan)[SOURCE_KIND] = kind
        return source
    fields = "input_file_name() AS file_path, substring_index(input_file_name(), '/', -1) AS file_name"
    source = frame.selectExpr("*", f"struct({fields}, input_file_block_start() AS file_block_start) AS _metadata")
    vars(source._plan)[SOURCE_KIND] = kind
    return source.drop("_metadata")


def _source_kind(frame: Any) -> Kind | None:
    """Runs a query that holds the frame, and has its one row before it comes to the frame's."""
    session = frame.sparkSession.cloneSession()
    try:
        for name, value in _LAZY.items():
            session.conf.set(name, value)
        # The filter keeps the optimizer from merging this query's union and limit with the frame's own.
        held = ConnectFrame(frame._plan, session).where("spark_partition_id() >= 0")
        query = session.range(0, 1, 1, 1).selectExpr(*["NULL"] * len(frame.columns)).union(held).limit(1)
        query.collect()
        steps = query.executionInfo.metrics._metrics
    finally:
        session.client.release_session()  # `stop` would end a local server too
        session.client.close()
    names = Counter(
        "files" if any(metric.name == "numFiles" for metric in step.metrics) else step.name.partition(" ")[0]
        for step in steps
    )
    own = names - Counter(["CollectLimit", "Union", "Range"])
    match [name for name in own.elements() if name not in _IN_SEQUENCE]:
        case ["files"]:
            return Kind.FILES
        case ["LocalTableScan" | "Range"]:
            return Kind.LIST
    return None
