"""Reaches an Iceberg table's files on S3 as its catalog does, which may have an endpoint and keys of its own."""

import re
from collections.abc import Mapping
from typing import Any

from partitioners.errors import UsageError
from partitioners.spark.hadoop import locate_on_s3
from partitioners.spark.runner import SparkRunner
from partitioners.storage.base import Location
from partitioners.storage.schemes import S3_SCHEMES, locate

# Hadoop's names, after `fs.s3a.`, for the properties of Iceberg's own client.
_SETTINGS = {
    "s3.endpoint": "endpoint",
    "client.region": "endpoint.region",
    "s3.access-key-id": "access.key",
    "s3.secret-access-key": "secret.key",
    "s3.session-token": "session.token",
    "s3.path-style-access": "path.style.access",
    "s3.acl": "acl.default",
    "s3.write.storage-class": "create.storage.class",
    "s3.sse.key": "encryption.key",
}
_ENCRYPTIONS = {"none": "", "s3": "SSE-S3", "kms": "SSE-KMS", "dsse-kms": "DSSE-KMS"}
# Ignoring one of these would change who writes, or where.
_ONLY_FOR_JAVA = re.compile(
    r"client\.(factory|credentials-provider|assume-role\.arn)|glue\.lakeformation-enabled"
    r"|s3\.(client-factory-impl|remote-signing-enabled|access-grants\.enabled|access-points\..+)"
)


def locate_as_catalog(io: Any, runner: SparkRunner, path: str) -> Location:
    """`io` is the table's FileIO."""
    if path.partition("://")[0] not in S3_SCHEMES:
        return runner.locate(path)
    kind = io.getClass()
    if kind.getSimpleName() == "ResolvingFileIO":
        kind = io.ioClass(path)
    if kind.getSimpleName() == "HadoopFileIO":
        return locate_on_s3(io.getConf(), path)
    if kind.getSimpleName() != "S3FileIO":
        raise _refusal(path, f"the client {kind.getName()}")
    vended = [each for each in io.credentials() if f"{path}/".startswith(each.prefix())]
    nearest = max(vended, key=lambda each: len(each.prefix()), default=None)
    return locate(path, _as_hadoop(dict(io.properties()) | (dict(nearest.config()) if nearest else {}), path))


def _as_hadoop(properties: Mapping[str, str], path: str) -> dict[str, str]:
    for name, value in properties.items():
        if _ONLY_FOR_JAVA.fullmatch(name) and value.lower() != "false":
            raise _refusal(path, f"the property {name}")
    if (encryption := _ENCRYPTIONS.get(properties.get("s3.sse.type", "none").lower())) is None:
        raise _refusal(path, "a key of the customer's own (s3.sse.type)")
    settings = {own: properties[name] for name, own in _SETTINGS.items() if name in properties}
    return {f"fs.s3a.{name}": value for name, value in (settings | {"encryption.algorithm": encryption}).items()}


def _refusal(path: str, means: str) -> UsageError:
    return UsageError(
        f"The catalog reaches {path} with {means}, which compaction cannot follow, as it writes in Python. Name the "
        "table through a catalog that has plain keys or takes AWS's standard chain, or use rewrite_data_files."
    )
