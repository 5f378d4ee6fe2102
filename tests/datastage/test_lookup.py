import pytest

import partitioners as P
from tests.strategies.support import layout, rows_of, shuffles_in


def inputs(form):
    orders = form.of("zip string, amount int", [("a", 1), ("x", 2)], [(None, 3), ("b", 4)])
    return orders, form.of("zip string, town string", [("b", "Z"), ("a", "Y")], [("b", "X"), (None, "W")])


def towns(data):
    """For each partition, its amounts with their towns."""
    return [sorted((row[1], getattr(row[2], "town", row[2])) for row in rows) for rows in layout(data, 2)]


def test_choices_for_no_match(form):
    orders, places = inputs(form)
    assert towns(P.lookup(orders, places, "zip", no_match="continue").rows) == [
        [(1, "Y"), (2, None)],
        [(3, "W"), (4, "Z")],
    ]
    for choice, rejects in (("drop", []), ("reject", [("x", 2)])):
        found = P.lookup(orders, places, "zip", no_match=choice)
        assert towns(found.rows) == [[(1, "Y")], [(3, "W"), (4, "Z")]]
        assert rows_of(found.rejects) == rejects
    with pytest.raises(Exception, match=r"found no key .x."):
        P.lookup(orders, places, "zip").rows.count()


def test_an_integer_key_tells_null_from_zero(form):
    orders = form.of("zip int, amount int", [(0, 1), (None, 2)], [(7, 3)])
    zero, null = (0, "Z"), (None, "N")
    for rows, expected in [([zero, null], ["Z", "N"]), ([zero], ["Z", None]), ([null], [None, "N"])]:
        found = P.lookup(orders, form.of("zip bigint, town string", rows), "zip", no_match="continue")
        assert towns(found.rows) == [list(enumerate(expected, 1)), [(3, None)]]


def test_all_matches(form):
    found = P.lookup(*inputs(form), "zip", no_match="drop", matches="all")
    assert towns(found.rows) == [[(1, "Y")], [(3, "W"), (4, "X"), (4, "Z")]]


def test_a_shuffled_reference_has_no_first_match(form):
    orders, places = inputs(form)
    with pytest.raises(Exception, match="more than once, in different rows"):
        P.lookup(orders, places.repartition(2), "zip", no_match="drop").rows.count()
    unique = form.of("code string, town string", [("A", "Y")]).repartition(2)
    found = P.lookup(orders, unique, P.Key("zip", case_sensitive=False), reference_keys=["code"], no_match="drop")
    assert towns(found.rows) == [[(1, "Y")], []]


def test_a_frame_is_not_shuffled_and_keeps_one_key_column(frames, sc):
    found = P.lookup(*inputs(frames), "zip", matches="all").rows
    assert found.columns == ["zip", "amount", "town"] and shuffles_in(found) == 0


def test_clashing_columns_and_types_are_refused(frames):
    orders, _ = inputs(frames)
    with pytest.raises(P.DataError, match="'amount' already"):
        P.lookup(orders, frames.of("zip string, amount int", []), "zip")
    with pytest.raises(P.DataError, match="a string and a int"):
        P.lookup(orders, frames.of("zip int", []), "zip")
