"""Reads a .dsx export: nested BEGIN and END lines, with a field on each line between them."""

import re
from typing import NoReturn

from partitioners.datastage.exports.design import Designs, damaged, unescape
from partitioners.datastage.exports.records import SUBRECORD_FIELDS, Fields, Record, job_from_records

_FIELDS = r'(?:[ ]*+[\w.-]++ "[^\n]*+(?<=")\n)++'
_MARKER = "=+=+=+="
# Whole subrecords and runs of fields are single tokens, since Python is too slow to look at each line.
_TOKEN = re.compile(
    rf"[ ]*+BEGIN DSSUBRECORD\n(?P<subrecord>{_FIELDS})[ ]*+END DSSUBRECORD\n"
    rf"|(?P<fields>{_FIELDS})"
    r"|\s*+(?:BEGIN[ \t]++(?P<begin>\w++)|END[ \t]++(?P<end>\w++)|(?P<comment>COMMENT)\b[^\n]*+"
    rf'|(?P<name>[\w.-]++)[ \t]++(?:"(?P<value>[^\n]*)"|(?P<text>{re.escape(_MARKER)})))[ \t]*+\n',
    re.ASCII,
)
_TEXT_END = re.compile(rf"{re.escape(_MARKER)}[ \t]*\n")
_FIELD = re.compile(r' *([\w.-]+) "(.*)"\n', re.ASCII)
_SUBRECORD_FIELD = re.compile(rf'\n *+({"|".join(SUBRECORD_FIELDS)}) "(.*)"')
_BLANK = re.compile(r"[\s\x1a]*\Z")
_READ_BLOCKS = ("HEADER", "DSJOB", "DSPARAMETERSETS")
_MOST_DEPTH = 16


def read_dsx(text: str, path: str, designs: Designs) -> None:
    _Reader(text.replace("\r\n", "\n").replace("\r", "\n") + "\n", path, designs).read()


class _Reader:
    def __init__(self, text: str, path: str, designs: Designs) -> None:
        self.text, self.path, self.designs = text, path, designs
        self.position = self._counted = 0
        self._line = 1
        self.open_blocks: list[tuple[str, Fields]] = []
        self.records: list[Record] = []
        self.job_place = self.last_field = ""

    def read(self) -> None:
        text, blocks = self.text, self.open_blocks
        while token := _TOKEN.match(text, self.position):
            kind, self.position = token.lastgroup, token.end()
            if kind == "begin":
                self._begin(token[kind])
            elif kind == "comment":
                continue
            elif not blocks:
                self._refuse("this line is in no BEGIN block", self.position - 1)
            elif kind == "subrecord":
                found = _SUBRECORD_FIELD.findall(text, token.start(kind) - 1, token.end(kind))
                self._add_subrecord({name: unescape(value) for name, value in found})
            elif kind == "fields":
                for name, value in _FIELD.findall(token[kind]):
                    self._set(name, value)
            elif kind == "end":
                self._end(token[kind])
            else:
                self._set(token["name"], self._long_text() if kind == "text" else token["value"])
        if not _BLANK.match(text, self.position):
            start = re.compile(r"\s*").match(text, self.position)
            self._refuse("expected BEGIN, END, or a name and a value in quotes", start.end() if start else 0)
        if blocks:
            self._refuse(f"the file ends before END {blocks[-1][0]}", self.position - 1)

    def _set(self, name: str, value: str) -> None:
        block, fields = self.open_blocks[-1]
        fields[name] = unescape(value)
        if block == "DSRECORD":
            self.last_field = name

    def _begin(self, block: str) -> None:
        parents = tuple(name for name, _ in self.open_blocks)
        if block in parents or (block == "DSJOB" and parents) or len(parents) > _MOST_DEPTH:
            self._refuse(f"BEGIN {block} comes before END {parents[-1]}", self.position - 1)
        if not parents and block not in _READ_BLOCKS:
            return self._skip(block)
        if not parents:
            self.records, self.job_place = [], self._place(self.position - 1)
        if block == "DSRECORD":
            self.records.append(Record())
        self.open_blocks.append((block, self.records[-1].fields if block == "DSRECORD" else {}))

    def _skip(self, block: str) -> None:
        """Table definitions, executables and the like have lines of other forms."""
        mark = re.compile(
            rf"\n[ \t]*+(?:END[ \t]++(\w++)|BEGIN (DSJOB)|[\w.-]++[ \t]++{re.escape(_MARKER)})[ \t]*+(?=\n)"
        )
        while (found := mark.search(self.text, self.position - 1)) and not found[2]:
            self.position = found.end() + 1
            if found[1] == block:
                return
            if not found[1]:
                self._long_text()
        self._refuse(f"expected END {block}", found.end() if found else len(self.text) - 1)

    def _end(self, block: str) -> None:
        opened, fields = self.open_blocks.pop()
        if block != opened:
            self._refuse(f"expected END {opened}", self.position - 1)
        if block == "DSSUBRECORD":
            self._add_subrecord(fields)
        elif block == "DSJOB":
            self.designs.jobs.append(job_from_records(fields.get("Identifier", ""), self.job_place, self.records))
        elif block == "DSPARAMETERSETS":
            for record in self.records:
                self.designs.add_set(record.fields.get("Identifier", ""), record.parameters())

    def _add_subrecord(self, fields: Fields) -> None:
        """Subrecords are not wrapped: they belong to the last field before them."""
        if self.open_blocks and self.open_blocks[-1][0] == "DSRECORD":
            self.records[-1].collections.setdefault(self.last_field, []).append(fields)
        elif not self.open_blocks or self.open_blocks[0][0] == "DSJOB":
            self._refuse("the subrecord that ends here is in no record", self.position - 1)

    def _long_text(self) -> str:
        start = self.position
        for end in _TEXT_END.finditer(self.text, start):
            before = end.start() - 1
            while self.text[before] in " \t":
                before -= 1
            if self.text[before] == "\n":
                self.position = end.end()
                return self.text[start:before]
        self._refuse(f"the text that {_MARKER} opens is never closed", start - 1)

    def _place(self, position: int) -> str:
        """Positions only grow, so each line is counted once."""
        self._line += self.text.count("\n", self._counted, position)
        self._counted = position
        return f"{self.path}, line {self._line}"

    def _refuse(self, cause: str, position: int) -> NoReturn:
        raise damaged(self._place(position), cause)
