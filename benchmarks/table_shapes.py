"""The tables that the benchmarks sort. At a scale of 1, each is 0.5 to 1.5 GB."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import tables_data as data


@dataclass(frozen=True)
class Shape:
    make: Callable[[Path, float], None]
    keys: tuple[str, ...]  # as `--key` takes them
    kind: str = "parquet"

    @property
    def options(self) -> list[str]:
        return [f"--key={key}" for key in self.keys]

    @property
    def sql_order(self) -> list[tuple[str, bool]]:
        """Each expression with whether it descends. The peers read CSV as strings, with no pass to infer types."""
        order = []
        for name, *marks in (key.split(":") for key in self.keys):
            kind = next((_SQL_TYPES[mark] for mark in marks if mark in _SQL_TYPES and self.kind == "csv"), None)
            order.append((f"CAST({name} AS {kind})" if kind else name, "desc" in marks))
        return order


_SQL_TYPES = {"date": "date", "int": "bigint"}
_BY_CITY = ("city", "amount:desc")
_MOSTLY_ONE = "if(hash(i, 7) % 10 < 8, 0, hash(i * 5) % 3600)"

SHAPES = {
    "sales": Shape(lambda to, scale: data.sales(to, int(20e6 * scale)), _BY_CITY),
    "lineitem": Shape(lambda to, scale: data.lineitem(to, 4 * scale, "parquet"), ("l_shipdate", "l_orderkey")),
    "wide": Shape(lambda to, scale: data.wide(to, int(1.125e6 * scale)), ("c0",)),
    "urls": Shape(lambda to, scale: data.urls(to, int(15e6 * scale)), ("url",)),
    "nested": Shape(lambda to, scale: data.nested(to, int(10e6 * scale)), ("customer",)),
    "sorted": Shape(lambda to, scale: data.events(to, int(20e6 * scale), 0), ("seen",)),
    "nearly": Shape(lambda to, scale: data.events(to, int(20e6 * scale), 10_000), ("seen",)),
    "hot": Shape(lambda to, scale: data.sales(to, int(20e6 * scale), city=_MOSTLY_ONE), ("city",)),
    "files": Shape(lambda to, scale: data.sales(to, int(20e6 * scale), max(1, int(5000 * scale))), _BY_CITY),
    "orc": Shape(lambda to, scale: data.sales_as_orc(to, int(20e6 * scale)), _BY_CITY, "orc"),
    "csv": Shape(lambda to, scale: data.lineitem(to, 1.3 * scale, "csv"), ("l_shipdate:date", "l_orderkey:int"), "csv"),
    "json": Shape(lambda to, scale: data.sales(to, int(8e6 * scale), kind="json"), _BY_CITY, "json"),
}
