"""Makes hdfs-native's clients, one for each cluster in each process, and translates their errors."""

from __future__ import annotations

import base64
import errno
import os
import re
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING

from partitioners.storage.remote import Login, hadoop_error, namenode_ids

if TYPE_CHECKING:
    from hdfs_native import Client

# The settings that hdfs-native reads. It ignores XInclude and ${...} in Hadoop's files, so it gets resolved values.
NATIVE_SETTINGS = (
    r"hadoop\.(security\.(authentication|key\.provider\.path)|rpc\.protection)|fs\.permissions\.umask-mode"
    r"|ipc\.client\.(connect\.timeout|rpc-timeout\.ms|fallback-to-simple-auth-allowed)"
    r"|dfs\.(ha\.namenodes|namenode\.(rpc-address|kerberos\.principal)|data\.transfer\.protection)(\..+)?"
    r"|dfs\.client\.(failover\..+|socket-timeout|use\.datanode\.hostname|block\.write\.replace-datanode-on-failure\..+)"
)
_RPC_ERROR = re.compile(r"(?:fatal )?RPC error: (?P<java_class>\S*) (?P<message>.*)", re.DOTALL)
_ERRNO_BY_TYPE = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    IsADirectoryError: errno.EISDIR,
    PermissionError: errno.EACCES,
}
_NO_TICKET = "Kerberos refused. Run kinit, or give spark-submit --principal and --keytab"
_NO_KEY = (
    "The file is in an encryption zone, and its key cannot be had. A key server with Kerberos needs a ticket, which "
    "executors lack. Name the path as swebhdfs:// or webhdfs://, where DataNodes do the encryption, or run locally "
    "after kinit"
)


@dataclass
class _Process:
    lock: threading.Lock = field(default_factory=threading.Lock)
    clients: dict[ClientSettings, Client] = field(default_factory=dict)
    silences: int = 0
    tokens: dict[str, bytes] = field(default_factory=dict, repr=False)
    token_files: list[IO[bytes]] = field(default_factory=list)


# By process id: a client's threads do not survive a fork, and it cannot be dropped without them.
_processes: dict[int, _Process] = {}


@dataclass(frozen=True)
class ClientSettings:
    authority: str
    hadoop: tuple[tuple[str, str], ...]
    login: Login

    @classmethod
    def of(cls, authority: str, hadoop: Mapping[str, str], login: Login) -> ClientSettings:
        chosen = [(key, value) for key, value in hadoop.items() if value and re.fullmatch(NATIVE_SETTINGS, key)]
        return cls(authority, tuple(sorted(chosen)), login)

    def connect(self) -> Client:
        process = _processes.setdefault(os.getpid(), _Process())
        with process.lock:
            self._log_in(process)
            if self not in process.clients:
                process.clients[self] = self._new_client(process.silences)
            return process.clients[self]

    def give_up(self, client: Client) -> None:
        """The next client starts at another NameNode, as this one would wait for the silent one for ever."""
        process = _processes[os.getpid()]
        with process.lock:
            if process.clients.get(self) is client:
                del process.clients[self]
                process.silences += 1

    def _new_client(self, first: int) -> Client:
        from hdfs_native import Client

        # One thread keeps up with one task. The default is one for each of the node's cores, in every worker.
        os.environ.setdefault("TOKIO_WORKER_THREADS", "1")
        # Without its proxy provider it reads from the active NameNode alone. An Observer may lag behind the tasks.
        config = {key: value for key, value in self.hadoop if ".proxy.provider" not in key}
        if ids := namenode_ids(config, self.authority):
            first %= len(ids)
            config[f"dfs.ha.namenodes.{self.authority}"] = ",".join(ids[first:] + ids[:first])
        # One round of the NameNodes. `Patience` does the waiting between rounds.
        config["dfs.client.failover.max.attempts"] = str(max(0, len(ids) - 1))
        return Client(f"hdfs://{self.authority}", config, config_dir=os.devnull)

    def _log_in(self, process: _Process) -> None:
        """hdfs-native takes its user and its tokens from the environment alone."""
        # Without Kerberos, a container runs as YARN's user and not as the job's.
        if os.environ.get("HADOOP_USER_NAME") != self.login.user:
            os.environ["HADOOP_USER_NAME"] = self.login.user
        if not self.login.token:
            return
        token = base64.urlsafe_b64decode(self.login.token + "==")
        if process.tokens.get(self.authority) != token:
            process.tokens[self.authority] = token
            # Hadoop's token file, with empty aliases and no secret keys. It has no name, so nothing stays behind.
            file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            entries = b"".join(b"\0" + token for token in process.tokens.values())
            file.write(b"HDTS\0" + bytes([len(process.tokens)]) + entries + b"\0")
            process.token_files = [*process.token_files[-1:], file]  # a connection may be reading the last one
            os.environ["HADOOP_TOKEN_FILE_LOCATION"] = f"/proc/{os.getpid()}/fd/{file.fileno()}"


@contextmanager
def translated_errors(uri: str, login: Login) -> Iterator[None]:
    """Raises the `OSError` that fits, with its number and without Hadoop's stack trace."""
    from hdfs_native.error import HdfsError

    try:
        yield
    except OSError as error:
        if error.errno or isinstance(error, InterruptedError):
            raise
        raise OSError(_ERRNO_BY_TYPE.get(type(error), errno.ECONNRESET), str(error).partition("\n")[0], uri) from None
    except (HdfsError, NotImplementedError) as error:
        raise _translate(error, uri, login) from None


def _translate(error: Exception, uri: str, login: Login) -> OSError:
    from hdfs_native import error as kinds

    text = str(error)
    if from_server := _RPC_ERROR.match(text):
        return hadoop_error(from_server["java_class"], from_server["message"], uri)
    if "KMS" in text:
        return OSError(errno.EACCES, f"{_NO_KEY} ({text[:200]})", uri)
    # The NameNode takes the token, so it was the key server that asked.
    if isinstance(error, kinds.GSSAPIError) and login.token:
        return OSError(errno.EACCES, _NO_KEY, uri)
    if isinstance(error, kinds.GSSAPIError | kinds.NoSASLMechanism | kinds.SASLError):
        return OSError(errno.EACCES, f"{_NO_TICKET} ({text[:200]})", uri)
    if isinstance(error, kinds.DataTransferError | kinds.ChecksumError | kinds.OperationFailed):
        return OSError(errno.ECONNRESET, text.partition(": [")[0], uri)
    return OSError(errno.EIO, text[:500], uri)
