import struct

import pytest

import partitioners as P
from tests.strategies.support import members

MAP = P.DistributionMap([(20, 0, 5)[index % 3] for index in range(32768)])


def test_rows_go_to_their_database_partitions_in_order(form):
    data = form.of("i int", [0, 1, 2], [3, 32767])
    assert members(P.Db2(MAP, index="i")(data), 3) == [[1, 32767], [2], [0, 3]]
    assert members(P.Db2(MAP, "i", index=lambda key: key // 2)(data), 3) == [[2, 3], [], [0, 1, 32767]]


def test_a_map_that_was_redistributed(form):
    moved = P.DistributionMap([*MAP.entries[:-1], 7])
    assert members(P.Db2(moved, index="i")(form.of("i int", [0, 1, 2, 32767])), 4) == [[1], [2], [32767], [0]]


@pytest.mark.parametrize("index", [32768, -1, None])
def test_an_index_outside_the_map_fails_the_job(form, index):
    with pytest.raises(Exception, match="those of the map go from 0 to 32767"):
        P.Db2(MAP, index="i")(form.of("i int", [index])).collect()


def test_a_key_alone_is_refused():
    with pytest.raises(P.UsageError, match="HASHEDVALUE"):
        P.Db2(MAP, "customer")


@pytest.mark.parametrize("mark", "<>")
def test_catalog_bytes_in_either_order(mark):
    assert P.DistributionMap.from_catalog(struct.pack(f"{mark}32768H", *MAP.entries)) == MAP


def test_a_byte_order_is_never_guessed():
    content = struct.pack("<4096H", *[0, 1, 2, 3] * 1024)
    with pytest.raises(P.DataError, match=r"'little' for \[0, 1, 2, 3\] or byteorder='big' for \[0, 256, 512, 768\]"):
        P.DistributionMap.from_catalog(content)
    assert P.DistributionMap.from_catalog(content, "little").database_partitions == (0, 1, 2, 3)
    assert P.DistributionMap.from_catalog(b"\0\0").entries == (0,)


def test_a_file_of_db2gpmap(tmp_path):
    path = tmp_path / "map.out"
    path.write_text("\ufeff" + "20 0\t5\r\n" * 10922 + "20 0\n\n")
    assert P.DistributionMap.from_file(path) == MAP
    for content, message in (("0 1\n2 x", "line 2: 'x'"), ("0 1 2", "this one has 3"), ("1000", "line 1")):
        path.write_text(content)
        with pytest.raises(P.DataError, match=message):
            P.DistributionMap.from_file(path)


def test_predicates_quote_the_column():
    assert MAP.predicates("id") == [f'DBPARTITIONNUM("ID") = {number}' for number in (0, 5, 20)]
    assert MAP.predicates('"id"')[0] == 'DBPARTITIONNUM("id") = 0'
    assert MAP.predicates('a") = 0 OR ("')[0] == 'DBPARTITIONNUM("a"") = 0 OR (""") = 0'
