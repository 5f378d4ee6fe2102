"""A job as the Designer saved it: what the three export formats have in common, with nothing resolved."""

import re
from collections import deque
from dataclasses import dataclass, field

from partitioners.errors import DataError

_ESCAPE = re.compile(r'\\(?:\(([0-9A-Fa-f]{1,4})\)|([\\"]))')
_JOB_KINDS = {"0": "server", "1": "mainframe", "2": "sequence", "3": "parallel"}


def unescape(text: str) -> str:
    r"""Reads `\\`, `\"` and `\(hex)`."""
    return _ESCAPE.sub(lambda found: found[2] or chr(int(found[1], 16)), text) if "\\" in text else text


def job_kind(code: str | None) -> str:
    return _JOB_KINDS.get(code or "", "unknown")


def pin_ids(text: str) -> list[str]:
    return text.replace("|", " ").split()


@dataclass(slots=True)
class Column:
    """`type` is in lower case. `lookup_key` is what a reference's column must equal."""

    name: str
    type: str = ""
    derivation: str = ""
    lookup_key: str = ""

    @staticmethod
    def type_name(name: str, precision: str, scale: str) -> str:
        name = name.lower()
        return f"decimal({precision},{scale})" if name in ("decimal", "numeric") else name


@dataclass(slots=True)
class Pin:
    """One end of a link. `partner` is the id of the other end, and an output has the columns."""

    id: str
    link: str
    partner: str
    is_reference: bool = False
    has_constraint: bool = False
    properties: dict[str, str] = field(default_factory=dict)
    meta: dict[str, str] = field(default_factory=dict)
    columns: list[Column] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class StageDesign:
    """Pins are in port order."""

    name: str
    type: str
    inputs: list[Pin]
    outputs: list[Pin]
    properties: dict[str, str]
    meta: dict[str, str]
    has_variables: bool = False


@dataclass(slots=True)
class Parameter:
    name: str
    default: str
    is_encrypted: bool = False


@dataclass(slots=True)
class JobDesign:
    """`place` names the file and where in it the job starts."""

    name: str
    kind: str
    place: str
    stages: list[StageDesign] = field(default_factory=list)
    parameters: list[Parameter] = field(default_factory=list)
    meta: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Designs:
    """What some exports hold. A parameter of a set is named `set.name`."""

    jobs: deque[JobDesign] = field(default_factory=deque)
    set_parameters: list[Parameter] = field(default_factory=list)

    def add_set(self, name: str, parameters: list[Parameter]) -> None:
        self.set_parameters += [Parameter(f"{name}.{p.name}", p.default, p.is_encrypted) for p in parameters]


def damaged(place: str, cause: str) -> DataError:
    """It quotes no line of the export, which may hold a password."""
    return DataError(f"{place}: {cause}. The export is damaged: export it again from DataStage.")
