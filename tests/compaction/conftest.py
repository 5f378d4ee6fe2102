import uuid

import pytest

ONE_WRITER = {
    f"spark.delta.logStore.{scheme}.impl": "io.delta.storage.S3SingleDriverLogStore" for scheme in ("s3", "s3a")
}


def pytest_collection_modifyitems(config, items):
    """A JVM gets its jars as it starts, so these tests cannot share one with the others."""
    if "tables" not in config.getoption("markexpr"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("tables")])
        items[:] = [item for item in items if not item.get_closest_marker("tables")]


@pytest.fixture(scope="session")
def lake_conf(request, tmp_path_factory):
    from scripts.devcluster.lake import HAS_ICEBERG, lake_settings

    with_s3 = request.config.getoption("--slow")
    return lake_settings(tmp_path_factory.mktemp("lake"), with_s3) | {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.catalog.ice.cache-enabled": "false",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m",
        **(request.getfixturevalue("s3_server").spark if with_s3 else {}),
        **(ONE_WRITER if with_s3 and HAS_ICEBERG else {}),  # that Spark has Delta 4.4
    }


@pytest.fixture(scope="session")
def lake(lake_conf):
    from pyspark.sql import SparkSession

    session = SparkSession.builder.master("local[2]").config(map=lake_conf).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def new_table(lake):
    """Makes an empty table of a kind, given what follows its name in CREATE TABLE."""
    from scripts.devcluster.lake import HAS_ICEBERG
    from tests.compaction.lake_tables import LakeTable

    def make(kind, columns="k long, x double, day string", rest="PARTITIONED BY (day)", catalog="ice", **properties):
        if kind == "iceberg" and not HAS_ICEBERG:
            pytest.skip("Iceberg has no jar for this Spark")
        name = f"{f'{catalog}.db.' * (kind == 'iceberg')}t{uuid.uuid4().hex[:8]}"
        stated = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
        lake.sql(f"CREATE TABLE {name} ({columns}) USING {kind} {rest} {stated and f'TBLPROPERTIES ({stated})'}")
        return LakeTable(lake, kind, name)

    return make
