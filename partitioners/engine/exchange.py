"""Gets blocks from map tasks to reduce tasks where Spark's shuffle is not needed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from partitioners.engine.blocks import Tally
from partitioners.engine.mapper import Mapper
from partitioners.engine.planning import Split, in_shares, neighbours_within
from partitioners.engine.reducer import Part, Reducer
from partitioners.engine.runner import Runner
from partitioners.engine.scratch import Scratch, make_scratch, spare_memory_nbytes
from partitioners.units import MIB

_LEAST_TASK_NBYTES = 16 * MIB
_TASKS_PER_SPLIT = 3  # of those that sort and write what they read, which takes so many times as long


@dataclass(frozen=True)
class Exchanged:
    read: list[Tally]  # one a split
    parts: list[Part]


def within_tasks(runner: Runner, mapper: Mapper, reducer: Reducer, splits: Sequence[Split]) -> Exchanged:
    """Each split is all of one partition, so the task that reads it writes it too. The mapper's plan has only one."""
    sizes = [sum(piece.nbytes for piece in split.pieces) for split in splits]
    shares = [splits[span] for span in neighbours_within(sizes, mapper.plan.split_nbytes // _TASKS_PER_SPLIT)]
    near = [Split(share[0].first, [piece for split in share for piece in split.pieces]) for share in shares]
    needs = [*(split.pieces[0].file.location for split in splits[:1]), reducer.attempts]
    done = list(chain.from_iterable(runner.map("sort", partial(_carry, mapper, reducer), shares, near, needs)))
    return Exchanged([tally for tally, _ in done], [part for _, part in done])


def _carry(mapper: Mapper, reducer: Reducer, splits: Sequence[Split]) -> list[tuple[Tally, Part]]:
    done = []
    for split in splits:
        blocks = mapper.blocks(split, tally := Tally())
        done.append((tally, reducer.gather(0, (block for _, block in blocks))))
    return done


def through_scratch(
    runner: Runner, folder: str, mapper: Mapper, reducer: Reducer, splits: Sequence[Split]
) -> Exchanged:
    """On one machine."""
    plan = mapper.plan
    # Whoever states a memory budget wants the job to keep to it.
    memory_nbytes = spare_memory_nbytes() if runner.worker_nbytes is None else 0
    with make_scratch(folder, plan.partitions, plan.nbytes, memory_nbytes) as scratch:
        read = runner.map("partition", partial(_append, mapper, scratch), splits)
        # Starting a task costs as much as sorting a small partition does.
        shares = in_shares(range(plan.partitions), max(8 * plan.resources.slots, plan.nbytes // _LEAST_TASK_NBYTES))
        written = runner.map("sort", partial(_take_all, reducer, scratch), shares)
        return Exchanged(read, [part for share in written for part in share])


def _append(mapper: Mapper, scratch: Scratch, split: Split) -> Tally:
    tally = Tally()
    for partition, block in mapper.blocks(split, tally):
        scratch.append(partition, block)
    return tally


def _take_all(reducer: Reducer, scratch: Scratch, partitions: Sequence[int]) -> list[Part]:
    return [_take(reducer, scratch, partition) for partition in partitions]


def _take(reducer: Reducer, scratch: Scratch, partition: int) -> Part:
    started = time.monotonic()
    with scratch.taken(partition) as blocks:
        return reducer.write(partition, blocks, started)
