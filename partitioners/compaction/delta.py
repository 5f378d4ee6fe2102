"""A Delta table. Delta has no public way to commit a rewrite, so this uses the classes that its own OPTIMIZE does."""

import json
import re
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
import pyspark
from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from partitioners.compaction.delta_statistics import indexed_columns, statistics
from partitioners.compaction.figures import FIELD_ID
from partitioners.compaction.goal import Goal, Path, path_of
from partitioners.compaction.log_table import LogTable, Placed, has_class
from partitioners.compaction.spark_reading import LOGICAL_NAME
from partitioners.compaction.table import Replacement, Rewrite, TableFile
from partitioners.errors import UsageError
from partitioners.files.job import Job
from partitioners.formats.columnar.parquet_heritage import WRITABLE_CODECS
from partitioners.order.instants import SPARK_TIMESTAMP
from partitioners.order.key_spec import Key
from partitioners.spark import internals
from partitioners.spark.runner import SparkRunner
from partitioners.storage.base import Location
from partitioners.storage.s3 import S3Storage

_DELTA, _KERNEL = "org.apache.spark.sql.delta", "io.delta.kernel"
_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
_TYPES = {"byte": pa.int8(), "short": pa.int16(), "integer": pa.int32()}
_TYPES |= {"timestamp": SPARK_TIMESTAMP, "timestamp_ntz": pa.timestamp("us")}
# Each asks nothing of a rewrite that changes no data, or is kept by this module, or by Delta's own commit.
_KNOWN_FEATURES = {
    *("appendOnly", "invariants", "checkConstraints", "changeDataFeed", "generatedColumns", "identityColumns"),
    *("allowColumnDefaults", "timestampNtz", "typeWidening", "typeWidening-preview", "columnMapping"),
    *("deletionVectors", "rowTracking", "clustering", "materializePartitionColumns", "domainMetadata"),
    *("v2Checkpoint", "checkpointProtection", "inCommitTimestamp", "vacuumProtocolCheck"),
    *("variantType", "variantType-preview", "variantShredding", "variantShredding-preview"),  # a column is refused
}
_LINEAGE = {"row_id": "materializedRowIdColumnName", "row_commit_version": "materializedRowCommitVersionColumnName"}
_KEPT_IN_A_REMOVE = ("path", "partitionValues", "size", "tags", "deletionVector", "baseRowId", "stats")


def _delta(name: str) -> Any:
    return internals.java_class(f"{_DELTA}.{name}")


def _seq(items: Any) -> Any:
    return internals.java_class("scala.jdk.javaapi.CollectionConverters").asScala(items).toList()


def _map(pairs: Mapping[str, str]) -> Any:
    return internals.java_class("org.apache.spark.api.python.PythonUtils").toScalaMap(pairs)


def _some(value: Any) -> Any:
    return internals.java_class("scala.Option").apply(value)


def _uris_of(path: str) -> set[str]:
    """As Java spells the path, which it does not always with the same number of slashes."""
    uri = re.sub(r"[\s\x00-\xa0]+", lambda run: quote(run[0], safe="!*'()@&=+$,;:/"), path)
    return {re.sub("^file:/+", start, uri) for start in ("file:/", "file:///")}


class DeltaTable(LogTable):
    kind = "delta"
    conflicts = ("java.util.ConcurrentModificationException",)

    def __init__(self, name: str, root: Location, job: Job, runner: SparkRunner) -> None:
        super().__init__(name, root, job, runner, runner.locate)
        if not has_class(f"{_DELTA}.DeltaLog") or _EXTENSION not in runner.conf.get("spark.sql.extensions", ""):
            release = ".".join(pyspark.__version__.split(".")[:2])
            raise UsageError(
                f"{name} is a Delta table, which needs Delta's own library. Add --packages "
                f"io.delta:delta-spark_{release}_2.13:VERSION --conf spark.sql.extensions={_EXTENSION} "
                f"--conf spark.sql.catalog.spark_catalog={_DELTA}.catalog.DeltaCatalog"
            )
        is_guarded = has_class("io.delta.storage.S3LogStore") or any("delta.logStore." in key for key in runner.conf)
        if isinstance(root.storage, S3Storage) and not is_guarded:
            raise UsageError(
                f"On S3 this release of Delta could overwrite another writer's commit to {name}. Give all its writers "
                "Delta 4.5 or a log store for several clusters. If nothing else writes it meanwhile, say so with "
                f"--conf spark.delta.logStore.{root.uri.partition(':')[0]}.impl=io.delta.storage.S3SingleDriverLogStore"
            )
        self._json = _delta("util.JsonUtils").mapper()

    def files(self, where: str | None) -> list[TableFile]:
        self._log = _delta("DeltaLog").forTable(internals.java_session(self.runner.spark), self.root.uri)
        self._snapshot = self._log.update(False, _some(None), _some(None))
        self._read_metadata()
        adds = self._adds_by_kernel() or self._parsed(self._snapshot.allFiles().collect())
        if where is not None:
            adds = self._meeting(where, adds)
        adds.sort(key=lambda add: add["path"])
        files = self.input_files([(self._path_of(add), add["size"]) for add in adds])
        return [
            TableFile(file, self._partition_of(add), has_deletes=bool(add.get("deletionVector")), entry=add)
            for file, add in zip(files, adds, strict=True)
        ]

    def declared_order(self) -> tuple[Sequence[Key], bool]:
        return (self._clustering(), True) if self._clustering() else super().declared_order()

    def partition_columns(self) -> Sequence[str]:
        return list(self._partitioning)

    def live_rows(self, file: TableFile) -> int | None:
        deleted = (file.entry.get("deletionVector") or {}).get("cardinality", 0)
        return file.figures.rows - deleted if file.figures else None

    def described_columns(self) -> Sequence[Path]:
        return [tuple(map(str.lower, path)) for path in self._indexed]

    def frame(self, rewrites: Sequence[Rewrite]) -> Iterator[tuple[DataFrame, Column, Mapping[str, int]]]:
        adds = self._actions("AddFile", [each.entry for rewrite in rewrites for each in rewrite.files])
        frame = DataFrame(self._log.createDataFrame(self._snapshot, _seq(adds), False, _some(None)), self.runner.spark)
        metadata = frame.metadataColumn("_metadata")
        lineage = (metadata[part].alias(name) for part, name in self._lineage.items())
        numbers = {
            uri: number
            for number, rewrite in enumerate(rewrites)
            for each in rewrite.files
            for uri in _uris_of(self._path_of(each.entry))
        }
        column = f"file {uuid.uuid4().hex}"
        yield frame.select("*", *lineage, metadata["file_path"].alias(column)), F.col(column), numbers

    def new_location(self, rewrite: Rewrite, name: str) -> Location:
        """Beside an old file, unless that belongs to the table that this one is a clone of."""
        folder = rewrite.files[0].file.location.parent
        is_own = folder.storage == self.root.storage and folder.path.startswith(self.root.path + "/")
        return (folder if is_own else self.root) / name

    def log(self, replacements: Sequence[Replacement], placed: Placed, goal: Goal) -> None:
        now, is_liquid = time.time_ns() // 10**6, self._is_clustered_by(goal)
        removes = [
            {name: each.entry[name] for name in (*_KEPT_IN_A_REMOVE, "defaultRowCommitVersion") if name in each.entry}
            | {"deletionTimestamp": now, "dataChange": False, "extendedFileMetadata": True}
            for replacement in replacements
            for each in replacement.old.files
        ]
        adds = [
            {
                "path": quote(placed[each].path.removeprefix(self.root.path).lstrip("/"), safe="/="),
                "partitionValues": replacement.old.files[0].entry["partitionValues"],
                "size": each.file.size,
                "modificationTime": each.file.modified_ns // 10**6,
                "dataChange": False,
                "stats": statistics(each.figures, self._indexed, "deletionVectors" in self._features),
            }
            | ({"clusteringProvider": "liquid"} if is_liquid else {})
            for replacement in replacements
            for each in replacement.new
            if each.figures
        ]
        actions = self._actions("AddFile", adds)
        actions.addAll(self._actions("RemoveFile", removes))
        nothing = _seq(self._actions("AddFile", []))
        operation = _delta("DeltaOperations$Optimize")(nothing, nothing, False, _some(None), False)
        tags = _map({"delta.rowTracking.preserved": "true"} if self._lineage else {})
        # It has read nothing, so only a commit that removed one of the same files, or changed the table, is a conflict.
        self._log.startTransaction(_some(None), _some(self._snapshot)).commit(_seq(actions), operation, tags)

    def _adds_by_kernel(self) -> list[Any] | None:
        """Spark's query for the live files takes longer to compile than a small table takes to rewrite.

        Delta's Kernel needs none. It can tell spellings of one path apart, so the log's checksum must bear it out.
        """
        checksum = self._snapshot.checksumOpt()
        if checksum.isEmpty() or not has_class(f"{_KERNEL}.defaults.engine.DefaultEngine"):
            return None
        engine = internals.java_class(f"{_KERNEL}.defaults.engine.DefaultEngine").create(self._log.newDeltaHadoopConf())
        with tempfile.TemporaryDirectory() as folder, suppress(Py4JJavaError, PySparkException):
            table = internals.java_class(f"{_KERNEL}.Table").forPath(engine, self.root.uri)
            scan = table.getSnapshotAsOfVersion(engine, self._snapshot.version()).getScanBuilder().build()
            rows = internals.java_class(f"{_KERNEL}.internal.util.Utils").intoRows(scan.getScanFiles(engine, True))
            engine.getJsonHandler().writeJsonFileAtomically(f"file:{folder}/adds", rows, True)
            with open(f"{folder}/adds", "rb") as lines:
                adds = [json.loads(line)["add"] for line in lines]
            stated = checksum.get().numFiles(), checksum.get().tableSizeBytes()
            return adds if (len(adds), sum(add["size"] for add in adds)) == stated else None
        return None

    def _read_metadata(self) -> None:
        protocol, metadata = self._parsed(self._snapshot.protocol()), self._parsed(self._snapshot.metadata())
        self._features = {*protocol.get("readerFeatures", ()), *protocol.get("writerFeatures", ())}
        if unknown := sorted(self._features - _KNOWN_FEATURES):
            raise self.refusal(f"the table feature {', '.join(unknown)}")
        if protocol["minReaderVersion"] > 3 or protocol["minWriterVersion"] > 7:
            raise self.refusal("a later version of Delta's protocol")
        properties = metadata.get("configuration", {})
        self._is_mapped = properties.get("delta.columnMapping.mode", "none").lower() != "none"
        self.codec = WRITABLE_CODECS.get(properties.get("delta.parquet.compression.codec", "").upper())
        columns = {column["name"]: column for column in json.loads(metadata["schemaString"])["fields"]}
        self._partitioning = {name: columns[name] for name in metadata.get("partitionColumns", ())}
        data = [self._field(column) for name, column in columns.items() if name not in self._partitioning]
        self._indexed = indexed_columns(pa.schema(data), properties)
        if self.runner.site.is_on("spark.sql.parquet.int96TimestampConversion"):  # then Spark reads other times
            self._indexed = {path: kind for path, kind in self._indexed.items() if kind != SPARK_TIMESTAMP}
        every = list(map(self._field, columns.values()))
        allowed = [every] if "materializePartitionColumns" in self._features else [data, every]
        is_tracked = properties.get("delta.enableRowTracking", "").lower() == "true"
        self._lineage = {part: properties[f"delta.rowTracking.{name}"] for part, name in _LINEAGE.items() if is_tracked}
        lineage = [pa.field(name, pa.int64(), metadata={LOGICAL_NAME: name}) for name in self._lineage.values()]
        self.set_schema(allowed[0] + lineage, *allowed[1:])

    def family(self, rewrite: Rewrite) -> Any:
        """A file that has the columns for row ids may still leave some of them to its record in the log."""
        return not self._lineage and super().family(rewrite)

    def _field(self, column: Mapping[str, Any]) -> pa.Field:
        own, metadata = column.get("metadata", {}), {LOGICAL_NAME: column["name"]}
        metadata |= {FIELD_ID: str(own["delta.columnMapping.id"])} if self._is_mapped else {}
        return pa.field(self._stored_name(column), self._type(column["type"]), metadata=metadata)

    def _stored_name(self, column: Mapping[str, Any]) -> str:
        return column["metadata"]["delta.columnMapping.physicalName"] if self._is_mapped else column["name"]

    def _type(self, kind: Any) -> pa.DataType:
        if isinstance(kind, str):
            return self.scalar_type(kind, _TYPES)
        match kind["type"]:
            case "struct":
                return pa.struct(list(map(self._field, kind["fields"])))
            case "array":
                return pa.list_(pa.field("element", self._type(kind["elementType"])))
            case "map":
                return pa.map_(self._type(kind["keyType"]), self._type(kind["valueType"]))
        raise self.refusal(f"a column of the type {kind['type']}")

    def _clustering(self) -> list[Key]:
        if "clustering" not in self._features:
            return []
        names = _delta("skipping.clustering.ClusteringColumnInfo").extractLogicalNames(self._snapshot)
        return [Key(name) for name in self._parsed(names)]

    def _is_clustered_by(self, goal: Goal) -> bool:
        declared = {path_of(self.stored_key(key)) for key in self._clustering()}
        return declared == {*goal.searched} and len(declared) == len(goal.keys)

    def _values_of(self, add: Mapping[str, Any]) -> list[str | None]:
        return [add["partitionValues"].get(self._stored_name(each)) or None for each in self._partitioning.values()]

    def _partition_of(self, add: Mapping[str, Any]) -> str:
        texts = ("" if value is None else quote(value, safe=" :") for value in self._values_of(add))
        return "/".join(map("{}={}".format, self._partitioning, texts, strict=True))

    def _path_of(self, add: Mapping[str, Any]) -> str:
        is_absolute = re.match(r"[a-zA-Z][\w+.-]*:/|/", add["path"])
        return unquote(add["path"]) if is_absolute else f"{self.root.uri}/{unquote(add['path'])}"

    def _meeting(self, where: str, adds: list[Any]) -> list[Any]:
        partitions = json.dumps({self._partition_of(add): self._values_of(add) for add in adds})
        pairs = F.explode(F.from_json(F.lit(partitions), "map<string,array<string>>"))
        frame = self.runner.spark.range(1).select(pairs.alias(label := "partition of the table", "values"))
        columns = enumerate(self._partitioning.values())
        frame = frame.select(label, *(frame[1][n].cast(each["type"]).alias(each["name"]) for n, each in columns))
        try:
            wanted = {row[0] for row in frame.where(where).collect()}
        except AnalysisException as error:
            raise UsageError(
                f"--where cannot be read ({str(error).partition(chr(10))[0][:300]}). Give a condition on the partition "
                f"columns: {', '.join(self._partitioning) or 'this table has none'}."
            ) from None
        return [add for add in adds if self._partition_of(add) in wanted]

    def _parsed(self, value: Any) -> Any:
        return json.loads(self._json.writeValueAsString(value))

    def _actions(self, kind: str, records: Sequence[Any]) -> Any:
        """In one call to the JVM, however many they are."""
        reader = self._json.readerForListOf(self._log.getClass().getClassLoader().loadClass(f"{_DELTA}.actions.{kind}"))
        return reader.readValue(json.dumps(records))
