"""Reads what was set on a link's Partitioning tab, which an export keeps as OSH commands."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from partitioners.datastage.exports.job import Sort
from partitioners.datastage.exports.parameters import NotUnderstood, Parameters
from partitioners.order.key_spec import Key, quote_name

KEYED_METHODS = ("hash", "modulus", "range", "sortmerge")
COLLECTORS = ("roundrobin", "ordered", "sortmerge")
_METHODS = ("auto", "same", "entire", "random", *KEYED_METHODS, *COLLECTORS)
_SPELLINGS = {"any": "auto", "roundrobin_coll": "roundrobin"}
_KEY_OPTIONS: dict[str, dict[str, Any]] = {
    "asc": {"descending": False},
    "desc": {"descending": True},
    "cs": {"case_sensitive": True},
    "ci": {"case_sensitive": False},
    "ebcdic": {"ebcdic": True},
    "nulls first": {"nulls_first": True},
    "nulls last": {"nulls_first": False},
}
_SORT_OPTIONS = {"stable", "nonstable", "unique", "stats"}
_WORD = re.compile(r"'([^']*)'|(\S+)")


@dataclass(frozen=True, slots=True)
class LinkSettings:
    method: str = "auto"
    keys: tuple[Key, ...] = ()
    sort: Sort | None = None


_AUTO = LinkSettings()


def column_name(name: str) -> str:
    """As a `Key` spells it."""
    return quote_name(name) if "." in name or "`" in name else name


@lru_cache(4096)
def make_key(name: str, *options: str) -> Key:
    """DataStage puts nulls first in a descending key too."""
    settings: dict[str, Any] = {"nulls_first": True}
    for option in options:
        if option not in _KEY_OPTIONS:
            raise NotUnderstood(f"The key {name} has the unknown option {option[:40]!r}.")
        settings |= _KEY_OPTIONS[option]
    if not name:
        raise NotUnderstood("A key has no name.")
    return Key(column_name(name), **settings)


def link_settings(meta: Mapping[str, str], parameters: Parameters) -> LinkSettings:
    method, sort = meta.get("Part/Col", "").strip(), meta.get("Sort", "").strip()
    if not (method or sort):
        return _AUTO
    if any(value.strip(", ") for name, value in meta.items() if name.endswith("NLSLocale")):
        raise NotUnderstood("It compares strings by an NLS locale, which the export only names.")
    if sort and meta.get("SeqSort", "0").strip() not in ("", "0"):
        raise NotUnderstood("Its sort has the unknown option SeqSort.")
    return _parse(parameters.fill(method), parameters.fill(sort), meta.get("SortAdv", "") if sort else "")


@lru_cache(4096)
def _parse(method_text: str, sort_text: str, sort_options: str) -> LinkSettings:
    method, keys, others = _command(method_text or "auto")
    method = _SPELLINGS.get(method, method)
    if method.startswith("db2"):
        raise NotUnderstood("DB2 partitioning needs the table's distribution map, which no export holds. Use P.Db2.")
    if method not in _METHODS:
        raise NotUnderstood(f"It has the unknown method {method[:40]!r}.")
    if method == "range":
        others = [option for option in others if not option.startswith("sample ")]  # DataStage's own range map
    _refuse_others(others, method)
    if bool(keys) != (method in KEYED_METHODS) or (method == "modulus" and len(keys) > 1):
        raise NotUnderstood(f"The method {method} cannot have {len(keys)} keys.")
    if not sort_text:
        return LinkSettings(method, keys)
    command, sort_keys, options = _command(f"{sort_text} {sort_options}")
    if command != "tsort" or not sort_keys:
        raise NotUnderstood(f"It has the unknown sort {command[:40]!r}, or no sort keys.")
    _refuse_others([each for each in options if each not in _SORT_OPTIONS and not each.startswith("memory ")], "sort")
    return LinkSettings(method, keys, Sort(sort_keys, "nonstable" not in options, "unique" in options))


def _command(text: str) -> tuple[str, tuple[Key, ...], list[str]]:
    """A command's name, its keys, and its other options. Each option has its values, and no dash."""
    name, *words = [quoted or plain for quoted, plain in _WORD.findall(text)] or [""]
    groups: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not groups:
            groups.append([word.removeprefix("-").lower()])
        else:
            groups[-1].append(word)
    keys: list[tuple[str, list[str]]] = []
    others = []
    for group in groups:
        option = " ".join(group).lower()
        if group[0] == "key":
            if len(group) != 2:
                raise NotUnderstood(f"A key of {name[:40]} has {len(group) - 1} names. Give each its own -key.")
            keys.append((group[1], []))
        elif keys and option in _KEY_OPTIONS:
            keys[-1][1].append(option)
        else:
            others.append(option)
    return name.lower(), tuple(make_key(column, *options) for column, options in keys), others


def _refuse_others(options: list[str], command: str) -> None:
    if options:
        # Only its name is shown: its value could be a password.
        raise NotUnderstood(f"The {command} has the unknown option -{options[0].partition(' ')[0][:40]}.")
