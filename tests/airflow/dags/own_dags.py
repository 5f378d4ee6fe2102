"""DAGs as a user of the installed package would write them."""

from datetime import timedelta

from airflow.sdk import DAG, task

from partitioners.airflow import TeraOperator

PARAMS = {"connection": "local", "job": "teragen", "arguments": [], "environment": ""}
COMMON = {"job": "{{ params.job }}", "conn_id": "{{ params.connection }}", "environment": "{{ params.environment }}"}


@task
def arguments(params=None):
    return params["arguments"]


@task
def receive(rows):
    return rows


def lose_the_first_try(context, result):
    if context["ti"].try_number == 1:
        raise ConnectionError("The worker was lost just after the job had published.")


with DAG("any_job", params=PARAMS, default_args={"retries": 1, "retry_delay": timedelta(0)}):
    receive(TeraOperator(task_id="job", arguments=arguments(), **COMMON).output["rows"])

with DAG("retried", params=PARAMS, default_args={"retries": 1, "retry_delay": timedelta(0)}):
    TeraOperator(task_id="job", arguments=arguments(), post_execute=lose_the_first_try, **COMMON)

with DAG("timed_out", params=PARAMS):
    TeraOperator(task_id="job", arguments=arguments(), execution_timeout=timedelta(seconds=30), **COMMON)
