"""Times `tera sort` on tables of many shapes, beside tuned peers, and checks every output.

    python benchmarks/tables.py FOLDER [SHAPE...] [--scale 0.1] [--peers comet shuffle]

Comet needs Spark 4.1. `shuffle` is our own sort through Spark's shuffle, which is the path that a cluster takes.
Parquet and ORC are written with Snappy by all, and text uncompressed. The inputs stay in the folder for the next run.
"""

import argparse
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import Timing, print_table, tera, timed, warm
from table_peers import FORMATS, PEERS
from table_shapes import SHAPES

HEADER = ["shape", "program", "job, s", "again, s", "over tera sort", "files, GB"]


def gigabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("[!._]*.*")) / 1e9


def compare(name: str, source: Path, peers: Sequence[str]) -> Iterator[list[object]]:
    """Validation fails the run if an output is out of order, or has other rows than the input."""
    shape, output = SHAPES[name], source.with_name(f"{name}.output")

    def row(program: str, timing: Timing, size: object) -> list[object]:
        again = timing.result.get("again", "")
        return [name, program, timing.job_seconds, again, timing.job_seconds / ours.job_seconds, size]

    shutil.rmtree(output, ignore_errors=True)
    ours = tera("sort", warm(source), output, *shape.options)
    yield row(f"tera sort of {gigabytes(source):.2f} GB", ours, gigabytes(output))
    valid = tera("teravalidate", output, "--input", source, *shape.options)
    yield row("tera teravalidate --input", valid, "")
    shutil.rmtree(output)
    hashed = tera("repartition", warm(source), output, "--by", f"hash({shape.keys[0].partition(':')[0]})")
    yield row("tera repartition", hashed, gigabytes(output))
    shutil.rmtree(output)
    # The peers spell text in their own ways.
    compared = ["rows"] if shape.kind in ("csv", "json") else ["rows", "checksum"]
    for peer in peers:
        if shape.kind in FORMATS.get(peer, [shape.kind]):
            timing = timed(
                [sys.executable, Path(__file__).with_name("table_peers.py"), peer, name, warm(source), output]
            )
            theirs = tera("teravalidate", output, *shape.options)
            if any(theirs.result[figure] != valid.result[figure] for figure in compared):
                raise RuntimeError(f"{peer} wrote other rows for {name}: {theirs.result} against {valid.result}")
            yield row(peer, timing, gigabytes(output))
            shutil.rmtree(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["duckdb", "polars"])
    args = parser.parse_args()
    sources = {name: args.folder.resolve() / f"{name}-{args.scale:g}" for name in args.shapes or SHAPES}
    for name, source in sources.items():
        if not source.exists():
            SHAPES[name].make(source, args.scale)
    print_table(HEADER, (row for name, source in sources.items() for row in compare(name, source, args.peers)))


if __name__ == "__main__":
    main()
