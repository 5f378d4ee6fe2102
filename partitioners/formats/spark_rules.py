"""The signal that some input follows one of Spark's rarer rules, which only Spark should apply."""

from partitioners.errors import DataError


class NeedsSpark(DataError):
    """The message says why. `tera sort` catches this and reads the input with Spark instead."""
