"""An S3 server for tests in any folder. Mark a test that uses it with `pytest.mark.s3`."""

import uuid

import pytest


@pytest.fixture(scope="session")
def s3_server():
    """Its `hadoop`, `spark` and `environment` each hold the endpoint and the keys, and `client()` is botocore's."""
    from scripts.devcluster.s3 import running_s3

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with running_s3() as server:
            yield server


@pytest.fixture
def s3_path(s3_server):
    """A path on the server where nothing is yet."""
    from scripts.devcluster.s3 import BUCKET

    return f"s3a://{BUCKET}/{uuid.uuid4().hex[:12]}"


@pytest.fixture
def s3_for_the_manual(s3_server, monkeypatch):
    """Points the environment at the server, whose bucket is `data`."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
