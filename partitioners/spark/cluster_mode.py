"""Runs a job's driver on YARN, and brings what it printed back to whoever submitted it."""

import atexit
import io
import json
import os
import re
import signal
import subprocess
import sys
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TextIO

from py4j.protocol import Py4JError

from partitioners.errors import PartitionersError
from partitioners.spark import internals, java_release

_TRANSCRIPT = "PARTITIONERS_TRANSCRIPT"
_MOST_MESSAGES = 200
_UNFINISHED_STATES = ("NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING")
_APPLICATION = re.compile(r"Submitted application (application_\d+_\d+)")


class _Tee(io.TextIOBase):
    def __init__(self, stream: TextIO, most: int | None) -> None:
        self.stream = stream
        self.kept: deque[str] = deque(maxlen=most)

    def write(self, text: str) -> int:
        self.kept.append(text)
        return self.stream.write(text)

    def flush(self) -> None:
        self.stream.flush()


def keep_transcript() -> None:
    """In a driver that `submit` started, saves standard output and the last messages when the program ends."""
    if name := os.environ.get(_TRANSCRIPT):
        sys.stdout, sys.stderr = output, messages = _Tee(sys.stdout, None), _Tee(sys.stderr, _MOST_MESSAGES)

        @atexit.register
        def save() -> None:
            content = {"version": 1, "output": "".join(output.kept), "messages": "".join(messages.kept)}
            with suppress(Py4JError, OSError):  # the container's log has it all too
                system, path = _home_file(name)
                stream = system.create(path)
                stream.write(json.dumps(content).encode())
                stream.close()


def interrupt_on_signals() -> None:
    """Makes SIGINT and SIGTERM raise `KeyboardInterrupt`, also where a shell started us with SIGINT ignored."""
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)


def submit(
    options: Sequence[str], tags: str, program: Sequence[str], verbose: bool, start_jvm: Callable[[], None]
) -> int:
    """Waits for the application, and gives its exit status. Ctrl-C kills it. `start_jvm` starts a JVM here.

    A tag of ours joins the user's `tags`, since a site's log level can keep the application's id out of the log.
    """
    tag = f"tera-{uuid.uuid4().hex}"
    transcript = f".sparkStaging/{tag}.json"
    command = [
        os.path.join(internals.spark_home(), "bin", "spark-submit"),
        *options,
        *("--conf", f"spark.yarn.appMasterEnv.{_TRANSCRIPT}={transcript}"),
        *("--conf", "spark.yarn.submit.waitAppCompletion=true"),
        *("--conf", f"spark.yarn.tags={tags},{tag}" if tags else f"spark.yarn.tags={tag}"),
        *program,
    ]
    interrupt_on_signals()
    application, log = None, deque[str](maxlen=_MOST_MESSAGES)
    # In a session of its own, Ctrl-C cannot end it between submitting the application and naming it.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", start_new_session=True
    ) as process:
        try:
            for line in process.stdout or ():
                log.append(line)
                if verbose:
                    sys.stderr.write(line)
                if submitted := _APPLICATION.search(line):
                    application = submitted[1]
                    print(f"Submitted application {application}", file=sys.stderr, flush=True)
        except KeyboardInterrupt:
            process.terminate()
            process.communicate()
            start_jvm()
            kill_tagged(tag)
            raise
    java_release.check_log("".join(log))
    # spark-submit names an application that it saw fail, whatever the log level.
    if application or not process.returncode or "application_" in "".join(log):
        start_jvm()
        if printed := _take_transcript(transcript):
            print(printed["output"], end="", flush=True)
            print(printed["messages"], end="", file=sys.stderr)
            if printed["messages"] or not process.returncode:
                return process.returncode and (2 if "exited with status 2" in "".join(log) else 1)
    if process.returncode:
        reasons = [line.strip()[:500] for line in log if re.search("Exception|Error|diagnostics: (?!N/A)", line)]
        logs = f" `yarn logs -applicationId {application}` shows the driver's log." if application else ""
        raise PartitionersError("\n".join([f"spark-submit failed.{logs}", *list(dict.fromkeys(reasons))[-4:]]))
    return 0


def _hadoop_configuration() -> Any:
    return internals.java_class("org.apache.spark.deploy.SparkHadoopUtil").get().conf()


def _home_file(name: str) -> tuple[Any, Any]:
    system = internals.java_class("org.apache.hadoop.fs.FileSystem").get(_hadoop_configuration())
    return system, internals.java_class("org.apache.hadoop.fs.Path")(system.getHomeDirectory(), name)


def take_home_file(name: str) -> bytes | None:
    """Reads and deletes a file in the user's home folder, if the driver got so far as to write it."""
    system, path = _home_file(name)
    if not system.exists(path):
        return None
    stream = system.open(path)
    content = stream.readAllBytes()
    stream.close()
    system.delete(path, False)
    return content


def _take_transcript(name: str) -> dict[str, str] | None:
    with suppress(Py4JError, ValueError):
        return json.loads(take_home_file(name) or "null")
    return None


def yarn_client() -> Any:
    client = internals.java_class("org.apache.hadoop.yarn.client.api.YarnClient").createYarnClient()
    client.init(internals.java_class("org.apache.hadoop.yarn.conf.YarnConfiguration")(_hadoop_configuration()))
    client.start()
    return client


def kill_tagged(tag: str) -> list[str]:
    """Kills the unfinished applications that carry the tag, and gives their ids."""
    state = internals.java_class("org.apache.hadoop.yarn.api.records.YarnApplicationState")
    states = internals.java_class("java.util.EnumSet").noneOf(state.valueOf("NEW").getDeclaringClass())
    for name in _UNFINISHED_STATES:
        states.add(state.valueOf(name))
    client = yarn_client()
    found = [application.getApplicationId() for application in client.getApplications({"SPARK"}, states, {tag})]
    for application in found:
        client.killApplication(application)
    return [application.toString() for application in found]


def why_yarn_ended(tag: str) -> str | None:
    """YARN's reason for ending the application with this tag, without its stack."""
    with suppress(Py4JError, OSError):
        for report in yarn_client().getApplications(None, None, {tag}):
            if lines := [line[:500] for line in report.getDiagnostics().splitlines() if line[:1].strip()]:
                return "\n".join([f"YARN ended {report.getApplicationId().toString()}:", *lines[:5]])
    return None
