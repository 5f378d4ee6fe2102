"""Gets blocks from map tasks to reduce tasks through Spark's shuffle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark import Broadcast

from partitioners.engine.blocks import Block, Tally
from partitioners.engine.mapper import Mapper, Stretch
from partitioners.engine.messages import Sealer, unseal
from partitioners.engine.planning import Split
from partitioners.engine.reducer import Part, Reducer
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
    tallies: list[Tally] = []

    def blocks() -> Iterator[Block]:
        for block in map(unseal, messages):
            if block.sequence == _TALLY:
                tallies.append(Tally(block.rows, block.nbytes, skipped=block.split))
            else:
                yield block

    yield tallies, reducer.gather(partition, blocks())
