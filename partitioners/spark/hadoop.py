"""Turns a user's path into a location, with the settings and the identity of the driver's JVM."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from py4j.protocol import Py4JError

from partitioners.errors import StorageError
from partitioners.spark import internals
from partitioners.spark.file_system import PROXY_PROVIDER, JvmHdfsStorage, JvmStorage, file_system, java_errors
from partitioners.storage.base import Location
from partitioners.storage.hdfs import JVM_CLIENTS, HdfsStorage
from partitioners.storage.local import LocalStorage
from partitioners.storage.remote import Login
from partitioners.storage.s3 import S3Storage
from partitioners.storage.s3_client import S3_SETTINGS, SECRETS
from partitioners.storage.schemes import S3_SCHEMES, SETTINGS, UnsupportedScheme, locate, token_issuer

if TYPE_CHECKING:
    from pyspark import SparkContext

_RENEWAL_SECONDS = 3600


def locate_for_tasks(context: SparkContext, text: str) -> Location:
    """A location that Python can open anywhere in the application. With Kerberos it carries a delegation token."""
    if text.startswith("file:"):
        return locate(text, {})
    settings = _settings(context)
    scheme, _, rest = (text if "://" in text else settings.get("fs.defaultFS", "")).partition("://")
    if scheme.lower() in S3_SCHEMES:
        settings |= _stored_keys(internals.hadoop_configuration(context), rest.partition("/")[0])
    location = locate(text, settings, lambda uri: _login(context, uri and token_issuer(uri, settings)))
    if isinstance(storage := location.storage, HdfsStorage):
        JVM_CLIENTS[storage] = lambda: JvmHdfsStorage(storage.uri(""), file_system(context, storage.uri("/")))
        if storage.authority in _observed_services(settings):
            # Spark lists the same path with the JVM's client.
            JvmHdfsStorage(storage.uri(""), file_system(context, storage.uri("/"))).catch_up()
    return location


def locate_on_s3(conf: Any, text: str) -> Location:
    """By a Hadoop configuration other than the context's, such as a catalog's."""
    settings = {key: value.strip() for key, value in dict(conf.getValByRegex(f"^(?:{S3_SETTINGS})$")).items()}
    return locate(text, settings | _stored_keys(conf, text.split("/")[2]))


def locate_for_spark(context: SparkContext, text: str) -> Location:
    """A location on any file system that Spark takes, for the driver alone."""
    with suppress(UnsupportedScheme):
        location = locate_for_tasks(context, text)
        # Only the JVM can show a key server a token or a keytab.
        if isinstance(location.storage, LocalStorage | S3Storage) or not _has_guarded_keys(_settings(context)):
            return location
        text = location.uri
    return JvmStorage.locate(context, text)


def fresh_reads(context: SparkContext) -> dict[str, str]:
    """Options for Spark's writer. It commits the files that the driver sees, and an Observer NameNode may lack some."""
    periods = {
        f"dfs.client.failover.observer.auto-msync-period.{name}": "0" for name in _observed_services(_settings(context))
    }
    return periods and periods | {"fs.hdfs.impl.disable.cache": "true"}


def _observed_services(settings: dict[str, str]) -> list[str]:
    return [
        key.removeprefix(PROXY_PROVIDER)
        for key, value in settings.items()
        if key.startswith(PROXY_PROVIDER) and "Observer" in value
    ]


def runs_in_utc() -> bool:
    """The JVM's own zone, not the session's, is the one that Spark reads ORC's timestamps in."""
    zones = internals.java_class("java.util.TimeZone")
    return zones.getDefault().hasSameRules(zones.getTimeZone("UTC"))


def _has_guarded_keys(settings: dict[str, str]) -> bool:
    return (
        settings.get("hadoop.security.authentication") == "kerberos" and "hadoop.security.key.provider.path" in settings
    )


def _settings(context: SparkContext) -> dict[str, str]:
    conf = internals.hadoop_configuration(context)
    # hdfs-site.xml is read only once this class is loaded.
    internals.java_class("org.apache.hadoop.hdfs.HdfsConfiguration").init()
    settings = internals.strings_of(conf.getValByRegex(f"^(?:{SETTINGS})$"))
    for key in ("dfs.replication", "dfs.blocksize"):
        # The NameNode knows the cluster's value, and the jar's default is only a guess at it.
        if key in settings and list(conf.getPropertySources(key) or [""])[-1].endswith("hdfs-default.xml"):
            del settings[key]
    umask = internals.java_class("org.apache.hadoop.fs.permission.FsPermission").getUMask(conf)
    return {key: value.strip() for key, value in settings.items()} | {
        "fs.permissions.umask-mode": f"{umask.toShort():03o}"
    }


def _stored_keys(given: Any, bucket: str) -> dict[str, str]:
    """S3's keys from Hadoop's credential stores, such as a JCEKS file."""
    conf = internals.java_class("org.apache.hadoop.conf.Configuration")(given)
    prefixes = ("fs.s3a.", f"fs.s3a.bucket.{bucket}.")
    stores = [conf.get(f"{prefix}security.credential.provider.path") for prefix in (*prefixes[::-1], "hadoop.")]
    if not any(stores):
        return {}
    conf.set("hadoop.security.credential.provider.path", ",".join(filter(None, stores)))
    with java_errors("the credential store"):
        found = {prefix + name: conf.getPassword(prefix + name) for prefix in prefixes for name in SECRETS}
    return {key: "".join(letters).strip() for key, letters in found.items() if letters}


def _login(context: SparkContext, uri: str | None) -> Login:
    users = internals.java_class("org.apache.hadoop.security.UserGroupInformation")
    user = users.getCurrentUser()
    if uri is None or not users.isSecurityEnabled():
        return Login(user.getShortUserName())
    with java_errors(uri):
        return Login(user.getShortUserName(), _token(context, user, uri))


def _token(context: SparkContext, user: Any, uri: str) -> str | None:
    text = internals.java_class("org.apache.hadoop.io.Text")
    # Spark gets one for each file system that it knows of, and YARN renews those.
    token = user.getCredentials().getToken(text(file_system(context, uri).getCanonicalServiceName()))
    if token is None:
        if not (user.getRealUser() or user).hasKerberosCredentials():
            raise StorageError(
                f"The driver has neither a Kerberos ticket nor a token for {uri}. Run kinit or pass --keytab, and in "
                f"cluster mode add {uri} to spark.kerberos.access.hadoopFileSystems."
            )
        # A token lasts a week at most, so an application that lives longer gets a new one each day.
        token = _new_token(context, uri, user.getShortUserName(), day=int(time.time() // 86400))
        if token is None:
            return None  # that cluster has no Kerberos
    # hdfs-native looks a token up by the address that it dials, where Hadoop files it under an IP address.
    copy, address = token.copyToken(), urlsplit(uri)
    if address.scheme == "hdfs" and not token.getService().toString().startswith("ha-hdfs:"):
        copy.setService(text(address.netloc if address.port else f"{address.netloc}:8020"))
    return copy.encodeToUrlString()


@lru_cache(maxsize=32)
def _new_token(context: SparkContext, uri: str, renewer: str, day: int) -> Any:
    token = file_system(context, uri).getDelegationToken(renewer)
    if token is not None:
        threading.Thread(target=_renew, args=(context, token), daemon=True).start()
    return token


def _renew(context: SparkContext, token: Any) -> None:
    conf = internals.hadoop_configuration(context)
    for _ in range(7 * 86400 // _RENEWAL_SECONDS):
        time.sleep(_RENEWAL_SECONDS)
        with suppress(Py4JError, OSError):  # the next try comes long before the token lapses
            token.renew(conf)
