"""Adds the values of partition folders, such as `day=2024-01-31/`, to JSON lines, and changes nothing else."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partitioners.formats.text.json_fields import BARE, find, may_have, parse_line
from partitioners.formats.text.values import BadValue
from partitioners.order import arrow_buffers as buffers


def with_member(lines: pa.Array, name: str, value: str | None, is_number: bool) -> pa.Array:
    """Each line is one object, and gets the member last. A line that has it already must agree."""
    literal = value if is_number and value is not None else json.dumps(value, ensure_ascii=False)
    member = f"{json.dumps(name, ensure_ascii=False)}:{literal}".encode()
    choices = 1 + buffers.to_mask(pc.match_substring_regex(lines, r"^\s*\{\s*\}")).astype(np.int8)
    rows = np.flatnonzero(buffers.to_mask(may_have(lines, name)))
    for row, line in zip(rows.tolist(), buffers.take(lines, rows).to_pylist(), strict=True):
        if found := find(parse_line(line, row), [name]):
            own = found[1].removeprefix(BARE) if isinstance(found[1], str) else json.dumps(found[1])
            if own != ("null" if value is None else value):
                raise BadValue(row, f"has another {name} than its folder's, {literal}. Rename one of them")
            choices[row] = 0
    offsets, content = buffers.offsets_of(lines), buffers.content_of(lines)
    starts, ends = offsets[:-1] - offsets[0], offsets[1:] - offsets[0]
    braces = starts + np.diff(buffers.offsets_of(pc.ascii_rtrim_whitespace(lines.view(pa.string())))) - 1
    additions = buffers.from_offsets(
        np.frombuffer(b"," + 2 * member, np.uint8), np.array([0, 0, len(member) + 1, 2 * len(member) + 1])
    )
    before, after = buffers.gather(content, starts, braces), buffers.gather(content, braces, ends)
    return pc.binary_join_element_wise(before, after, buffers.take(additions, choices))
