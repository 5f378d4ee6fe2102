"""An Iceberg table, through the catalog that Spark has for it."""

import json
import re
import struct
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from partitioners.compaction.figures import FIELD_ID, Figures
from partitioners.compaction.goal import Goal, Path
from partitioners.compaction.iceberg_storage import locate_as_catalog
from partitioners.compaction.log_table import LogTable, Placed, java_list
from partitioners.compaction.spark_reading import LOGICAL_NAME
from partitioners.compaction.table import Replacement, Rewrite, TableFile
from partitioners.errors import UsageError
from partitioners.files.job import Job
from partitioners.formats.columnar.parquet_footer import footer_bytes
from partitioners.formats.columnar.parquet_heritage import WRITABLE_CODECS
from partitioners.formats.table_schema import leaf_fields
from partitioners.order.instants import SPARK_TIMESTAMP
from partitioners.order.key_spec import Key, quote_name
from partitioners.spark import internals
from partitioners.spark.runner import SparkRunner
from partitioners.storage.base import Location
from partitioners.storage.local import mapped

_TYPES = {"int": pa.int32(), "time": pa.time64("us"), "uuid": pa.binary(16)}
_TYPES |= {"timestamp": pa.timestamp("us"), "timestamptz": SPARK_TIMESTAMP}
_LINEAGE = {"_row_id": 2147483540, "_last_updated_sequence_number": 2147483539}  # with their reserved ids
_LATEST_VERSION = 3
_PARQUET = "shaded.org.apache.parquet"
_FILTERED = "write.parquet.bloom-filter-enabled.column."


def iceberg(name: str) -> Any:
    return internals.java_class(f"org.apache.iceberg.{name}")


class _Entry(NamedTuple):
    task: Any  # the JVM's FileScanTask
    path: str
    live_rows: int | None


class IcebergTable(LogTable):
    """A file of an earlier partition spec stays in that spec, as do the delete files that may name it."""

    kind = "iceberg"
    conflicts = tuple(f"org.apache.iceberg.exceptions.{name}Exception" for name in ("Validation", "CommitFailed"))

    def __init__(self, name: str, table: Any, job: Job, runner: SparkRunner) -> None:
        reach = partial(locate_as_catalog, table.io(), runner)
        super().__init__(name, reach(table.location()), job, runner, reach)
        self._table = table
        self._labels: dict[str, str] = {}
        self._partitions: dict[str, tuple[Any, Any]] = {}  # by label: its spec, and its values if that has fields
        self._paths: dict[Location, str] = {}

    def files(self, where: str | None) -> list[TableFile]:
        self._table.refresh()
        # Other threads share the catalog's table and refresh it, so the plan keeps to a copy.
        self._planned = iceberg("SerializableTable").copyOf(self._table)
        self._read_metadata()
        self._snapshot = self._planned.currentSnapshot()
        found = self._scanned(self._planned.newScan())
        if where is not None:
            wanted = {
                partition for partition, _, _ in self._scanned(self._planned.newScan().filter(self._filter(where)))
            }
            found = [each for each in found if each[0] in wanted]
        records = [record["data-file"] for _, _, record in found]
        if any(record.get("key-metadata") for record in records):
            raise self.refusal("encrypted files")
        files = self.input_files([(record["file-path"], record["file-size-in-bytes"]) for record in records])
        if len({file.location for file in files}) < len(files):
            raise self.refusal("a file that it lists twice")
        return [
            TableFile(
                file,
                partition,
                None,
                bool(whole.get("delete-files")),
                _Entry(task, own["file-path"], _live_rows(whole)),
            )
            for file, own, (partition, task, whole) in zip(files, records, found, strict=True)
        ]

    def declared_order(self) -> tuple[Sequence[Key], bool]:
        if None in self._order:
            raise UsageError(f"{self.name} is ordered by a transform of a column. Name columns to sort by with --key.")
        return (list(filter(None, self._order)), False) if self._order else super().declared_order()

    def partition_columns(self) -> Sequence[str]:
        return self._constant

    def family(self, rewrite: Rewrite) -> Any:
        """A file that has the columns for row ids may still leave some of them to its manifest."""
        family = super().family(rewrite)
        return not self._has_lineage and family

    def live_rows(self, file: TableFile) -> int | None:
        return file.entry.live_rows

    def described_columns(self) -> Sequence[Path]:
        return list(self._floats)

    def frame(self, rewrites: Sequence[Rewrite]) -> Iterator[tuple[DataFrame, Column, Mapping[str, int]]]:
        """As Iceberg's own rewrite reads."""
        tasks = java_list([each.entry.task for rewrite in rewrites for each in rewrite.files])
        tables, staged = iceberg("spark.SparkTableCache").get(), iceberg("spark.ScanTaskSetManager").get()
        tables.add(name := str(uuid.uuid4()), self._planned)
        try:
            staged.stageTasks(self._planned, name, tasks)
            nbytes = sum(rewrite.nbytes for rewrite in rewrites) // self.runner.resources.slots
            reader = self.runner.spark.read.format("iceberg").option("file-open-cost", 0)
            frame = reader.option("split-size", min(max(nbytes + nbytes // 16, 1 << 22), 1 << 27)).load(name)
            numbers = {each.entry.path: number for number, rewrite in enumerate(rewrites) for each in rewrite.files}
            # With row lineage, Spark finds none of the other metadata columns.
            yield frame, F.input_file_name() if self._has_lineage else F.col("_file"), numbers
        finally:
            tables.remove(name)
            staged.removeTasks(self._planned, name)

    def new_location(self, rewrite: Rewrite, name: str) -> Location:
        spec, values = self._partitions[rewrite.partition]
        path = self._new_path(name) if values is None else self._new_path(spec, values, name)
        self._paths[location := self.locate(path)] = path
        if location.storage != self.root.storage:
            raise self.refusal(f"its data in another file system than {self.root}")
        return location

    def log(self, replacements: Sequence[Replacement], placed: Placed, goal: Goal) -> None:
        # With the old sequence number, equality deletes that came since then apply to the new files too.
        rewrite = self._table.newRewrite().validateFromSnapshot(self._snapshot.snapshotId())
        rewrite.dataSequenceNumber(self._snapshot.sequenceNumber())
        declared = [key and self.stored_key(key) for key in self._order if not key or key.column not in self._fixed]
        is_declared = bool(declared) and not goal.cluster and list(goal.keys[: len(declared)]) == declared
        delete, add, new_builder = rewrite.deleteFile, rewrite.addFile, iceberg("DataFiles").builder
        new = [each for replacement in replacements for each in replacement.new]
        footers = mapped(self.root, footer_bytes, [replace(each.file, location=placed[each]) for each in new])
        metrics = {each: self._metrics(footer, each) for each, footer in zip(new, footers, strict=True)}
        for replacement in replacements:
            for each in replacement.old.files:
                delete(each.entry.task.file())
            spec, values = self._partitions[replacement.old.partition]
            for each in replacement.new:
                builder = new_builder(spec).withPath(self._paths[placed[each]]).withFileSizeInBytes(each.file.size)
                builder = builder if values is None else builder.withPartition(values)
                builder = builder.withSortOrder(self._planned.sortOrder()) if is_declared else builder
                add(builder.withMetrics(metrics[each]).build())
        rewrite.commit()

    def _metrics(self, footer: bytes, new: TableFile) -> Any:
        """Iceberg reads them from the footer, which cannot say whether a float is ever NaN."""
        metrics = self._footer_metrics(footer)
        figures: Figures = new.figures  # type: ignore[assignment]
        for column, (number, code) in self._floats.items():
            span, bounds = figures.spans[column], (metrics.lowerBounds(), metrics.upperBounds())
            for own, end, zero in zip(bounds, (span.low, span.high), (-0.0, 0.0), strict=True):
                if span.low is None or span.has_nan:
                    own.remove(number)
                else:
                    own.put(number, self._wrap(struct.pack(code, end or zero)))
        return metrics

    def _read_metadata(self) -> None:
        version = iceberg("TableUtil").formatVersion(self._table)
        properties = dict(self._planned.properties())
        if version > _LATEST_VERSION:
            raise self.refusal(f"the format version {version}")
        if "encryption.key-id" in properties:
            raise self.refusal("encryption")
        if (kind := properties.get("write.format.default", "parquet").lower()) != "parquet":
            raise self.refusal(f"the file format {kind}")
        self.codec = WRITABLE_CODECS.get(properties.get("write.parquet.compression-codec", "").upper())
        self._has_lineage = version >= 3
        config = iceberg("MetricsConfig").forTable(self._planned)
        self._footer_metrics, self._new_path = _metrics_reader(config), self._planned.locationProvider().newDataLocation
        self._wrap = internals.java_class("java.nio.ByteBuffer").wrap
        columns = json.loads(iceberg("SchemaParser").toJson(self._planned.schema()))["fields"]
        lineage = [{"name": name, "id": number, "type": "long"} for name, number in _LINEAGE.items()]
        self.set_schema(list(map(self._field, columns + lineage * self._has_lineage)))
        name_of = self._planned.schema().findColumnName
        asked = {name for name, value in properties.items() if name.startswith(_FILTERED) and value.lower() == "true"}
        leaves = enumerate(int(field.metadata[FIELD_ID]) for field in leaf_fields(self.schema) if asked)
        self.filtered_leaves = [leaf for leaf, number in leaves if f"{_FILTERED}{name_of(number)}" in asked]
        scalars = {int(field.metadata[FIELD_ID]): (path, field.type) for path, field in _scalars(self.schema, ())}
        mode = iceberg("MetricsUtil").metricsMode
        self._floats = {
            tuple(map(str.lower, path)): (number, "<f" if kind == pa.float32() else "<d")
            for number, (path, kind) in scalars.items()
            if pa.types.is_floating(kind)
            and mode(self._planned.schema(), config, number).toString() not in ("none", "counts")
        }
        specs = [json.loads(iceberg("PartitionSpecParser").toJson(each)) for each in self._planned.specs().values()]
        by_value = ({each["source-id"] for each in spec["fields"] if each["transform"] == "identity"} for spec in specs)
        constant = [scalars[number][0] for number in set.intersection(*by_value) if number in scalars]
        self._constant = [path[0] for path in constant if len(path) == 1]
        self._fixed = list(map(_name_of, constant))
        self._order = [
            Key(
                _name_of(scalars[each["source-id"]][0]),
                each["direction"] == "desc",
                each["null-order"] == "nulls-first",
            )
            if each["transform"] == "identity"
            else None
            for each in json.loads(iceberg("SortOrderParser").toJson(self._planned.sortOrder()))["fields"]
        ]

    def _field(self, column: Mapping[str, Any]) -> pa.Field:
        metadata = {FIELD_ID: str(column["id"]), LOGICAL_NAME: column["name"]}
        return pa.field(column["name"], self._type(column["type"]), not column.get("required"), metadata)

    def _type(self, kind: Any) -> pa.DataType:
        def inner(name: str) -> pa.Field:
            is_required = kind.get(f"{name}-required", True)
            return self._field({"name": name, "id": kind[f"{name}-id"], "type": kind[name], "required": is_required})

        if isinstance(kind, str):
            fixed = re.fullmatch(r"fixed\[(\d+)]", kind)
            return pa.binary(int(fixed[1])) if fixed else self.scalar_type(kind, _TYPES)
        if kind["type"] == "struct":
            return pa.struct(list(map(self._field, kind["fields"])))
        return pa.list_(inner("element")) if kind["type"] == "list" else pa.map_(inner("key"), inner("value"))

    def _scanned(self, scan: Any) -> list[tuple[str, Any, Any]]:
        """Each file's partition, its task, and that task's record."""
        as_json, found = iceberg("ScanTaskParser").toJson, []
        planned = scan.planFiles()
        try:
            tasks = iceberg("relocated.com.google.common.collect.Lists").newArrayList(planned.iterator())
        finally:
            planned.close()
        for task in tasks:
            record = json.loads(as_json(task))
            partition = json.dumps([record["spec"]["spec-id"], record["data-file"].get("partition")])
            if partition not in self._labels:
                spec, values = task.spec(), task.partition()
                label = spec.partitionToPath(values)
                label = self._labels[partition] = f"{label} {partition}".strip() if label in self._partitions else label
                self._partitions[label] = spec, values if spec.isPartitioned() else None
            found.append((self._labels[partition], task, record))
        return sorted(found, key=lambda each: each[2]["data-file"]["file-path"])

    def _filter(self, where: str) -> Any:
        converter = internals.java_class("org.apache.spark.sql.execution.datasources.SparkExpressionConverter")
        session = internals.java_session(self.runner.spark)
        try:
            condition = converter.collectResolvedSparkExpression(session, self.name, where)
            return converter.convertToIcebergExpression(condition)
        except Py4JJavaError, PySparkException:
            raise UsageError(
                f"Iceberg cannot choose partitions by --where {where!r:.200}. Compare the columns that {self.name} is "
                "partitioned by with plain values."
            ) from None


def _metrics_reader(config: Any) -> Callable[[bytes], Any]:
    """Of a footer. Given a file, Iceberg would parse Hadoop's settings anew, which takes longer than all the rest."""
    options = iceberg(f"{_PARQUET}.ParquetReadOptions").builder().build()
    converter = iceberg(f"{_PARQUET}.format.converter.ParquetMetadataConverter")
    parse, whole = converter(options).readParquetMetadata, converter.NO_FILTER
    metrics, no_counts = iceberg("parquet.ParquetUtil").footerMetrics, java_list([]).stream
    stream = internals.java_class("java.io.ByteArrayInputStream")
    return lambda footer: metrics(parse(stream(footer), whole), no_counts(), config)


def _live_rows(task: Mapping[str, Any]) -> int | None:
    """Only a deletion vector says how many rows it takes from one file."""
    deletes = task.get("delete-files", ())
    if any(each["file-format"].lower() != "puffin" for each in deletes):
        return None
    return task["data-file"]["record-count"] - sum(each["record-count"] for each in deletes)


def _scalars(fields: Sequence[pa.Field], above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], pa.Field]]:
    """Those that no list or map holds."""
    for field in fields:
        path = (*above, field.name)
        yield from _scalars(list(field.type), path) if pa.types.is_struct(field.type) else [(path, field)]


def _name_of(path: Sequence[str]) -> str:
    return ".".join(path) if all(re.fullmatch(r"[\w-]+", name) for name in path) else quote_name(*path)
