"""TeraSort's three jobs beside Hadoop's own, on one HDFS and YARN.

usage: python -m benchmarks.hadoop [SIZE...] [--folder DIR]

MapReduce listens on every interface, so this runs itself in a network namespace that has only loopback.
"""

from __future__ import annotations

import argparse
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import print_table, warm
from partitioners.storage.schemes import locate
from partitioners.units import MIB, parse_rows
from scripts.devcluster.cluster import Cluster
from scripts.devcluster.layout import Layout

CORES = os.cpu_count() or 1
_TASK_MEGABYTES = 3584
_MASTER_MEGABYTES = 1024
_SPLIT_NBYTES = 256 * MIB
_REDUCE_NBYTES = 1250 * 10**6
_TASK_JVM = "-Xmx3g -XX:+UseParallelGC -XX:+UseTransparentHugePages"

# One task a core, few of them as each starts a JVM, one spill a map, and reducers that merge in memory.
TUNED_HADOOP = {
    "yarn.app.mapreduce.am.resource.mb": _MASTER_MEGABYTES,
    "yarn.app.mapreduce.am.command-opts": "-Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1",
    "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 100,
    "mapreduce.client.progressmonitor.pollinterval": 200,
    "mapreduce.map.memory.mb": _TASK_MEGABYTES,
    "mapreduce.reduce.memory.mb": _TASK_MEGABYTES,
    "mapreduce.map.java.opts": _TASK_JVM,
    "mapreduce.reduce.java.opts": _TASK_JVM,
    "mapreduce.map.speculative": "false",
    "mapreduce.reduce.speculative": "false",
    "mapreduce.task.io.sort.mb": 400,
    "mapreduce.task.io.sort.factor": 100,
    "mapreduce.map.sort.spill.percent": 0.99,
    "mapreduce.job.reduce.slowstart.completedmaps": 1.0,
    "mapreduce.reduce.shuffle.input.buffer.percent": 0.7,
    "mapreduce.reduce.shuffle.merge.percent": 0.99,
    "mapreduce.reduce.input.buffer.percent": 0.7,
    "mapreduce.input.fileinputformat.split.minsize": _SPLIT_NBYTES,
    "mapreduce.fileoutputcommitter.algorithm.version": 2,
}


class Bench:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def hadoop(self, job: str, *arguments: object, **settings: object) -> float:
        options = [f"-D{key}={value}" for key, value in (TUNED_HADOOP | settings).items()]
        return self._timed(self.cluster.example(job, *options, *map(str, arguments)))[0]

    def tera(self, *arguments: object) -> tuple[float, dict[str, object]]:
        seconds, output = self._timed(["tera", *map(str, arguments), "--master", "yarn", "--json"])
        return seconds, json.loads(output)

    def read(self, path: str) -> str:
        return locate(path, self.cluster.settings()).read_bytes().decode()

    def delete(self, *paths: str) -> None:
        for path in paths:
            locate(path, self.cluster.settings()).delete()
        time.sleep(5)  # the DataNode frees the blocks a few heartbeats later

    def _timed(self, command: Sequence[str]) -> tuple[float, str]:
        os.sync()  # so that it does not pay for what the one before it wrote
        warm(self.cluster.home / "data" / "dn1")
        started = time.monotonic()
        done = subprocess.run(command, env=self.cluster.environment(Path(sys.prefix)), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr[-4000:]}")
        return time.monotonic() - started, done.stdout


def compare(bench: Bench, size: str) -> Iterator[list[object]]:
    """Both sorts read Hadoop's data, and both validators its output: few large files, as it starts a JVM for each."""
    rows = parse_rows(size, 100)

    def row(job: str, theirs: float, ours: float, result: dict[str, object]) -> list[object]:
        return [job, size, theirs, ours, result["seconds"], theirs / ours]

    generating, generated = bench.tera("teragen", rows, "/in")
    bench.delete("/in")
    yield row("teragen", bench.hadoop("teragen", rows, "/in", **{"mapreduce.job.maps": CORES}), generating, generated)

    reducers = CORES * -(-rows * 100 // (CORES * _REDUCE_NBYTES))
    sorting = bench.hadoop("terasort", "/in", "/out", **{"mapreduce.job.reduces": reducers})
    validating = bench.hadoop("teravalidate", "/out", "/report")
    ours_validating, validated = bench.tera("teravalidate", "/out")
    report = bench.read("/report/part-r-00000")
    bench.delete("/out", "/report")
    yield row("terasort", sorting, *bench.tera("terasort", "/in", "/out"))
    yield row("teravalidate", validating, ours_validating, validated)
    bench.delete("/in")

    checksums = {result["checksum"] for result in (generated, validated, bench.tera("teravalidate", "/out")[1])}
    if {f"checksum\t{checksum}\n" for checksum in checksums} != {report}:
        raise RuntimeError(f"Our checksums are {checksums}, but Hadoop reports {report!r}.")
    bench.delete("/out")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=["4GB", "10GB"], metavar="SIZE")
    parser.add_argument("--folder", help="on a disk with room for four times the largest size")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.isolated:
        as_user = ["--map-root-user"] if os.geteuid() else []
        os.execvp("unshare", ["unshare", "--net", *as_user, sys.executable, *sys.orig_argv[1:], "--isolated"])
    set_flags, up_and_running = 0x8914, 0x41
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up_and_running))
    cluster = Cluster(Path(tempfile.mkdtemp(prefix="cluster-", dir=args.folder)))
    try:
        cluster.start(Layout(mapreduce=True, worker_megabytes=_MASTER_MEGABYTES + CORES * _TASK_MEGABYTES))
        header = ["job", "size", "Hadoop, s", "ours, s", "of which the job, s", "ratio"]
        print_table(header, (row for size in args.sizes for row in compare(Bench(cluster), size)))
    finally:
        cluster.stop(erase=True)


if __name__ == "__main__":
    main()
