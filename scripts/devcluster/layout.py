"""Which daemons a cluster has, and the Hadoop files that describe it."""

from __future__ import annotations

import os
import random
import re
import shutil
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from .tools import CHECKOUT

_TEMPLATES = CHECKOUT / "conf" / "hadoop"
_OVERLAYS = ("failover", "kerberos", "kms", "mapreduce")
_VARIABLE = re.compile(r"@(port\.[\w-]+|home|workers|worker_megabytes|vcores|classpath|java_options)@")
# Hadoop reads a setting from any of its files, but other tools look where it is usually kept.
_FILE_BY_PREFIX = {
    "yarn.scheduler.capacity.": "capacity-scheduler",
    "yarn.": "yarn-site",
    "dfs.": "hdfs-site",
    "mapreduce.": "mapred-site",
    "hadoop.kms.": "kms-site",
    "default.key.acl.": "kms-acls",
    "": "core-site",
}


@dataclass(frozen=True)
class Layout:
    workers: int = 1
    failover: bool = False
    kerberos: bool = False
    kms: bool = False
    mapreduce: bool = False
    yarn: bool = True
    worker_megabytes: int = 8192

    @property
    def hosts(self) -> list[str]:
        """Each worker has a loopback address of its own, so that Spark and YARN can tell them apart."""
        return ["localhost", *(f"127.0.0.{number}" for number in range(2, self.workers + 1))]

    @property
    def namenodes(self) -> list[str]:
        return ["nn1", "nn2"] if self.failover else ["nn1"]


class Ports(dict[str, int]):
    """Picks a free port for each new name, below the range that outgoing connections use."""

    def __missing__(self, name: str) -> int:
        while True:
            port = random.SystemRandom().randrange(12000, 32000)
            with socket.socket() as probe:
                try:
                    probe.bind(("127.0.0.1", port))
                except OSError:
                    continue
            if port not in self.values():
                return self.setdefault(name, port)


def read_settings(*files: Path) -> dict[str, str]:
    properties = [entry for file in files for entry in ElementTree.parse(file).iter("property")]
    return {entry.findtext("name", ""): entry.findtext("value", "") for entry in properties}


def write_hadoop_files(
    folder: Path, layout: Layout, ports: Ports, values: Mapping[str, str], overrides: Mapping[str, str]
) -> None:
    known = {
        "workers": layout.workers,
        "worker_megabytes": layout.worker_megabytes,
        "vcores": 2 * (os.cpu_count() or 1),
        **values,
    }

    def fill(variable: re.Match[str]) -> str:
        name = variable[1]
        return str(ports[name.removeprefix("port.")] if name.startswith("port.") else known[name])

    names = ["core-site", "hdfs-site", "yarn-site", "mapred-site", "capacity-scheduler"]
    names += [overlay for overlay in _OVERLAYS if getattr(layout, overlay)]
    files = {name: ElementTree.Element("configuration") for name in _FILE_BY_PREFIX.values()}
    for key, value in {**read_settings(*(_TEMPLATES / f"{name}.xml" for name in names)), **overrides}.items():
        file = next(name for prefix, name in _FILE_BY_PREFIX.items() if key.startswith(prefix))
        entry = ElementTree.SubElement(files[file], "property")
        ElementTree.SubElement(entry, "name").text = key
        ElementTree.SubElement(entry, "value").text = _VARIABLE.sub(fill, value)
    folder.mkdir(exist_ok=True)
    for name, root in files.items():
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(folder / f"{name}.xml", encoding="unicode")
    shutil.copy(_TEMPLATES / "log4j.properties", folder / "hadoop-log4j.properties")
