from contextlib import suppress

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import partitioners as P
from partitioners.order.key_spec import quote_name, split_name

DB2_MAP = P.DistributionMap([0, 1] * 2048)
FORMS = {
    "roundrobin": P.RoundRobin(2),
    "roundrobin(datastage)": P.RoundRobin(2, datastage=True),
    "random(seed=7)": P.Random(2, 7),
    "same": P.Same(),
    "entire": P.Entire(2),
    "hash(zip, town:nocase)": P.Hash(2, "zip", P.Key("town", case_sensitive=False)),
    "modulus(id:int)": P.Modulus(2, P.Key("id", type="int")),
    "range(day, amount:desc)": P.Range(2, "day", P.Key("amount", descending=True)),
    "range(`a, (b)`:nulls-last, seed=3)": P.Range(2, P.Key("`a, (b)`", nulls_first=False), seed=3),
    "auto": P.Auto(2),
    "auto(join, id)": P.Auto(2, "join", "id"),
}


@pytest.mark.parametrize("text", FORMS)
def test_text_and_value_give_each_other(text):
    assert str(FORMS[text]) == text and P.parse_strategy(text, 2) == FORMS[text]


def test_text_as_people_type_it():
    assert P.parse_strategy(" Round Robin ( DataStage ) ", 2) == FORMS["roundrobin(datastage)"]
    assert P.parse_strategy("RANGE(day,amount : DESC)", 2) == FORMS["range(day, amount:desc)"]


def test_maps_come_beside_the_text():
    assert P.parse_strategy("db2(index=i)", distribution_map=DB2_MAP) == P.Db2(DB2_MAP, index="i")
    range_map = P.RangeMap((P.Key("id"),), pa.table({"id": [1]}), 2)
    assert P.parse_strategy("range", range_map=range_map) == P.Range(2, "id", range_map=range_map)
    with pytest.raises(P.UsageError, match="HASHEDVALUE"):
        P.parse_strategy("db2(id)", distribution_map=DB2_MAP)
    with pytest.raises(P.UsageError, match="goes with the strategy range"):
        P.parse_strategy("hash(id)", 2, range_map=range_map)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "hsh(a)",
        "hash",
        "hash(a,)",
        "hash(a",
        "hash(`a)",
        "modulus(a, b)",
        "same(a)",
        "random(seed=x)",
        "range",
        "db2",
    ],
)
def test_wrong_text_is_refused(text):
    with pytest.raises(P.UsageError):
        P.parse_strategy(text, 2)


PIECES = [*FORMS, *"(),:`.= \n1", "hash", "range", "db2", "seed", "index", "desc", "nocase", "int", "a", "join"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=8).map("".join), st.sampled_from(PIECES))
def test_any_text_gives_a_value_or_our_error(inner, name):
    for text in (inner, f"{name}({inner})"):
        with suppress(P.UsageError):
            assert isinstance(P.parse_strategy(text, 2), P.Strategy)
    with suppress(P.UsageError):
        assert isinstance(P.Key.parse(inner), P.Key)
    with suppress(P.UsageError):
        assert split_name(quote_name(*split_name(inner))) == split_name(inner)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"a.,:()= \n", "seed"]), min_size=1, max_size=5).map("".join), st.booleans())
def test_any_name_survives_the_text_form(name, descending):
    with suppress(P.UsageError):
        split_name(name)
        (key,) = P.parse_strategy(str(P.Range(2, P.Key(name, descending))), 2).keys
        assert (split_name(key.column), key.descending) == (split_name(name), descending)


@pytest.mark.parametrize("piece", ["`", "``", "(", "a:", ":", " ", "a,", "`a`."])
def test_long_text_is_answered(piece):
    for text in (piece * 15_000 + "`", piece * 10**6):
        for parse in (P.Key.parse, split_name, lambda text: P.parse_strategy(f"hash({text})", 2)):
            with suppress(P.UsageError):
                assert parse(text)
