"""The footer entry in which pandas keeps its types and its index. An index of even steps is nowhere else."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, count, pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from partitioners.errors import DAMAGE
from partitioners.formats.columnar.widening import match_names
from partitioners.storage.listing import InputFile

PANDAS = b"pandas"
_UNNAMED = "__index_level_{}__"


class IndexRange(NamedTuple):
    name: Any
    labels: range


class IndexColumn(NamedTuple):
    """A column for an index that was only in the footers, so that each label stays with its row."""

    name: Any
    field_name: str
    labels: dict[str, range]  # by the path of each file that does not store them


def take_range(entries: dict[bytes, bytes]) -> IndexRange | None:
    """Takes it out of the entry, which is then alike in most files. Drops an entry that pandas could not use."""
    text = entries.pop(PANDAS, None)
    with suppress(*DAMAGE):
        described = json.loads(text or b"")
        ranges = [index for index in described["index_columns"] if not isinstance(index, str)]
        found = [IndexRange(index["name"], range(index["start"], index["stop"], index["step"])) for index in ranges]
        described["index_columns"] = [index for index in described["index_columns"] if isinstance(index, str)]
        described["columns"] = [{"field_name": str(column["name"]), **column} for column in described["columns"]]
        entries[PANDAS] = json.dumps(described).encode()
        return found[0] if found else None
    return None


def index_columns(
    files: Sequence[tuple[InputFile, int, IndexRange | None]], entries: Sequence[bytes], names: Sequence[str]
) -> list[IndexColumn]:
    """From each file's rows and range, the distinct entries, and the stored columns' names.

    An unnamed index that only counts the rows, of each file or of all, gets no column.
    """
    ranges = {index for _, _, index in files}
    if (
        len(files) > 1
        and len(ranges) == 1
        and (whole := ranges.pop())
        and not any(file.folders for file, _, _ in files)
    ):
        edges = [0, *accumulate(rows for _, rows, _ in files)]
        if len(whole.labels) == edges[-1]:  # Arrow gives each slice of a table the entry of the whole
            parts = (whole._replace(labels=whole.labels[start:end]) for start, end in pairwise(edges))
            files = [(file, rows, part) for (file, rows, _), part in zip(files, parts, strict=True)]
    by_name: dict[str, tuple[Any, dict[str, range]]] = {}
    for file, rows, index in files:
        if index and len(index.labels) == rows:  # else pandas ignores it
            by_name.setdefault(repr(index.name), (index.name, {}))[1][file.location.path] = index.labels
    stored = {
        repr(column["name"]): column["field_name"]
        for described in map(json.loads, entries)
        for column in described["columns"]
        if described["index_columns"] == [column["field_name"]]
    }
    columns, taken = [], {name.lower() for name in names}
    for known_as, (name, labels) in by_name.items():
        if name is None and known_as not in stored and _only_count(list(labels.values())):
            continue
        free = (each for each in map(_UNNAMED.format, count()) if each not in taken)
        field_name = stored.get(known_as) or (next(free) if name is None or str(name).lower() in taken else str(name))
        taken.add(field_name.lower())
        columns.append(IndexColumn(name, field_name, labels))
    return columns


def merge_pandas(
    table: pa.Schema, declared: pa.Schema, files: Sequence[tuple[pa.Schema, bytes]], indices: Sequence[IndexColumn]
) -> tuple[bytes, list[str]]:
    """The output's entry, and notes. `files` has each stored schema with its entry, and `declared` Arrow's view."""
    entries = [json.loads(entry) for _, entry in files]
    found: list[list[tuple[bool, dict[str, Any]]]] = [[] for _ in table]
    for (stored, _), described in zip(files, entries, strict=True):
        by_name = {column["field_name"]: column for column in described["columns"]}
        for field, column, place in zip(table, found, match_names(table.names, stored.names), strict=True):
            if place is not None and (own := stored.field(place)).name in by_name:
                column.append((own.type == field.type, by_name[own.name]))
    labels = {index.field_name: index.name for index in indices}
    columns = [
        _column(field, column, labels.get(field.name, field.name))
        for field, column in zip(declared, found, strict=True)
        if column or field.name in labels
    ]
    choices = {tuple(each["index_columns"]) for each in entries} - {()} | {(name,) for name in labels}
    index = list(choices.pop()) if len(choices) == 1 else []
    notes = [f"pandas' index was only in the footers, so it is now the column {name}." for name in labels]
    notes += ["The files have different pandas indexes, so those are now ordinary columns."] * bool(choices)
    index = [table.names[place] for place in match_names(index, table.names) if place is not None]
    shared = {name: value for name, value in entries[0].items() if all(each.get(name) == value for each in entries)}
    defaults = {"column_indexes": [], "pandas_version": entries[0].get("pandas_version")}
    return json.dumps(defaults | shared | {"index_columns": index, "columns": columns}).encode(), notes


def _only_count(ranges: Sequence[range]) -> bool:
    if any(labels.step != 1 for labels in ranges):
        return False
    in_order = sorted(ranges, key=lambda labels: labels.start)
    is_tiled = in_order[0].start == 0 and all(one.stop == other.start for one, other in pairwise(in_order))
    return is_tiled or not any(labels.start for labels in ranges)


def _column(field: pa.Field, found: Sequence[tuple[bool, dict[str, Any]]], label: Any) -> dict[str, Any]:
    """`found` has the files' descriptions, each with whether that file has the output's type."""
    fitting = [column for fits, column in found if fits]
    is_coded = pa.types.is_dictionary(field.type)
    fitting = [column for column in fitting if is_coded or column.get("pandas_type") != "categorical"]
    name = found[0][1]["name"] if found else label
    if found and name == found[0][1]["field_name"]:
        name = field.name
    # With these words, pandas takes the type from Arrow.
    column: dict[str, Any] = {"pandas_type": "object", "numpy_type": "object", "metadata": None}
    column |= fitting[0] if fitting else {}
    if column["pandas_type"] == "categorical":
        details = (column["metadata"] or {}) | {"ordered": field.type.ordered}
        column |= {"numpy_type": str(field.type.index_type), "metadata": details}
    elif column["pandas_type"] == "datetimetz" and any(each.get("metadata") != column["metadata"] for _, each in found):
        column |= {"metadata": {"timezone": "UTC"}}
    return column | {"name": name, "field_name": field.name}
