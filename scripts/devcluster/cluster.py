"""Starts, stops and runs commands against one cluster."""

from __future__ import annotations

import getpass
import json
import os
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from . import kerberos, processes
from .layout import Layout, Ports, read_settings, write_hadoop_files
from .tools import CACHE, CHECKOUT, ClusterError, classpath, java_home, program

DEFAULT_HOME = Path(os.environ.get("PARTITIONERS_CLUSTER") or CACHE / "cluster")
_START_SECONDS = 240
_NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
# The JVM's second compiler costs more than it gives in a daemon that moves no data.
_LIGHT = "-XX:TieredStopAtLevel=1"
# Stand-ins for the commands of a Hadoop installation, which `run` puts on the PATH.
_COMMANDS = {
    "hdfs": {
        "dfs": "org.apache.hadoop.fs.FsShell",
        "dfsadmin": "org.apache.hadoop.hdfs.tools.DFSAdmin",
        "haadmin": "org.apache.hadoop.hdfs.tools.DFSHAAdmin",
        "crypto": "org.apache.hadoop.hdfs.tools.CryptoAdmin",
        "fsck": "org.apache.hadoop.hdfs.tools.DFSck",
    },
    "hadoop": {"fs": "org.apache.hadoop.fs.FsShell", "key": "org.apache.hadoop.crypto.key.KeyShell"},
    "yarn": {
        "application": "org.apache.hadoop.yarn.client.cli.ApplicationCLI application",
        "node": "org.apache.hadoop.yarn.client.cli.NodeCLI",
    },
}


class Cluster:
    """All its state lies in `home`, so that several can run side by side.

    Its daemons are `nn1`, `nn2`, `rm`, `kms`, `kdc`, and `dn1`, `nm1`, `dn2`, `nm2`... for the workers.
    """

    def __init__(self, home: Path = DEFAULT_HOME) -> None:
        self.home = home.resolve()
        self.conf = self.home / "conf"
        self.realm = self.home / "kerberos"
        self._state_file = self.home / "cluster.json"
        state = json.loads(self._state_file.read_text()) if self._state_file.exists() else {}
        self.layout = Layout(**state.get("layout", {}))
        self.ports = Ports(state.get("ports", {}))

    def settings(self) -> dict[str, str]:
        return read_settings(self.conf / "core-site.xml", self.conf / "hdfs-site.xml", self.conf / "yarn-site.xml")

    @property
    def hdfs(self) -> str:
        return self.settings()["fs.defaultFS"]

    @property
    def webhdfs(self) -> str:
        return "webhdfs://pair" if self.layout.failover else f"webhdfs://localhost:{self.ports['nn1-http']}"

    @property
    def user(self) -> str:
        return kerberos.USER if self.layout.kerberos else getpass.getuser()

    def pid(self, daemon: str) -> int | None:
        return processes.living_pid(self._pid_file(daemon), self.home)

    def running(self) -> list[str]:
        return sorted(file.stem for file in self.home.glob("run/*.pid") if self.pid(file.stem))

    def start(self, layout: Layout, overrides: Mapping[str, str] | None = None) -> None:
        """Returns once every worker has joined. HDFS keeps the files of an earlier run."""
        self._prepare(layout, overrides or {})
        try:
            self._start_daemons()
        except BaseException:
            self.stop()
            raise

    def stop(self, erase: bool = False) -> None:
        for daemon in self.running():
            self.kill(daemon)
        for container in self.containers():
            processes.kill(container, self.home)
        if erase and self._state_file.exists():
            shutil.rmtree(self.home)

    def kill(self, daemon: str) -> None:
        processes.kill(self._pid_file(daemon), self.home)

    def containers(self, nodemanager: str = "nm*") -> list[Path]:
        """The files that hold the process ids of YARN's containers."""
        return sorted(self.home.glob(f"data/{nodemanager}/nmPrivate/application_*/container_*/*.pid"))

    def launch(self, daemon: str) -> None:
        """Starts a daemon, or starts it again, and waits until it has joined."""
        self._await(daemon, self._spawn(daemon))

    def activate(self, namenode: str) -> None:
        """Makes one of a pair active. The other must be dead or standing by."""
        self.administer("hdfs", "haadmin", "-transitionToActive", "--forceactive", namenode)

    def environment(self, venv: Path = CHECKOUT / ".venv") -> dict[str, str]:
        """What `spark-submit`, `tera` and Hadoop's commands need in order to use this cluster."""
        if not self._state_file.exists():
            raise ClusterError(f"There is no cluster in {self.home}. Start one with: scripts/cluster start")
        # Spark reads its defaults from system properties too. These hold on this cluster alone: its workers share
        # this machine's cores, and its disk, so that no jar need be uploaded.
        spark = {
            "spark.yarn.populateHadoopClasspath": "false",
            "spark.executor.instances": str(self.layout.workers),
            "spark.executor.cores": str(max(1, min(8, os.cpu_count() or 1) // self.layout.workers)),
        }
        env = {"HADOOP_CONF_DIR": str(self.conf), "SPARK_LOCAL_IP": "127.0.0.1", "JAVA_HOME": str(java_home())}
        for pyspark in venv.glob("lib/python*/site-packages/pyspark"):
            spark["spark.yarn.jars"] = f"local:{pyspark}/jars/*"
            env["PYSPARK_PYTHON"] = str(venv / "bin" / "python")
        options = [*self._java_options(), *(f"-D{key}={value}" for key, value in spark.items())]
        env["SPARK_SUBMIT_OPTS"] = shlex.join(options)
        env["PATH"] = os.pathsep.join([str(self.home / "bin"), str(venv / "bin"), os.environ["PATH"]])
        return os.environ | env | (kerberos.environment(self.realm) if self.layout.kerberos else {})

    def java(self, *arguments: str, profile: str = "hadoop", log_level: str = "WARN") -> list[str]:
        """The command line of a JVM with Hadoop and this cluster's files on its class path."""
        return [
            str(java_home() / "bin" / "java"),
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
            # Hadoop uses both, and Java 25 would warn of each.
            "--enable-native-access=ALL-UNNAMED",
            "-Dsun.misc.unsafe.memory.access=allow",
            "-XX:+UseSerialGC",
            "-Dlog4j.configuration=hadoop-log4j.properties",
            f"-Dcluster.log.level={log_level}",
            *self._java_options(),
            "-cp",
            os.pathsep.join([str(self.conf), *classpath(profile)]),
            *arguments,
        ]

    def example(self, *arguments: str) -> list[str]:
        """The command line that runs a program of Hadoop's examples jar."""
        return self.java("org.apache.hadoop.examples.ExampleDriver", *arguments)

    def _pid_file(self, daemon: str) -> Path:
        return self.home / "run" / f"{daemon}.pid"

    def _log(self, daemon: str) -> Path:
        return self.home / "logs" / f"{daemon}.log"

    def _java_options(self) -> list[str]:
        realm = [f"-Djava.security.krb5.conf={self.realm / 'krb5.conf'}"] if self.layout.kerberos else []
        # With a hosts file of its own, no JVM asks DNS or takes this machine's name for an outside address.
        return [f"-Djdk.net.hosts.file={self.home / 'hosts'}", "-Djava.net.preferIPv4Stack=true", *realm]

    def _prepare(self, layout: Layout, overrides: Mapping[str, str]) -> None:
        if self.running():
            raise ClusterError(f"A cluster is running in {self.home}. Stop it with: scripts/cluster stop")
        if layout.kerberos and layout.workers > 1:
            raise ClusterError("Kerberos needs a host name for each worker, and there is only localhost. Use one.")
        if not self._state_file.exists():
            if self.home.exists() and any(self.home.iterdir()):
                raise ClusterError(f"{self.home} holds other files. Give the cluster a folder of its own.")
        elif any(getattr(layout, name) != getattr(self.layout, name) for name in ("workers", "failover", "kerberos")):
            raise ClusterError(f"{self.home} holds another kind of HDFS. Erase it with: scripts/cluster stop --erase")
        self.layout, self.ports = layout, Ports()
        for name in ("bin", "data", "logs", "run"):
            (self.home / name).mkdir(parents=True, exist_ok=True)
        self._save()
        (self.home / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        values = {
            "home": str(self.home),
            "classpath": ",".join([str(self.conf), *classpath()]),
            "java_options": " ".join(self._java_options()),
        }
        write_hadoop_files(self.conf, layout, self.ports, values, overrides)
        for name, classes in _COMMANDS.items():
            cases = "".join(f"  {word}) main='{main}' ;;\n" for word, main in classes.items())
            (self.home / "bin" / name).write_text(
                f'#!/bin/sh\ncase "$1" in\n{cases}  *) echo "usage: {name} {"|".join(classes)} ..." >&2; exit 2 ;;\n'
                f'esac\nshift\nexec {shlex.join(self.java(_LIGHT))} $main "$@"\n'
            )
            (self.home / "bin" / name).chmod(0o755)

    def _save(self) -> None:
        self._state_file.write_text(json.dumps({"version": 1, "layout": asdict(self.layout), "ports": self.ports}))

    def _start_daemons(self) -> None:
        layout, data = self.layout, self.home / "data"
        if layout.kerberos:
            kerberos.create_realm(self.realm, self.ports["kdc"], self.environment())
            self.launch("kdc")
            kerberos.log_in(self.realm, kerberos.USER, self.environment())
        waits = {name: self._spawn(name) for name, wanted in [("rm", layout.yarn), ("kms", layout.kms)] if wanted}
        is_new = not (data / "nn1").exists()
        if is_new:
            self._run(self.java(_LIGHT, _NAMENODE, *self._namenode_options("nn1"), "-format", "-nonInteractive"))
            if layout.failover:
                shutil.copytree(data / "nn1", data / "nn2")
        kinds = ["dn", "nm"] if layout.yarn else ["dn"]
        workers = [f"{kind}{number}" for kind in kinds for number in range(1, layout.workers + 1)]
        waits |= {name: self._spawn(name) for name in [*layout.namenodes, *workers]}
        self._save()
        for name in layout.namenodes:
            self._await(name, waits.pop(name))
        if layout.failover:
            self.activate("nn1")
        for name, is_ready in waits.items():
            self._await(name, is_ready)
        if not is_new:
            self.administer("hdfs", "dfsadmin", "-safemode", "wait")
        elif layout.kerberos:  # otherwise the user is HDFS's superuser
            self.administer("hdfs", "dfs", "-chown", self.user, "/")

    def _namenode_options(self, name: str) -> list[str]:
        identity = [f"-Ddfs.ha.namenode.id={name}"] if self.layout.failover else []
        return [f"-Ddfs.namenode.name.dir=file://{self.home / 'data' / name}", *identity]

    def _spawn(self, daemon: str) -> Callable[[], bool]:
        """Starts a daemon. The result tells whether it is ready."""
        command, sign = self._command(daemon)
        log = self._log(daemon)
        log.unlink(missing_ok=True)
        inherited = {name: os.environ[name] for name in ("HOME", "LANG", "TZ") if name in os.environ}
        env = inherited | {"JAVA_HOME": str(java_home()), "PATH": "/usr/local/bin:/usr/bin:/bin"}
        env["SPARK_LOCAL_IP"] = "127.0.0.1"  # which containers inherit
        if self.layout.kerberos:
            env |= kerberos.environment(self.realm) | {"KRB5CCNAME": f"FILE:{self.realm / 'no-ticket'}"}
        processes.spawn(command, env, log, self._pid_file(daemon))
        # A DataNode reports to each NameNode, and its report ends their safe mode.
        times = len(self.layout.namenodes) if daemon.startswith("dn") else 1
        return lambda: log.read_text(errors="replace").count(sign) >= times

    def _command(self, daemon: str) -> tuple[list[str], str]:
        """A daemon's command line, and what its log says once it is ready."""

        def java(*arguments: str, profile: str = "hadoop") -> list[str]:
            return self.java("-Xmx512m", "-Xms64m", *arguments, profile=profile, log_level="INFO")

        if daemon == "kdc":
            return [program("krb5kdc"), "-n", "-P", str(self._pid_file(daemon))], "commencing operation"
        if daemon == "kms":
            folders = [f"-Dkms.config.dir={self.conf}", f"-Dkms.log.dir={self.home / 'logs'}"]
            main = "org.apache.hadoop.crypto.key.kms.server.KMSWebServer"
            return java(_LIGHT, *folders, main, profile="kms"), "Started ServerConnector"
        if daemon == "rm":
            main = "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager"
            return java(_LIGHT, main), "Transitioned to active state"
        if daemon in self.layout.namenodes:
            return java(_LIGHT, _NAMENODE, *self._namenode_options(daemon)), "Starting services required for"
        host, folder = self.layout.hosts[int(daemon[2:]) - 1], self.home / "data" / daemon
        if daemon.startswith("dn"):
            options = {
                "dfs.datanode.hostname": host,
                "dfs.datanode.data.dir": f"file://{folder}",
                # The NameNode hands out the address that it sees a DataNode call from.
                "dfs.datanode.address": f"127.0.0.1:{self.ports[daemon]}",
                "dfs.datanode.ipc.address": f"127.0.0.1:{self.ports[f'{daemon}-ipc']}",
                "dfs.datanode.http.address": f"{host}:{self.ports[f'{daemon}-http']}",
            }
            start, sign = ["org.apache.hadoop.hdfs.server.datanode.DataNode"], "Successfully sent block report"
        else:
            options = {
                "yarn.nodemanager.bind-host": host,
                "yarn.nodemanager.hostname": host,
                "yarn.nodemanager.address": f"{host}:{self.ports[daemon]}",
                "yarn.nodemanager.localizer.address": f"{host}:{self.ports[f'{daemon}-localizer']}",
                "yarn.nodemanager.webapp.address": f"{host}:{self.ports[f'{daemon}-http']}",
                "yarn.nodemanager.local-dirs": str(folder),
                "yarn.nodemanager.log-dirs": str(self.home / "logs" / daemon),
            }
            # MapReduce's shuffle passes through the NodeManager.
            start = [
                *([] if self.layout.mapreduce else [_LIGHT]),
                "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
            ]
            sign = "Registered with ResourceManager"
        return java(*start, *(f"-D{key}={value}" for key, value in options.items())), sign

    def _await(self, daemon: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not is_ready():
            time.sleep(0.25)
            if not self.pid(daemon) or time.monotonic() > deadline:
                ending = "\n".join(self._log(daemon).read_text(errors="replace").splitlines()[-25:])
                raise ClusterError(f"{daemon} did not start. {self._log(daemon)} ends with:\n{ending}")

    def administer(self, *command: str) -> None:
        """Runs one of Hadoop's commands as HDFS's superuser."""
        env = self.environment()
        if self.layout.kerberos:
            env["KRB5CCNAME"] = f"FILE:{self.realm / 'superuser-ticket'}"
            kerberos.log_in(self.realm, "hdfs/localhost", env)
        self._run(command, env=env)

    def _run(self, command: Sequence[str], **options: Any) -> None:
        options.setdefault("env", self.environment())
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
        if done.returncode:
            raise ClusterError(f"{shlex.join(command)} failed:\n{done.stdout[-3000:]}")
