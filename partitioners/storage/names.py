"""What Hadoop and Spark take a file's name to mean."""

import re
from collections.abc import Sequence

SUCCESS = "_SUCCESS"
MANIFEST = "_manifest.json"
UNFINISHED = "_unfinished-commit"  # in an output on S3, while its files are swapped one by one
# What our jobs, Hadoop's and Spark's leave beside the parts of an output.
SIDE_FILE = re.compile(
    r"_SUCCESS|_run-id|_unfinished-commit|_manifest\.json|_data-set\.json|_append-\d+\.json|_partition\.lst"
    r"|_(common_)?metadata|_(started|committed)_(vacuum)?\d+|\..+\.crc"
)


def is_hidden(name: str) -> bool:
    # Spark keeps `_column=value`, which is a partition folder.
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("._COPYING_")


def is_partition(name: str) -> bool:
    """Whether a folder of this name gives a column its value."""
    return name.find("=") > 0


def some_of(things: Sequence[object]) -> str:
    """The first few, for a message."""
    named = ", ".join(map(str, things[:3]))
    return f"{named} and {len(things) - 3:,} more" if len(things) > 3 else named
