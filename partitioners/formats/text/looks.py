"""What a field of text looks like. This only ever raises a question: a field is read as the type that the user states.

The patterns are for a field's shape, in which every digit is 0. Python and Arrow both take them.
"""

import re

NUMBER = r"^\s*[-+(]?(0+([,' ]000)*(\.0*)?|0+([.' ]000)*(,0*)?|\.0+)([eE][-+]?0+)?[-)]?\s*$"
_TIME = r"([ T:,]+00?:00.*)?\s*$"
YEAR_FIRST = r"^\s*0000[-/.]00?[-/.]00?" + _TIME
YEAR_LAST = (
    r"^\s*(00?[-/]00?[-/]00(00)?|00?\.00?\.0000|00\.00\.00|00?[-/ ][A-Za-z]{3,9}\.?[-/ ]00(00)?"
    r"|[A-Z][a-z]{2,8}\.? 00?,? 0000)" + _TIME
)
MISSING = r"(?i)^\s*(#?n/?a|nan|null|nil|none|nat|<na>|\\n|[-+]?inf(inity)?|[-?.]*)\s*$"

SHAPES = bytes.maketrans(b"123456789", b"0" * 9)
_LONGEST_VALUE = 64


def is_value(text: str) -> bool:
    """Whether it looks like a number or a date."""
    if len(text) > _LONGEST_VALUE:
        return False
    return any(re.match(pattern, text.translate(SHAPES)) for pattern in (NUMBER, YEAR_FIRST, YEAR_LAST))


def is_word(text: str) -> bool:
    """Whether it is neither that nor a usual mark for a missing value."""
    return len(text) > _LONGEST_VALUE or not (is_value(text) or re.match(MISSING, text))
