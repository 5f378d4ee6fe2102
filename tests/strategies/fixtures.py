import pytest

from tests.strategies.support import Frames, Rdds


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        form = item.callspec.params.get("form") if hasattr(item, "callspec") else None
        uses = set(item.fixturenames)
        if form == "frames" or ("frames" in uses and not uses & {"rdds", "sc", "spark"}):
            item.add_marker(pytest.mark.connect)


@pytest.fixture(scope="session")
def frames(request):
    """Makes DataFrames: over Spark Connect under `-m connect`, and else on the shared session."""
    if request.config.option.markexpr != "connect":
        yield Frames(request.getfixturevalue("spark"))
        return
    from pyspark.sql import SparkSession

    session = (
        SparkSession.builder.remote("local[2]")
        .config("spark.connect.grpc.binding.address", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.sql.shuffle.partitions", "4")
        .config("spark.buffer.pageSize", "1m")  # each sort of a few rows would clear 16 MB or more
        .getOrCreate()
    )
    yield Frames(session)
    session.stop()


@pytest.fixture(scope="session")
def sc(spark):
    return spark.sparkContext


@pytest.fixture(scope="session")
def rdds(sc):
    return Rdds(sc)


@pytest.fixture(params=["frames", "rdds"])
def form(request):
    """A test that takes this runs on a DataFrame and on an RDD."""
    return request.getfixturevalue(request.param)
