"""A job with every link worked out: what users get from `read_datastage`."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any

from partitioners.errors import UsageError
from partitioners.order.key_spec import Key

_MOST_LISTED = 30
_key_text = lru_cache(4096)(Key.__str__)


def listed(names: Iterable[str]) -> str:
    shown = [repr(name) for name in islice(names, _MOST_LISTED + 1)]
    return ", ".join(shown[:_MOST_LISTED]) + ", ..." * (len(shown) > _MOST_LISTED) or "none"


def key_list(keys: Iterable[Key]) -> str:
    return ", ".join(map(_key_text, keys))


def method_text(method: str, keys: tuple[Key, ...]) -> str:
    return f"{method}({key_list(keys)})" if keys else method


@dataclass(frozen=True, slots=True)
class Sort:
    keys: tuple[Key, ...]
    stable: bool = True
    unique: bool = False

    def __str__(self) -> str:
        return f"{'unique ' * self.unique}sort({key_list(self.keys)})"


_NO_SORT = Sort(())


@dataclass(slots=True)
class Stage:
    """`left_out` is the stage's logic, which is not carried over. It is empty for a stage that has none."""

    name: str
    type: str
    sequential: bool
    left_out: str


@dataclass(slots=True)
class JobLink:
    """Rows are partitioned, sorted by `own_sort`, collected, and sorted by `stage_sort`, in that order.

    `stage_sort` is a Sort stage's, or one that DataStage inserts. `one_stream` says that the rows are in one partition
    before the link and after it. A link with a `problem` has no `method`, and cannot be applied.
    """

    name: str
    source: str
    target: str
    is_reference: bool = False
    is_auto: bool = False
    method: str | None = None
    keys: tuple[Key, ...] = ()
    own_sort: Sort | None = None
    collector: str | None = None
    collector_keys: tuple[Key, ...] = ()
    stage_sort: Sort | None = None
    one_stream: bool = False
    needs_range_map: bool = False
    reason: str = ""
    problem: str = ""

    @property
    def partitioning(self) -> str | None:
        """A strategy's text form."""
        return self.method and method_text(self.method, self.keys)

    @property
    def sort(self) -> tuple[Key, ...]:
        """The keys of the link's last sort."""
        last = self.stage_sort or self.own_sort
        return last.keys if last else ()

    def steps(self) -> list[str]:
        if self.method is None:
            return ["unknown"]
        collect = self.collector and f"collect {method_text(self.collector, self.collector_keys)}"
        partition = "one stream" if self.one_stream else None if collect else self.partitioning
        return [str(step) for step in (partition, self.own_sort, collect, self.stage_sort) if step]

    def as_json(self) -> dict[str, Any]:
        own, stage = self.own_sort or _NO_SORT, self.stage_sort or _NO_SORT
        return {
            "name": self.name,
            "from": self.source,
            "to": self.target,
            "reference": self.is_reference,
            "auto": self.is_auto,
            "partitioning": self.partitioning,
            "collector": self.collector and method_text(self.collector, self.collector_keys),
            "sort": list(map(_key_text, self.sort)),
            "stable": own.stable and stage.stable,
            "unique": own.unique or stage.unique,
            "reason": self.problem or self.reason,
        }


@dataclass(frozen=True, slots=True)
class Finding:
    """A fault of the job's design, which DataStage has too. `effect` is what it does to the rows."""

    kind: str
    link: str
    cause: str
    effect: str
    fix: str

    def __str__(self) -> str:
        return f"{self.link}: {self.cause} {self.effect} {self.fix}"


@dataclass
class Job:
    """Stages and links are in the order that rows flow. `unknown` is what could not be read or checked."""

    name: str
    stages: list[Stage] = field(default_factory=list)
    links: list[JobLink] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)

    @property
    def not_carried_over(self) -> list[str]:
        return [f"{stage.name} ({stage.type}): {stage.left_out}" for stage in self.stages if stage.left_out]

    def link(self, name: str, partitions: int | None = None, range_map: Any = None) -> Callable[[Any], Any]:
        """The link's partitioning, sort and collector as a function of a DataFrame, for `df.transform`.

        `partitions` defaults to the nodes of the file that APT_CONFIG_FILE names, and without one to
        `spark.sql.shuffle.partitions`. Links that share a name are called `source stage.link`.
        """
        from partitioners.datastage.exports.calls import link_transform

        links = {each.name: each for each in self.links}
        if name not in links:
            raise UsageError(f"The job {self.name!r} has no link {name!r}. Its links are: {listed(links)}.")
        return link_transform(links[name], partitions, range_map)

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "links": [link.as_json() for link in self.links],
            "findings": [asdict(finding) for finding in self.findings],
            "unknown": self.unknown,
            "not_carried_over": self.not_carried_over,
        }


def distinct(names: Iterable[str]) -> list[str]:
    """Numbers the names that repeat."""
    taken: dict[str, None] = {}
    counts: dict[str, int] = {}
    for name in names:
        chosen = name
        while chosen in taken:
            counts[name] = counts.get(name, 1) + 1
            chosen = f"{name}_{counts[name]}"
        taken[chosen] = None
    return list(taken)
