"""Applies a strategy to files, and writes a data set whose partitions keep the input's order."""

from collections.abc import Sequence
from dataclasses import replace

from partitioners.datastage.auto import Auto
from partitioners.errors import UsageError
from partitioners.files.block_repartition import repartition_blocks
from partitioners.files.repartitioning import Repartitioned, Repartitioning
from partitioners.files.user_sort import Say, Source, either_route
from partitioners.order.key_spec import Key
from partitioners.spark.session import Session
from partitioners.storage.base import Location
from partitioners.storage.publish import Target
from partitioners.strategies.base import Strategy
from partitioners.strategies.db2 import Db2
from partitioners.strategies.keyed import Modulus

KINDS = ("parquet", "orc", "json", "csv", "tsv", "text")


def repartition(
    session: Session,
    source: Source,
    target: Target,
    strategy: Strategy,
    inputs: Sequence[Location] = (),
    say: Say = print,
) -> tuple[Repartitioned, str]:
    """Each input file counts as one partition of the source. `inputs` are other files that the output must not harm.

    The text is the route that was taken.
    """
    if source.kind not in KINDS:
        raise UsageError(f"Files of the format {source.kind} cannot be repartitioned. Use one of: {', '.join(KINDS)}.")
    source.description = replace(source.description, keys=_keys_to_read(strategy, source.kind))
    work = Repartitioning(session, source, target, [*source.locations, *inputs], strategy, str(strategy))
    if isinstance(strategy, Auto):
        # All that it asks of an input with no history is the number of partitions.
        (choice,) = strategy.choose(session.context.parallelize([], max(1, len(source.files))))
        work = replace(work, strategy=choice.strategy, sort_keys=choice.sort_keys)
        say(f"Auto chose {type(choice.strategy).__name__}, because {choice.reason}.")

    def with_spark() -> Repartitioned:
        from partitioners.files.spark_repartition import repartition_with_spark

        return repartition_with_spark(work)

    return either_route(lambda: repartition_blocks(work, say), with_spark, say)


def _keys_to_read(strategy: Strategy, kind: str) -> tuple[Key, ...]:
    keys = (Key(strategy.index),) if isinstance(strategy, Db2) else strategy.keys
    if isinstance(strategy, (Db2, Modulus)) and kind in ("csv", "tsv", "text"):
        return tuple(replace(key, type=key.type or "int") for key in keys)
    return keys
