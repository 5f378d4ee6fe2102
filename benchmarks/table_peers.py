"""The programs that a table's sort is measured beside, and ours through Spark's shuffle. Each prints its job's time.

Those on Spark sort twice in one application, whose start and a first job of one row are left out.
"""

import json
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from harness import TUNED_SPARK_SQL, spark_session
from table_shapes import SHAPES, Shape

type Sort = Callable[[], object]

_COMET = {
    "spark.plugins": "org.apache.spark.CometPlugin",
    "spark.memory.offHeap.enabled": "true",
    "spark.memory.offHeap.size": "8g",
    "spark.driver.memory": "4g",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -Xms4g",
    "spark.shuffle.manager": "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager",
    "spark.comet.write.parquet.enabled": "true",
    "spark.comet.operator.WriteFilesExec.allowIncompatible": "true",
    "spark.comet.operator.DataWritingCommandExec.allowIncompatible": "true",
}
_PARTITION_NBYTES = 40 * 10**6  # of input


def spark(shape: Shape, source: Path, output: Path, settings: Mapping[str, str] = {}) -> Sort:
    from pyspark.sql import functions as F

    session = spark_session(TUNED_SPARK_SQL | {"spark.sql.orc.compression.codec": "snappy"} | dict(settings))
    session.range(1).count()
    nbytes = sum(file.stat().st_size for file in source.rglob("*.*"))
    order = [F.expr(text).desc() if descends else F.expr(text) for text, descends in shape.sql_order]

    def sort() -> None:
        frame = session.read.load(str(source), shape.kind, header=True, recursiveFileLookup=True)
        ordered = frame.repartitionByRange(-(-nbytes // _PARTITION_NBYTES), *order).sortWithinPartitions(*order)
        ordered.write.save(str(output), shape.kind, header=True)

    return sort


def comet(shape: Shape, source: Path, output: Path) -> Sort:
    sys.path.append(str(Path(__file__).parents[1]))
    from scripts.devcluster.tools import classpath

    jars = ":".join(map(str, Path(classpath("comet-4.1")[1]).parent.glob("comet-*")))
    return spark(shape, source, output, _COMET | {"spark.driver.extraClassPath": jars})


def shuffle(shape: Shape, source: Path, output: Path) -> Sort:
    """With the settings that `tera sort` gives Spark."""
    import partitioners as P
    from partitioners.spark.launch import application, launch_jvm

    launch_jvm(["--master=local[*]", f"--properties-file={Path(__file__).parents[1]}/conf/local.properties"], False)
    running = application("sort", {"spark.partitioners.alwaysShuffle": "true"}, None, False, shuffles_blocks=True)
    runner = running.__enter__()
    runner.context.range(1).count()
    return lambda _kept=running: P.sort_files(source, output, *shape.keys, runner=runner)


def duckdb(shape: Shape, source: Path, output: Path) -> Sort:
    import duckdb

    reader, writer = {
        "parquet": ("read_parquet($source)", "FORMAT parquet, COMPRESSION snappy"),
        "csv": ("read_csv($source, all_varchar = true)", "FORMAT csv"),
        "json": ("read_ndjson($source)", "FORMAT json"),
    }[shape.kind]
    order = ", ".join(f"{text} {'DESC' if descends else 'NULLS FIRST'}" for text, descends in shape.sql_order)
    paths = {"source": f"{source}/**/*.*", "output": f"{output}/sorted.{shape.kind}"}
    output.mkdir()
    database = duckdb.connect(config={"temp_directory": f"{output}/_spill"})
    return lambda: database.execute(f"COPY (SELECT * FROM {reader} ORDER BY {order}) TO $output ({writer})", paths)


def polars(shape: Shape, source: Path, output: Path) -> Sort:
    import polars as pl

    output.mkdir()
    columns, descending = zip(*shape.sql_order, strict=True)
    rows = pl.scan_parquet(f"{source}/**/*.parquet").sort(columns, descending=descending)
    return lambda: rows.sink_parquet(output / "sorted.parquet", compression="snappy")


ON_SPARK = {peer.__name__: peer for peer in (spark, comet, shuffle)}
PEERS = ON_SPARK | {peer.__name__: peer for peer in (duckdb, polars)}
FORMATS = {"duckdb": ("parquet", "csv", "json"), "polars": ("parquet",)}

if __name__ == "__main__":
    peer, name, given, written = sys.argv[1:]
    run, times = PEERS[peer](SHAPES[name], Path(given), Path(written)), {}
    for label in ("seconds", "again")[: 1 + (peer in ON_SPARK)]:
        if times:
            shutil.rmtree(written)
        started = time.monotonic()
        run()
        times[label] = time.monotonic() - started
    print("\n" + json.dumps(times))
