"""The one pair of Spark and Java that starts, and then fails on its first file."""

import pyspark

from partitioners.errors import PartitionersError
from partitioners.spark import internals

_SIGN = "getSubject is not supported"
_FIRST_JAVA_WITHOUT_SUBJECT = 23
_REMEDY = (
    f"Spark {pyspark.__version__} does not run on this Java: its Hadoop client needs Java 21. Set JAVA_HOME to a Java "
    "21, here and on the nodes, or upgrade to Spark 4.3 for Java 25."
)


def check_java() -> None:
    """Once the JVM runs."""
    if pyspark.__version__.startswith("4.1."):
        release = internals.java_class("java.lang.System").getProperty("java.specification.version")
        if int(release) >= _FIRST_JAVA_WITHOUT_SUBJECT:
            raise PartitionersError(_REMEDY)


def check_log(log: str) -> None:
    """For a JVM that cannot be asked: one that has ended, or an executor's."""
    if _SIGN in log:
        raise PartitionersError(_REMEDY)
