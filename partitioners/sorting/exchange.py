"""Gets blocks from map tasks to reduce tasks."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pyspark import Broadcast, SparkFiles

from partitioners.sorting.blocks import HEADER, Block, Tally, store
from partitioners.sorting.mapper import Mapper
from partitioners.sorting.planning import Split
from partitioners.sorting.reducer import Part, Reducer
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


def exchange(session: Session, mapper: Mapper, reducer: Reducer, splits: Sequence[Split]) -> Exchanged:
    shared = session.context.broadcast(mapper)
    try:
        return (_through_files if _needs_no_shuffle(session) else _through_shuffle)(session, shared, reducer, splits)
    finally:
        shared.unpersist()


def _needs_no_shuffle(session: Session) -> bool:
    """On one machine, with no task retries and no encryption, Spark's shuffle would only add copies through the JVM."""
    wanted = any(
        session.conf.get(key, "").lower() == "true" for key in (SHUFFLE_SETTING, "spark.io.encryption.enabled")
    )
    return not wanted and re.fullmatch(r"local(\[[^,]*\])?", session.context.master) is not None


def _through_shuffle(
    session: Session, mapper: Broadcast[Mapper], reducer: Reducer, splits: Sequence[Split]
) -> Exchanged:
    inputs = [split.pieces[0].file.location for split in splits[:1]]
    sent = session.apply(partial(_send, mapper), session.distribute(splits, session.hosts(splits)), inputs)
    shuffled = internals.shuffle_bytes(sent, mapper.value.plan.partitions)
    results = session.watch("sort", session.apply(partial(_receive, reducer), shuffled, [reducer.attempts]).collect)
    return Exchanged([tally for tallies, _ in results for tally in tallies], [part for _, part in results])


def _send(mapper: Broadcast[Mapper], index: int, splits: Iterator[Split]) -> Iterator[tuple[int, bytes]]:
    for split in splits:
        tally = Tally()
        for partition, block in mapper.value.blocks(split, tally):
            yield partition, b"".join((block.header(), block.content or b""))
        # The tally travels with the blocks, so it is from the attempt that Spark counted, and from that one only.
        yield index % mapper.value.plan.partitions, HEADER.pack(tally.skipped, _TALLY, tally.rows, tally.nbytes)


def _receive(reducer: Reducer, partition: int, messages: Iterator[bytes]) -> Iterator[tuple[list[Tally], Part]]:
    started = time.monotonic()
    tallies: list[Tally] = []
    blocks: list[Block] = []
    footprint = 0
    with tempfile.TemporaryFile(dir=scratch_folder()) as overflow:
        for message in messages:
            block = Block(*HEADER.unpack_from(message), content=memoryview(message)[HEADER.size :])  # type: ignore[misc]
            if block.sequence == _TALLY:
                tallies.append(Tally(block.rows, block.nbytes, skipped=block.split))
                continue
            # Blocks come in any order, and runs must be cut in input order, so those that do not fit wait on disk.
            footprint += block.footprint
            blocks.append(block if footprint <= reducer.run_nbytes else store(block, overflow))
        yield tallies, reducer.write(partition, blocks, started)


def _through_files(session: Session, mapper: Broadcast[Mapper], reducer: Reducer, splits: Sequence[Split]) -> Exchanged:
    # The driver's own folder lies in one of Spark's local directories, and goes when the application does.
    folder = tempfile.mkdtemp(prefix="blocks-", dir=SparkFiles.getRootDirectory())
    try:
        read = session.map("partition", partial(_append, mapper, folder), splits)
        parts = session.map("sort", partial(_collect, reducer, folder), range(mapper.value.plan.partitions))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return Exchanged(read, parts)


def _append(mapper: Broadcast[Mapper], folder: str, split: Split) -> Tally:
    """Each worker has one file a partition, so that a partition's space is free as soon as it is sorted."""
    tally = Tally()
    made = set()
    for partition, block in mapper.value.blocks(split, tally):
        if partition not in made:
            Path(folder, str(partition)).mkdir(exist_ok=True)
            made.add(partition)
        with open(f"{folder}/{partition}/{os.getpid()}", "ab") as file:
            file.write(block.header())
            file.write(block.content or b"")
    return tally


def _collect(reducer: Reducer, folder: str, partition: int) -> Part:
    started = time.monotonic()
    blocks = []
    with ExitStack() as stack:
        for path in Path(folder, str(partition)).glob("*"):
            file = stack.enter_context(open(path, "rb", buffering=0))
            path.unlink()
            offset = 0
            while header := os.pread(file.fileno(), HEADER.size, offset):
                blocks.append(Block(*HEADER.unpack(header), file=file, offset=offset + HEADER.size))  # type: ignore[misc]
                offset += HEADER.size + blocks[-1].nbytes
        return reducer.write(partition, blocks, started)
