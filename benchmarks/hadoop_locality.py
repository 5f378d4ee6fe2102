"""The share of map tasks that run beside their block, with two workers and one copy of each block.

usage: python -m benchmarks.hadoop_locality [SIZE]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.devcluster.cluster import Cluster
from scripts.devcluster.events import logging_events, map_localities
from scripts.devcluster.layout import Layout


def main(size: str = "2GB") -> None:
    with tempfile.TemporaryDirectory() as folder:
        cluster, log = Cluster(Path(folder, "cluster")), Path(folder)
        try:
            cluster.start(Layout(workers=2), {"dfs.replication": "1"})
            for job in (
                ["teragen", size, "/in"],
                ["terasort", "/in", "/out", "--master", "yarn", *logging_events(log)],
            ):
                subprocess.run(["tera", *job], env=cluster.environment(Path(sys.prefix)), stdout=sys.stderr, check=True)
        finally:
            cluster.stop()
        maps = map_localities(log)
    print(f"{maps['NODE_LOCAL']} of {maps.total()} map tasks ran on a host of their block.")


if __name__ == "__main__":
    main(*sys.argv[1:])
