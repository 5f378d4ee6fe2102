"""Opens the files that rows spill to."""

import tempfile
from typing import IO, cast

from partitioners.storage.encrypted_file import EncryptedFile


def spill_file(folder: str | None, encrypts: bool) -> IO[bytes]:
    """A file with no name, for `blocks.store` and `blocks.load`. It goes when it is closed or its process ends."""
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    return cast(IO[bytes], EncryptedFile(file)) if encrypts else file
