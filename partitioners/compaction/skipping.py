"""How many of a table's files a query for one value must read, by their least and greatest values."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from statistics import fmean
from typing import Any

from partitioners.compaction.figures import probe
from partitioners.compaction.goal import Goal, Path
from partitioners.compaction.table import Rewrite, Table, TableFile
from partitioners.errors import DataError
from partitioners.storage.listing import InputFile

_PROBED_FILES = 8
_CURVE_EXCESS = 1.3  # a stretch of the curve does not fill the box around it


def draw_probes(table: Table, files: Sequence[TableFile], goal: Goal) -> list[list[Any]]:
    """For each searched column, values that the table holds, each about as likely as it is common."""
    paths = goal.searched
    filled = [each for each in files if each.figures and each.figures.rows and each.figures.spans.keys() >= {*paths}]
    ends = list(accumulate(each.file.size for each in filled))
    marks = [ends[-1] * (number + 0.5) / _PROBED_FILES for number in range(_PROBED_FILES)] if ends else []
    chosen = [filled[bisect_left(ends, mark)].file for mark in marks]
    drawn = table.each(partial(_probe_all, table.file_format, paths), chosen, "probe")
    return [[value for columns in drawn if columns for value in columns[place]] for place in range(len(paths))]


def _probe_all(kind: str, paths: Sequence[Path], files: Sequence[InputFile]) -> list[list[list[Any]] | None]:
    def one(seed: int, file: InputFile) -> list[list[Any]] | None:
        try:
            return probe(file, kind, paths, seed)
        except DataError, FileNotFoundError:  # whatever rewrites the file will say so
            return None

    return [one(*pair) for pair in enumerate(files)]


def files_read(files: Sequence[TableFile], path: Path, probes: Sequence[Any]) -> float:
    """The mean over the probes. A file that says nothing of the column is always read."""
    spans = [each.figures.spans.get(path) if each.figures else None for each in files]
    is_bytes = isinstance(probes[0], bytes)
    filled = [span for span in spans if span and span.low is not None and isinstance(span.low, bytes) == is_bytes]
    lows, highs = sorted(span.low for span in filled), sorted(span.high for span in filled)
    alike = (value for value in probes if isinstance(value, bytes) == is_bytes)
    return spans.count(None) + fmean(bisect_right(lows, value) - bisect_left(highs, value) for value in alike)


def files_read_after(rewrite: Rewrite, goal: Goal, path: Path, probes: Sequence[Any]) -> float:
    """An estimate, of the files that it will write."""
    some = probes[:: max(1, len(probes) // 32)]
    met = fmean(files_read(rewrite.files, path, [value]) > 0 for value in some)
    count = goal.count_for(rewrite.nbytes)
    return met * (min(count, _CURVE_EXCESS * count ** (1 - 1 / len(goal.keys))) if goal.cluster else 1)
