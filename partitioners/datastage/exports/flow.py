"""What is known of the rows on a link: how they are placed, and in what order."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from partitioners.datastage.exports.design import Pin
from partitioners.datastage.exports.job import method_text
from partitioners.datastage.exports.link_settings import column_name
from partitioners.order.key_spec import Key

COPIED_COLUMN = re.compile(r"\s*(?:([\w$#]+)\.)?([\w$#]+)\s*")


class Flow(NamedTuple):
    """`method` is a partitioner's name, or single (one partition), arbitrary or unknown. An unknown `order` is None.

    `placed_by` and `sorted_by` name the links whose settings, made by the user, are in force.
    """

    method: str
    keys: tuple[Key, ...] = ()
    order: tuple[Key, ...] | None = ()
    preserve: bool = False
    placed_by: str | None = None
    sorted_by: tuple[str, ...] = ()

    def __str__(self) -> str:
        words = {"single": "in one partition", "arbitrary": "spread by no key"}
        return words.get(self.method) or f"partitioned by {method_text(self.method, self.keys)}"

    def groups(self, keys: Sequence[Key]) -> bool:
        """Whether rows with equal keys share a partition."""
        return self.method == "single" or (bool(self.keys) and None not in self._ports(keys))

    def placement(self, keys: Sequence[Key]) -> object:
        """Equal for two inputs, each with its own names for the keys, if their equal keys meet."""
        is_range = self.method == "range"
        options = [
            (key.case_sensitive, is_range and (key.descending, key.nulls_first, key.ebcdic)) for key in self.keys
        ]
        return self.method, self._ports(keys), options

    def is_sorted(self, keys: Sequence[Key], grouped_will_do: bool = False) -> bool:
        start = (self.order or ())[: len(keys)]
        if grouped_will_do:
            return {(k.column, k.case_sensitive) for k in start} == {(k.column, k.case_sensitive) for k in keys}
        return [_ordering(key) for key in start] == [_ordering(key) for key in keys]

    def through(self, output: Pin, inputs: Collection[str], stage: str) -> Flow:
        """The flow under the names that an output gives to the columns of the links named `inputs`."""
        if not (output.columns and (self.keys or self.order)):
            return self
        names: dict[object, str] = {}
        derived = set()
        for column in output.columns:
            name = column_name(column.name)
            copied = COPIED_COLUMN.fullmatch(column.derivation)
            if copied and (copied[1] is None or copied[1] in inputs) and names.get(copied[2]) != copied[2]:
                names[copied[2]] = name
            if column.derivation.strip():
                derived.add(name)

        def follow(key: Key) -> Key:
            changed = f"{key.column} before {stage} changes it" if key.column in derived else key.column
            name = names.get(key.column, changed)
            return key if name == key.column else replace(key, column=name)

        return self._replace(keys=tuple(map(follow, self.keys)), order=self.order and tuple(map(follow, self.order)))

    def _ports(self, keys: Sequence[Key]) -> list[int | None]:
        """Which of `keys` each of the flow's is. One that tells cases apart splits a key that does not."""
        return [
            next(
                (i for i, k in enumerate(keys) if k.column == own.column and k.case_sensitive >= own.case_sensitive),
                None,
            )
            for own in self.keys
        ]


def _ordering(key: Key) -> object:
    return key.column, key.descending, key.case_sensitive, key.ebcdic
