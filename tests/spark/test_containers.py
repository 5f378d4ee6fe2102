"""Python's memory and the number of tasks on a cluster."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners.errors import UsageError
from partitioners.spark.executors import container_settings, measure_resources
from partitioners.units import MIB

YARN = {"spark.master": "yarn", "spark.executor.cores": "4"}


@given(st.integers(1, 64), st.integers(192, 20_000))
def test_the_container_that_is_asked_for_holds_the_workers(cores, mebibytes):
    conf = YARN | {"spark.executor.cores": str(cores)}
    conf |= container_settings(conf, mebibytes * MIB)
    assert measure_resources(conf, 2, None).worker_nbytes == mebibytes * MIB


@pytest.mark.parametrize("overhead", ["2432", "2432m", "2432MB"])
def test_workers_share_the_overhead_that_the_user_gave(overhead):
    assert measure_resources(YARN | {"spark.executor.memoryOverhead": overhead}, 2, None).worker_nbytes == 512 * MIB


@pytest.mark.parametrize("asked", [None, 512 * MIB])
def test_refuses_a_container_that_yarn_would_kill(asked):
    with pytest.raises(UsageError, match="memoryOverhead"):
        measure_resources(YARN | {"spark.executor.memoryOverhead": "1g"}, 2, asked)


@pytest.mark.parametrize(
    ("settings", "slots"),
    [
        ({"executor.instances": "10"}, 40),
        ({"dynamicAllocation.enabled": "true", "dynamicAllocation.maxExecutors": "50"}, 200),
        ({"dynamicAllocation.enabled": "true"}, 64),
    ],
)
def test_plans_for_executors_that_have_yet_to_start(settings, slots):
    conf = YARN | container_settings(YARN, None) | {f"spark.{key}": value for key, value in settings.items()}
    assert measure_resources(conf, 2, None).slots == slots
