"""Picks the storage for a path by its scheme."""

import getpass
import os
import posixpath
import re
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

from partitioners.errors import UsageError
from partitioners.storage.base import Location, Storage
from partitioners.storage.hdfs import HdfsStorage
from partitioners.storage.hdfs_client import NATIVE_SETTINGS
from partitioners.storage.local import LocalStorage
from partitioners.storage.remote import Login
from partitioners.storage.s3 import S3Storage
from partitioners.storage.s3_client import S3_SETTINGS, S3Settings
from partitioners.storage.webhdfs import WebHdfsStorage

# Matches every one of Hadoop's settings that `locate` and the storages read.
SETTINGS = (
    rf"{NATIVE_SETTINGS}|{S3_SETTINGS}|fs\.(defaultFS|viewfs\.mounttable\..+)"
    r"|dfs\.(replication|blocksize|http\.policy|encrypt\.data\.transfer|user\.home\.dir\.prefix)"
    r"|dfs\.namenode\.https?-address.*"
)
S3_SCHEMES = ("s3a", "s3")
# Hadoop takes a path's characters as they are, so `?`, `#` and `%` are not URL syntax here.
_URI = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*):(?://(?P<authority>[^/]*)|(?=/))(?P<path>.*)", re.DOTALL)
_HOST_AND_PORT = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?", re.ASCII)


class UnsupportedScheme(UsageError):
    """Only Spark's own reader and writer can reach the path."""


def _local_login(file_system: str | None) -> Login:
    return Login(os.environ.get("HADOOP_USER_NAME") or getpass.getuser())


def locate(text: str, hadoop: Mapping[str, str], login: Callable[[str | None], Login] = _local_login) -> Location:
    """The location that a user's path names, as Hadoop reads it. Nothing is contacted.

    `hadoop` holds Hadoop's resolved settings. `login` is given a file system's URI, or None where only the user's name
    is wanted.
    """
    if not text:
        raise UsageError("A path is empty. Check the variable that should hold it.")
    default = urlsplit(hadoop.get("fs.defaultFS", "file:///"))
    if uri := _URI.fullmatch(text):
        scheme, authority, path = uri["scheme"].lower(), uri["authority"] or "", uri["path"] or "/"
    else:
        scheme, authority, path = default.scheme or "file", default.netloc, text
    if scheme == "file":
        if authority not in ("", "localhost"):
            raise UsageError(f"{text} names a host, {authority}. For a local path write file:///{authority}{path}.")
        return Location(LocalStorage(), os.path.abspath(path))
    if scheme not in ("hdfs", "webhdfs", "swebhdfs", "viewfs", *S3_SCHEMES):
        raise UnsupportedScheme(
            f"Cannot open {text}: this job reads and writes file, hdfs, viewfs, webhdfs, swebhdfs, s3a and s3 paths, "
            f"not {scheme}. Copy the data with `hadoop distcp`."
        )
    if not authority and scheme == default.scheme:
        authority = default.netloc
    if not path.startswith("/"):
        path = f"{hadoop.get('dfs.user.home.dir.prefix', '/user')}/{login(None).user}/{path}"
    path = "/" + posixpath.normpath(path).lstrip("/")
    if scheme in S3_SCHEMES:
        return Location(_bucket(scheme, authority, hadoop), path)
    if scheme == "viewfs":
        return locate(_follow_mount(authority or "default", path, hadoop), hadoop, login)
    if not _HOST_AND_PORT.fullmatch(authority):
        raise UsageError(
            f"{text} names no NameNode. Write {scheme}://HOST:PORT{path}, or set HADOOP_CONF_DIR to the folder of "
            "the cluster's core-site.xml."
        )
    if ":" in path:
        raise UsageError(f"HDFS allows no colon in a path, as in {text}. Choose another name.")
    identity = login(f"{scheme}://{authority}")
    storage: Storage
    if scheme == "hdfs":
        storage = HdfsStorage.of(authority, hadoop, identity)
    else:
        storage = WebHdfsStorage.of(scheme, authority, hadoop, identity)
    return Location(storage, path)


def _bucket(scheme: str, bucket: str, hadoop: Mapping[str, str]) -> S3Storage:
    if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
        # The path is not quoted, as what stands before an @ is a key.
        raise UsageError(
            f"A path on S3 is {scheme}://BUCKET/PATH, with no keys or port in it. Give those in fs.s3a.access.key, "
            "fs.s3a.secret.key and fs.s3a.endpoint."
        )
    settings = S3Settings.of(bucket, hadoop)
    if setting := settings.left_to_hadoop:
        raise UnsupportedScheme(f"Only Hadoop's own client can follow {setting}, which {scheme}://{bucket} has.")
    return S3Storage(scheme, bucket, settings.get("endpoint"), settings)


def _follow_mount(table: str, path: str, hadoop: Mapping[str, str]) -> str:
    prefix = f"fs.viewfs.mounttable.{table}.link"
    links = {key.removeprefix(f"{prefix}.").rstrip("/"): hadoop[key] for key in hadoop if key.startswith(f"{prefix}./")}
    if any(mount.startswith(path.rstrip("/") + "/") for mount in links):
        raise UnsupportedScheme(f"viewfs://{table}{path} spans mount points. Name a path inside one of them.")
    if fallback := hadoop.get(f"{prefix}Fallback") or hadoop.get(f"{prefix}MergeSlash"):
        links[""] = fallback
    mount = max((mount for mount in links if f"{path}/".startswith(f"{mount}/")), key=len, default=None)
    if mount is None or links[mount].lower().startswith("viewfs:") or not _URI.fullmatch(links[mount]):
        raise UnsupportedScheme(f"No plain mount of {table} holds {path}. Name the file system behind it instead.")
    return links[mount].rstrip("/") + path.removeprefix(mount)


def token_issuer(uri: str, hadoop: Mapping[str, str]) -> str:
    """Where to ask for a file system's token. The default HDFS's token, which YARN renews, opens its WebHDFS too."""
    web, default = urlsplit(uri), urlsplit(hadoop.get("fs.defaultFS", ""))
    if web.scheme == "hdfs" or default.scheme != "hdfs" or web.hostname != default.hostname:
        return uri
    address = hadoop.get("dfs.namenode.https-address" if web.scheme == "swebhdfs" else "dfs.namenode.http-address", "")
    return f"hdfs://{default.netloc}" if web.port is None or address.endswith(f":{web.port}") else uri
