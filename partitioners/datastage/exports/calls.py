"""A link as calls of this package. `job.link` runs them and `--python` prints them, so the two cannot differ."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

from partitioners.datastage.exports.job import JobLink, Sort
from partitioners.errors import UsageError
from partitioners.order.key_spec import Key

_STRATEGIES = {
    "roundrobin": "RoundRobin",
    "random": "Random",
    "entire": "Entire",
    "hash": "Hash",
    "modulus": "Modulus",
    "range": "Range",
}
_COLLECTORS = {
    "auto": "gather_auto",
    "ordered": "gather_ordered",
    "roundrobin": "gather_round_robin",
    "sortmerge": "gather_sort_merge",
}


@dataclass(frozen=True)
class Variable:
    name: str


ROWS, PARTITIONS, RANGE_MAP = Variable("rows"), Variable("partitions"), Variable("range_map")


@dataclass(frozen=True)
class Call:
    """`function` is a public name of the package, or a call that gives a function."""

    function: str | Call
    arguments: tuple[Any, ...]
    options: dict[str, Any] = field(default_factory=dict)


def link_calls(link: JobLink) -> list[Call]:
    """Each takes the rows that the one before gave."""
    # A sequential stage's rows are one stream, however many partitions Spark has read them into.
    calls = [Call("gather_ordered", (ROWS,))] if link.one_stream else []
    strategy = None
    if link.method in _STRATEGIES:
        options = {"range_map": RANGE_MAP} if link.method == "range" else {}
        strategy = Call(_STRATEGIES[link.method], (PARTITIONS, *map(_key, link.keys)), options)
    if link.own_sort:
        # What follows goes by these rows' order, which only a stable sort makes the same on every run.
        is_followed = bool(link.collector or link.stage_sort)
        calls.append(_sort(replace(link.own_sort, stable=True) if is_followed else link.own_sort, strategy))
        strategy = None
    if link.collector:
        calls.append(Call(_COLLECTORS[link.collector], (ROWS, *map(_key, link.collector_keys))))
    if link.stage_sort:
        calls.append(_sort(link.stage_sort, strategy))
    elif strategy:
        calls.append(Call(strategy, (ROWS,)))
    return calls


def link_transform(link: JobLink, partitions: int | None, range_map: Any) -> Callable[[Any], Any]:
    if link.problem:
        raise UsageError(f"The link {link.name!r} cannot be applied. {link.problem}")
    if link.needs_range_map and range_map is None:
        raise UsageError(
            f"The ranges of the link {link.name!r} must line up with another link's. "
            "Make a map with P.make_range_map, and give it to both as `range_map`."
        )
    if range_map is not None and link.method != "range":
        raise UsageError(f"The link {link.name!r} is not partitioned by range. Leave `range_map` out.")
    calls = link_calls(link)

    def transform(rows: Any) -> Any:
        count = range_map.partitions if partitions is None and range_map is not None else partitions
        if count is None and link.method != "same":
            count = configured_partitions() or int(rows.sparkSession.conf.get("spark.sql.shuffle.partitions"))
        for call in calls:
            rows = _evaluate(call, {ROWS: rows, PARTITIONS: count, RANGE_MAP: range_map})
        return rows

    return transform


def configured_partitions() -> int | None:
    return _public("partitions_from_config")() if os.environ.get("APT_CONFIG_FILE") else None


def _public(name: str) -> Any:
    """As a generated module finds it. Only then is PySpark imported."""
    return getattr(import_module("partitioners"), name)


def _sort(sort: Sort, strategy: Call | None) -> Call:
    options: dict[str, Any] = {"partitioning": strategy} if strategy else {}
    options |= {} if sort.stable else {"stable": False}
    options |= {"unique": True} if sort.unique else {}
    return Call("link_sort", (ROWS, *map(_key, sort.keys)), options)


def _key(key: Key) -> Any:
    usual = vars(Key(key.column)) | {"nulls_first": not key.descending}
    options = {name: value for name, value in vars(key).items() if value != usual[name]}
    return Call("Key", (key.column,), options) if options else key.column


def _evaluate(value: Any, variables: dict[Variable, Any]) -> Any:
    if not isinstance(value, Call):
        return variables[value] if isinstance(value, Variable) else value
    named = value.function
    function = _public(named) if isinstance(named, str) else _evaluate(named, variables)
    options = {name: _evaluate(each, variables) for name, each in value.options.items()}
    return function(*(_evaluate(each, variables) for each in value.arguments), **options)
