import os
from pathlib import Path

import pyspark
import pytest

from tests.support import run

JAVA_25 = Path(__file__).parents[2] / ".venv" / "java"


@pytest.mark.skipif(not (pyspark.__version__.startswith("4.1.") and JAVA_25.exists()), reason="needs that pair")
def test_spark_4_1_on_java_25_says_what_to_change(tmp_path):
    environment = os.environ | {"JAVA_HOME": str(JAVA_25)}
    done = run("tera", "teragen", "1MB", "data", "--master", "local[1]", cwd=tmp_path, status=1, env=environment)
    assert "Set JAVA_HOME to a Java 21" in done.stderr and "Traceback" not in done.stderr
