"""What a table's files are to be like, and the names that say of a file that it is so."""

import hashlib
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from partitioners.order.key_spec import Key, split_name

TOLERANCE = 0.2
# It has no underscore, which Spark and Hive would take for the start of a bucket's number.
_NAME = re.compile(r"part-\d+-(?P<run>[0-9a-f]{16})-by-(?P<order>[0-9a-f]{8})-(?P<nbytes>\d+)\.\w+")

# A column, or a field of one, in lower case.
type Path = tuple[str, ...]


def path_of(key: Key) -> Path:
    return tuple(part.lower() for part in split_name(str(key.column)))


def is_own_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


class Mark(NamedTuple):
    run: str  # the files of one run are in order among themselves
    file_nbytes: int  # the size that it aimed at


@dataclass(frozen=True)
class Goal:
    keys: Sequence[Key]  # by the names that the files store
    cluster: bool
    file_nbytes: int

    @cached_property
    def order(self) -> str:
        keys = [str(key).lower() for key in self.keys]
        return hashlib.sha256(repr((sorted(keys) if self.cluster else keys, self.cluster)).encode()).hexdigest()[:8]

    @property
    def searched(self) -> list[Path]:
        """The columns whose filters skip files."""
        return list(map(path_of, self.keys if self.cluster else self.keys[:1]))

    def count_for(self, nbytes: int) -> int:
        files = nbytes / self.file_nbytes
        fewer = max(1, int(files))
        return min(fewer, fewer + 1, key=lambda count: abs(files / count - 1))

    def fits(self, nbytes: float, tolerance: float = TOLERANCE) -> bool:
        return abs(nbytes - self.file_nbytes) <= tolerance * self.file_nbytes

    def names(self, count: int, suffix: str) -> list[str]:
        """For the files of a new run."""
        run = uuid.uuid4().hex[-16:]
        return [f"part-{index:05d}-{run}-by-{self.order}-{self.file_nbytes}{suffix}" for index in range(count)]

    def mark_of(self, name: str) -> Mark | None:
        """None unless compaction wrote the file in this order."""
        found = _NAME.fullmatch(name)
        return Mark(found["run"], int(found["nbytes"])) if found and found["order"] == self.order else None
