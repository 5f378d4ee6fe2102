"""Parses the XML of an export a piece at a time, with no entities."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser
from xml.parsers.expat import ErrorString

from partitioners.datastage.exports.design import damaged
from partitioners.errors import DataError

_DOCTYPE = re.compile(r"(?:\s++|<\?.*?\?>|<!--.*?-->)*+<!DOCTYPE", re.DOTALL)
# DataStage writes XML 1.1, which can refer to control characters. Expat reads XML 1.0, which cannot.
_CONTROL = re.compile(r"&#(?:x0*+([1-8BCEF]|1[0-9A-F])|0*+([1-8]|1[124-9]|2[0-9]|3[01]));", re.IGNORECASE)
_PIECE_CHARACTERS = 1 << 20


def root_and_children(text: str, place: str) -> Iterator[Element]:
    r"""The root, and then each child of it, which is then dropped. A control character becomes `\(hex)`."""
    if _DOCTYPE.match(text):
        raise DataError(f"{place} has a DOCTYPE, which can expand entities. No export has one: export the job again.")
    text = _CONTROL.sub(lambda found: rf"\({found[1] or format(int(found[2]), 'X')})", text)
    builder = TreeBuilder()
    holder = builder.start("holder", {})
    parser, root = XMLParser(target=builder), None
    try:
        for start in range(0, len(text) + 1, _PIECE_CHARACTERS):
            parser.feed(text[start : start + _PIECE_CHARACTERS])
            is_last = start + _PIECE_CHARACTERS > len(text)
            if is_last:
                parser.close()
            if root is None and len(holder):
                yield (root := holder[0])
            if root is not None:
                whole = slice(None if is_last else -1)
                yield from root[whole]
                del root[whole]
    except ParseError as error:
        line, column = error.position
        raise damaged(f"{place}, line {line}, column {column + 1}", ErrorString(error.code)) from None
