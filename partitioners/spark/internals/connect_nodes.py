"""Reads and rebuilds the plan that a Spark Connect client holds. It is not analyzed, so names are all it has."""

import copy
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.connect.column import Column
from pyspark.sql.connect.dataframe import DataFrame as ConnectFrame

from partitioners.order.key_spec import quote_name
from partitioners.spark.internals.connect_sql import NAME, SOURCE_KIND, resolves, restated
from partitioners.spark.internals.nodes import Expression, Kind, Node

_RESTATED = "_partitioners_restated"
_KINDS = {
    **dict.fromkeys(("Range", "LocalRelation", "ChunkedCachedLocalRelation"), Kind.LIST),
    **dict.fromkeys(("Drop", "ToDF", "WithColumnsRenamed", "SubqueryAlias", "CollectMetrics"), Kind.MAP),
    "Sample": Kind.FILTER,
    "Limit": Kind.LIMIT,
}
_GENERATORS = re.compile(r"(pos|variant_)?explode(_outer)?|inline(_outer)?|stack|json_tuple")
_UNREPEATABLE = re.compile(
    r"rand(n|om|str)?|uniform|uuid|shuffle|monotonically_increasing_id|spark_partition_id|input_file_\w+"
)
_RENAMING = re.compile(rf"\s*({NAME})(?:\s+(?:as\s+)?({NAME}))?\s*", re.IGNORECASE)
_QUOTED = re.compile(r"'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\"|`[^`]*`")
# A window or a subquery may shuffle, and a star among arguments would take in the columns that are carried.
_UNCLEAR_SQL = re.compile(r"\b(over|select)\b|(?<!count)\(\s*\*|[,.]\s*\*\s*[,)]", re.IGNORECASE)
_UNCLEAR = ("WindowExpression", "SubqueryExpression", "UnresolvedRegex")


class ConnectNode(Node):
    def __init__(self, frame: Any) -> None:
        self._frame, self._plan = frame, frame._plan
        self._name = type(self._plan).__name__

    @property
    def frame(self) -> DataFrame:
        return self._frame

    @cached_property
    def kind(self) -> Kind:
        plan = self._plan
        if SOURCE_KIND in vars(plan):
            return vars(plan)[SOURCE_KIND]
        if self._restated is not None:
            return Kind.MAP
        match self._name:
            case "Project" | "WithColumns":
                return self._kind_of_projection()
            case "Filter":
                return Kind.UNKNOWN if _is_unclear(plan.filter._expr) else Kind.FILTER
            case "Hint" if plan._name.lower() in ("broadcast", "broadcastjoin", "mapjoin", "merge", "shuffle_hash"):
                return Kind.MAP
            case "Sort":
                return Kind.TOTAL_SORT if plan.is_global else Kind.SORT
            case "Repartition":
                return Kind.SHUFFLE if plan._shuffle else Kind.COALESCE
            case "RepartitionByExpression":
                by_range = any(_is(column._expr, "SortOrder") for column in plan.columns)
                return Kind.RANGE_SHUFFLE if by_range else Kind.SHUFFLE
            case "SetOperation" if plan.set_op == "union" and plan.is_all:
                return Kind.UNION
            case "Aggregate" if plan._group_type in ("groupby", "pivot"):
                return Kind.GROUPS
            case "Deduplicate":
                return Kind.GROUPS
            case "DataSource" if plan._format == "jdbc":
                return Kind.UNORDERED
            case "DataSource" | "Read" if self._is_scan:
                return Kind.FILES
        return _KINDS.get(self._name, Kind.UNKNOWN)

    @cached_property
    def _is_scan(self) -> bool:
        return resolves(self.frame.select(self.frame.metadataColumn("_metadata")["file_block_start"]))

    @property
    def _restated(self) -> DataFrame | None:
        """The same frame in steps that can be read. It is kept with the plan, which later frames share."""
        known = vars(self._plan)
        if _RESTATED not in known:
            is_opaque = self._name == "CachedRelation" or (self._name == "Read" and not self._is_scan)
            known[_RESTATED] = restated(self.frame) if is_opaque else self._sorted_before_selecting()
        return known[_RESTATED]

    def _sorted_before_selecting(self) -> DataFrame | None:
        """Spark lets a sort name a column that the `select` before it has left out."""
        if self._name != "Sort" or not _is(self._plan._child, "Project"):
            return None
        selection = ConnectNode(ConnectFrame(self._plan._child, self._frame._session))
        parts = [part for column in self._plan.columns for part in _parts(column._expr)]
        named = {pair[0] for pair in map(_renaming, parts) if pair and not _found(pair[0], self.frame.columns)}
        below = selection.children[0].frame
        lost = sorted(filter(None, (_found(name, below.columns) for name in named))) if named else []
        if not lost or selection.kind not in (Kind.MAP, Kind.EXPAND):
            return None
        return self._with_children([selection.over([below], lost)]).drop(*lost)

    def _kind_of_projection(self) -> Kind:
        outputs = [column._expr for column in self._plan._columns]
        if any(map(_is_unclear, outputs)):
            return Kind.UNKNOWN
        if any(_GENERATORS.fullmatch(name) for output in outputs for name in _functions(output)):
            return Kind.EXPAND
        if self._name == "WithColumns" or any(_is_star(output) or _renaming(output) for output in outputs):
            return Kind.MAP
        # Only the server knows whether a function is an aggregate.
        probe = self.children[0].frame.selectExpr("*", "spark_partition_id() AS __probe")
        return Kind.MAP if resolves(self.over([probe], ["__probe"])) else Kind.GROUPS

    @cached_property
    def children(self) -> Sequence[Node]:
        if self._restated is not None:
            return [ConnectNode(self._restated)]
        plans = [getattr(self._plan, member) for member in self._child_members]
        return [ConnectNode(ConnectFrame(plan, self._frame._session)) for plan in plans]

    @property
    def _child_members(self) -> tuple[str, ...]:
        return {"SetOperation": ("_child", "other"), "Join": ("left",)}.get(self._name, ("_child",))

    @property
    def mark(self) -> Any:
        return vars(self._plan).get("_partitioners_mark")

    def set_mark(self, mark: Any) -> None:
        self._plan._partitioners_mark = mark

    @property
    def partitions(self) -> int | None:
        plan = self._plan
        if self.kind is Kind.UNORDERED:
            options = {name.lower(): value for name, value in (plan._options or {}).items()}
            return len(plan._predicates or ()) or int("partitioncolumn" not in options or options["numpartitions"])
        return getattr(plan, "_num_partitions", None) or getattr(plan, "num_partitions", None)

    @cached_property
    def expressions(self) -> Sequence[Expression]:
        plan = self._plan
        if self._name == "Deduplicate":
            columns = [F.col(quote_name(name)) for name in plan.column_names or self.frame.columns]
        else:
            columns = getattr(plan, "columns", None) or getattr(plan, "_grouping_cols", [])
        return [self._described(column._expr) for column in columns]

    def _described(self, expression: Any) -> Expression:
        descending, nulls_first = False, True
        if _is(expression, "SortOrder"):
            descending, nulls_first, expression = not expression._ascending, expression._nullsFirst, expression._child
        renaming = _renaming(expression)
        name = renaming and _found(renaming[1], self.frame.columns)
        is_repeatable = not any(map(_UNREPEATABLE.fullmatch, _functions(expression)))
        return Expression(Column(expression), name or None, is_repeatable, descending, nulls_first)

    def renamed(self, name: str) -> str | None:
        if self._name not in ("Project", "WithColumns", "Drop", "ToDF", "WithColumnsRenamed", "Join"):
            return name
        before, after = self.children[0].frame.columns, self.frame.columns
        if before.count(name) != 1:
            return None
        candidates = [name]
        if self._name in ("ToDF", "WithColumnsRenamed"):
            candidates = [after[before.index(name)]]
        elif self._name in ("Project", "WithColumns"):
            outputs = [column._expr for column in self._plan._columns]
            pairs = list(map(_renaming, outputs))
            keeps_rest = any(_is_star(output) == "*" for output in outputs)
            if self._name == "WithColumns":
                written = self._plan._columnNames
                pairs = [pair and (pair[0], new) for pair, new in zip(pairs, written, strict=True)]
                keeps_rest = all(_found(new, before) != name for new in written)
            copies = [pair[1] for pair in pairs if pair and _found(pair[0], before) == name]
            candidates = sorted([name] * keeps_rest + copies, key=name.__ne__)
        return next((candidate for candidate in candidates if after.count(candidate) == 1), None)

    def over(self, children: Sequence[DataFrame], carried: Sequence[str]) -> DataFrame:
        first = children[0]
        if self._restated is not None:
            same: Any = first.select("*")
            same._plan._root_plan_id = self._plan._plan_id
            return same
        plan = self._with_children(children)._plan
        if self._name == "ToDF":
            names = iter(plan._cols)
            plan._cols = [name if name in carried else next(names) for name in first.columns]
        elif self._name == "Project":
            if any(_is_star(column._expr) for column in plan._columns):
                present = ConnectFrame(plan, self._frame._session).columns
                carried = [name for name in carried if name not in present]
            plan._columns = [*plan._columns, *(F.col(quote_name(name)) for name in carried)]
        return ConnectFrame(plan, self._frame._session)

    def _with_children(self, children: Sequence[Any]) -> Any:
        # The copy keeps the plan's id, by which `frame["name"]` finds its frame.
        plan = copy.copy(self._plan)
        vars(plan).pop(_RESTATED, None)
        for member, child in zip(self._child_members, children, strict=True):
            setattr(plan, member, child._plan)
        return ConnectFrame(plan, self._frame._session)

    @property
    def shows_partitioning(self) -> bool:
        return self._name not in ("Project", "WithColumns", "Filter")  # any function may be a Python UDF

    @property
    def may_hide_a_sort(self) -> bool:
        return self._name not in ("Join", "DataSource")

    @cached_property
    def files(self) -> Sequence[str]:
        return self.frame.inputFiles()

    @property
    def has_row_index(self) -> bool:
        return getattr(self._plan, "_format", None) == "parquet"


def _is(expression: Any, name: str) -> bool:
    return type(expression).__name__ == name


def _parts(expression: Any) -> Iterator[Any]:
    yield expression
    for child in expression.children:
        yield from _parts(child)


def _bare_sql(expression: Any) -> str:
    return _QUOTED.sub("''", expression._expr) if _is(expression, "SQLExpression") else ""


def _functions(expression: Any) -> Iterator[str]:
    for part in _parts(expression):
        yield from re.findall(r"(\w+)\s*\(", _bare_sql(part).lower())
        if _is(part, "UnresolvedFunction") or _is(part, "CallFunction"):
            yield part._name.lower()
        elif _is(part, "CommonInlineUserDefinedFunction") and not part._deterministic:
            yield "rand"


def _is_unclear(expression: Any) -> bool:
    return any(
        type(part).__name__ in _UNCLEAR
        or _UNCLEAR_SQL.search(_bare_sql(part))
        or (_is_star(part) and part is not expression)
        for part in _parts(expression)
    )


def _is_star(expression: Any) -> str:
    """The star as it is written, or nothing."""
    if _is(expression, "UnresolvedStar"):
        return expression._unparsed_target or "*"
    text = _bare_sql(expression).strip()
    return text if re.match(r"([\w'.]+\.)?\*", text) else ""


def _renaming(expression: Any) -> tuple[str, str] | None:
    """The old name and the new, where the expression is just a column."""
    if _is(expression, "ColumnAlias"):
        inner = _renaming(expression._child)
        return inner and (inner[0], expression._alias[0])
    if _is(expression, "ColumnReference"):
        text = expression._unparsed_identifier
        return (_unquoted(text), _unquoted(text)) if re.fullmatch(rf"{NAME}|[^.`]+", text) else None
    found = _RENAMING.fullmatch(expression._expr) if _is(expression, "SQLExpression") else None
    return found and (_unquoted(found[1]), _unquoted(found[2] or found[1]))


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name


def _found(name: str, columns: Sequence[str]) -> str | None:
    alike = [column for column in columns if column == name] or [
        column for column in columns if column.lower() == name.lower()
    ]
    return alike[0] if len(alike) == 1 else None
