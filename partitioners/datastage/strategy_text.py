"""Reads a strategy's text form, such as `hash(zip)` or `range(day, amount:desc)`."""

import re
from dataclasses import dataclass

from partitioners.datastage.auto import Auto
from partitioners.errors import UsageError
from partitioners.order.key_spec import Key
from partitioners.order.range_map import RangeMap
from partitioners.strategies.base import Strategy
from partitioners.strategies.db2 import Db2, DistributionMap
from partitioners.strategies.keyed import Hash, Modulus
from partitioners.strategies.keyless import Entire, Random, RoundRobin, Same
from partitioners.strategies.ranges import Range

FORMS = {
    "roundrobin": "roundrobin, roundrobin(datastage)",
    "random": "random, random(seed=1)",
    "same": "same",
    "entire": "entire",
    "hash": "hash(KEY, ...)",
    "modulus": "modulus(KEY)",
    "range": "range(KEY, ...)",
    "db2": "db2(index=COLUMN)",
    "auto": "auto, auto(STAGE, KEY, ...)",
}
_MOST_CHARACTERS = 64 * 1024
_CALL = re.compile(r"(?P<name>[^()]*)(?:\((?P<arguments>.*)\))?", re.DOTALL)
_ARGUMENT = re.compile(r"((?:`[^`]*`|[^`,()])*)(,|\Z)")
_SETTING = re.compile(r"(seed|index)\s*=(.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class StrategyText:
    """A text form that is known to be well written, before the number of partitions is known."""

    name: str
    arguments: tuple[str, ...]
    settings: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> StrategyText:
        call = _CALL.fullmatch(text.strip()) if len(text) <= _MOST_CHARACTERS else None
        name = re.sub(r"[-_\s]", "", call["name"].lower()) if call else ""
        if not call or name not in FORMS:
            raise UsageError(f"{text[:80]!r} is not a strategy. Write one of: {', '.join(FORMS.values())}.")
        words = _split(call["arguments"] or "")
        settings = {found[1].lower(): found[2].strip() for found in map(_SETTING.fullmatch, words or []) if found}
        parsed = cls(name, tuple(word for word in words or [] if not _SETTING.fullmatch(word)), settings)
        if words is None or len(words) != len(settings) + len(parsed.arguments) or not parsed._is_well_formed():
            raise UsageError(
                f"{text[:80]!r} has wrong arguments. Write {FORMS[name]}, "
                "with backticks around a name that holds , ( or )."
            )
        return parsed

    @property
    def keys(self) -> tuple[Key, ...]:
        return tuple(map(Key.parse, self.arguments[self.name in ("auto", "roundrobin") :]))

    def build(
        self,
        partitions: int | None = None,
        range_map: RangeMap | None = None,
        distribution_map: DistributionMap | None = None,
    ) -> Strategy:
        for given, owner, what in ((range_map, "range", "range map"), (distribution_map, "db2", "distribution map")):
            if given is not None and self.name != owner:
                raise UsageError(f"A {what} goes with the strategy {owner}, not {self.name}. Leave one of them out.")
        if self.name == "same":
            return Same()
        if self.name == "db2":
            return self._db2(partitions, distribution_map)
        if partitions is None and range_map is None:
            raise UsageError(f"The strategy {self.name} needs a number of partitions. Give one.")
        count = range_map.partitions if partitions is None and range_map else partitions or 0
        seed = int(self.settings.get("seed", 0))
        if self.name == "range" and not (self.keys or range_map):
            raise UsageError("The strategy range needs keys or a range map. Write it as range(KEY, ...).")
        return {
            "roundrobin": lambda: RoundRobin(count, datastage=bool(self.arguments)),
            "random": lambda: Random(count, seed),
            "entire": lambda: Entire(count),
            "hash": lambda: Hash(count, *self.keys),
            "modulus": lambda: Modulus(count, *self.keys),
            "range": lambda: Range(count, *self.keys, range_map=range_map, seed=seed),
            "auto": lambda: Auto(count, *self.arguments[:1], *self.keys),
        }[self.name]()

    def _is_well_formed(self) -> bool:
        allowed = {"random": {"seed"}, "range": {"seed"}, "db2": {"index"}}.get(self.name, set())
        if not self.settings.keys() <= allowed or not re.fullmatch(r"[0-9]{1,19}", self.settings.get("seed", "0")):
            return False
        if self.name == "roundrobin":
            return [word.lower() for word in self.arguments] in ([], ["datastage"])
        if self.name in ("random", "same", "entire"):
            return not self.arguments
        return {"hash": len(self.keys) > 0, "modulus": len(self.keys) == 1}.get(self.name, True)

    def _db2(self, partitions: int | None, distribution_map: DistributionMap | None) -> Db2:
        if distribution_map is None:
            raise UsageError("The strategy db2 needs the table's distribution map. Give the file that db2gpmap writes.")
        index = str(Key.parse(self.settings["index"]).column) if "index" in self.settings else None
        strategy = Db2(distribution_map, *self.keys, index=index)
        if partitions not in (None, strategy.partitions):
            raise UsageError(
                f"The distribution map has {strategy.partitions} partitions. Ask for as many, or for none."
            )
        return strategy


def parse_strategy(
    text: str,
    partitions: int | None = None,
    *,
    range_map: RangeMap | None = None,
    distribution_map: DistributionMap | None = None,
) -> Strategy:
    """The strategy whose `str` is `text`. The text holds neither the number of partitions nor a map."""
    return StrategyText.parse(text).build(partitions, range_map, distribution_map)


def _split(arguments: str) -> list[str] | None:
    """The words between commas, or None where one is empty or a bracket or backtick is stray."""
    words: list[str] = []
    position = 0
    while arguments.strip() and (word := _ARGUMENT.match(arguments, position)) and word[1].strip():
        words.append(word[1].strip())
        if not word[2]:
            return words
        position = word.end()
    return None if arguments.strip() else []
