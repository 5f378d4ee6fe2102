"""Each day, sorts that day's table and validates it, or repartitions it.

With the parameter `by` it repartitions, and otherwise it sorts by `keys`. In a path, `{ds}` stands for the run's date.
Scheduled runs take the defaults below, so set those to your table before you unpause it.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import DAG, Param, task

from partitioners.airflow import TeraOperator


@task(multiple_outputs=True)
def plan(params: Any = None, dag_run: Any = None) -> dict[str, list[str]]:
    """The arguments of each job."""
    # A run that is triggered by hand may have no logical date.
    day = f"{dag_run.logical_date or dag_run.run_after:%Y-%m-%d}"
    source, output = (params[name].replace("{ds}", day) for name in ("input", "output"))
    keys = [f"--key={key}" for key in params["keys"]]
    common = [source, output]
    common += [f"--partitions={params['partitions']}"] if params["partitions"] else []
    common += ["--overwrite"] if params["overwrite"] else []
    return {
        "sort": [*common, *keys],
        "validate": [output, f"--input={source}", *keys],
        "repartition": [*common, f"--by={params['by']}"],
    }


@task.branch
def choose(params: Any = None) -> str:
    return "repartition" if params["by"] else "sort"


@task(trigger_rule="none_failed_min_one_success")
def summarize(ordered: Any, repartitioned: Any) -> dict[str, Any]:
    result = ordered or repartitioned
    return {name: result[name] for name in ("job", "output", "rows", "partitions", "largest_over_mean", "seconds")}


with DAG(
    "daily_table",
    doc_md=__doc__,
    schedule="@daily",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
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
        "input": Param("/data/orders/{ds}", type="string", pattern="^[^-]", description="A file, folder or glob"),
        "output": Param("/data/orders-sorted/{ds}", type="string", pattern="^[^-]"),
        "keys": Param(["day"], type="array", items={"type": "string"}, description="Such as day, then amount:desc"),
        "by": Param(None, type=["null", "string"], description="A strategy, such as hash(zip), in place of a sort"),
        "partitions": Param(None, type=["null", "integer"], minimum=1, description="Default: from size and cores"),
        "overwrite": Param(False, type="boolean", description="Replace an output that another run wrote"),
        "environment": Param(None, type=["null", "string"], description="A packed environment, for YARN's nodes"),
    },
) as dag:
    arguments: Any = plan()
    sort = TeraOperator(task_id="sort", job="sort", arguments=arguments["sort"])
    validate = TeraOperator(task_id="validate", job="teravalidate", arguments=arguments["validate"])
    repartition = TeraOperator(task_id="repartition", job="repartition", arguments=arguments["repartition"])

    choose() >> [sort, repartition]
    sort >> validate >> summarize(sort.output, repartition.output)
