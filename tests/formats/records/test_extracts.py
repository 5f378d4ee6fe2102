"""Records of varying length, compressed ones, DFSORT's statements and decimals that were never set."""

import gzip
import random
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import partitioners as P
from partitioners.errors import DataError, UsageError
from partitioners.files.description import Description
from partitioners.formats.records.descriptors import record_edges
from tests.files.own_files import Jobs, parts
from tests.formats.driving import as_sorted, estimates, files_at, form_of, keys

SIZES = st.tuples(st.integers(1, 60), st.integers(1, 60))
# Much of this looks like a descriptor.
BODIES = st.lists(st.sampled_from([b"\0", b"\0\0", b"\0\4\0\0", b"\0\6\0\0", b"\0\x0a\0\0", b"a"]), max_size=5)


def described(data):
    return struct.pack(">HH", len(data) + 4, 0) + data


def packed(number):
    return bytes.fromhex(f"{abs(number):07d}{'d' if number < 0 else 'c'}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("extracts")


def saved(folder, records, name="in.dat"):
    content = b"".join(records)
    (folder / name).write_bytes(gzip.compress(content, 1) if name.endswith(".gz") else content)
    return folder / name


@settings(max_examples=300)
@given(st.lists(BODIES.map(b"".join), max_size=12), st.integers(0, 5))
def test_the_edges_are_those_of_a_walk_from_the_start(bodies, cut):
    content = b"".join(map(described, bodies))
    edges = np.cumsum([0, *(len(body) + 4 for body in bodies)]).tolist()
    data = np.frombuffer(content[: max(0, len(content) - cut)], np.uint8)
    assert record_edges(data).tolist() == [edge for edge in edges if edge <= len(data)]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(-3, 3), BODIES), max_size=12), SIZES, st.sampled_from(["in.dat", "in.gz"]))
def test_records_come_out_with_their_descriptors_wherever_the_pieces_end(folder, rows, sizes, name):
    records = [described(b"k" + packed(number) + b"".join(body)) for number, body in rows]
    order = sorted(range(len(rows)), key=lambda row: (-rows[row][0], records[row][9:12].ljust(3, b"\0")))
    found = as_sorted(
        saved(folder, records, name), "SORT FIELDS=(6,4,PD,D,10,3,CH,A)", sizes=sizes, rdw=True, pad_short_keys=True
    )
    assert found == b"".join(records[row] for row in order)


def test_a_field_that_repeats_the_descriptor_cuts_no_record(folder):
    records = [described(struct.pack(">IHH", -number % 1000, 20, 0) + b"abcdefgh") for number in range(20_000)]
    found = as_sorted(saved(folder, records), "5-8", sizes=(50_001, 50_000), rdw=True)
    assert found == b"".join(sorted(records))


@pytest.mark.parametrize("name", ["in.dat", "in.gz"])
@pytest.mark.parametrize(
    ("last", "message"),
    [
        (described(b"abcdefgh")[:-1], "is cut short"),
        (b"\0", "is cut short"),
        (b"\0\x0c\1\0abcdefgh", "starts with 0x000c0100, which is no descriptor"),
        (bytes(12), "starts with 0x00000000"),
        (described(b"ab"), "has 6 bytes .* too few for the key 5-8.*--pad-short-keys"),
        (described(b"abcd\x40\x40\x40\x40"), "has 0x40404040 .* --null-value spaces"),
        (described(b"abcd" + packed(1) + bytes(99)), "has 111 bytes, more than --record-length"),
    ],
    ids=range(7),
)
def test_a_fault_names_its_record(folder, name, last, message):
    path = saved(folder, [described(b"abcd" + packed(7))] * 9000 + [last], name)
    with pytest.raises(DataError, match=rf"{name}: record 9000 \(counting from 0\) {message}"):
        as_sorted(path, "5-8", "9-12:packed", sizes=(40_000, 10_000), rdw=True, record_length=80)


def test_blocks_are_not_taken_for_records(folder):
    blocks = [described(described(b"b" * 9) + described(b"a" * 20))] * 3
    with pytest.raises(DataError, match="BDW"):
        as_sorted(saved(folder, blocks), "5-8", rdw=True)


def test_a_key_counts_the_descriptor(folder):
    with pytest.raises(UsageError, match="give 5-14 for those bytes"):
        as_sorted(saved(folder, [described(b"a" * 20)]), "1-10", rdw=True)


@pytest.mark.parametrize("most_nbytes", [100, 9000])
def test_the_sample_stands_for_all_the_records(folder, most_nbytes):
    chance = random.Random(0)
    count = 12_000_000 // most_nbytes
    path = saved(
        folder, [described(b"%d" % (4 * n // count) + bytes(chance.randrange(most_nbytes))) for n in range(count)]
    )
    sampled, rows, _ = estimates(form_of(path, Description(keys("5"), rdw=True)), files_at(path))
    for key in (b"0", b"1", b"2", b"3"):
        assert rows[[each == key for each in sampled]].sum() == pytest.approx(count / 4, rel=0.15)


def test_compressed_records_of_one_width(folder):
    records = [packed(n * 7919 % 1000 - 500) for n in range(1000)]
    found = as_sorted(saved(folder, records, "in.gz"), "1-4:packed", sizes=(50, 50), record_length=4)
    assert found == b"".join(map(packed, range(-500, 500)))
    with pytest.raises(DataError, match=r"in\.gz has 1 spare bytes"):
        as_sorted(saved(folder, [*records, b"x"], "in.gz"), "1-4", record_length=4)


@pytest.mark.parametrize("room", [0, 400_000, 1 << 30])
def test_compressed_records_sort_whether_or_not_they_fit_in_memory(process, tmp_path, monkeypatch, room):
    monkeypatch.setattr("partitioners.files.unpacked.spare_memory_nbytes", lambda: room)
    (source := tmp_path / "in").mkdir()
    records = [b"%04d" % (n % 7) + b"%d" % (n // 5000) * 96 for n in range(30_000)]
    for number, name in enumerate(["1.gz", "2.dat", "3.gz"]):
        saved(source, records[number * 10_000 :][:10_000], name)
    Jobs(process).sort(source, tmp_path / "out", "1-4", record_length=100, partitions=3)
    assert b"".join(part.read_bytes() for part in parts(tmp_path / "out")) == b"".join(sorted(records))
    saved(source, [b"x"], "4.gz")
    with pytest.raises(DataError, match=r"in/4\.gz has 1 spare bytes"):
        Jobs(process).sort(source, tmp_path / "out", "1-4", record_length=100)


@pytest.mark.parametrize(("kind", "numbers"), [("packed", ["001d", "001c"]), ("zoned", ["f0d1", "f0f1"])])
def test_decimals_that_were_never_set_are_nulls_once_named(folder, kind, numbers):
    records = list(map(bytes.fromhex, [numbers[1], "4040", numbers[0], "0000", "2020"]))
    path, named = saved(folder, records), {"record_length": 2, "null_values": ("spaces", "LOW-VALUES")}
    assert as_sorted(path, f"1-2:{kind}", **named) == b"".join(records[n] for n in (1, 3, 4, 2, 0))
    assert as_sorted(path, f"1-2:{kind}:nulls-last", **named) == b"".join(records[n] for n in (2, 0, 1, 3, 4))
    with pytest.raises(DataError, match=r"record 3 .* --null-value low-values"):
        as_sorted(path, f"1-2:{kind}", record_length=2, null_values=("spaces",))


@pytest.mark.parametrize(
    ("statement", "texts"),
    [
        ("SORT FIELDS=(1,10,CH,A,11,4,PD,D)", ["1-10", "11-14:packed:desc"]),
        ("  sort fields=(263,16,ZD,A,\n     001,2,FI,D),EQUALS", ["263-278:zoned", "1-2:signed:desc"]),
        ("FIELDS=(1,2,A,3,4,BI,D),FORMAT=PD", ["1-2:packed", "3-6:desc"]),
        ("SORT FORMAT=CH,FIELDS=(5,1,A)", ["5-5"]),
    ],
)
def test_a_sort_statement_stands_for_its_keys(statement, texts):
    assert list(Description(keys(statement), record_length=300).keys) == keys(*texts)


@pytest.mark.parametrize(
    "operands",
    [
        "COPY",
        "(1,2,CH)",
        "(0,2,CH,A)",
        "(1,2,A)",
        "(1,2,FL,A)",
        "(1.3,2,BI,A)",
        "(1,2,CH,A),SKIPREC=1",
        "(1,2,CH,A):desc",
    ],
)
def test_a_statement_that_would_be_carried_over_in_part_is_refused(operands):
    with pytest.raises(UsageError):
        Description(keys(f"SORT FIELDS={operands}"), record_length=80)


@pytest.mark.parametrize("name", ["in.dat", "in.dat.gz"])
@pytest.mark.parametrize("is_variable", [False, True])
def test_whole_jobs(process, tmp_path, name, is_variable):
    jobs, out, numbers = Jobs(process), tmp_path / "out", [n * 7919 % 3000 for n in range(3000)]

    def record(number):
        return described(packed(number) + b"x" * (number % 9)) if is_variable else b"head" + packed(number)

    def expected(some):
        return b"".join(map(record, some))

    path, options = saved(tmp_path, map(record, numbers), name), {"rdw": True} if is_variable else {"record_length": 8}
    jobs.sort(path, out, "SORT FIELDS=(5,4,PD,A)", partitions=3, **options)
    assert b"".join(part.read_bytes() for part in parts(out)) == expected(range(3000))
    assert jobs.faults(out, path, "5-8:packed", **options) == []
    jobs.repartition(path, out, "modulus(5-8:packed)", partitions=3, **options)
    assert [part.read_bytes() for part in parts(out)] == [
        expected(n for n in numbers if n % 3 == at) for at in range(3)
    ]
    jobs.repartition(path, out, "round_robin(datastage)", partitions=2, **options)
    assert [part.read_bytes() for part in parts(out)] == [expected(numbers[at::2]) for at in range(2)]
    for by in ("hash(5-8)", "range(5-8:packed)", P.Random(2)):
        sizes = jobs.repartition(path, out, by, **options, **{"partitions": 2} if isinstance(by, str) else {})[
            "partition_rows"
        ]
        assert sum(sizes) == 3000 and min(sizes) > 1300
