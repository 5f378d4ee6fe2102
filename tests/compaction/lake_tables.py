"""A Delta or Iceberg table in a test, as Spark and readers with no JVM see it."""

from dataclasses import dataclass
from pathlib import Path

import partitioners as P

USUAL = "xxhash64(id) % 1000000 AS k, id / 7 AS x, element_at(array('a b/c%', NULL), cast(id % 2 AS int) + 1) AS day"


@dataclass
class LakeTable:
    spark: object
    kind: str
    name: str

    def sql(self, statement):
        """`{t}` is the table's name."""
        return self.spark.sql(statement.replace("{t}", self.name))

    def append(self, start, end, columns=USUAL, files=2):
        rows = f"SELECT {columns} FROM range({start}, {end}, 1, {files})"
        writer = self.spark.sql(rows).write.option("distribution-mode", "none").option("fanout-enabled", "true")
        writer.insertInto(self.name)
        return self

    def compact(self, *keys, **options):
        return P.compact(self.name, *keys, **options)

    def rows(self, columns="*", rest=""):
        return sorted(map(repr, self.sql(f"SELECT {columns} FROM {{t}} {rest}").toArrow().to_pylist()))

    @property
    def folder(self):
        described = {row[0]: row[1] for row in self.sql("DESCRIBE EXTENDED {t}").collect()}
        return Path(described["Location"].removeprefix("file:"))

    def files(self):
        if self.kind == "delta":
            return sorted(Path(uri.partition(":")[2]) for uri in self.spark.table(self.name).inputFiles())
        return sorted(
            Path(row[0].removeprefix("file:")) for row in self.sql("SELECT file_path FROM {t}.data_files").collect()
        )

    def history(self):
        """The latest first."""
        if self.kind == "delta":
            return [(row.version, row.operation) for row in self.sql("DESCRIBE HISTORY {t}").collect()]
        return list(map(tuple, self.sql("SELECT snapshot_id, operation FROM {t}.snapshots").collect()))[::-1]

    def without_jvm(self):
        if self.kind == "delta":
            import pyarrow as pa
            from deltalake import DeltaTable, QueryBuilder

            return pa.table(QueryBuilder().register("t", DeltaTable(self.folder)).execute("SELECT * FROM t").read_all())
        from pyiceberg.table import StaticTable

        return StaticTable.from_metadata(str(self.folder)).scan().to_arrow()
