"""A range partitioner's trie as lines of text, and the way of one key through it."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

from partitioners.order.keys import describe_bytes
from partitioners.order.trie import RangePartitioner

Describe = Callable[[bytes], str]


@dataclass(frozen=True)
class Branch:
    """The byte values `first` to `last`, whose keys go to the partitions `lowest` to `highest`."""

    first: int
    last: int
    lowest: int
    highest: int

    @property
    def label(self) -> str:
        return _byte(self.first) + f" to {_byte(self.last)}" * (self.last > self.first)

    @property
    def partitions(self) -> str:
        return _partitions(self.lowest, self.highest)


def _byte(value: int) -> str:
    return f"{value:02x}" + f" '{chr(value)}'" * (0x20 <= value < 0x7F)


def _partitions(lowest: int, highest: int) -> str:
    return f"partition {lowest}" if lowest == highest else f"partitions {lowest}-{highest}"


def _branches(starts: Sequence[int]) -> Iterator[Branch]:
    """One node's 256 branches. Neighbours that lead to the same one partition are joined."""
    first = 0
    for (lowest, highest), run in groupby(pairwise(starts)):
        count = len(list(run))
        yield Branch(first, first + count - 1, lowest, highest)
        first += count


def trie_branches(partitioner: RangePartitioner) -> list[tuple[Branch, list[Branch]]]:
    """The branches on the first byte, each with those on the second if it leads to several partitions."""
    starts = partitioner.leaf_starts
    return [
        (top, list(_branches(starts[256 * top.first : 256 * top.first + 257])) if top.highest > top.lowest else [])
        for top in _branches(starts[::256])
    ]


def trie_as_dict(partitioner: RangePartitioner) -> dict[str, Any]:
    """Runs of leaves, each named by its two bytes in hex."""
    leaves = [
        {"from": f"{run.first:04x}", "to": f"{run.last:04x}", "partitions": [run.lowest, run.highest]}
        for run in _branches(partitioner.leaf_starts)
    ]
    return {"prefix": partitioner.prefix.hex(), "leaves": leaves}


def draw_trie(partitioner: RangePartitioner) -> list[str]:
    prefix = partitioner.prefix
    root = f"after the prefix {describe_bytes(prefix)}" if prefix else "of the key"
    lines = [f"The trie, on the first two bytes {root}:"]
    tops = trie_branches(partitioner)
    for top, leaves in tops:
        is_last = top is tops[-1][0]
        lines.append(f"{'`' if is_last else '|'}-- {top.label:<24}{top.partitions}")
        for leaf in leaves:
            stem = f"{' ' if is_last else '|'}   {'`' if leaf is leaves[-1] else '|'}--"
            lines.append(f"{stem} {leaf.label:<20}{leaf.partitions}")
    return lines


def trace_key(partitioner: RangePartitioner, key: bytes, describe: Describe) -> dict[str, Any]:
    """The key's partition, and the steps to it as sentences."""
    prefix, boundaries, partition = partitioner.prefix, partitioner.boundaries, partitioner(key)
    steps = []
    if not key.startswith(prefix):
        side = "before" if key < prefix else "after"
        steps.append(f"It sorts {side} {describe_bytes(prefix)}, with which all boundaries start.")
    else:
        if prefix:
            steps.append(f"It starts with {describe_bytes(prefix)}, as all boundaries do.")
        leaf, starts = partitioner.leaf_of(key), partitioner.leaf_starts
        first, second = divmod(leaf, 256)
        steps.append(f"Byte {_byte(first)} leads to {_partitions(starts[256 * first], starts[256 * first + 256])}.")
        steps.append(f"Byte {_byte(second)} leads to {_partitions(starts[leaf], starts[leaf + 1])}.")
    if partition > 0:
        steps.append(f"It is after boundary {partition - 1}, {describe(boundaries[partition - 1])}.")
    if partition < len(boundaries):
        relation = "equal to" if key == boundaries[partition] else "before"
        steps.append(f"It is {relation} boundary {partition}, {describe(boundaries[partition])}.")
    return {
        "key": describe(key),
        "partition": partition,
        "last_partition_if_spread": bisect_right(boundaries, key),
        "steps": steps,
    }
