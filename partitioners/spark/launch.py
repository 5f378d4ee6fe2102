"""Starts and stops the Spark application of a program."""

import io
import os
import re
import shlex
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException

from partitioners.errors import PartitionersError
from partitioners.spark import internals, java_release
from partitioners.spark.cluster_mode import interrupt_on_signals, keep_transcript, why_yarn_ended
from partitioners.spark.executors import container_settings, early_start_settings, is_local
from partitioners.spark.runner import SparkRunner
from partitioners.spark.tasks import explain_failure

# Settings that the user has not given.
_DEFAULTS = {"spark.ui.showConsoleProgress": "false", "spark.driver.maxResultSize": "4g"}
# No other machine takes part, so nothing listens beyond loopback.
_LOCAL = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.ui.enabled": "false"}
# Without YARN, nothing would renew a token that Spark got, and its presence keeps the driver from getting its own.
_LOCAL |= {"spark.security.credentials.hadoopfs.enabled": "false"}
# Locally and on YARN, a worker can import this package from its start.
_QUICK_WORKERS = {"spark.python.daemon.module": "partitioners.spark.daemon"}
# Blocks are large and opaque. Compressing them, or copying them once more to merge files, only costs time.
_BLOCK_SHUFFLE = {
    "spark.shuffle.compress": "false",
    "spark.shuffle.spill.compress": "false",
    "spark.shuffle.sort.bypassMergeThreshold": "0",
    "spark.shuffle.file.buffer": "1m",
    "spark.shuffle.unsafe.file.output.buffer": "1m",
    "spark.shuffle.checksum.enabled": "false",  # read only to explain why decompressing failed
    "spark.buffer.size": "1048576",  # of the sockets between the JVM and Python
}


class _JvmStderr(io.TextIOBase):
    def write(self, text: str) -> int:
        with suppress(Py4JError, OSError):  # Ctrl-C ends spark-submit's JVM before us
            internals.write_to_jvm_stderr(text)
        return len(text)


def join_spark_submit() -> None:
    """spark-submit merges Python's standard error into standard output, so ours goes out through the JVM's."""
    internals.start_jvm()
    sys.stderr = _JvmStderr()
    keep_transcript()


def launch_jvm(submit_options: Sequence[str], verbose: bool) -> None:
    os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join([*submit_options, "pyspark-shell"])
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            internals.start_jvm(stdout=sys.stderr if verbose else log, stderr=None if verbose else log)
        except PySparkException as error:
            log.seek(0)
            java_release.check_log(said := log.read())
            raise PartitionersError(
                "Spark's JVM did not start. It needs Java 25 (21 for Spark 4.1) on PATH or in JAVA_HOME, and said:\n"
                + said[:2000].partition("Usage: spark-submit")[0].strip()
            ) from error


@contextmanager
def application(
    name: str, settings: Mapping[str, str], worker_nbytes: int | None, verbose: bool, shuffles_blocks: bool
) -> Iterator[SparkRunner]:
    """Starts Spark in the JVM that is running. `settings` win over the user's Spark properties."""
    java_release.check_java()
    conf = SparkConf().setAll(list(settings.items()))
    given = dict(conf.getAll())
    defaults = _DEFAULTS | (_BLOCK_SHUFFLE if shuffles_blocks else {})
    master, tag = given.get("spark.master", "local"), None
    if is_local(master):
        defaults |= _LOCAL | _QUICK_WORKERS
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    else:
        defaults |= container_settings(given, worker_nbytes)
    if master == "yarn":
        defaults |= _QUICK_WORKERS | early_start_settings(given)
    if master == "yarn" and given.get("spark.submit.deployMode") != "cluster":
        tag = f"tera-{uuid.uuid4().hex[:12]}"
        conf.set("spark.yarn.tags", ",".join(filter(None, [given.get("spark.yarn.tags"), tag])))
    conf.setAll([(key, value) for key, value in defaults.items() if key not in given])
    if given.get("spark.app.name", "pyspark-shell").endswith(("pyspark-shell", ".py")):
        conf.setAppName(name)
    # In cluster mode the log is the operator's only view, and no console shows it.
    if not verbose and given.get("spark.submit.deployMode") != "cluster":
        internals.silence_spark_log()
    with ExitStack() as stack:
        try:
            context = SparkContext(conf=conf)
            stack.callback(_stop, context)
            # PySpark's own handler calls the JVM from inside whatever call to it was under way.
            interrupt_on_signals()
            yield SparkRunner(context, worker_nbytes, progress=True)
        except (Py4JError, PySparkException, PartitionersError) as error:
            # All that Spark says when YARN ends the application is that it was shut down.
            if tag and re.search("shut down|stopped", str(error)) and (reason := why_yarn_ended(tag)):
                raise PartitionersError(reason) from error
            if isinstance(error, PartitionersError):
                raise
            raise explain_failure(str(error)) from error


def _stop(context: SparkContext) -> None:
    with suppress(Py4JError, OSError):
        internals.stop_context(context)
