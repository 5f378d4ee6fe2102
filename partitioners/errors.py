"""The errors that this package raises on purpose. Each message names the cause and the remedy."""

# What reading JSON of the wrong shape raises.
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


class PartitionersError(Exception):
    """A job cannot go on. Programs exit with status 1."""


class UsageError(PartitionersError, ValueError):
    """An argument is wrong whatever the data holds. Programs exit with status 2."""


class DataError(PartitionersError):
    """Input is missing, damaged or not what the arguments say. Trying again will not help."""


class StorageError(PartitionersError):
    """A file system refused, or an output cannot be written safely."""


class WorkerDied(PartitionersError):
    """A task's process ended with no error of its own."""


def describe(error: Exception) -> str:
    """The message to show on the command line. The system's own errors name no remedy, so they get one."""
    if not isinstance(error, OSError):
        return str(error).replace("overwrite=True", "--overwrite")
    remedy = "Free some space there" if "space" in str(error).lower() else "Check the path and its permissions"
    return f"{str(error).rstrip('.')}. {remedy}, and run the job again."
