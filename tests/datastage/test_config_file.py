from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import partitioners as P
from partitioners.datastage.config_file import parse_config

CONFIG = """/* two hosts {
*/ {
  node "node1" { fastname "host-a" pools "" "sort"
    resource disk "/data/*1" {pools ""}
    resource scratchdisk "/scratch/1" {pools "" "big"} }
  node "node2" { fastname "host-a" resource disk "C:\\data" {} }
  NODE "node3" { Pools "sort" "db" resource DB2 "0" }
}
"""


@pytest.mark.parametrize(("pool", "count"), [("", 2), ("sort", 2), ("db", 1), ("host-a", 2), ("node3", 1)])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_pool_counts_its_nodes(tmp_path, monkeypatch, pool, count, newline):
    (tmp_path / "default.apt").write_text(CONFIG, encoding="utf-8-sig", newline=newline)
    monkeypatch.setenv("APT_CONFIG_FILE", str(tmp_path / "default.apt"))
    assert P.partitions_from_config(pool=pool) == count


SITE = """# written by hand
{ // "node" {
  Node "etl1" { FastName "http://host#1"; POOL "", "sort" // the first
    RESOURCE Disk "//share/data" {"bigdata"}
    Resource ScratchDisk "/scratch" { Pools }
    resource ORACLE "node1" {pool "" "oracle"} resource sasworkdisk "/sas" }
  /* node "retired" { fastname "old" pools "" } */
  node"etl2"{fastname"b"pools""}
} // the end"""


@pytest.mark.parametrize(("pool", "count"), [("", 2), ("sort", 1), ("http://host#1", 1)])
def test_a_file_as_sites_write_it(tmp_path, pool, count):
    (tmp_path / "site.apt").write_text(SITE)
    assert P.partitions_from_config(tmp_path / "site.apt", pool) == count


def test_a_disks_pool_is_no_pool_of_nodes(tmp_path):
    (tmp_path / "default.apt").write_text(CONFIG)
    with pytest.raises(P.DataError, match=r'no node in the pool "big"\. Name one of its pools: "", "db"'):
        P.partitions_from_config(tmp_path / "default.apt", "big")


def test_a_missing_file_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("APT_CONFIG_FILE", raising=False)
    with pytest.raises(P.UsageError, match="APT_CONFIG_FILE is not set"):
        P.partitions_from_config()
    with pytest.raises(P.DataError, match=r"gone\.apt does not exist"):
        P.partitions_from_config(tmp_path / "gone.apt")


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("*/ {", " {", 1),
        ('"node2"', '"node1"', 6),
        ('"node2"', "node2", 6),
        ('"/scratch/1" {pools "" "big"}', '"/scratch/1', 5),
        ('"big"} }', '"big"}', 6),
        ("Pools", "Pols", 7),
        ('"0" }\n}', '"0" }', 8),
        ('"0" }\n}', '"0" }\n}}', 8),
    ],
)
def test_a_broken_file_gets_its_line(old, new, line):
    with pytest.raises(P.DataError, match=f"x.apt, line {line}: expected"):
        parse_config(CONFIG.replace(old, new), "x.apt")


@settings(max_examples=400)
@given(st.integers(0, len(CONFIG)), st.integers(0, 30), st.text('{}"/* \nnode', max_size=5) | st.text(max_size=5))
def test_any_damage_gives_nodes_or_our_error(start, length, patch):
    with suppress(P.DataError):
        assert parse_config(CONFIG[:start] + patch + CONFIG[start + length :])


@pytest.mark.parametrize("piece", ["{", "/*", '"', "/**/"])
def test_a_megabyte_of_nonsense_is_refused(piece):
    with pytest.raises(P.DataError):
        parse_config(piece * 250_001)
