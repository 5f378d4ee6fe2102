"""The settings that give Spark the table formats which have a jar for its release."""

from __future__ import annotations

from importlib.metadata import version
from pathlib import Path

from .tools import classpath

RELEASE = ".".join(version("pyspark").split(".")[:2])
HAS_ICEBERG = RELEASE == "4.1"


def _jars(profile: str, *starts: str) -> list[str]:
    """Spark has the other jars that these need, in later releases."""
    return sorted(str(jar) for jar in Path(classpath(profile)[1]).parent.iterdir() if jar.name.startswith(starts))


def s3a_jars() -> list[str]:
    """Later releases of Spark take those of 4.1 too."""
    return _jars("s3a-4.1", "hadoop-aws", "bundle", "analyticsaccelerator", "url-connection")


def lake_settings(warehouse: object, with_s3: bool = False) -> dict[str, str]:
    """Delta is in the session's catalog, and Iceberg in one named `ice`."""
    jars = _jars(f"delta-{RELEASE}", "delta-", "unitycatalog-")
    jars += s3a_jars() if with_s3 else []
    settings = {
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": f"{warehouse}/spark",
    }
    if with_s3:
        settings["spark.hadoop.fs.s3.impl"] = "org.apache.hadoop.fs.s3a.S3AFileSystem"
    if HAS_ICEBERG:
        jars += _jars(f"iceberg-{RELEASE}", "iceberg-")
        settings["spark.sql.extensions"] += ",org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
        settings["spark.sql.catalog.ice"] = "org.apache.iceberg.spark.SparkCatalog"
        settings |= {"spark.sql.catalog.ice.type": "hadoop", "spark.sql.catalog.ice.warehouse": f"{warehouse}/ice"}
    return settings | {"spark.driver.extraClassPath": ":".join(jars)}
