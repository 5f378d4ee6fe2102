"""Chooses among a folder's partitions by a condition in SQL, with no JVM."""

import re
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing

from partitioners.errors import UsageError

_TYPED_LITERAL = re.compile(r"('[^']*')|\b(?:DATE|TIMESTAMP)\s*(?=')", re.IGNORECASE)
_BARE_DATE = re.compile(r"(?:[^']|'[^']*')*?\b(\d{4}-\d\d-\d\d)")


def meeting(condition: str, columns: Sequence[str], partitions: Sequence[Mapping[str, str | None]]) -> set[int]:
    """The places of the partitions that meet it. A value that spells a number compares as one, as it does in Spark."""
    if bare := _BARE_DATE.match(condition):
        raise UsageError(f"In --where, {bare[1]} would be a subtraction. Put the date in single quotes.")
    if not columns:
        raise UsageError("--where chooses partitions, and this table has none. Leave it out.")
    fields = ", ".join('"{}" NUMERIC'.format(name.replace('"', '""')) for name in columns)
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute("PRAGMA case_sensitive_like = true")
            database.execute(f"CREATE TABLE partitions ({fields})")
            values = [list(partition.values()) for partition in partitions]
            database.executemany(f"INSERT INTO partitions VALUES ({', '.join('?' * len(columns))})", values)
            database.set_authorizer(_only_comparisons)
            plain = _TYPED_LITERAL.sub(lambda found: found[1] or "", condition)
            return {place for (place,) in database.execute(f"SELECT _rowid_ - 1 FROM partitions WHERE ({plain}\n)")}
        except sqlite3.Error as error:
            raise UsageError(
                f"--where cannot be read ({error}). Compare the partition columns ({', '.join(columns)}) with plain "
                "values, by =, <, >, IN, BETWEEN, LIKE, IS NULL, AND, OR and NOT."
            ) from None


def _only_comparisons(action: int, _: str | None, name: str | None, *__: str | None) -> int:
    """SQLite's functions do not mean what Spark's of the same names do."""
    is_plain = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ)
    return sqlite3.SQLITE_OK if is_plain or (action, name) == (sqlite3.SQLITE_FUNCTION, "like") else sqlite3.SQLITE_DENY
