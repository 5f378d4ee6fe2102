"""Makes botocore's clients from Hadoop's `fs.s3a.*` settings, one in each process, and translates their errors."""

import errno
import functools
import logging
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

SECRETS = ("access.key", "secret.key", "session.token")
# The settings that are read, each of which may also be given for one bucket.
S3_SETTINGS = (
    r"fs\.s3a\.(bucket\..+\.)?((access|secret)\.key|session\.token|endpoint(\.region)?|path\.style\.access"
    r"|connection\.ssl\.enabled|aws\.credentials\.provider|requester\.pays\.enabled|acl\.default|create\.storage\.class"
    r"|encryption\.(algorithm|key)|server-side-encryption(-algorithm|\.key)|delegation\.token\.binding)"
)
# Hadoop's providers that the keys in the settings and AWS's standard chain stand in for.
_USUAL_PROVIDER = re.compile(
    r".*\.((Simple|Temporary|Anonymous)(AWS)?|EnvironmentVariable|IAMInstance|InstanceProfile|Container|Profile(AWS)?"
    r"|Default|WebIdentityToken(File)?|DefaultAWS)CredentialsProvider(Chain)?"
)
_ENCRYPTIONS = {"": None, "AES256": "AES256", "SSE-S3": "AES256", "SSE-KMS": "aws:kms", "DSSE-KMS": "aws:kms:dsse"}
_ERRNO_BY_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 412: errno.ESTALE, 416: errno.ESTALE}
_NO_KEYS = "Set fs.s3a.access.key and fs.s3a.secret.key, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"


@dataclass(frozen=True)
class S3Settings:
    values: tuple[tuple[str, str], ...] = field(repr=False)  # by their names after `fs.s3a.`

    @classmethod
    def of(cls, bucket: str, hadoop: Mapping[str, str]) -> S3Settings:
        chosen = {key: value for key, value in hadoop.items() if value and re.fullmatch(S3_SETTINGS, key)}
        values: dict[str, str] = {}
        for prefix in ("fs.s3a.", f"fs.s3a.bucket.{bucket}."):
            own = {key.removeprefix(prefix): value for key, value in chosen.items() if key.startswith(prefix)}
            if "access.key" in own:
                values.pop("session.token", None)  # it belongs to the other key
            values |= {name: value for name, value in own.items() if not name.startswith("bucket.")}
        return cls(tuple(sorted(values.items())))

    def get(self, *names: str) -> str:
        """The first that is set."""
        return next((value for name in names for key, value in self.values if key == name), "")

    @property
    def left_to_hadoop(self) -> str | None:
        """A setting that only Hadoop's own client can follow. Ignoring it would change who writes, or how."""
        if not all(map(_USUAL_PROVIDER.fullmatch, self.get("aws.credentials.provider").replace(",", " ").split())):
            return "fs.s3a.aws.credentials.provider"
        if self._encryption not in _ENCRYPTIONS:
            return "fs.s3a.encryption.algorithm"
        return "fs.s3a.delegation.token.binding" if self.get("delegation.token.binding") else None

    @property
    def of_new_objects(self) -> dict[str, str]:
        encryption = _ENCRYPTIONS[self._encryption]
        key = self.get("encryption.key", "server-side-encryption.key") if "kms" in (encryption or "") else None
        acl = re.sub("(?<=[a-z])(?=[A-Z])", "-", self.get("acl.default")).lower()
        storage_class = self.get("create.storage.class").upper()
        given = {"ServerSideEncryption": encryption, "SSEKMSKeyId": key, "ACL": acl, "StorageClass": storage_class}
        return {name: value for name, value in given.items() if value}

    @property
    def _encryption(self) -> str:
        return self.get("encryption.algorithm", "server-side-encryption-algorithm")

    def call(self, operation: str, uri: str, **parameters: object) -> Any:
        if self.get("requester.pays.enabled").lower() == "true":
            parameters["RequestPayer"] = "requester"
        with self.translated_errors(uri):
            with _making:
                client = _client(self)
            return getattr(client, operation)(**parameters)

    @contextmanager
    def translated_errors(self, uri: str) -> Iterator[None]:
        """A server may quote a key in its answer, so no error is chained or passed on as it is."""
        import urllib3
        from botocore import exceptions

        try:
            yield
            return
        except exceptions.ClientError as error:
            found, status = error.response.get("Error", {}), error.response["ResponseMetadata"].get("HTTPStatusCode")
            number, message = _ERRNO_BY_STATUS.get(status, errno.EIO), f"{found.get('Message')} ({found.get('Code')})"
        except exceptions.NoCredentialsError, exceptions.PartialCredentialsError:
            number, message = errno.EACCES, f"There are no credentials for S3. {_NO_KEYS}"
        except exceptions.ConnectionError as error:
            number, message = errno.EHOSTUNREACH, f"{error}. Check fs.s3a.endpoint or AWS_ENDPOINT_URL"
        except (exceptions.HTTPClientError, exceptions.IncompleteReadError, urllib3.exceptions.HTTPError) as error:
            number, message = errno.ECONNRESET, str(error)
        except (exceptions.BotoCoreError, ValueError) as error:
            number, message = errno.EINVAL, str(error)
        in_environment = (os.getenv(f"AWS_{name}") for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"))
        for secret in filter(None, [*map(self.get, SECRETS), *in_environment]):
            message = message.replace(secret, "***")
        raise OSError(number, message, uri) from None


@functools.cache
def _client(settings: S3Settings) -> Any:
    import botocore.session
    from botocore.config import Config

    # Its debug messages hold every header, so they stay off unless they are asked for by name.
    if logging.getLogger("botocore").level == logging.NOTSET:
        logging.getLogger("botocore").setLevel(logging.WARNING)
    endpoint = settings.get("endpoint")
    if endpoint and "://" not in endpoint:
        endpoint = ("http://" if settings.get("connection.ssl.enabled").lower() == "false" else "https://") + endpoint
    region = re.search(r"s3[.-]([a-z]{2}(?:-[a-z]+)+-\d+)\.", endpoint)
    config = Config(
        signature_version=botocore.UNSIGNED if "Anonymous" in settings.get("aws.credentials.provider") else None,
        max_pool_connections=32,
        retries={"mode": "standard"} if os.getenv("AWS_MAX_ATTEMPTS") else {"mode": "standard", "max_attempts": 5},
        s3={"addressing_style": "path" if settings.get("path.style.access").lower() == "true" else "auto"},
        # Not every store takes AWS's newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    keys = [settings.get(name) or None for name in SECRETS]
    return botocore.session.get_session().create_client(
        "s3",
        settings.get("endpoint.region") or (region and region[1]),
        endpoint_url=endpoint or None,
        config=config,
        **dict(zip(("aws_access_key_id", "aws_secret_access_key", "aws_session_token"), keys, strict=True)),
    )


_making = threading.Lock()
os.register_at_fork(before=_making.acquire, after_in_parent=_making.release, after_in_child=_making.release)
os.register_at_fork(after_in_child=_client.cache_clear)
