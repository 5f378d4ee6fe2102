"""Tells which file each row of a scan is from. Files count by name, as `tera sort` takes them."""

from collections.abc import Mapping
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.spark.internals import calls
from partitioners.spark.internals.nodes import Node
from partitioners.storage.listing import natural_order
from partitioners.strategies.frames.columns import helper, text_sql
from partitioners.strategies.frames.knowledge import Passes
from partitioners.strategies.frames.rows import ROW_ID, Rows

_FEW_FILES = 16  # comparing as many names is quicker than a join
_FILE_SHIFT = 59
_STRANGER = "CAST(raise_error('Spark read a file that the frame did not have at first. Read the files anew.') AS INT)"


def files_by_name(scan: Node) -> dict[str, int]:
    return {uri: index for index, uri in enumerate(sorted(scan.files, key=lambda uri: natural_order(unquote(uri))))}


def metadata_name(scan: DataFrame) -> str:
    """Spark adds underscores to it while a column of the files has that name."""
    kinds, name = {field.name.lower(): field.dataType for field in scan.schema}, "_metadata"
    while name in kinds and not (isinstance(kind := kinds[name], T.StructType) and "file_block_start" in kind.names):
        name = f"_{name}"
    return name


def with_file(rows: Rows, indices: Mapping[str, int]) -> tuple[Rows, str]:
    """The rows of a scan, and SQL for their file's index. `indices` has one for each URI that the scan reads."""
    if not indices:
        return rows, "0"
    metadata = metadata_name(rows.frame)
    names = {uri.rpartition("/")[2]: index for uri, index in indices.items()}
    # Spark spells a local file's URI in two ways.
    paths = {form: index for uri, index in indices.items() for form in (uri, uri.replace(":///", ":/", 1))}
    field, known = ("file_name", names) if len(names) == len(indices) else ("file_path", paths)
    if len(indices) <= _FEW_FILES:
        cases = " ".join(f"WHEN {text_sql(name)} THEN {index}" for name, index in known.items())
        return rows, f"CASE {metadata}.{field} {cases} ELSE {_STRANGER} END"
    # One literal is far quicker to send than a row for each file.
    listing, index, name = F.lit("\n".join(f"{index} {name}" for name, index in known.items())), helper(), helper()
    entries = rows.frame.sparkSession.range(0, 1, 1, 1).select(F.explode(F.split(listing, "\n")).alias("entry"))
    table = calls.selected(entries, f"INT(split(entry, ' ')[0]) AS {index}", f"split(entry, ' ', 2)[1] AS {name}")
    rows, (own,) = rows.adding(f"{metadata}.{field}")
    joined = Rows(calls.broadcast_join(rows.frame, table, f"{own} = {name}", "left"), (*rows.helpers, index, name))
    return joined.marked(Passes.LOOKUP), f"coalesce({index}, {_STRANGER})"


def in_file_order(scan: Node) -> Rows:
    """Spark reads a file's pieces in order, in tasks that ascend, so its increasing id orders each file's rows."""
    indices = files_by_name(scan)
    rows, file = with_file(Rows(scan.frame), indices)
    if len(indices) <= _FEW_FILES:
        return rows.then_by(f"shiftleft(BIGINT({file}), {_FILE_SHIFT}) | {ROW_ID}")
    return rows.then_by(file, ROW_ID)
