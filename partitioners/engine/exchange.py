"""Gets blocks from map tasks to reduce tasks on one machine, through scratch files."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from partitioners.engine.blocks import Tally
from partitioners.engine.mapper import Mapper
from partitioners.engine.planning import Split
from partitioners.engine.reducer import Part, Reducer
from partitioners.engine.runner import Runner
from partitioners.engine.scratch import Scratch, make_scratch, spare_memory_nbytes


@dataclass(frozen=True)
class Exchanged:
    read: list[Tally]  # one a split
    parts: list[Part]


def through_scratch(
    runner: Runner, folder: str, mapper: Mapper, reducer: Reducer, splits: Sequence[Split]
) -> Exchanged:
    plan = mapper.plan
    # Whoever states a memory budget wants the job to keep to it.
    memory_nbytes = spare_memory_nbytes() if runner.worker_nbytes is None else 0
    with make_scratch(folder, plan.partitions, plan.nbytes, memory_nbytes) as scratch:
        read = runner.map("partition", partial(_append, mapper, scratch), splits)
        return Exchanged(read, runner.map("sort", partial(_take, reducer, scratch), range(plan.partitions)))


def _append(mapper: Mapper, scratch: Scratch, split: Split) -> Tally:
    tally = Tally()
    for partition, block in mapper.blocks(split, tally):
        scratch.append(partition, block)
    return tally


def _take(reducer: Reducer, scratch: Scratch, partition: int) -> Part:
    started = time.monotonic()
    with scratch.taken(partition) as blocks:
        return reducer.write(partition, blocks, started)
