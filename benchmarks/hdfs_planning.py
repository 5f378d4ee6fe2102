"""Times the planning of a sort of very many Parquet files on HDFS: listing, every footer, and the sample.

usage: python -m benchmarks.hdfs_planning FOLDER [--files N]

FOLDER keeps the cluster, so that a second run need not write the files again.
"""

import argparse
import io
import json
import re
import struct
import subprocess
import time
import zlib
from collections import defaultdict
from contextlib import ExitStack
from itertools import batched, cycle, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import print_table
from partitioners.storage.listing import list_files
from partitioners.storage.schemes import locate
from scripts.devcluster.cluster import Cluster
from scripts.devcluster.layout import Layout

LAYOUT = Layout(yarn=False)
FILES_IN_FOLDER, FIRST_BLOCK, ROOT_INODE = 1000, 2**30 + 1, 16385


def small_file(seed: int) -> bytes:
    ids, sink = np.random.default_rng(seed).integers(0, 1 << 40, 100), io.BytesIO()
    pq.write_table(pa.table({"id": ids, "amount": ids / 7, "city": [f"city {id % 50}" for id in ids]}), sink)
    return sink.getvalue()


def checksums(content: bytes) -> bytes:
    """A block's .meta file: version 1, and a CRC-32 for every 512 bytes."""
    sums = [zlib.crc32(content[start : start + 512]) for start in range(0, len(content), 512)]
    return struct.pack(f">HBI{len(sums)}I", 1, 1, 512, *sums)


def store_blocks(cluster: Cluster, count: int) -> list[int]:
    """Puts a block for each file on the DataNode's disk, and gives their sizes."""
    (stored,) = cluster.home.glob("data/dn1/current/BP-*/current/finalized")
    contents = [(content, checksums(content)) for content in map(small_file, range(FILES_IN_FOLDER))]
    for block, (content, sums) in zip(range(FIRST_BLOCK, FIRST_BLOCK + count), cycle(contents)):
        (folder := stored / f"subdir{block >> 16 & 31}" / f"subdir{block >> 8 & 31}").mkdir(parents=True, exist_ok=True)
        (folder / f"blk_{block}").write_bytes(content)
        (folder / f"blk_{block}_1000.meta").write_bytes(sums)
    return [len(content) for content, _ in islice(cycle(contents), count)]


def with_files(image: str, sizes: list[int], user: str) -> str:
    """An empty file system's image as XML, with /in/day=N/N.parquet added. Names must be in order."""
    inodes, children = [], defaultdict(list)

    def add(parent: int, kind: str, name: str, more: str = "") -> int:
        children[parent].append(f"<child>{(number := ROOT_INODE + 1 + len(inodes))}</child>")
        inodes.append(
            f"<inode><id>{number}</id><type>{kind}</type><name>{name}</name><mtime>1</mtime>"
            f"<permission>{user}:supergroup:0755</permission>{more}</inode>"
        )
        return number

    no_quota = "<nsquota>-1</nsquota><dsquota>-1</dsquota>"
    top = add(ROOT_INODE, "DIRECTORY", "in", no_quota)
    for day, some in enumerate(batched(enumerate(sizes), FILES_IN_FOLDER, strict=False)):
        folder = add(top, "DIRECTORY", f"day={day:05}", no_quota)
        for number, size in some:
            block = f"<id>{FIRST_BLOCK + number}</id><genstamp>1000</genstamp><numBytes>{size}</numBytes>"
            kept = "<replication>1</replication><preferredBlockSize>134217728</preferredBlockSize>"
            add(folder, "FILE", f"{number:08}.parquet", f"{kept}<blocks><block>{block}</block></blocks>")
    counts = {"lastInodeId": ROOT_INODE + len(inodes), "numInodes": 1 + len(inodes)}
    for name, value in (counts | {"lastAllocatedBlockId": FIRST_BLOCK + len(sizes)}).items():
        image = re.sub(rf"(?<=<{name}>)\d+", str(value), image)
    folders = "".join(f"<directory><parent>{p}</parent>{''.join(c)}</directory>" for p, c in children.items())
    image = image.replace("</INodeSection>", "".join(inodes) + "</INodeSection>")
    return image.replace("</INodeDirectorySection>", folders + "</INodeDirectorySection>")


def fill(cluster: Cluster, count: int) -> None:
    """Writes straight into a stopped HDFS's folders, as a client takes about 20 ms of processor time for each file."""
    cluster.start(LAYOUT)
    cluster.stop()
    image, text = cluster.home / "data/nn1/current" / f"fsimage_{0:019}", cluster.home / "image.xml"
    viewer = cluster.java("org.apache.hadoop.hdfs.tools.offlineImageViewer.OfflineImageViewerPB")
    subprocess.run([*viewer, "-p", "XML", "-i", image, "-o", text], check=True)
    text.write_text(with_files(text.read_text(), store_blocks(cluster, count), cluster.user))
    image.unlink()
    subprocess.run([*viewer, "-p", "ReverseXML", "-i", text, "-o", image], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", type=int, default=100_000)
    args = parser.parse_args()
    cluster = Cluster(args.folder)
    if not args.folder.exists():
        fill(cluster, args.files)
    with ExitStack() as stack:
        if not cluster.running():
            cluster.start(LAYOUT)
            stack.callback(cluster.stop)
        files = len(list_files(locate("/in", cluster.settings())))
        command = ["tera", "sample", "/in", "/id.map", "--key=id", "--partitions=8", "--overwrite", "--json"]
        started = time.monotonic()
        done = subprocess.run(command, env=cluster.environment(), stdout=subprocess.PIPE, check=True)
        row = [f"{files:,}", json.loads(done.stdout)["seconds"], time.monotonic() - started]
    print_table(["files", "job, s", "process, s"], [row])


if __name__ == "__main__":
    main()
