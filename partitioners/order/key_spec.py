"""A key as users name it: a column, and the order of its values."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from partitioners.errors import UsageError

TYPES = ("string", "bytes", "int", "number", "date", "timestamp", "signed", "packed", "zoned")
# For `str.translate`: code points then ascend in the order of code page 037, and the rest of Unicode follows.
EBCDIC_ORDER = dict(enumerate(bytes(range(256)).decode("latin-1").encode("cp037")))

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
_NAME_PART = re.compile(r"`((?:[^`]|``)*)`(?=\.|\Z)|([^`.]+)(?=\.|\Z)")


def split_name(name: str) -> list[str]:
    """The column and fields that a name stands for in Spark: `a.b` has two parts, and backticks quote."""
    parts, position = [], 0
    while match := _NAME_PART.match(name, position):
        parts.append(match[2] or match[1].replace("``", "`"))
        position = match.end() + 1
        if position > len(name):
            return parts
    raise UsageError(f"{name[:80]!r} is not a column's name. Put a name with dots in backticks, and double a backtick.")


def quote_name(*parts: str) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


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
        if not (isinstance(self.column, str) or callable(self.column)):
            raise UsageError(
                f"A key is a column's name or, on an RDD, a function, not a {type(self.column).__name__}. "
                "Give each key as an argument of its own, and add an expression as a column first."
            )
        if self.nulls_first is None:
            object.__setattr__(self, "nulls_first", not self.descending)
        if self.type is not None and self.type not in TYPES:
            raise UsageError(f"{self.type!r} is not a key type. Use one of: {', '.join(TYPES)}.")

    @classmethod
    def parse(cls, text: str) -> Key:
        """Reads the text form, such as `amount:desc:nulls-first`. Put a name that holds `:` in backticks."""
        match = _TEXT.fullmatch(text.strip())
        if not match or not match["column"].strip():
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
        elif "`" not in self.column and re.search(r"[:,()=]|^\s|\s$", self.column):
            name = quote_name(*self.column.split("."))
        else:
            name = self.column
        usual = Key(name, descending=self.descending)
        words = [self.type] if self.type else []
        words += ["desc"] if self.descending else []
        for word, (field, value) in _OPTIONS.items():
            if field != "type" and getattr(self, field) == value != getattr(usual, field):
                words.append(word)
        return ":".join([name, *words])


KeyLike = Key | str | Callable[[Any], Any]


def to_keys(keys: Iterable[KeyLike]) -> tuple[Key, ...]:
    """A string is a column's name as it stands. Only `Key.parse` reads options."""
    return tuple(key if isinstance(key, Key) else Key(key) for key in keys)
