"""Opens a table by its name in Spark's catalog."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile
from typing import cast

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException

from partitioners.compaction.delta import DeltaTable
from partitioners.compaction.folder import FolderTable
from partitioners.compaction.iceberg import IcebergTable, iceberg
from partitioners.compaction.log_table import explaining_errors, has_class
from partitioners.compaction.table import Table
from partitioners.errors import DataError
from partitioners.files.job import Job
from partitioners.order.key_spec import quote_name, split_name
from partitioners.spark import internals
from partitioners.spark.runner import SparkRunner
from partitioners.storage.local import resolved


def named_table(name: str, job: Job, runner: SparkRunner) -> Table:
    quoted = quote_name(*split_name(name))
    with explaining_errors(name):
        if has_class("org.apache.iceberg.spark.Spark3Util"):
            table = None
            with suppress(Py4JJavaError, PySparkException):  # the catalog says what else it is, or what is wrong
                table = iceberg("spark.Spark3Util").loadIcebergTable(internals.java_session(runner.spark), quoted)
            if table is not None and table.getClass().getSimpleName().endswith(("BaseTable", "RESTTable")):
                return IcebergTable(name, table, job, runner)
        try:
            rows = runner.spark.sql(f"DESCRIBE TABLE EXTENDED {quoted}").collect()
        except AnalysisException as error:
            raise DataError(
                f"There is no folder {name}, and the catalog has no such table ({error.getCondition()}). Check the "
                "name, and that Spark is set up for its catalog."
            ) from None
    details = {row[0]: row[1] for row in dropwhile(lambda row: row[0] != "# Detailed Table Information", rows)}
    provider, path = details.get("Provider", "").lower(), details.get("Location")
    if provider == "delta" and path:
        return DeltaTable(name, runner.locate(path), job, runner)
    stored_as = details.get("Serde Library", "").lower() if provider == "hive" else provider
    properties = details.get("Table Properties", "").lower()
    if "Num Buckets" in details or re.search(r"\btransactional=true", properties):
        raise DataError(f"{name} is bucketed or transactional, and new files would break that. Compact it with Hive.")
    if not (path and re.search("parquet|orc", stored_as)) or re.search(r"\btable_type=", properties):
        raise DataError(
            f"{name} is no table of Parquet, ORC, Delta or Iceberg that this Spark can commit to. Name one."
        )
    return _NamedFolder(name, resolved(runner.locate(path)), job, is_unbucketed=True)


class _NamedFolder(FolderTable):
    @contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            yield
        finally:  # the session keeps a list of the table's files
            spark = cast("SparkRunner", self.job.runner).spark
            spark.catalog.refreshTable(quote_name(*split_name(self.name)))
