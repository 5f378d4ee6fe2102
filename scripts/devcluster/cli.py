"""The command line of scripts/cluster."""

from __future__ import annotations

import argparse
import os
from dataclasses import fields
from pathlib import Path

from .cluster import DEFAULT_HOME, Cluster
from .layout import Layout
from .tools import ClusterError, say


def _setting(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/cluster", description="A real HDFS and YARN on loopback.")
    parser.add_argument(
        "--home", type=Path, default=DEFAULT_HOME, help="its folder (default: $PARTITIONERS_CLUSTER, or %(default)s)"
    )
    commands = parser.add_subparsers(dest="action", required=True)
    start = commands.add_parser("start", help="start the daemons on free ports")
    start.add_argument("--workers", type=int, default=1, choices=range(1, 5), help="DataNodes and NodeManagers")
    start.add_argument("--worker-megabytes", type=int, default=Layout.worker_megabytes, help="for YARN's containers")
    start.add_argument("--failover", action="store_true", help="a pair of NameNodes")
    start.add_argument("--kerberos", action="store_true", help="a KDC, and a ticket for `run`")
    start.add_argument("--kms", action="store_true", help="a key server, for encryption zones")
    start.add_argument("--no-yarn", dest="yarn", action="store_false", help="HDFS alone")
    start.add_argument(
        "--mapreduce",
        action="store_true",
        help="run `example` on YARN, not in one process; MapReduce then listens on every network interface",
    )
    start.add_argument("-D", dest="settings", type=_setting, action="append", default=[], metavar="KEY=VALUE")
    stop = commands.add_parser("stop", help="end the daemons and their containers")
    stop.add_argument("--erase", action="store_true", help="also delete the cluster's folder, with all of its HDFS")
    commands.add_parser("status", help="print the addresses and the daemons; exit 1 if none runs")
    for name, purpose in [
        ("run", "run a command against the cluster, such as tera, spark-submit, hdfs dfs or yarn application"),
        ("example", "run a program of Hadoop's examples jar, such as teravalidate"),
    ]:
        commands.add_parser(name, help=purpose).add_argument("command", nargs=argparse.REMAINDER)
    return parser


def _describe(cluster: Cluster) -> None:
    print(f"HDFS     {cluster.hdfs}\nWebHDFS  {cluster.webhdfs}")
    if cluster.layout.yarn:
        print(f"YARN     http://localhost:{cluster.ports['rm-http']}")
    print(f"Daemons  {' '.join(cluster.running())}\nLogs     {cluster.home / 'logs'}")


def _act(cluster: Cluster, options: argparse.Namespace) -> None:
    if options.action == "start":
        layout = Layout(**{field.name: getattr(options, field.name) for field in fields(Layout)})
        if not (cluster.running() and cluster.layout == layout and not options.settings):
            cluster.start(layout, dict(options.settings))
        _describe(cluster)
    elif options.action == "stop":
        cluster.stop(options.erase)
    elif not cluster.running():
        raise ClusterError(f"No cluster is running in {cluster.home}. Start one with: scripts/cluster start")
    elif options.action == "status":
        _describe(cluster)
    else:
        command = cluster.example(*options.command) if options.action == "example" else options.command
        os.execvpe(command[0], command, cluster.environment())


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if options.action == "run" and not options.command:
        parser.error("run needs a command")
    try:
        _act(Cluster(options.home), options)
    except (ClusterError, OSError) as error:
        say(f"scripts/cluster: {error}")
        return 1
    return 0
