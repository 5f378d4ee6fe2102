"""A real Airflow with a database of its own. These tests run in an environment that has the `airflow` extra."""

import json
import logging
import os
import subprocess
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

collect_ignore_glob = ["dags/*"] if find_spec("airflow") else ["*"]

_FOLDERS = {"shipped": Path(__file__).parents[2] / "dags", "own": Path(__file__).parent / "dags"}
_CONNECTIONS = {
    "LOCAL": {"host": "local[2]"},
    "CLIENT": {"host": "yarn"},
    "CLUSTER": {"host": "yarn", "extra": {"deploy-mode": "cluster"}},
}


class Airflow:
    def command(self, *words):
        done = subprocess.run(["airflow", *words], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def run(self, dag_id, skip=None, **params):
        """Runs a DAG to its end in this process, as `airflow dags test` does. Tasks named `skip` count as done."""
        from airflow.dag_processing.dagbag import DagBag

        dags = {name: dag for folder in _FOLDERS.values() for name, dag in DagBag(folder).dags.items()}
        run = dags[dag_id].test(run_conf=params, mark_success_pattern=skip)
        return self.state(dag_id, run.run_id)

    def state(self, dag_id, run_id):
        from airflow.models import DagRun
        from airflow.models.xcom import XComModel
        from airflow.utils.session import create_session
        from sqlalchemy import select

        with create_session() as session:
            run = session.scalars(select(DagRun).filter_by(dag_id=dag_id, run_id=run_id)).one()
            tasks = run.get_task_instances(session=session)
            xcoms = session.scalars(select(XComModel).filter_by(dag_id=dag_id, run_id=run_id, key="return_value"))
            return SimpleNamespace(
                state=run.state,
                day=f"{run.logical_date or run.run_after:%Y-%m-%d}",
                tasks={task.task_id: task.state for task in tasks},
                tries={task.task_id: task.try_number for task in tasks},
                pids={task.task_id: task.pid for task in tasks},
                results={xcom.task_id: xcom.value for xcom in xcoms},
            )


@pytest.fixture(scope="session")
def airflow(tmp_path_factory):
    bundle_class = "airflow.dag_processing.bundles.local.LocalDagBundle"
    bundles = [{"name": name, "classpath": bundle_class, "kwargs": {"path": str(at)}} for name, at in _FOLDERS.items()]
    settings = {
        "AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow")),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
        "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps(bundles),
        "AIRFLOW__API__HOST": "127.0.0.1",
        **{f"AIRFLOW_CONN_{name}": json.dumps({"conn_type": "spark", **rest}) for name, rest in _CONNECTIONS.items()},
    }
    os.environ.update(settings)
    Airflow().command("db", "migrate")
    yield Airflow()
    # Airflow logs as Python exits, to a stream that pytest has closed by then.
    logging.disable()
