"""TeraSort's three jobs beside Hadoop's own, on one HDFS and YARN.

usage: python -m benchmarks.hadoop [SIZE...] [--folder DIR]

The sorts are timed at every size, and the generators and validators at the last.
MapReduce listens on every interface, so this runs itself in a network namespace that has only loopback.
"""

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
from typing import Any

from benchmarks.harness import print_table, warm
from partitioners.storage.schemes import locate
from partitioners.units import parse_rows
from scripts.devcluster.cluster import Cluster
from scripts.devcluster.layout import Layout
from scripts.devcluster.tools import classpath

CORES = os.cpu_count() or 1
_TASK_MEGABYTES = 3584
_MASTER_MEGABYTES = 1024
_SPLIT_NBYTES = 10**9
_REDUCE_NBYTES = 1250 * 10**6
_TASK_JVM = "-Xms3g -Xmx3g -XX:+UseParallelGC -XX:+UseTransparentHugePages"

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
    "mapreduce.task.io.sort.mb": 1280,
    "mapreduce.task.io.sort.factor": 100,
    "mapreduce.map.sort.spill.percent": 0.99,
    "mapreduce.job.reduce.slowstart.completedmaps": 1.0,
    "mapreduce.reduce.shuffle.input.buffer.percent": 0.7,
    "mapreduce.reduce.shuffle.merge.percent": 0.99,
    "mapreduce.reduce.input.buffer.percent": 0.7,
    "mapreduce.input.fileinputformat.split.minsize": _SPLIT_NBYTES,
    "mapreduce.fileoutputcommitter.algorithm.version": 2,
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 12,
    "dfs.client.block.write.locateFollowingBlock.retries": 10,
}
# Two tasks a core fill the waits for the disk, and the driver asks for containers itself.
TUNED_TERA = ["--executor-cores", 2 * CORES, "--conf", "spark.yarn.unmanagedAM.enabled=true"]


class Bench:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def hadoop(self, job: str, *arguments: object, **settings: object) -> float:
        options = [f"-D{key}={value}" for key, value in (TUNED_HADOOP | settings).items()]
        return self._timed(self.cluster.example(job, *options, *map(str, arguments)))[0]

    def tera(self, *arguments: object) -> tuple[float, dict[str, Any]]:
        seconds, output = self._timed(["tera", *map(str, arguments), "--master", "yarn", "--json"])
        return seconds, json.loads(output)

    def check(self, path: str, generated: dict[str, Any]) -> None:
        if json.loads(self._run(["tera", "teravalidate", path, "--json"]))["checksum"] != generated["checksum"]:
            raise RuntimeError(f"{path} does not hold the generated rows.")

    def read(self, path: str) -> str:
        return locate(path, self.cluster.settings()).read_bytes().decode()

    def delete(self, *paths: str) -> None:
        for path in paths:
            locate(path, self.cluster.settings()).delete()
        time.sleep(4)  # the DataNode frees the blocks a few heartbeats later

    def _timed(self, command: Sequence[str]) -> tuple[float, str]:
        os.sync()  # so that it does not pay for what the one before it wrote
        warm(self.cluster.home / "data" / "dn1")
        started = time.monotonic()
        output = self._run(command)
        return time.monotonic() - started, output

    def _run(self, command: Sequence[str]) -> str:
        done = subprocess.run(command, env=self.cluster.environment(Path(sys.prefix)), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr[-4000:]}")
        return done.stdout


def compare(bench: Bench, size: str, sort_only: bool) -> Iterator[list[object]]:
    """Both sorts read one input. Both validators read Hadoop's few files, as it starts a JVM for each."""
    rows = parse_rows(size, 100)

    def row(job: str, theirs: float, tuned: float, plain: float) -> list[object]:
        return [job, size, theirs, tuned, theirs / tuned, plain, theirs / plain]

    generating, generated = bench.tera("teragen", rows, "/in", *TUNED_TERA)
    if not sort_only:
        bench.delete("/in")
        plainly = bench.tera("teragen", rows, "/in")[0]
        bench.delete("/in")
        theirs = bench.hadoop("teragen", rows, "/in", **{"mapreduce.job.maps": CORES})
        yield row("teragen", theirs, generating, plainly)

    sorting = []
    for options in (TUNED_TERA, []):
        sorting.append(bench.tera("terasort", "/in", "/out", *options)[0])
        bench.check("/out", generated)
        bench.delete("/out")
    reducers = CORES * -(-rows * 100 // (CORES * _REDUCE_NBYTES))
    yield row("terasort", bench.hadoop("terasort", "/in", "/out", **{"mapreduce.job.reduces": reducers}), *sorting)
    bench.delete("/in")

    if sort_only:
        bench.check("/out", generated)
    else:
        theirs = bench.hadoop("teravalidate", "/out", "/report")
        validations = [bench.tera("teravalidate", "/out", *options) for options in (TUNED_TERA, [])]
        reports = {f"checksum\t{result['checksum']}\n" for result in (generated, *(each for _, each in validations))}
        if reports != {bench.read("/report/part-r-00000")}:
            raise RuntimeError("Hadoop's validator disagrees with our generator or our validator.")
        yield row("teravalidate", theirs, *(seconds for seconds, _ in validations))
    bench.delete("/out", "/report")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=["4GB", "10GB"], metavar="SIZE")
    parser.add_argument("--folder", help="on a disk with room for four times the largest size")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.isolated:
        classpath()  # fetches Hadoop's jars while there is a network
        as_user = ["--map-root-user"] if os.geteuid() else []
        os.execvp("unshare", ["unshare", "--net", *as_user, sys.executable, *sys.orig_argv[1:], "--isolated"])
    set_flags, up_and_running = 0x8914, 0x41
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up_and_running))
    cluster = Cluster(Path(tempfile.mkdtemp(prefix="cluster-", dir=args.folder)))
    try:
        layout = Layout(mapreduce=True, worker_megabytes=_MASTER_MEGABYTES + CORES * _TASK_MEGABYTES)
        cluster.start(layout, {"yarn.nodemanager.pmem-check-enabled": "false"})  # Hadoop's heaps fill their containers
        header = ["job", "size", "Hadoop, s", "ours tuned, s", "ratio", "ours by default, s", "ratio"]
        print_table(
            header, (row for size in args.sizes for row in compare(Bench(cluster), size, size != args.sizes[-1]))
        )
    finally:
        cluster.stop(erase=True)


if __name__ == "__main__":
    main()
