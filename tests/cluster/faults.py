"""Breaks things under running jobs on a cluster of two workers, and checks what the jobs leave behind.

All jobs run in one YARN application, which this program drives, so that a fault costs seconds.
"""

import argparse
import hashlib
import json
import os
import random
import resource
import signal
import sys
import time
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet as pq

from partitioners.cli import program, tera
from partitioners.cli.submission import add_spark_options, submit_options
from partitioners.errors import PartitionersError
from partitioners.spark.file_system import file_system, java_path
from partitioners.spark.launch import application, launch_jvm
from partitioners.storage.listing import list_files
from partitioners.storage.remote import in_background
from tests.cluster.fixtures import ClusterUnderTest, wait_for

PARTS = ["--partitions", "16"]
# The arguments of each job, and whether its files have the same bytes on every run, which Spark's Parquet has not.
JOBS = {
    "teragen": (["teragen", "2m", "{out}", *PARTS], True),
    "terasort": (["terasort", "{records}", "{out}", *PARTS], True),
    "teravalidate": (["teravalidate", "{sorted}", "{out}", "--input", "{records}"], True),
    "sort-parquet": (["sort", "{parquet}", "{out}", "--key", "day", "--key", "amount:desc", *PARTS], True),
    "sort-csv": (["sort", "{csv}", "{out}", "--key", "zip:int", *PARTS], True),
    "sort-orc": (["sort", "{orc}", "{out}", "--key", "zip", *PARTS], True),
    "sort-json": (["sort", "{json}", "{out}", "--key", "zip", *PARTS], True),
    "through-sql": (["repartition", "{mixed}", "{out}", "--by", "roundrobin", *PARTS], False),
    **{
        by.partition("(")[0]: (["repartition", "{parquet}", "{out}", "--by", by, *PARTS], True)
        for by in ("roundrobin", "random(seed=1)", "hash(zip)", "modulus(id)", "range(day, id)")
    },
}
WRITERS = {
    "parquet": pq.write_table,
    "mixed": pq.write_table,
    "csv": pyarrow.csv.write_csv,
    "orc": pyarrow.orc.write_table,
    "json": lambda table, stream: stream.write("\n".join(map(json.dumps, table.to_pylist())).encode()),
}
SETTINGS = {
    "spark.executor.maxNumFailures": 1000,  # the faults of all the jobs add up
    "spark.executor.memoryOverhead": "2200m",  # one fits a worker, as Spark runs a task's copy only on another host
    "spark.speculation": "true",
    "spark.speculation.quantile": 0.5,
    "spark.speculation.multiplier": 3,
    "spark.speculation.efficiency.enabled": "false",
    "spark.shuffle.io.retryWait": "1s",
    # Spark waits two minutes for a frozen executor, and for each fetch from it.
    "spark.network.timeout": "20s",
    "spark.network.timeoutInterval": "5s",
    "spark.executor.heartbeatInterval": "3s",
    "spark.sql.files.maxPartitionBytes": "2m",  # many tasks from little data
}


def _children(pid):
    found = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, file.read_text().split())
    return found


def _send(pid, number):
    with suppress(ProcessLookupError):
        os.kill(pid, number)


class Faults:
    """Each fault strikes on entry, and mends the cluster on exit. Jobs must survive all but those in `FATAL`."""

    NAMES = ("worker", "executor", "node", "datanode", "shuffle", "straggler", "quota", "scratch", "change", "vanish")
    FATAL = ("quota", "scratch", "change", "vanish")

    def __init__(self, cluster, context, choices):
        self.cluster, self.context, self.choices = cluster, context, choices
        self.folder = self.source = None

    def _jvms(self, nodemanager="nm*", main="ExecutorBackend"):
        found = []
        for file in self.cluster.containers(nodemanager):
            with suppress(OSError, ValueError):
                for pid in _children(int(file.read_text())):
                    found += [pid] * (main in Path(f"/proc/{pid}/cmdline").read_text())
        return sorted(found)

    def _workers(self):
        return [worker for jvm in self._jvms() for daemon in _children(jvm) for worker in _children(daemon)]

    def _busy(self):
        """A Python worker, or an executor where the job runs none."""
        return self.choices.choice(self._workers() or self._jvms())

    @contextmanager
    def worker(self):
        for pid in self._workers():
            _send(pid, signal.SIGKILL)
        yield

    @contextmanager
    def executor(self):
        _send(self.choices.choice(self._jvms()), signal.SIGKILL)
        yield

    @contextmanager
    def node(self):
        """A NodeManager dies with its executors. The application's master is spared, as it serves the next job too."""
        name = "nm2" if self._jvms("nm1", "ExecutorLauncher") else "nm1"
        executors = self._jvms(name)
        self.cluster.kill(name)
        for pid in executors:
            _send(pid, signal.SIGKILL)
        yield
        self.cluster.launch(name)

    @contextmanager
    def datanode(self):
        name = self.choices.choice(["dn1", "dn2"])
        self.cluster.kill(name)
        yield
        self.cluster.launch(name)

    @contextmanager
    def shuffle(self):
        for file in self.cluster.home.glob("data/nm*/usercache/*/appcache/*/blockmgr-*/*/shuffle_*.data"):
            file.unlink(missing_ok=True)
        yield

    @contextmanager
    def straggler(self):
        """A task stands still until the job has ended without it, and then runs on."""
        pid = self._busy()
        _send(pid, signal.SIGSTOP)
        yield
        _send(pid, signal.SIGCONT)
        time.sleep(2)

    @contextmanager
    def quota(self):
        """HDFS has no more room for the output."""
        system, path = file_system(self.context, self.folder.uri), java_path(self.folder.uri)
        unchanged, none = 2**63 - 1, -1
        system.setQuota(path, unchanged, 1)
        yield
        system.setQuota(path, unchanged, none)

    @contextmanager
    def scratch(self):
        """No executor can write to its local disk."""
        for pid in self._jvms() + self._workers():
            with suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        yield
        # A JVM that could not unpack a native library never tries again.
        for pid in self._jvms():
            _send(pid, signal.SIGKILL)
        wait_for(lambda: not self._jvms())

    @contextmanager
    def vanish(self):
        last, aside = list_files(self.source)[-1].location, self.source.parent / "aside"
        last.rename(aside)
        yield last
        last.delete()
        aside.rename(last)

    @contextmanager
    def change(self):
        with self.vanish() as last:
            last.write_bytes(list_files(self.source)[0].location.read_bytes())
            yield


def digest(folder, is_exact):
    hashes = []
    for file in list_files(folder):
        content = file.location.read_bytes()
        if not is_exact:
            content = pq.read_table(pa.BufferReader(content))["id"].to_numpy().tobytes()
        hashes.append((file.location.name, hashlib.sha256(content).hexdigest()))
    return hashes


class Trial:
    def __init__(self, cluster, session, seed):
        self.session, self.choices = session, random.Random(seed)
        self.faults = Faults(cluster, session.context, self.choices)
        self.root = cluster.locate(f"/faults/{session.context.applicationId}")
        self.faults.folder = self.root / "outputs"
        self.paths = {name: self.root / name for name in ("records", "sorted", *WRITERS)}
        self.paths["out"] = self.faults.folder / "out"

    def make_inputs(self):
        self.run(["teragen", "2m", "{records}", "--partitions", "8"])
        self.run(["terasort", "{records}", "{sorted}", *PARTS])
        numbers, rows = np.random.default_rng(0), 150_000
        for name, write in WRITERS.items():
            self.paths[name].make_folder()
            for index in range(8):
                columns = {key: numbers.integers(0, most, rows) for key, most in [("day", 365), ("zip", 10**5)]}
                columns |= {"id": np.arange(rows) + index * rows, "amount": numbers.random(rows)}
                columns |= {"more": columns["day"]} if name == "mixed" and index == 7 else {}  # so Spark merges them
                with (self.paths[name] / f"{index}.{name}").create() as stream:
                    write(pa.table(columns), stream)

    def run(self, words):
        name, *rest = (word.format(**self.paths) for word in words)
        module = import_module(tera.job_modules()[name])
        args = program.build_parser(name, module).parse_intermixed_args([*rest, "--overwrite"])
        outcome = module.run(args, self.session)
        if outcome.faults:
            raise PartitionersError(outcome.faults[0])

    def follow(self, running, until=None):
        """Counts the job's finished tasks until there are so many, or until it ends."""
        tracker, finished = self.session.context.statusTracker(), {}
        while not running.done() and (until is None or sum(finished.values()) < until):
            for stage in filter(None, map(tracker.getStageInfo, {*tracker.getActiveStageIds(), *finished})):
                finished[stage.stageId] = stage.numCompletedTasks
            time.sleep(0.03)
        return sum(finished.values())

    def try_job(self, job, faults):
        """Yields each fault with what came of it, which starts with FAILED where a promise was broken."""
        words, is_exact = JOBS[job]
        output = self.paths["out"]
        self.faults.source = self.paths.get(words[1].strip("{}"))
        clean = in_background(lambda: self.run(words))
        tasks = self.follow(clean)
        clean.result()
        expected = digest(output, is_exact)
        for fault in faults:
            if fault in ("change", "vanish") and not self.faults.source:
                continue
            wait_for(lambda: len(self.faults._jvms()) == 2)
            (output / "_run-id").write_bytes(b"")
            running = in_background(lambda: self.run(words))
            # Lost files and executors hurt most once the maps are done, and the input matters until then.
            share = self.choices.uniform(*(0, 0.2) if fault in Faults.FATAL else (0.15, 0.7))
            self.follow(running, until=max(1, round(tasks * share)))
            with getattr(self.faults, fault)():
                was_late = running.done()
                error = running.exception(600)
            yield fault, self.judge(fault, error, digest(output, is_exact) == expected, was_late)

    def judge(self, fault, error, is_intact, was_late):
        message = " ".join(str(error).replace(self.root.uri, "").split())[:300]
        if not is_intact:
            return "FAILED: the output differs from a clean run's"
        if (error is None) == bool((self.paths["out"] / "_run-id").stat()):
            return "FAILED: a job must replace the old output if it succeeds, and only then"
        if len(left := self.faults.folder.children()) > 1:
            return f"FAILED: it left {[entry.path for entry in left]}"
        if error is None:
            return "ended before the fault" if was_late else "same output"
        is_clear = isinstance(error, PartitionersError | OSError)
        return f"refused: {message}" if is_clear and fault in Faults.FATAL else f"FAILED: {type(error)} {message}"


def main():
    parser = argparse.ArgumentParser("scripts/faults", description=__doc__)
    parser.add_argument("home", type=Path, help="the folder of a running cluster")
    parser.add_argument("--seed", type=int, default=0, help="picks the victims and the moments")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--faults", nargs="+", choices=Faults.NAMES, default=Faults.NAMES)
    add_spark_options(parser)
    args = parser.parse_args([*sys.argv[1:], "--master", "yarn", "--executor-cores", "1"])
    cluster = ClusterUnderTest(args.home)
    os.environ.update(cluster.environment())
    launch_jvm(submit_options(args, tera.package_folder("conf")), verbose=False)
    failures = 0
    with application("faults", {key: str(value) for key, value in SETTINGS.items()}, 512 << 20, False, True) as session:
        session.progress = False
        trial = Trial(cluster, session, args.seed)
        trial.make_inputs()
        for job in args.jobs:
            for fault, verdict in trial.try_job(job, args.faults):
                print(f"{job:<14}{fault:<11}{verdict}", flush=True)
                failures += verdict.startswith("FAILED")
        trial.root.delete()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
