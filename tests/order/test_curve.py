from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from partitioners.order.curve import Curve, hilbert_places
from partitioners.order.key_spec import Key


@pytest.mark.parametrize(("dimensions", "bits"), [(2, 1), (2, 7), (3, 4), (5, 2)])
def test_the_curve_visits_every_cell_once_and_steps_only_to_a_neighbour(dimensions, bits):
    places = hilbert_places(dimensions, bits)
    assert sorted(places) == list(range(1 << dimensions * bits))
    cells = np.array(np.unravel_index(np.argsort(places), [1 << bits] * dimensions))
    assert (np.abs(np.diff(cells)).sum(axis=0) == 1).all()


@pytest.mark.parametrize(
    "spell",
    [lambda n: 1.5**n, lambda n: f"{'long prefix ' * 3}{n:03d}", lambda n: Decimal(n) * 10**25, lambda n: n - 2**62],
)
def test_each_sixteenth_of_the_curve_has_a_quarter_of_each_column_however_skewed(spell):
    first, second = np.random.default_rng(0).integers(0, 400, (2, 16_000))
    columns = [pa.array([spell(n) if n else None for n in first.tolist()]), pa.array(second)]
    order = np.argsort(Curve([Key("a"), Key("b")], columns)(columns), kind="stable")
    for values in (first, second):
        assert np.median([np.ptp(np.percentile(part, [5, 95])) for part in np.split(values[order], 16)]) < 110
