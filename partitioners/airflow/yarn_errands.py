"""What the operator asks of a Hadoop cluster, as a spark-submit program that starts no application.

So it has the job's own Hadoop files and Kerberos login, and the worker needs no `yarn` or `hdfs` command.
"""

import sys
from pathlib import Path

from partitioners.spark import cluster_mode, internals

_UNFINISHED_STATES = ("NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING")


def end(tag: str) -> None:
    """Kills the unfinished applications that carry the tag."""
    state = internals.java_class("org.apache.hadoop.yarn.api.records.YarnApplicationState")
    states = internals.java_class("java.util.EnumSet").noneOf(state.valueOf("NEW").getDeclaringClass())
    for name in _UNFINISHED_STATES:
        states.add(state.valueOf(name))
    client = cluster_mode.yarn_client()
    for application in client.getApplications({"SPARK"}, states, {tag}):
        client.killApplication(application.getApplicationId())
        print(f"Killed {application.getApplicationId().toString()}")


def fetch(name: str, local_file: str) -> None:
    if content := cluster_mode.take_home_file(name):
        Path(local_file).write_bytes(content)


if __name__ == "__main__":
    internals.start_jvm()
    if sys.argv[1] == "end":
        end(*sys.argv[2:])
    else:
        fetch(*sys.argv[2:])
