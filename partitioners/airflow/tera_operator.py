"""The operator that runs any job, and hands its result to the tasks after it."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import BaseHook, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from partitioners.cli import options, program, submission, tera
from partitioners.errors import UsageError

# An XCom lies in Airflow's database, which a figure for each of a million partitions would burden.
MOST_LIST_ITEMS = 10_000
_ERRANDS = str(Path(__file__).with_name("yarn_errands.py"))
_DRIVER_PYTHON = "spark.pyspark.driver.python"


class TeraOperator(SparkSubmitOperator):
    """Runs `tera JOB ARGUMENTS` through spark-submit, and returns the object that `--json` prints.

    `job`, `arguments`, `conn_id` and `environment` are templated. `environment` is an archive from `scripts/pack`, for
    YARN nodes that lack this package. Other keywords are `SparkSubmitOperator`'s.

    A retry may replace the output that its own task instance published, and no other. Wrong arguments and a failed
    validation fail the task with no retry.
    """

    template_fields: Sequence[str] = (
        "job",
        "arguments",
        "conn_id",
        "environment",
        *SparkSubmitOperator.template_fields,
    )
    conf: dict[str, Any]
    _archives: str | None

    def __init__(
        self,
        *,
        job: str,
        arguments: Sequence[Any] = (),
        conn_id: str = "spark_default",
        environment: str | None = None,
        name: str = "{{ ti.dag_id }}.{{ ti.task_id }}",
        multiple_outputs: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(conn_id=conn_id, name=name, multiple_outputs=multiple_outputs, **kwargs)
        self.job = job
        self.arguments = arguments
        self.conn_id = conn_id
        self.environment = environment
        # A retry ends the earlier application and starts afresh, so it never has one to rejoin.
        self.durable = False
        self._try_tag: str | None = None
        self._killed = False

    def execute(self, context: Context) -> dict[str, Any]:
        task = context["ti"]
        run_id = f"airflow/{task.dag_id}/{task.run_id}/{task.task_id}/{task.map_index}"
        try:
            self.application, words, settings = _checked(self.job, self.arguments)
        except UsageError as error:
            raise AirflowFailException(f"tera {self.job}: {error}") from None
        # The provider would take a misspelled connection for YARN.
        BaseHook.get_connection(self.conn_id)
        self._conn_id = self.conn_id
        connection = self._get_hook()._connection
        given = {**(self.conf or {}), **settings}
        self._deploy_mode = connection["deploy_mode"] or given.get("spark.submit.deployMode", "client")
        self.conf = self._defaults(connection["master"]) | given
        if connection["master"] == "yarn":
            self._claim(run_id, is_retry=task.try_number > 1)
        with tempfile.TemporaryDirectory(prefix="tera-") as folder:
            file = Path(folder, "result.json")
            failure = self._submit(context, [f"--run-id={run_id}", *words], file)
            result = json.loads(file.read_text()) if file.exists() else {}
        result = {name: value for name, value in result.items() if not _is_long_list(value)}
        if result.get("faults"):
            task.xcom_push("return_value", result)
            raise AirflowFailException("\n".join(result["faults"]))
        if "error" in result:
            raise AirflowException(f"tera {self.job}: {result['error']}")
        if failure or not result:
            raise failure or AirflowException(f"tera {self.job} left no result, so it may not have finished.")
        return result

    def on_kill(self) -> None:
        self._killed = True
        # Once spark-submit is gone, no application can come after the search for it.
        if self._hook and (process := self._hook._submit_sp):
            process.kill()
            # This runs in a signal handler, where an endless wait could block on one that the signal interrupted.
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
        if self._try_tag:
            self._errand("end", self._try_tag)
        if self._hook:
            self._hook.on_kill()

    def _defaults(self, master: str) -> dict[str, str]:
        is_yarn, is_local = master == "yarn", master.startswith("local")
        if not is_yarn and (self._deploy_mode == "cluster" or self.environment):
            raise AirflowFailException(f"Cluster mode and `environment` are for YARN, but the master is {master}.")
        settings = {}
        if not self.properties_file and (is_yarn or is_local):
            name = f"yarn-{self._deploy_mode}" if is_yarn else "local"
            settings = submission.beside_site_defaults(tera.package_folder("conf") / f"{name}.properties")
        if self.environment:
            self._archives = ",".join(filter(None, [self._archives, f"{self.environment}#{submission.PACKED_FOLDER}"]))
            settings["spark.pyspark.python"] = settings[_DRIVER_PYTHON] = submission.PACKED_PYTHON
        if self._deploy_mode == "cluster":
            settings["spark.yarn.submit.waitAppCompletion"] = "false" if self._yarn_track_via_rm_api else "true"
        else:
            # This interpreter is known to have the package.
            settings[_DRIVER_PYTHON] = sys.executable
            if is_local:
                settings["spark.pyspark.python"] = sys.executable
        return settings

    def _claim(self, run_id: str, is_retry: bool) -> None:
        """Tags the application, and ends any that an earlier try left behind, as when its worker died."""
        # Two Airflows that share a cluster can have runs of one name, but not with the same arguments too.
        task_tag = "tera-" + hashlib.sha256(repr((run_id, self.arguments)).encode()).hexdigest()[:32]
        if is_retry:
            self._errand("end", task_tag)
        self._try_tag = f"tera-{uuid.uuid4().hex}"
        tags = [self.conf.get("spark.yarn.tags"), task_tag, self._try_tag]
        self.conf["spark.yarn.tags"] = ",".join(filter(None, tags))

    def _submit(self, context: Context, words: Sequence[str], result_file: Path) -> Exception | None:
        """Runs the job, brings here the result that it wrote, and gives the provider's error if it failed."""
        if self._killed:
            raise AirflowException("The task was killed before it submitted its job.")
        # A driver on the cluster writes to the user's home folder, where Spark stages its own files.
        on_cluster = self._deploy_mode == "cluster" and f".sparkStaging/{self._try_tag}.json"
        self.application_args = [f"--result={on_cluster or f'file://{result_file}'}", *words]
        failure = None
        try:
            super().execute(context)
        except (AirflowException, RuntimeError) as error:
            if self._killed:
                raise
            failure = error
        if on_cluster:
            self._errand("fetch", on_cluster, str(result_file))
        if self._try_tag and not result_file.exists():
            # spark-submit may have died, and left the application running.
            self._errand("end", self._try_tag)
        return failure

    def _errand(self, *words: str) -> None:
        login = ("spark.hadoop.", "spark.kerberos.")
        hook = SparkSubmitHook(
            conn_id=self.conn_id,
            deploy_mode="client",
            conf={key: value for key, value in self.conf.items() if key.startswith(login)}
            | {_DRIVER_PYTHON: sys.executable, "spark.driver.memory": "512m"},
            properties_file=self.properties_file,
            env_vars=self.env_vars,
            spark_binary=self._spark_binary,
            keytab=self.keytab,
            principal=self.principal,
            proxy_user=self.proxy_user,
            use_krb5ccache=self._use_krb5ccache,
            application_args=list(words),
        )
        # In a session of its own, it outlives the SIGKILL that Airflow may send the task a few seconds on.
        hook.submit(_ERRANDS, start_new_session=True)


def _checked(job: str, arguments: Sequence[Any]) -> tuple[str, list[str], dict[str, str]]:
    """The job's file, its arguments as text, and the Spark settings that they imply."""
    modules = tera.job_modules()
    if job not in modules:
        raise UsageError(f"That is not a job. Use one of: {', '.join(modules)}.")
    if isinstance(arguments, str) or any(argument is None for argument in arguments):
        raise UsageError(f"`arguments` is {arguments!r}. Give a list with an item for each word, and no None.")
    module = import_module(modules[job])
    words = [str(argument) for argument in arguments]
    parser = program.build_parser(job, module)
    parser.error = _refuse  # type: ignore[method-assign]
    args: argparse.Namespace = parser.parse_intermixed_args(words)
    if args.result:
        raise UsageError("The operator returns the result as an XCom. Leave out --result.")
    return os.fspath(module.__file__ or ""), words, options.spark_settings(args)


def _refuse(message: str) -> NoReturn:
    raise UsageError(message)


def _is_long_list(value: Any) -> bool:
    return isinstance(value, list) and len(value) > MOST_LIST_ITEMS
