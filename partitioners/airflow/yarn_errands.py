"""What the operator asks of a Hadoop cluster, as a spark-submit program that starts no application.

So it has the job's own Hadoop files and Kerberos login, and the worker needs no `yarn` or `hdfs` command.
"""

import sys
from pathlib import Path

from partitioners.spark import cluster_mode, internals


def end(tag: str) -> None:
    for application in cluster_mode.kill_tagged(tag):
        print(f"Killed {application}")


def fetch(name: str, local_file: str) -> None:
    if content := cluster_mode.take_home_file(name):
        Path(local_file).write_bytes(content)


if __name__ == "__main__":
    internals.start_jvm()
    if sys.argv[1] == "end":
        end(*sys.argv[2:])
    else:
        fetch(*sys.argv[2:])
