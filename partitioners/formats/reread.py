"""The signal that a job must start again, and read its input in another way."""

from partitioners.errors import DataError


class Reread(DataError):
    """A late row disproves how the first ones were read, and leaves one other reading.

    Only an error's message comes back from a task, so that ends with "Give" and the option for that reading.
    """

    @property
    def finding(self) -> str:
        return str(self).rpartition(" Give ")[2].removesuffix(".")
