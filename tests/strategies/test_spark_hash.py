import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from partitioners.formats.spark_rules import NeedsSpark
from partitioners.order.key_spec import Key
from partitioners.strategies.spark_hash import hash_keys
from tests.scalars import SCALARS

draw = random.Random(0)
VALUES = SCALARS | {
    pa.binary(): [draw.randbytes(size) for size in [*range(40), 1000, 1003]],
    pa.binary(3): [b"abc", b"\xff\0\x80"],
    pa.decimal128(19, 1): [
        Decimal(sign * 2**bits + step) for sign in (1, -1) for bits in (7, 15, 31) for step in (0, -1)
    ],
    pa.timestamp("ms", "UTC"): [-1, 0, 1_700_000_000_123],
    **{pa.type_for_alias(f"uint{bits}"): [0, 1, 2**bits - 1] for bits in (8, 16, 32, 64)},
}


@pytest.mark.parametrize("rows", [20, 500])
def test_every_type_hashes_as_in_spark(spark, tmp_path, rows):
    columns = [pa.array(draw.choices([*values, None], k=rows + 3), kind)[3:] for kind, values in VALUES.items()]
    names = [f"c{index}" for index in range(len(columns))]
    pq.write_table(pa.table(columns, names=names), tmp_path / "in.parquet")
    text = names[list(VALUES).index(pa.string())]
    hashes = [*map(F.hash, names), F.hash(*names), F.hash(F.lower(text))]
    *each, together, folded = zip(
        *spark.read.parquet(str(tmp_path / "in.parquet")).select(hashes).collect(), strict=True
    )
    for column, expected in zip(columns, each, strict=True):
        assert tuple(hash_keys([Key("k")], [column]).tolist()) == expected, column.type
    assert tuple(hash_keys(list(map(Key, names)), columns).tolist()) == together
    assert tuple(hash_keys([Key("k", case_sensitive=False)], [columns[names.index(text)]]).tolist()) == folded


def test_a_rare_type_is_left_to_spark():
    with pytest.raises(NeedsSpark, match="time64"):
        hash_keys([Key("k")], [pa.nulls(0, pa.time64("us"))])
