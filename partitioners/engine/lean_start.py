"""Imported first in each process that is ours alone, so that it starts sooner."""

import os
import sys

# Arrow loads pandas if it is installed, which takes longer than a small job does. No job uses it.
sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]
# Nor does any call OpenBLAS, which would start a thread for each core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
