"""The pytest plugin, which installing the package registers."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


_SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "4",
    # Tests are short, so a JVM that starts quickly wins over one that compiles well.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
}


@pytest.fixture(scope="session")
def local_spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    """A Spark session on two local cores. If your own is running already, it is that one, and is left running."""
    from pyspark.sql import SparkSession

    from partitioners.spark.java_release import check_java

    if running := SparkSession.getActiveSession():
        yield running
        return
    with pytest.MonkeyPatch.context() as patch:
        # Otherwise workers take the first python3 on PATH, which may lack this package.
        patch.setenv("PYSPARK_PYTHON", os.environ.get("PYSPARK_PYTHON", sys.executable))
        builder = SparkSession.builder.config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        session = builder.config(map=dict(_SETTINGS)).getOrCreate()
    check_java()
    yield session
    session.stop()
