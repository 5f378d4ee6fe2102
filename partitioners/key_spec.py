"""A key as users name it: a column, and the order of its values."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from partitioners.errors import UsageError

TYPES = ("string", "bytes", "int", "number", "date", "timestamp", "signed", "packed", "zoned")

_OPTIONS: dict[str, tuple[str, Any]] = {
    "asc": ("descending", False),
    "desc": ("descending", True),
    "nulls-first": ("nulls_first", True),
    "nulls-last": ("nulls_first", False),
    "nocase": ("case_sensitive", False),
    "ebcdic": ("ebcdic", True),
    **{name: ("type", name) for name in TYPES},
}
_SPELLINGS = {"ascending": "asc", "descending": "desc"}
_TEXT = re.compile(r"(?P<column>(?:`[^`]*`|[^`:])+)(?P<options>(?::[^:]*)*)")


@dataclass(frozen=True)
class Key:
    """One key of a sort or a partitioning.

    `column` is a name as Spark reads it (`a.b` is a field, and backticks quote), or on an RDD a function of the
    element. Nulls are the smallest value unless `nulls_first` says otherwise, as in Spark SQL. `type` says how to
    read a field of a file that has no types of its own.
    """

    column: str | Callable[[Any], Any]
    descending: bool = False
    nulls_first: bool | None = None
    case_sensitive: bool = True
    ebcdic: bool = False
    type: str | None = None

    def __post_init__(self) -> None:
        if self.nulls_first is None:
            object.__setattr__(self, "nulls_first", not self.descending)
        if self.type is not None and self.type not in TYPES:
            raise UsageError(f"{self.type!r} is not a key type. Use one of: {', '.join(TYPES)}.")

    @classmethod
    def parse(cls, text: str) -> Key:
        """Reads the text form, such as `amount:desc:nulls-first`. Put a name that holds `:` in backticks."""
        match = _TEXT.fullmatch(text.strip())
        if not match:
            raise UsageError(f"{text[:80]!r} is not a key. Write a column and its options, such as amount:desc.")
        settings: dict[str, Any] = {}
        for word in match["options"].split(":")[1:]:
            option = re.sub(r"[_\s]+", "-", word.strip().lower())
            option = _SPELLINGS.get(option, option)
            if option not in _OPTIONS:
                raise UsageError(f"The key {text[:80]!r} has an unknown option. Use any of: {', '.join(_OPTIONS)}.")
            field, value = _OPTIONS[option]
            if settings.setdefault(field, value) != value:
                raise UsageError(f"The key {text[:80]!r} has options that contradict each other. Keep one of them.")
        return cls(match["column"].strip(), **settings)

    def __str__(self) -> str:
        if not isinstance(self.column, str):
            name = f"<{getattr(self.column, '__name__', 'function')}>"
        elif "`" not in self.column and re.search(r"[:,()]|^\s|\s$", self.column):
            name = f"`{self.column}`"
        else:
            name = self.column
        usual = Key(name, descending=self.descending)
        words = [self.type] if self.type else []
        words += ["desc"] if self.descending else []
        for word, (field, value) in _OPTIONS.items():
            if field != "type" and getattr(self, field) == value != getattr(usual, field):
                words.append(word)
        return ":".join([name, *words])
