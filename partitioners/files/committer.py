"""How a finished output comes to appear."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from partitioners.storage.base import Location
from partitioners.storage.publish import Stage, Target, publishing


@dataclass(frozen=True)
class Committer:
    """Renames a working folder, or with `one_file` its only part, into place. `inputs` are maps and the like."""

    target: Target
    inputs: Sequence[Location] = ()
    one_file: bool = False

    def staging(self, read: Sequence[Location]) -> AbstractContextManager[Stage]:
        """Refuses at once an output that may not be written, and publishes if the block ends well."""
        return publishing(self.target, [*read, *self.inputs], self.one_file)
