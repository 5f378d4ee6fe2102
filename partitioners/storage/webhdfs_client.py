"""The `hdfs` package's client, with the parameters and the errors that the storage protocol needs."""

import errno
import functools
import os
import re
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import hdfs
import requests
import urllib3
from hdfs.client import _Request

from partitioners.storage.remote import Login, hadoop_error, silence
from partitioners.units import MIB

_TOKEN = re.compile(r"delegation=[^&\s'\"]*")
_MOST_OFFERS = 12
_AVOID_SECONDS = 630  # until the NameNode counts a DataNode as dead


class WebClient(hdfs.Client):
    """Each method tries every NameNode once."""

    _get_storage_policy = _Request("GET")
    _set_storage_policy = _Request("PUT")
    _set_ec_policy = _Request("PUT")

    def __init__(self, root_uri: str, urls: tuple[str, ...], login: Login, seconds: float) -> None:
        session = requests.Session()
        # Hadoop's clients do not go through the environment's web proxy, which would see the data and the token.
        session.trust_env = False
        session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
        super().__init__(";".join(urls), timeout=seconds, session=session)
        self._root_uri, self._seconds = root_uri, seconds
        self._identity = {"delegation": login.token} if login.token else {"user.name": login.user}
        self._avoided_until: dict[str, float] = {}
        if len(urls) > 1:
            self._start_at_active()

    def _start_at_active(self) -> None:
        """An Observer answers WebHDFS's reads however far it lags."""
        for url in list(self._urls):
            with suppress(requests.RequestException):
                if self._session.get(f"{url}/isActive", timeout=min(5, self._seconds)).ok:
                    self._urls.rotate(-self._urls.index(url))
                    return

    def resolve(self, hdfs_path: str) -> str:
        return hdfs_path  # the package would give `#LATEST` in a name a meaning

    def ask(self, operation: str, path: str, **parameters: object) -> Any:
        """The public methods lack parameters that are needed here, so this calls the requests beneath them."""
        with self._translated_errors(path):
            return getattr(self, f"_{operation}")(path, **self._identity, **parameters)

    def fill(self, path: str, offset: int, view: memoryview) -> None:
        with (
            self._datanode("open", path, offset=offset, length=len(view)) as url,
            self._request("GET", url, stream=True) as response,
        ):
            self._check(response, path)
            end = 0
            for part in response.raw.stream(MIB):
                start, end = end, end + len(part)
                view[start:end] = part
            if end != len(view):
                raise ConnectionError(errno.ECONNRESET, "WebHDFS sent less than was asked for", self._root_uri + path)

    def send(self, path: str, chunks: Iterator[bytes], creation: Mapping[str, object] | None) -> None:
        """Makes a file with the given parameters, or adds to one."""
        with self._datanode("create" if creation else "append", path, **(creation or {})) as url:
            # The DataNode stands still while it waits for a NameNode to take over, and this file cannot be resumed.
            response = self._session.request(
                "PUT" if creation else "POST",
                url,
                data=filter(None, chunks),
                headers={"content-type": "application/octet-stream"},
                timeout=3 * self._seconds,
            )
            self._check(response, path)

    @contextmanager
    def _datanode(self, operation: str, path: str, **parameters: object) -> Iterator[str]:
        """The address that the NameNode gives for a transfer. Later transfers avoid a DataNode that fails."""

        def offer(excluded: str | None = None) -> str:
            return self.ask(operation, path, noredirect=True, excludedatanodes=excluded, **parameters).json()[
                "Location"
            ]

        url = offer()
        # The NameNode may know a DataNode by another address than ours, and then only chance gives a different one.
        for _ in range(_MOST_OFFERS):
            if time.monotonic() > self._avoided_until.get(urlsplit(url).netloc, 0):
                break
            try:
                url = offer(socket.gethostbyname(urlsplit(url).hostname or ""))
            except OSError:  # there is no other
                break
        try:
            with self._translated_errors(path):
                yield url
        except ConnectionError, TimeoutError:
            self._avoided_until[urlsplit(url).netloc] = time.monotonic() + _AVOID_SECONDS
            raise
        self._avoided_until.pop(urlsplit(url).netloc, None)

    def _check(self, response: requests.Response, path: str) -> None:
        if not response:
            remote = {"exception": "", "message": f"HTTP {response.status_code} {response.reason}"}
            with suppress(ValueError, KeyError):
                remote = response.json()["RemoteException"]
            raise hadoop_error(remote["exception"], _TOKEN.sub("", remote["message"] or ""), self._root_uri + path)

    @contextmanager
    def _translated_errors(self, path: str) -> Iterator[None]:
        """The errors of `requests` quote the URL with its token, so none is chained or passed on as it is."""
        uri = self._root_uri + path
        try:
            yield
            return
        except hdfs.HdfsError as error:
            message = _TOKEN.sub("", str(error.message or ""))
            is_refusal = message.startswith("Authentication failure")
            failure = hadoop_error("SecurityException" if is_refusal else error.exception or "", message, uri)
        except requests.Timeout, urllib3.exceptions.TimeoutError:
            failure = silence(self._seconds, uri)
        except requests.exceptions.SSLError as error:
            reason = _TOKEN.sub("", str(error))
            failure = OSError(errno.EPROTO, f"{reason}. REQUESTS_CA_BUNDLE names the certificates to trust", uri)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            failure = OSError(errno.ECONNRESET, _TOKEN.sub("", str(error)), uri)
        raise failure from None


connect = functools.cache(WebClient)
os.register_at_fork(after_in_child=connect.cache_clear)
