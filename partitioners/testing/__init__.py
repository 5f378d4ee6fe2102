"""Assertions for your own local-mode tests. `plugin` gives pytest the fixture `local_spark`.

Every pytest run imports this package, so it imports Spark only once something is called.
"""

from partitioners.testing.assertions import assert_balanced, assert_keys_together, assert_same_rows, assert_sorted

__all__ = ["assert_balanced", "assert_keys_together", "assert_same_rows", "assert_sorted"]
