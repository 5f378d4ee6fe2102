"""What every strategy shares. Spark is imported only where it is used, as a job on small files runs without it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

from partitioners.errors import UsageError
from partitioners.order.key_spec import Key
from partitioners.strategies.facts import Placement
from partitioners.units import check_partitions

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark import RDD
    from pyspark.sql import DataFrame

    from partitioners.order.keys import Indices
    from partitioners.strategies.frames.placement import Routed
    from partitioners.strategies.rdds.rdd_shuffle import Router


def is_rdd(data: object) -> bool:
    from pyspark import RDD

    return isinstance(data, RDD)


def check_data(data: object) -> None:
    from pyspark.sql import DataFrame

    if is_rdd(data):
        return
    if not isinstance(data, DataFrame):
        raise UsageError(f"This step takes a Spark DataFrame or an RDD, not a {type(data).__name__}.")
    if data.isStreaming:
        raise UsageError(
            "A streaming DataFrame has no fixed partitions. Apply this step to each batch, in foreachBatch."
        )


def whole(number: object) -> int | None:
    """An integer's value. A database gives its integers as decimals."""
    if isinstance(number, Decimal):
        return int(number) if number.is_finite() and number == number.to_integral_value() else None
    return int(number) if isinstance(number, Integral) and not isinstance(number, bool) else None


def checked_count(partitions: object) -> int:
    if isinstance(partitions, bool) or not isinstance(partitions, Integral):
        raise UsageError(f"The number of partitions comes first and is a whole number, not {partitions!r:.80}.")
    return check_partitions(int(partitions))


def checked_rows(rows: object) -> int:
    if not isinstance(rows, Integral) or int(rows) < 1:
        raise UsageError(f"A sample's size is a whole number of rows from 1, not {rows!r:.80}.")
    return int(rows)


def checked_seed(seed: object) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise UsageError(f"A seed is a whole number from 0 to 2^63 - 1, not {seed!r:.80}.")
    return int(seed)


class Strategy(ABC):
    """A frozen value. Call it on a DataFrame or an RDD, and partition i of the result is Spark's partition i."""

    method: ClassVar[str]
    keys: tuple[Key, ...] = ()
    by_position = False  # whether a row's partition depends on where the row stands

    def __call__[Data: (DataFrame, RDD[Any])](self, data: Data) -> Data:
        check_data(data)
        return self.on_rdd(data) if is_rdd(data) else self.on_frame(data)  # type: ignore[arg-type, return-value]

    def on_frame(self, frame: DataFrame) -> DataFrame:
        return self.route_frame(frame).placed()

    def on_rdd(self, rdd: RDD[Any]) -> RDD[Any]:
        from partitioners.strategies.rdds import rdd_shuffle

        return rdd_shuffle.shuffle(rdd, self.rdd_placement, rdd_shuffle.split_by(self.route_rdd(rdd)), self.by_position)

    @property
    def placing_keys(self) -> tuple[Key, ...]:
        """The keys that settle a row's partition."""
        return self.keys

    def placement(self, keys: Sequence[Key] = ()) -> Placement:
        """What is known after it. `keys` are its placing keys, as facts spell them."""
        return Placement(self.method, tuple(keys), vars(self)["partitions"], is_fixed=True)

    @property
    def rdd_placement(self) -> Placement:
        from partitioners.strategies.rdds.values import rdd_keys

        return self.placement(rdd_keys(self.placing_keys) if self.method in ("hash", "modulus", "range", "db2") else ())

    def settled(self, data: Any) -> Strategy:
        """The method that this stands for on the data."""
        return self

    def sizes_from(self, source_sizes: Sequence[int]) -> list[int] | None:
        """The rows in each partition, where those of the source's partitions settle that."""
        return None

    @abstractmethod
    def route_frame(self, frame: DataFrame) -> Routed: ...

    def route_rdd(self, rdd: RDD[Any]) -> Router:
        raise UsageError(f"The strategy {self} gives an element no one partition.")

    def route_arrays(self, keys: Sequence[pa.Array], source: int, first: int, count: int) -> Indices:
        """The partitions of `count` rows of files, from row `first` of a source. `keys` has a column a key."""
        raise UsageError(f"The strategy {self} gives a row no one partition.")

    def _set(self, **fields: Any) -> None:
        vars(self).update(fields)


def text_form(name: str, *arguments: object) -> str:
    return f"{name}({', '.join(map(str, arguments))})" if arguments else name
