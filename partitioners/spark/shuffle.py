"""Gets blocks from map tasks to reduce tasks through Spark's shuffle."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark import Broadcast

from partitioners.engine.blocks import Block, Tally, store
from partitioners.engine.mapper import Mapper, Stretch
from partitioners.engine.messages import Sealer, unseal
from partitioners.engine.planning import Split
from partitioners.engine.reducer import Part, Reducer
from partitioners.engine.spill import spill_file
from partitioners.engine.worker import scratch_folder
from partitioners.order.keys import Indices

_TALLY = 2**64 - 1  # in place of a block's sequence


@dataclass(frozen=True)
class SharedPlacement:
    """Broadcast, so that a worker builds a trie once."""

    shared: Broadcast[Any]

    def place(self, form: Any, rows: Any, origin: Sequence[Stretch]) -> Indices:
        return self.shared.value.place(form, rows, origin)


def send(mapper: Mapper, index: int, splits: Iterator[Split]) -> Iterator[tuple[int, bytes]]:
    seal = Sealer().seal
    for split in splits:
        tally = Tally()
        for partition, block in mapper.blocks(split, tally):
            yield partition, seal(block)
        # The tally travels with the blocks, so it is from the attempt that Spark counted, and from that one only.
        yield index % mapper.plan.partitions, seal(Block(tally.skipped, _TALLY, tally.rows, tally.nbytes))


def receive(reducer: Reducer, partition: int, messages: Iterator[bytes]) -> Iterator[tuple[list[Tally], Part]]:
    started = time.monotonic()
    tallies: list[Tally] = []
    blocks: list[Block] = []
    footprint = 0
    with spill_file(scratch_folder(), reducer.encrypts) as overflow:
        for message in messages:
            block = unseal(message)
            if block.sequence == _TALLY:
                tallies.append(Tally(block.rows, block.nbytes, skipped=block.split))
                continue
            # Blocks come in any order, and runs must be cut in input order, so those that do not fit wait on disk.
            footprint += block.footprint
            blocks.append(block if footprint <= reducer.run_nbytes else store(block, overflow))
        yield tallies, reducer.write(partition, blocks, started)
