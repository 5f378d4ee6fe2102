"""Numbers and dates as people and spreadsheets write them, rewritten one at a time in the form that Arrow reads.

Whatever has just one reading is accepted. Whatever has two is refused, with the option that settles it.
"""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, timezone
from decimal import Decimal

_SIGNS = re.compile(r"(?P<before>[+-]?)(?P<body>.*?)(?P<after>-?)", re.DOTALL)
_NUMBERS = {
    mark: re.compile(
        rf"(?=\{mark}?[0-9])"
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{group} '\u2019])[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*)"
        rf"(?:\{mark}(?P<fraction>[0-9]*))?(?P<exponent>[eE][+-]?[0-9]{{1,4}})?"
    )
    for mark, group in (".,", ",.")
}
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_CLOCK = (
    r"(?:[ T:](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?(?: ?(?P<half>[AP]M))?"
    r" ?(?:Z|UTC|GMT|(?P<sign>[+-])(?P<east_hours>\d\d):?(?P<east_minutes>\d\d)?)?)?"
)
_DATES = [
    re.compile(day + _CLOCK, re.IGNORECASE | re.ASCII)
    for day in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?P<day>\d\d?)[-/ ](?P<month>[a-z]{3,9})\.?[-/ ](?P<year>\d{4})",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_LONGEST_VALUE = 400


class Misspelled(Exception):
    """The message completes "the value ...", with a remedy."""


@dataclass(frozen=True)
class Spelling:
    decimal_mark: str | None = None
    date_format: str | None = None  # for `strptime`
    null_values: tuple[str, ...] = ("",)
    comma_is_likely: bool = False  # as in files separated by semicolons, where 1.234 may be over a thousand

    def standard(self, value: bytes, kind: str) -> str | None:
        """`kind` is int, number, date or timestamp."""
        text = unicodedata.normalize("NFKC", value[: _LONGEST_VALUE + 1].decode(errors="replace")).strip()
        if text in self.null_values:
            return None
        if len(value) > _LONGEST_VALUE:
            raise Misspelled(f"is too long for the type {kind}. Correct it, or sort by it as a string")
        if kind == "number":
            return self._number(text)
        if kind == "int":
            return self._whole_number(text)
        moment = self._moment(text, kind)
        if kind == "timestamp":
            return moment.isoformat()
        if moment.time() != time():
            raise Misspelled("has a time of day. Give the key the type timestamp")
        return moment.date().isoformat()

    def _number(self, text: str) -> str:
        text = text.replace("\N{MINUS SIGN}", "-")
        signs = _SIGNS.fullmatch(f"-{text[1:-1]}" if text[:1] + text[-1:] == "()" else text)
        assert signs  # it matches any text
        sign = signs["before"].lstrip("+") + signs["after"]
        if signs["body"].lower() in ("nan", "inf", "infinity") and len(sign) < 2:
            return sign + signs["body"]
        readings = {
            mark: f"{sign}{re.sub('[^0-9]', '', match['whole']) or 0}.{match['fraction'] or 0}{match['exponent'] or ''}"
            for mark in self.decimal_mark or ".,"
            if len(sign) < 2 and (match := _NUMBERS[mark].fullmatch(signs["body"]))
        }
        if not readings:
            raise Misspelled(self._not_a("number"))
        if self.decimal_mark is None and "," in readings:
            if "." not in readings and not self.comma_is_likely:
                raise Misspelled("seems to have a decimal comma. Say so with --decimal-mark ,")
            if len({*readings.values()}) > 1 and (self.comma_is_likely or "," in text):
                raise Misspelled("could have a decimal mark or a thousands mark. Give --decimal-mark . or ,")
        return next(iter(readings.values()))

    def _whole_number(self, text: str) -> str:
        number = Decimal(self._number(text))
        if not number.is_finite() or number != number.to_integral_value() or not -(2**63) <= number < 2**63:
            raise Misspelled("is not a whole number of 64 bits. Give the key the type number")
        return str(int(number))

    def _moment(self, text: str, kind: str) -> datetime:
        """In UTC. A time with no zone is taken as written."""
        try:
            moment = datetime.strptime(text, self.date_format) if self.date_format else _unambiguous_moment(text)
            if moment is not None:
                is_zoned = moment.tzinfo and kind == "timestamp"
                return (moment.astimezone(UTC) if is_zoned else moment).replace(tzinfo=None)
        except ValueError, OverflowError:
            if self.date_format:
                raise Misspelled(f"does not fit --date-format {self.date_format}. Correct one of them") from None
        if re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d", text):
            raise Misspelled("needs the order of its day and month stated, as with --date-format %d/%m/%Y")
        raise Misspelled(self._not_a(kind) + ", or give --date-format")

    def _not_a(self, kind: str) -> str:
        return f"is not a {kind}. Correct it, or name it with --null-value if it stands for no value"


def _unambiguous_moment(text: str) -> datetime | None:
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
    if not match:
        return None
    named = [number for number, name in enumerate(_MONTHS, 1) if name.startswith(match["month"].lower())]
    hour = int(match["hour"] or 0)
    if match["half"]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    east = timedelta(hours=int(match["east_hours"] or 0), minutes=int(match["east_minutes"] or 0))
    day = int(match["year"]), named[0] if named else int(match["month"]), int(match["day"])
    clock = hour, int(match["minute"] or 0), int(match["second"] or 0), int((match["fraction"] or "").ljust(6, "0")[:6])
    return datetime(*day, *clock, timezone(-east if match["sign"] == "-" else east))
