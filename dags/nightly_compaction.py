"""Each night, compacts a Hive-style folder, a Delta table or an Iceberg table in place.

A retry goes on from the last batch that was committed. In `where`, `{ds}` stands for the run's date. Scheduled runs
take the defaults below, so set those to your table before you unpause it.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import DAG, Param, task

from partitioners.airflow import TeraOperator


@task
def plan(params: Any = None, dag_run: Any = None) -> list[str]:
    """The job's arguments."""
    # A run that is triggered by hand may have no logical date.
    day = f"{dag_run.logical_date or dag_run.run_after:%Y-%m-%d}"
    arguments = [params["table"], f"--file-size={params['file_size']}", *(f"--key={key}" for key in params["keys"])]
    arguments += [f"--where={params['where'].replace('{ds}', day)}"] if params["where"] else []
    return arguments + (["--cluster"] if params["cluster"] else [])


@task
def summarize(result: Any) -> dict[str, Any]:
    return {name: result[name] for name in ("files_before", "files_after", "rewritten_files", "left_partitions")}


with DAG(
    "nightly_compaction",
    doc_md=__doc__,
    schedule="0 2 * * *",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,  # a second compaction of one table would be refused
    is_paused_upon_creation=True,
    tags={"partitioners"},
    default_args={
        "conn_id": "{{ params.connection }}",
        "environment": "{{ params.environment or '' }}",
        "retries": 2,
        "retry_delay": timedelta(minutes=5),
    },
    params={
        "connection": Param("spark_default", type="string", description="A connection of type Spark"),
        "table": Param("/data/orders", type="string", pattern="^[^-]", description="A folder, or a catalog's table"),
        "keys": Param([], type="array", items={"type": "string"}, description="Default: the table's declared order"),
        "cluster": Param(False, type="boolean", description="Order by all the keys at once"),
        "file_size": Param("256MB", type="string"),
        "where": Param(None, type=["null", "string"], description="Which partitions, such as day < '{ds}'"),
        "environment": Param(None, type=["null", "string"], description="A packed environment, for YARN's nodes"),
    },
) as dag:
    arguments: Any = plan()
    summarize(TeraOperator(task_id="compact", job="compact", arguments=arguments).output)
