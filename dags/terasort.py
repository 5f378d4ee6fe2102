"""Generates records, samples them, sorts them and validates the output. Trigger it by hand.

Each run keeps its data in a folder of its own, under the parameter `folder`.
"""

from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, Param, task
from airflow.sdk.exceptions import AirflowFailException

from partitioners.airflow import TeraOperator
from partitioners.records.layout import FORMATS

# HDFS allows no colon in a path.
RUN_FOLDER = "{{ params.folder }}/terasort-{{ run_id | replace(':', '-') }}"
INPUT, RANGE_MAP, OUTPUT = (f"{RUN_FOLDER}/{name}" for name in ("input", "partition.lst", "sorted"))


@task
def sample_arguments(source: str, range_map: str, params: Any = None) -> list[str]:
    partitions = [f"--partitions={params['partitions']}"] if params["partitions"] else []
    return [source, range_map, "--overwrite", *partitions]


@task
def summarize(generated: Any, ordered: Any, validated: Any) -> dict[str, Any]:
    """Compares the output with what the generator reported, which no file on the way can have altered."""
    for name in ("rows", "checksum"):
        if generated[name] != validated[name]:
            raise AirflowFailException(f"The {name} went from {generated[name]} to {validated[name]} in the sort.")
    return {
        "output": ordered["output"],
        "rows": validated["rows"],
        "checksum": validated["checksum"],
        "partitions": ordered["partitions"],
        "largest_over_mean": ordered["largest_over_mean"],
        "seconds": {"generate": generated["seconds"], "sort": ordered["seconds"], "validate": validated["seconds"]},
    }


with DAG(
    "terasort",
    doc_md=__doc__,
    schedule=None,
    tags={"partitioners"},
    default_args={
        "conn_id": "{{ params.connection }}",
        "environment": "{{ params.environment or '' }}",
        "retries": 2,
        "retry_delay": timedelta(minutes=1),
    },
    params={
        "connection": Param("spark_default", type="string", description="A connection of type Spark"),
        "size": Param("1GB", type=["string", "integer"], pattern="^[0-9]", description="Such as 4GB, or 10m rows"),
        "folder": Param("/tmp/partitioners", type="string", pattern="^[^-]", description="A path or URI"),
        "format": Param(FORMATS[0], enum=list(FORMATS)),
        "partitions": Param(None, type=["null", "integer"], minimum=1, description="Default: from size and cores"),
        "environment": Param(None, type=["null", "string"], description="A packed environment, for YARN's nodes"),
    },
) as dag:
    generate = TeraOperator(
        task_id="generate", job="teragen", arguments=["{{ params.size }}", INPUT, "--format={{ params.format }}"]
    )
    sample = TeraOperator(task_id="sample", job="sample", arguments=sample_arguments(INPUT, RANGE_MAP))
    sort = TeraOperator(task_id="sort", job="terasort", arguments=[INPUT, OUTPUT, f"--range-map={RANGE_MAP}"])
    validate = TeraOperator(task_id="validate", job="teravalidate", arguments=[OUTPUT])

    generate >> sample >> sort >> validate
    summarize(generate.output, sort.output, validate.output)
