"""Reads the keys of JSON lines exactly: with Arrow where it can, and else with Python, which also words every fault."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from partitioners.formats.table_schema import column_at
from partitioners.formats.text.values import BadValue
from partitioners.order import arrow_buffers as buffers

Path = tuple[str, ...]

# Where a key is read as text, this comes before what JSON has unquoted. Unicode keeps both characters for such use.
BARE = "\ufdd0\ufdef"

_DECODER = json.JSONDecoder(parse_int=BARE.__add__, parse_float=BARE.__add__, parse_constant=BARE.__add__)


@dataclass(frozen=True)
class Field:
    path: Path  # as the lines spell it
    usual: pa.DataType | None  # in which Arrow may try to read it


def read_fields(lines: pa.Array, fields: Sequence[Field]) -> list[pa.Array]:
    """Each field in its usual type, or else all as binaries with `BARE`. Raises `BadValue` for a line at fault."""
    whole = buffers.from_offsets(buffers.content_of(lines), np.array([0, len(buffers.content_of(lines))]))
    found = None
    if all(field.usual is not None and not _may_round(whole, field) for field in fields):
        found = _with_arrow(whole, len(lines), [(field.path, field.usual) for field in fields])
    if found is None and fields:
        for pattern in {_before_value(field.path[-1]) for field in fields}:
            bare = rf"({pattern})(-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false)"
            whole = pc.replace_substring_regex(whole, bare, rf'\1"{BARE}\2"'.encode())
        found = _with_arrow(whole, len(lines), [(field.path, pa.binary()) for field in fields])
    if found is None or any(map(_has_other_case, [lines] * len(fields), found, fields, strict=True)):
        rows = [parse_line(line, row) for row, line in enumerate(lines.to_pylist())]
        return [
            pa.array([_text(each, at, field.path) for at, each in enumerate(rows)], pa.binary()) for field in fields
        ]
    return found


def arrow_table(lines: pa.Array, schema: pa.Schema | None) -> pa.Table:
    """Only the schema's members, or with no schema all of them."""
    text = buffers.content_of(lines)
    return pyarrow.json.read_json(
        pa.BufferReader(pa.py_buffer(text)),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pyarrow.json.ParseOptions(schema, unexpected_field_behavior="infer" if schema is None else "ignore"),
    )


def parse_line(line: bytes, row: int) -> dict[str, Any]:
    """Numbers stay as they are spelt, after `BARE`."""
    try:
        value = _DECODER.decode(line.decode())
    except UnicodeDecodeError:
        raise BadValue(row, "is not UTF-8. Give the file's encoding, as with --encoding windows-1252") from None
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it is nested too deeply")
        raise BadValue(row, f"is not JSON ({cause}). Each line must hold one whole object") from None
    if not isinstance(value, dict):
        raise BadValue(row, "is not a JSON object. Each line must hold one")
    return value


def find(value: Any, path: Sequence[str]) -> tuple[Path, Any] | None:
    """The names as they are spelt here, and the value. Letter case counts only where it tells two names apart."""
    spelt = []
    for part in path:
        if not isinstance(value, dict):
            return None
        name = part if part in value else next((name for name in value if name.lower() == part.lower()), None)
        if name is None:
            return None
        spelt.append(name)
        value = value[name]
    return tuple(spelt), value


def may_have(lines: pa.Array, name: str, after: str = "") -> pa.Array:
    """Whether each line may have the name, in any letter case, at any depth, and before the pattern `after`."""
    return pc.match_substring_regex(lines, _before_value(name) + after, ignore_case=True)


def _before_value(name: str) -> str:
    # Writers escape other characters in ways of their own, so such a name is taken to be anywhere.
    return (f'"{name}' if re.fullmatch(r"[\w @#:-]+", name, re.ASCII) else "") + r'"[ \t]*:[ \t]*'


def _may_round(whole: pa.Array, field: Field) -> bool:
    """Numbers of up to 15 digits never share a double."""
    long = _before_value(field.path[-1]) + r"-?([0-9.]{16}|[0-9.]+[eE][-+]?[0-9]{3})"
    return field.usual == pa.float64() and pc.match_substring_regex(whole, long)[0].as_py()


def _with_arrow(whole: pa.Array, lines: int, typed: Sequence[tuple[Path, pa.DataType]]) -> list[pa.Array] | None:
    if not lines:
        return [pa.nulls(0, kind) for _, kind in typed]
    with suppress(pa.ArrowException, UnicodeDecodeError):
        table = arrow_table(whole, pa.schema(_nested(typed)))
        if len(table) == lines:
            return [column_at(table, path).combine_chunks() for path, _ in typed]
    return None


def _nested(typed: Sequence[tuple[Path, pa.DataType]]) -> list[pa.Field]:
    groups: dict[str, list[tuple[Path, pa.DataType]]] = {}
    for (name, *rest), kind in typed:
        groups.setdefault(name, []).append((tuple(rest), kind))
    inner = {name: [pair for pair in each if pair[0]] for name, each in groups.items()}
    return [pa.field(name, pa.struct(_nested(inner[name])) if inner[name] else groups[name][0][1]) for name in groups]


def _has_other_case(lines: pa.Array, values: pa.Array, field: Field) -> bool:
    """A line that spells the key's name in other letters must not pass for one that lacks it."""
    lacking = lines.filter(values.is_null()).view(pa.string()) if values.null_count else None
    for name in field.path if lacking else ():
        quoted = json.dumps(name, ensure_ascii=False)
        exact, folded = (pc.count_substring(lacking, quoted, ignore_case=folds) for folds in (False, True))
        if not exact.equals(folded):
            return True
    return False


def _text(row: dict[str, Any], place: int, path: Path) -> bytes | None:
    _, value = find(row, path) or ((), None)
    if isinstance(value, dict | list):
        what = "an array" if isinstance(value, list) else "an object"
        raise BadValue(place, f"has {what} for the key {'.'.join(path)}. Correct it, or name a field inside it")
    text = BARE + json.dumps(value) if isinstance(value, bool) else value
    return None if text is None else text.encode(errors="surrogatepass")
