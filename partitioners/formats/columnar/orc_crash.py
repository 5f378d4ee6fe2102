"""Finds the ORC file whose damage crashes Arrow's reader, by reading the files in a process that may die."""

import pickle
import subprocess
import sys
from collections.abc import Sequence

from partitioners.errors import DataError
from partitioners.formats.columnar.orc_file import open_orc
from partitioners.storage.listing import InputFile
from partitioners.units import GIB, MIB

_DAMAGED = 65  # an exit status


def blame_crash(files: Sequence[InputFile]) -> None:
    """Raises `DataError` for the first damaged file, if there is one. It need not crash every read."""
    command = [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as m; m._read()"]
    done = subprocess.run(command, input=pickle.dumps(list(files)), capture_output=True, check=False)
    if (done.returncode < 0 or done.returncode == _DAMAGED) and (begun := done.stdout.count(b"\n")):
        raise DataError(
            f"{files[begun - 1]} is damaged, and crashes Arrow. Restore the file, or move it out of the input."
        )


def _read() -> None:
    for file in pickle.load(sys.stdin.buffer):  # from our own parent
        print(flush=True)
        try:
            with open_orc(file) as opened:
                for rows in opened.read(range(len(opened.stripe_rows)), range(len(opened.schema)), 8 * MIB, GIB, None):
                    rows.validate()
        except DataError as error:
            if " is damaged" in str(error):
                sys.exit(_DAMAGED)
