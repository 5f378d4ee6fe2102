"""Reads DFSORT's `SORT FIELDS=(1,10,CH,A,11,4,PD,D)` as keys. Its positions count from 1, and count an RDW too."""

import re

from partitioners.errors import UsageError
from partitioners.order.key_spec import Key

_TYPES = {"CH": None, "BI": None, "FI": "signed", "PD": "packed", "ZD": "zoned"}
_START = re.compile(r"\s*(SORT\s+)?(FORMAT=\w+,\s*)?FIELDS\s*=", re.IGNORECASE)
_OPERANDS = re.compile(r"(?:SORT)?(?:FORMAT=(\w+),)?FIELDS=\(([^()]*)\)((?:,(?:FORMAT=\w+|(?:NO)?EQUALS))*)")
_FIELD = re.compile(r"0*([1-9][0-9]{0,7}),0*([1-9][0-9]{0,7}),(?:(\w{2,}),)?([AD]),")


def is_sort_statement(key: Key) -> bool:
    return isinstance(key.column, str) and bool(_START.match(key.column))


def keys_of_statement(key: Key) -> list[Key]:
    """Any other key stands for itself."""
    if not is_sort_statement(key):
        return [key]
    text = str(key.column)
    statement = _OPERANDS.fullmatch(re.sub(r"\s", "", text).upper())
    if not statement or key != Key(text) or _FIELD.sub("", f"{statement[2]},"):
        raise UsageError(
            f"{text[:200]!r} cannot be read. Write a position, a length, a format and A or D for each field, as in "
            "SORT FIELDS=(1,10,CH,A,11,4,PD,D). Only FORMAT= and EQUALS may follow."
        )
    usual = next(iter(re.findall(r"FORMAT=(\w+)", statement[3])), statement[1])
    keys = []
    for position, length, own, order in _FIELD.findall(f"{statement[2]},"):
        if (kind := own or usual) not in _TYPES:
            problem = f"the format {kind}" if kind else "no format"
            raise UsageError(f"The sort field {position},{length} has {problem}. Give one of: {', '.join(_TYPES)}.")
        keys.append(Key(f"{position}-{int(position) + int(length) - 1}", descending=order == "D", type=_TYPES[kind]))
    return keys
