"""A DataFrame whose partitions are the files that we say, in our order. Spark's reader cuts and packs as it likes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from partitioners.spark.internals.calls import has_jvm, scala_items, scala_list, static
from partitioners.spark.internals.classic_nodes import frame_of, tag

_SQL = "org.apache.spark.sql"
_SOURCES, _EXPRESSIONS = f"{_SQL}.execution.datasources", f"{_SQL}.catalyst.expressions"
_FORMATS = {
    "parquet": "parquet.ParquetFileFormat",
    "orc": "orc.OrcFileFormat",
    "json": "json.JsonFileFormat",
    "csv": "csv.CSVFileFormat",
    "text": "text.TextFileFormat",
}


def scan_partitions(
    plain: Any,
    needed: Collection[str],
    partitions: Sequence[Sequence[tuple[str, int]]],
    kind: str,
    options: Mapping[str, str],
    route: str,
    hashed_by: Sequence[str] = (),
    sorted_by: Sequence[tuple[str, bool, bool]] = (),
) -> DataFrame:
    """Each partition is some files, as URIs and sizes, and the added column `route` holds its number.

    `plain` is Spark's own frame of the same files, of which the `needed` columns are read. Spark is told on trust that
    the rows are `hashed_by` some columns, or else placed by `route`, and `sorted_by` some: each with whether it
    descends, and whether its nulls come first.
    """
    spark = plain.sparkSession
    session, jvm = spark._jsparkSession, spark._jvm

    def new(name: str, *arguments: Any) -> Any:
        return getattr(jvm, name)(*arguments)

    def struct(fields: Sequence[T.StructField]) -> Any:
        return session.parseDataType(T.StructType(list(fields)).json())

    added = [T.StructField(route, T.IntegerType(), nullable=False)]
    fields = [field for field in plain.schema.fields if field.name in needed]
    columns, whole = struct(plain.schema.fields), struct([*fields, *added])
    settings = jvm.PythonUtils.toScalaMap({**options, "returning_batch": "false"})
    hadoop = session.sessionState().newHadoopConfWithOptions(settings)
    nothing, no_map = scala_list([]), jvm.PythonUtils.toScalaMap({})
    read = new(f"{_SOURCES}.{_FORMATS[kind]}").buildReaderWithPartitionValues(
        session, columns, struct(added), struct(fields), nothing, settings, hadoop
    )
    groups = scala_list([_file_partition(spark, index, files, no_map) for index, files in enumerate(partitions)])
    file_options = new(f"{_SQL}.catalyst.FileSourceOptions", settings)
    rdd = new(f"{_SOURCES}.FileScanRDD", session, read, groups, whole, nothing, no_map, file_options)

    output = static(f"{_SQL}.catalyst.types.DataTypeUtils", "toAttributes")(whole)
    column = dict(zip([*(field.name for field in fields), route], scala_items(output), strict=True))
    physical, count = f"{_SQL}.catalyst.plans.physical", len(partitions)
    if hashed_by:
        placement = new(f"{physical}.HashPartitioning", scala_list([column[name] for name in hashed_by]), count)
    else:
        number = new(f"{_EXPRESSIONS}.DirectShufflePartitionID", column[route])
        placement = new(f"{physical}.ShufflePartitionIdPassThrough", number, count)
    order = [
        new(
            f"{_EXPRESSIONS}.SortOrder",
            column[name],
            static(f"{_EXPRESSIONS}.{'Descending' if descending else 'Ascending'}$", "MODULE$"),
            static(f"{_EXPRESSIONS}.Nulls{'First' if nulls_first else 'Last'}$", "MODULE$"),
            nothing,
        )
        for name, descending, nulls_first in sorted_by
    ]
    # With its size known, a small data set is still broadcast.
    size, none = new("scala.Some", plain._jdf.logicalPlan().stats()), static("scala.None$", "MODULE$")
    plans = static(f"{_SQL}.execution.LogicalRDD$", "MODULE$")
    later = [False] * ("apply$default$10" in dir(plans))  # later releases ask whether it is a checkpoint
    plan = plans.apply(output, rdd, placement, scala_list(order), False, none, session, size, none, *later)
    plan.setTagValue(tag("files"), plain._jdf.logicalPlan())
    return frame_of(spark, plan)


def input_files(frame: Any) -> list[str]:
    """`inputFiles`, with those that `scan_partitions` has put out of Spark's sight."""
    leaves = scala_items(frame._jdf.logicalPlan().collectLeaves()) if has_jvm(frame) else []
    scans = [found.get() for leaf in leaves if (found := leaf.getTagValue(tag("files"))).isDefined()]
    return [uri for each in (frame, *(frame_of(frame.sparkSession, s) for s in scans)) for uri in each.inputFiles()]


def _file_partition(spark: Any, index: int, files: Sequence[tuple[str, int]], no_map: Any) -> Any:
    gateway, part = spark.sparkContext._gateway, static(f"{_SOURCES}.PartitionedFile", "apply")
    values = static(f"{_SQL}.catalyst.InternalRow", "fromSeq")(scala_list([index]))
    parts = gateway.new_array(getattr(spark._jvm, f"{_SOURCES}.PartitionedFile"), len(files))
    hosts = gateway.new_array(spark._jvm.java.lang.String, 0)
    for place, (uri, nbytes) in enumerate(files):
        path = static("org.apache.spark.paths.SparkPath", "fromPathString")(uri)
        parts[place] = part(values, path, 0, nbytes, hosts, 0, nbytes, no_map)
    return static(f"{_SOURCES}.FilePartition", "apply")(index, parts)
