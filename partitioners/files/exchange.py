"""Gets blocks from map tasks to reduce tasks."""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pyspark import Broadcast, SparkFiles

from partitioners.engine.blocks import Block, Tally, store
from partitioners.engine.mapper import Mapper, Placement
from partitioners.engine.messages import Sealer, unseal
from partitioners.engine.planning import Plan, Split
from partitioners.engine.reducer import Part, Reducer
from partitioners.engine.scratch import Scratch, make_scratch, spare_memory_nbytes
from partitioners.formats.base import Format
from partitioners.spark import internals
from partitioners.spark.tasks import scratch_folder

if TYPE_CHECKING:
    from partitioners.spark.session import Session

SHUFFLE_SETTING = "spark.partitioners.alwaysShuffle"
_TALLY = 2**64 - 1  # in place of a block's sequence


@dataclass(frozen=True)
class Exchanged:
    read: list[Tally]  # one a split
    parts: list[Part]


@dataclass(frozen=True)
class _SharedMapper:
    """The placement is broadcast, so that a worker builds a trie once."""

    form: Format[Any]
    placement: Broadcast[Placement | None]
    plan: Plan

    def blocks(self, split: Split, tally: Tally) -> Iterator[tuple[int, Block]]:
        return Mapper(self.form, self.placement.value, self.plan).blocks(split, tally)


def exchange(session: Session, mapper: Mapper, reducer: Reducer, splits: Sequence[Split]) -> Exchanged:
    shared = _SharedMapper(mapper.form, session.context.broadcast(mapper.placement), mapper.plan)
    try:
        return (_through_scratch if _needs_no_shuffle(session) else _through_shuffle)(session, shared, reducer, splits)
    finally:
        shared.placement.unpersist()


def _needs_no_shuffle(session: Session) -> bool:
    """On one machine, with no task retries and no encryption, Spark's shuffle would only add copies through the JVM."""
    wanted = any(
        session.conf.get(key, "").lower() == "true" for key in (SHUFFLE_SETTING, "spark.io.encryption.enabled")
    )
    return not wanted and re.fullmatch(r"local(\[[^,]*\])?", session.conf["spark.master"]) is not None


def _through_shuffle(session: Session, mapper: _SharedMapper, reducer: Reducer, splits: Sequence[Split]) -> Exchanged:
    inputs = [split.pieces[0].file.location for split in splits[:1]]
    sent = session.apply(partial(_send, mapper), session.distribute(splits, session.hosts(splits)), inputs)
    shuffled = internals.shuffle_bytes(sent, mapper.plan.partitions)
    results = session.watch("sort", session.apply(partial(_receive, reducer), shuffled, [reducer.attempts]).collect)
    return Exchanged([tally for tallies, _ in results for tally in tallies], [part for _, part in results])


def _send(mapper: _SharedMapper, index: int, splits: Iterator[Split]) -> Iterator[tuple[int, bytes]]:
    seal = Sealer().seal
    for split in splits:
        tally = Tally()
        for partition, block in mapper.blocks(split, tally):
            yield partition, seal(block)
        # The tally travels with the blocks, so it is from the attempt that Spark counted, and from that one only.
        yield index % mapper.plan.partitions, seal(Block(tally.skipped, _TALLY, tally.rows, tally.nbytes))


def _receive(reducer: Reducer, partition: int, messages: Iterator[bytes]) -> Iterator[tuple[list[Tally], Part]]:
    started = time.monotonic()
    tallies: list[Tally] = []
    blocks: list[Block] = []
    footprint = 0
    with tempfile.TemporaryFile(dir=scratch_folder()) as overflow:
        for message in messages:
            block = unseal(message)
            if block.sequence == _TALLY:
                tallies.append(Tally(block.rows, block.nbytes, skipped=block.split))
                continue
            # Blocks come in any order, and runs must be cut in input order, so those that do not fit wait on disk.
            footprint += block.footprint
            blocks.append(block if footprint <= reducer.run_nbytes else store(block, overflow))
        yield tallies, reducer.write(partition, blocks, started)


def _through_scratch(session: Session, mapper: _SharedMapper, reducer: Reducer, splits: Sequence[Split]) -> Exchanged:
    plan = mapper.plan
    # Whoever states a memory budget wants the job to keep to it.
    memory_nbytes = spare_memory_nbytes() if session.worker_nbytes is None else 0
    # The driver's own folder lies in one of Spark's local directories, and goes when the application does.
    with make_scratch(SparkFiles.getRootDirectory(), plan.partitions, plan.nbytes, memory_nbytes) as scratch:
        read = session.map("partition", partial(_append, mapper, scratch), splits)
        return Exchanged(read, session.map("sort", partial(_take, reducer, scratch), range(plan.partitions)))


def _append(mapper: _SharedMapper, scratch: Scratch, split: Split) -> Tally:
    tally = Tally()
    for partition, block in mapper.blocks(split, tally):
        scratch.append(partition, block)
    return tally


def _take(reducer: Reducer, scratch: Scratch, partition: int) -> Part:
    started = time.monotonic()
    with scratch.taken(partition) as blocks:
        return reducer.write(partition, blocks, started)
