"""Repartitions through Spark SQL what the block engine does not read."""

from functools import partial

from pyspark.sql import DataFrame

from partitioners.files.engine import Phases
from partitioners.files.manifest import Manifest
from partitioners.files.repartitioning import Repartitioned, Repartitioning
from partitioners.files.spark_reading import INPUT_ORDER, by_file, route_by_file
from partitioners.files.spark_route import read_frame, write_like
from partitioners.files.spark_writing import count_rows
from partitioners.storage.base import Location
from partitioners.storage.listing import staying_unchanged
from partitioners.storage.publish import publishing
from partitioners.strategies.balance_counts import sampled_heaviest_keys
from partitioners.strategies.frames.columns import resolve


def repartition_with_spark(work: Repartitioning) -> Repartitioned:
    session, phases = work.session, Phases()
    with publishing(work.target, work.inputs) as stage, staying_unchanged(work.source.files):
        with phases.timing("read"):
            frame = read_frame(session, work.source)
        with phases.timing("partition"):
            manifest = session.watch("partition", partial(_write, work, frame, stage.output))
        with phases.timing("balance"):
            seconds = session.task_seconds(len(manifest.files))
            sizes = session.watch("count", partial(count_rows, session.spark, stage.output, manifest))
            heaviest = session.watch("keys", partial(sampled_heaviest_keys, frame, work.strategy.keys, sum(sizes)))
    nbytes = sum(nbytes for _, nbytes in manifest.files)
    return Repartitioned(work.balance(sizes, *heaviest), 0, nbytes, phases.seconds, seconds)


def _write(work: Repartitioning, frame: DataFrame, folder: Location) -> Manifest:
    files = len(work.source.files)
    if work.keeps_files:
        routed = route_by_file(frame, files)
    else:
        routed = work.strategy.route_frame(by_file(frame, files) if work.counts_in_files else frame)
    order = [column.order for column in resolve(frame, work.sort_keys, ordered=True)] if work.sort_keys else []
    placed = routed.placed().sortWithinPartitions(*order, *INPUT_ORDER).drop(*INPUT_ORDER)
    return write_like(work.session, work.source, placed, folder, routed.partitions, work.stated)
