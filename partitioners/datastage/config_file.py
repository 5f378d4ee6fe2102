"""Reads the degree of parallelism from DataStage's configuration file, `APT_CONFIG_FILE`."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from partitioners.errors import DataError, UsageError
from partitioners.storage.whole_reads import read_small_text
from partitioners.strategies.driver_files import locate_on_driver
from partitioners.units import MIB

_TOKEN = re.compile(
    r'(?P<skip>[\s,;]+|/\*.*?\*/|(?://|#)[^\n]*)|(?P<mark>[{}])|"(?P<string>[^"\n]*)"|(?P<word>[\w.-]+)', re.DOTALL
)


@dataclass(frozen=True)
class Node:
    name: str
    pools: tuple[str, ...]


def partitions_from_config(path: str | os.PathLike[str] | None = None, pool: str = "") -> int:
    """The number of logical nodes in a pool, by default that of `""`, in the file that `APT_CONFIG_FILE` names."""
    if path is None:
        if not os.environ.get("APT_CONFIG_FILE"):
            raise UsageError("APT_CONFIG_FILE is not set. Set it, or give the configuration file's path.")
        path = Path(os.environ["APT_CONFIG_FILE"])
    source = locate_on_driver(path)
    nodes = parse_config(read_small_text(source, MIB, "configuration file"), source)
    count = sum(pool in node.pools for node in nodes)
    if not count:
        pools = ", ".join(sorted({f'"{name}"' for node in nodes for name in node.pools}))
        raise DataError(f'{source} has no node in the pool "{pool}". Name one of its pools: {pools}.')
    return count


def parse_config(text: str, name: object = "The configuration file") -> list[Node]:
    """A node with no `pools` is in the default pool. Every node is also in the pools of its name and fastname."""
    return _Parser(text, name).nodes()


class _Parser:
    def __init__(self, text: str, name: object) -> None:
        self.name, self.line = name, 1
        self._tokens = self._read(re.sub(r"\r\n?", "\n", text))
        self.kind, self.text = next(self._tokens)

    def nodes(self) -> list[Node]:
        nodes: dict[str, Node] = {}
        self._take("{")
        while self.kind != "}" or not nodes:
            self._take("node", "`node`, or the closing }" if nodes else "`node`")
            if self.text in nodes:
                self._refuse("a name that no other node has")
            name = self._take("string", "the node's name in quotes")
            nodes[name] = self._node(name)
        self._take("}")
        self._take("end", "the end of the file")
        return list(nodes.values())

    def _node(self, name: str) -> Node:
        pools: list[str] | None = None
        own = [name]
        self._take("{")
        while self.kind != "}":
            if self.kind in ("pools", "pool"):
                pools = (pools or []) + self._pools()
            elif self.kind == "fastname":
                self._take("fastname")
                own.append(self._take("string", "the host's name in quotes"))
            else:
                self._resource()
        self._take("}")
        return Node(name, tuple(dict.fromkeys([*([""] if pools is None else pools), *own])))

    def _pools(self) -> list[str]:
        self._take(self.kind)
        pools = [self._take("string", "a pool's name in quotes")]
        while self.kind == "string":
            pools.append(self._take("string"))
        return pools

    def _resource(self) -> None:
        self._take("resource", "`fastname`, `pools`, `resource`, or the node's closing }")
        self._take("word", "a kind of resource, such as disk")
        self._take("string", "the resource's place in quotes")
        if self.kind == "{":
            self._take("{")
            # Its pools are pools of disks, and some sites leave the word out.
            while self.kind in ("pools", "pool", "string"):
                self._take(self.kind)
            self._take("}", "`pools`, or the resource's closing }")

    def _take(self, kind: str, expected: str | None = None) -> str:
        if self.kind != kind:
            self._refuse(expected or kind)
        text = self.text
        self.kind, self.text = next(self._tokens, ("end", ""))
        return text

    def _refuse(self, expected: str) -> NoReturn:
        found = "the end of the file" if self.kind == "end" else repr(self.text[:40])
        raise DataError(f"{self.name}, line {self.line}: expected {expected}, but found {found}. Correct it there.")

    def _read(self, text: str) -> Iterator[tuple[str, str]]:
        position = 0
        while position < len(text):
            token = _TOKEN.match(text, position)
            if token is None:
                self.kind, self.text = "other", text[position:].partition("\n")[0]
                unclosed = {"/*": "a comment that ends with */", '"': "a closing quote on this line"}
                self._refuse(next((what for start, what in unclosed.items() if self.text.startswith(start)), "a word"))
            position, kind = token.end(), str(token.lastgroup)
            if kind == "skip":
                self.line += token[0].count("\n")
            elif kind == "mark" or token[0].lower() in ("node", "fastname", "pools", "pool", "resource"):
                yield token[0].lower(), token[0]
            else:
                yield kind, token[kind]
        yield "end", ""
