"""Finds the ORC file whose damage crashes Arrow's reader, by reading the files in a process that may die."""

import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from partitioners.errors import DataError, PartitionersError
from partitioners.formats.columnar.orc_file import open_orc
from partitioners.storage.listing import InputFile
from partitioners.units import GIB, MIB


def blame_crash(files: Sequence[InputFile]) -> None:
    """Raises `DataError` for the first file that crashes the reader, if any does."""
    command = [sys.executable, "-P", "-c", f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as m; m._read()"]
    done = subprocess.run(command, input=pickle.dumps(list(files)), capture_output=True, check=False)
    if done.returncode < 0 and (begun := done.stdout.count(b"\n")):
        raise DataError(
            f"{files[begun - 1]} is damaged: reading it crashes Arrow. Restore the file, or move it out of the input."
        )


def _read() -> None:
    for file in pickle.load(sys.stdin.buffer):  # from our own parent
        print(flush=True)
        with suppress(PartitionersError, MemoryError), open_orc(file) as opened:
            for _ in opened.read(range(len(opened.stripe_rows)), range(len(opened.schema)), 8 * MIB, GIB, None):
                pass
