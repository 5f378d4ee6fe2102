"""Python's memory and the number of tasks on a cluster."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners.errors import UsageError
from partitioners.spark.executors import container_settings, measure_resources
from partitioners.units import MIB

YARN = {"spark.master": "yarn", "spark.executor.cores": "4"}


def measured(conf, worker_nbytes=None, registered=list):
    return measure_resources(conf, 2, worker_nbytes, registered)


def settings_of(settings):
    return {f"spark.{key}": value for key, value in settings.items()}


@given(st.integers(1, 64), st.integers(192, 20_000))
def test_the_container_that_is_asked_for_holds_the_workers(cores, mebibytes):
    conf = YARN | {"spark.executor.cores": str(cores)}
    conf |= container_settings(conf, mebibytes * MIB)
    assert measured(conf).worker_nbytes == mebibytes * MIB


@pytest.mark.parametrize("overhead", ["2560", "2560m", "2560MB"])
def test_workers_share_the_overhead_that_the_user_gave(overhead):
    assert measured(YARN | {"spark.executor.memoryOverhead": overhead}).worker_nbytes == 512 * MIB


@pytest.mark.parametrize("asked", [None, 512 * MIB])
def test_refuses_a_container_that_yarn_would_kill(asked):
    with pytest.raises(UsageError, match="memoryOverhead"):
        measured(YARN | {"spark.executor.memoryOverhead": "1g"}, asked)


@pytest.mark.parametrize(
    ("settings", "slots"),
    [
        ({"executor.instances": "10"}, 40),
        ({"dynamicAllocation.enabled": "true", "dynamicAllocation.maxExecutors": "50"}, 200),
        ({"dynamicAllocation.enabled": "true"}, 64),
    ],
)
def test_plans_for_executors_that_have_yet_to_start(settings, slots):
    conf = YARN | container_settings(YARN, None) | settings_of(settings)
    assert measured(conf).slots == slots


@pytest.mark.parametrize(
    ("settings", "jvm_mebibytes"),
    [
        ({"executor.cores": "1"}, 384),
        ({}, 512),
        ({"executor.cores": "16"}, 1280),
        ({"executor.memory": "20g"}, 2048),
        ({"executor.memory": "4g", "executor.memoryOverheadFactor": "0.25"}, 1024),
        ({"executor.minMemoryOverhead": "900m"}, 900),
    ],
)
def test_the_jvms_allowance_follows_the_cores_and_the_site(settings, jvm_mebibytes):
    conf = YARN | settings_of(settings)
    conf |= container_settings(conf, None)
    assert conf["spark.executor.memoryOverhead"] == f"{jvm_mebibytes + 512 * int(conf['spark.executor.cores'])}m"
    assert measured(conf).worker_nbytes == 512 * MIB


@pytest.mark.parametrize("master", ["yarn", "local[2]", "k8s://host"])
def test_a_cap_on_python_is_the_budget(master):
    conf = YARN | {"spark.master": master, "spark.executor.pyspark.memory": "2g"}
    assert container_settings(conf, None)["spark.executor.memoryOverhead"] == "512m"
    assert [measured(conf, asked).worker_nbytes // MIB for asked in (None, 200 * MIB, 900 * MIB)] == [320, 200, 320]
    with pytest.raises(UsageError, match=r"pyspark\.memory leaves .* Raise it to 1536m"):
        measured(conf | {"spark.executor.pyspark.memory": "1g"})


@pytest.mark.parametrize(("settings", "slots"), [({}, 24), ({"cores.max": "8"}, 8), ({"task.cpus": "2"}, 12)])
def test_a_standalone_master_is_planned_for_the_executors_that_come(settings, slots):
    started = time.time() - 10
    answers = [[], [(8, started + 10)], [(8, started + 5), (16, started + 6)]]
    conf = settings_of({"master": "spark://host", "app.startTime": f"{started * 1000:.0f}"} | settings)
    resources = measured(conf, registered=lambda: answers.pop(0) if answers[1:] else answers[0])
    assert (resources.slots, resources.worker_nbytes) == (slots, 512 * MIB)
