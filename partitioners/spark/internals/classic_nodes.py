"""Reads and rebuilds a DataFrame's analyzed plan through the JVM's objects."""

import pickle
from collections.abc import Sequence
from functools import cache, cached_property, reduce
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.classic.column import Column
from pyspark.sql.classic.dataframe import DataFrame as ClassicFrame

from partitioners.spark.internals import lineage
from partitioners.spark.internals.calls import defaults, scala_items, scala_list, static
from partitioners.spark.internals.nodes import Expression, Kind, Node
from partitioners.units import MIB

_SQL = "org.apache.spark.sql"
_KINDS = {
    **dict.fromkeys(("Range", "LocalRelation", "OneRowRelation"), Kind.LIST),
    **dict.fromkeys(("Project", "SubqueryAlias", "View", "ResolvedHint", "CollectMetrics"), Kind.MAP),
    **dict.fromkeys(("Filter", "Sample", "LocalLimit"), Kind.FILTER),
    **dict.fromkeys(("Aggregate", "Deduplicate"), Kind.GROUPS),
    "GlobalLimit": Kind.LIMIT,
    "Generate": Kind.EXPAND,
    "Union": Kind.UNION,
}
_STAND_INS = ("LogicalRDD", "WithCTE")  # for their `_original`
_PIECE_NBYTES = 256 * MIB
_WHOLE_NBYTES = 2**40


def tag(name: str) -> Any:
    return _tag(static(f"{_SQL}.catalyst.trees.TreeNodeTag", "apply"), name)


@cache
def _tag(make: Any, name: str) -> Any:
    return make(f"partitioners.{name}")


def frame_of(session: Any, plan: Any) -> DataFrame:
    return ClassicFrame(static(f"{_SQL}.classic.Dataset", "ofRows")(session._jsparkSession, plan), session)


class ClassicNode(Node):
    def __init__(self, session: SparkSession, plan: Any = None, frame: DataFrame | None = None) -> None:
        self._session: Any = session
        vars(self).update({"plan": plan} if frame is None else {"frame": frame})

    @cached_property
    def plan(self) -> Any:
        return self.frame._jdf.logicalPlan()

    @cached_property
    def frame(self) -> DataFrame:
        return frame_of(self._session, self.plan)

    @cached_property
    def _name(self) -> str:
        return self.plan.nodeName()

    @cached_property
    def kind(self) -> Kind:
        plan = self.plan
        match self._name:
            case "Project" | "Filter" if not plan.subqueries().isEmpty():
                return Kind.UNKNOWN  # it may become a join
            case "Sort":
                return Kind.TOTAL_SORT if getattr(plan, "global")() else Kind.SORT
            case "Repartition":
                return Kind.SHUFFLE if plan.shuffle() else Kind.COALESCE
            case "RepartitionByExpression":
                first = plan.partitionExpressions().headOption()
                return Kind.RANGE_SHUFFLE if first.isDefined() and _is(first.get(), "SortOrder") else Kind.SHUFFLE
            case "LogicalRDD" | "WithCTE" if self._original is not None:
                return Kind.MAP
            case "LogicalRDD":
                return Kind.LIST if lineage.has_real_order(plan.rdd()) else Kind.UNORDERED
            case "LogicalRelation":
                kinds = {"HadoopFsRelation": Kind.FILES, "JDBCRelation": Kind.UNORDERED}
                return kinds.get(self._relation.getClass().getSimpleName(), Kind.UNKNOWN)
        return _KINDS.get(self._name, Kind.UNKNOWN)

    @cached_property
    def _relation(self) -> Any:
        return self.plan.relation()

    @cached_property
    def _original(self) -> Any:
        """The plan that `reusing_shuffles` made this RDD of, or a query with its WITH clause written out."""
        if self._name == "WithCTE":
            rule = static(f"{_SQL}.catalyst.optimizer.InlineCTE$", "MODULE$")
            inlined = rule.apply(*defaults(rule, "apply")).apply(self.plan)
            return None if _is(inlined, "WithCTE") else inlined
        found = self.plan.getTagValue(tag("original"))
        return found.get() if found.isDefined() and found.get().output().equals(self.plan.output()) else None

    @cached_property
    def children(self) -> Sequence[Node]:
        plans = [self._original] if self._name in _STAND_INS else scala_items(self.plan.children())
        return [ClassicNode(self._session, plan) for plan in plans]

    @cached_property
    def mark(self) -> Any:
        found = self.plan.getTagValue(tag("mark"))
        return pickle.loads(found.get()) if found.isDefined() else None

    def set_mark(self, mark: Any) -> None:
        self.plan.setTagValue(tag("mark"), pickle.dumps(mark))
        vars(self)["mark"] = mark

    @cached_property
    def partitions(self) -> int | None:
        match self._name:
            case "Repartition":
                return self.plan.numPartitions()
            case "RepartitionByExpression" | "Range":
                stated = self.plan.numSlices() if self._name == "Range" else self.plan.optNumPartitions()
                return stated.get() if stated.isDefined() else None
            case "LogicalRDD":
                return self.plan.rdd().getNumPartitions()
            case "LogicalRelation" if self.kind is Kind.UNORDERED:
                return len(self._relation.parts())
        return None

    @cached_property
    def expressions(self) -> Sequence[Expression]:
        members = {
            "Sort": "order",
            "RepartitionByExpression": "partitionExpressions",
            "Aggregate": "groupingExpressions",
            "Deduplicate": "keys",
        }
        found = scala_items(getattr(self.plan, members[self._name])()) if self._name in members else []
        return list(map(self._described, found))

    def _described(self, expression: Any) -> Expression:
        descending, nulls_first = False, True
        if _is(expression, "SortOrder"):
            descending = not expression.isAscending()
            nulls_first = expression.nullOrdering().productPrefix() == "NullsFirst"
            expression = expression.child()
        column = Column(static(f"{_SQL}.classic.ExpressionUtils", "column")(expression))
        name = expression.name() if _is(expression, "AttributeReference") else None
        if name == "_nondeterministic":  # Spark has moved the expression into a projection
            return Expression(column, None, False, descending, nulls_first)
        if self._name == "Aggregate":
            name = self._selected(self.plan.aggregateExpressions(), expression, name)
        name = name if self._names.count(name) == 1 else None
        return Expression(column, name, expression.deterministic(), descending, nulls_first)

    @cached_property
    def _names(self) -> list[str | None]:
        return list(self.frame.columns)

    def renamed(self, name: str) -> str | None:
        if self._name != "Project":
            return name if self._name not in ("Generate", "Join") or self._names.count(name) == 1 else None
        child: Any = self.children[0]
        if child._names.count(name) != 1:
            return None
        attribute = child.plan.output().apply(child._names.index(name))
        if not self.plan.references().contains(attribute):
            return None
        return self._selected(self.plan.projectList(), attribute, name)

    def _selected(self, outputs: Any, wanted: Any, likely_name: str | None) -> str | None:
        names = self._names
        for index in sorted(range(len(names)), key=lambda index: names[index] != likely_name):
            output = outputs.apply(index)
            if (output.child() if _is(output, "Alias") else output).semanticEquals(wanted):
                return names[index] if names.count(names[index]) == 1 else None
        return None

    def over(self, children: Sequence[DataFrame], carried: Sequence[str]) -> DataFrame:
        if self._name in ("Union", *_STAND_INS):
            return reduce(lambda first, second: first.union(second), children)
        child = ClassicNode(self._session, frame=children[0]).plan
        if self._name == "Project":
            attributes = list(map(static(f"{_SQL}.catalyst.analysis.UnresolvedAttribute", "quoted"), carried))
            return frame_of(
                self._session, self.plan.copy(self.plan.projectList().concat(scala_list(attributes)), child)
            )
        # `withNewChildren` would keep a child that only looks equal, as a scan from `in_pieces` does.
        plan = self.plan.withNewChildrenInternal(self.plan.children().updated(0, child).toIndexedSeq())
        plan.copyTagsFrom(self.plan)
        return frame_of(self._session, plan)

    @property
    def is_cached(self) -> bool:
        return has_cached_frames(self._session) and super().is_cached

    @property
    def shows_partitioning(self) -> bool:
        return not self.plan.containsPattern(static(f"{_SQL}.catalyst.trees.TreePattern", "PYTHON_UDF")())

    @property
    def may_hide_a_sort(self) -> bool:
        return self._name != "Join" and not self._name.endswith("Relation")

    @cached_property
    def files(self) -> Sequence[str]:
        # In one round trip. A URI holds no white space.
        wrap = static("scala.collection.immutable.ArraySeq", "unsafeWrapArray")
        return wrap(self._relation.inputFiles()).mkString("\n").split()

    @cached_property
    def source_nbytes(self) -> int:
        return sum(int(str(leaf.stats().sizeInBytes())) for leaf in scala_items(self.plan.collectLeaves()))

    @cached_property
    def _format(self) -> str:
        return self._relation.fileFormat().getClass().getName()

    @property
    def has_row_index(self) -> bool:
        return self._format == f"{_SQL}.execution.datasources.parquet.ParquetFileFormat"

    def in_pieces(self) -> tuple[DataFrame, bool] | None:
        relation, plan = self._relation, self.plan
        if not self._format.startswith(f"{_SQL}.execution.") or relation.bucketSpec().isDefined():
            return None
        are_whole = relation.location().sizeInBytes() <= _PIECE_NBYTES * max(1, len(self.files))
        # A scan is cut up by the settings of its relation's session, which need not be the query's.
        session = relation.sparkSession().cloneSession()
        settings = session.conf()
        for name in ("maxPartitionBytes", "openCostInBytes"):
            settings.set(f"spark.sql.files.{name}", str(_WHOLE_NBYTES if are_whole else _PIECE_NBYTES))
        settings.unset("spark.sql.files.maxPartitionNum")
        parts = ("location", "partitionSchema", "dataSchema", "bucketSpec", "fileFormat", "options")
        pinned = relation.copy(*(getattr(relation, part)() for part in parts), session)
        scan = plan.copy(pinned, plan.output(), plan.catalogTable(), False, plan.stream())
        return frame_of(self._session, scan), are_whole


def has_cached_frames(session: Any) -> bool:
    return not session._jsparkSession.sharedState().cacheManager().isEmpty()


def _is(expression: Any, name: str) -> bool:
    return expression.nodeName() == name
