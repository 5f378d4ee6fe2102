import subprocess
import sys
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import partitioners as P
from partitioners.datastage.exports import isx
from tests.datastage.exports import builder
from tests.datastage.exports.builder import FORMATS, Job, chain, keys, load_sales, read, step, write

every_format = pytest.mark.parametrize("format", FORMATS)
SALES = [
    ("sales", ["hash(customer)", "sort(customer, day:desc)"]),
    ("latest", ["same"]),
    ("customers", ["hash(customer)", "sort(customer)"]),
    ("report", ["collect sortmerge(customer)"]),
]
DSX = builder.dsx([load_sales()], {})


def steps(job):
    return [(link.name, link.steps()) for link in job.links]


def read_bytes(folder, content):
    (folder / "job").write_bytes(content)
    return P.read_datastage(folder / "job")


@every_format
def test_the_formats_give_one_model(tmp_path, format):
    export = read(tmp_path, load_sales(), Job("Nightly", type="2"), Job("Old", type="0"), format=format)
    assert steps(export["LoadSales"]) == SALES
    assert list(export) == ["LoadSales"] and export.skipped == {"Nightly": "sequence", "Old": "server"}
    assert export["LoadSales"] == read_bytes(tmp_path, DSX)["LoadSales"]


def test_a_job_or_link_that_is_not_there_lists_those_that_are(tmp_path):
    export = read(tmp_path, load_sales(), Job("Nightly", type="2"))
    assert "Other" not in export and export.get("Nightly") is None
    with pytest.raises(P.UsageError, match=r"^There is no parallel job 'Other'\. The export has: 'LoadSales'"):
        export["Other"]
    with pytest.raises(P.UsageError, match="is a sequence job"):
        export["Nightly"]
    with pytest.raises(P.UsageError, match="Its links are: 'sales', 'latest'"):
        export["LoadSales"].link("other")


def test_jobs_and_links_that_share_a_name_are_all_kept(tmp_path):
    twice = (
        Job()
        .stage("a", "PxDataSet")
        .stage("b", "PxCopy")
        .stage("c", "PxDataSet")
        .link("x", "a", "b")
        .link("x", "b", "c")
    )
    paths = [
        write(tmp_path / name, job) for name, job in {"a.dsx": twice, "b.xml": twice, "c.isx": chain("PxCopy")}.items()
    ]
    export = P.read_datastage(*paths)
    assert list(export) == ["Load", "Load (2)"]
    assert [link.name for link in export["Load"].links] == ["a.x", "b.x"]


@every_format
def test_names_keep_their_characters(tmp_path, format):
    name = 'Größe "a" \\ <b> € 東'
    job = Job().stage("a", "PxDataSet").stage(name, "PxRemDup", key=keys(name)).link(name, "a", name)
    [link] = read(tmp_path, job, format=format)["Load"].links
    assert (link.name, link.target, link.keys) == (name, name, (P.Key(name),))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\r\n", "\n").encode(),
        lambda text: text.replace("\r\n", " \t\r\n\r\n").encode(),
        lambda text: text.replace("   ", "\t").rstrip().encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("CP1252", "ENGLISH").encode() + b"\x1a",
        lambda text: text.replace("   BEGIN DSRECORD", "COMMENT none\r\n   BEGIN DSRECORD").encode(),
        lambda text: text.replace('JobType "3"', 'JobType "3"\nNote =+=+=+=\nEND DSJOB\na =+=+=+=\n=+=+=+=').encode(),
        lambda text: f"{text}BEGIN DSEXECJOB\n B 00FF\n F =+=+=+=\nEND DSEXECJOB\n=+=+=+=\nEND DSEXECJOB\n".encode(),
    ],
)
def test_a_dsx_as_it_is_saved(tmp_path, change):
    assert steps(read_bytes(tmp_path, change(DSX.decode()))["LoadSales"]) == SALES


def test_xml_is_read_across_its_pieces(tmp_path):
    jobs = [chain(step("PxCopy", note="x" * 300_000), name=f"J{number}") for number in range(9)]
    assert list(read(tmp_path, *jobs, format="xml")) == [job.name for job in jobs]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'Name "Latest"', b'Name "Latest', "line {line}: expected BEGIN, END, or a name"),
        (b'Name "Latest"', b"Name =+=+=+=", "line {line}: the text that .* is never closed"),
        (b"   END DSRECORD", b"   BEGIN DSRECORD", "line {line}: BEGIN DSRECORD comes before END DSRECORD"),
        (b"END DSRECORD", b"END DSJOB", "line {line}: expected END DSRECORD"),
        (b"END DSJOB", b"", "the file ends before END DSJOB"),
        (b"END DSJOB", b"END DSJOB\nBEGIN DSTABLEDEFS", "expected END DSTABLEDEFS"),
        (b'Identifier "ROOT"', b'Identifier "X"', "line 4: the job 'LoadSales' has no ROOT"),
        (b'Identifier "V0S2P1000"', b'Identifier "X"', "line 4: .* no record for the pin 'V0S2P1000'"),
        (b"V0S0|V0S0P2000", b"V0S0|X", "line 4: the other end of the link 'sales'"),
        (b"CP1252", b"KLINGON", "unknown character set KLINGON"),
    ],
)
def test_a_damaged_dsx_gets_its_place(tmp_path, old, new, message):
    with pytest.raises(P.DataError, match=message.format(line=DSX[: DSX.index(old)].count(b"\n") + 1)):
        read_bytes(tmp_path, DSX.replace(old, new, 1))


def test_damaged_xml_gets_its_place(tmp_path):
    with pytest.raises(P.DataError, match=r"job, line 3, column \d+: mismatched tag"):
        read_bytes(tmp_path, b"<DSExport>\n<Job>\n</Jo></DSExport>")
    with pytest.raises(P.DataError, match=r"job, member 'a\.pjb', line \d+, column"):
        read_bytes(tmp_path, builder.archive({"a.pjb": builder.pjb(load_sales())[:900]}))
    with pytest.raises(P.DataError, match="index, at its end"):
        read_bytes(tmp_path, builder.isx([load_sales()], {})[:-30])


def test_a_loop_is_refused(tmp_path):
    with pytest.raises(P.DataError, match="form a loop"):
        read(tmp_path, chain("PxCopy", "PxCopy").link("back", "s2", "s1"))


@pytest.mark.parametrize(("content", "cause"), [(b"", "not the start"), (b"a,b\n", "not the start"), (b"<a/>", "root")])
def test_another_kind_of_file_is_refused(tmp_path, content, cause):
    with pytest.raises(P.DataError, match=cause):
        read_bytes(tmp_path, content)
    with pytest.raises(P.DataError, match="does not exist"):
        P.read_datastage(tmp_path / "gone")


@every_format
@settings(max_examples=150)
@given(data=st.data())
def test_any_damage_gives_jobs_or_our_error(tmp_path, format, data):
    content = builder.pjb(load_sales()).encode() if format == "isx" else getattr(builder, format)([load_sales()], {})
    start, length = data.draw(st.integers(0, len(content))), data.draw(st.integers(0, 200))
    content = content[:start] + data.draw(st.binary(max_size=3)) + content[start + length :]
    with suppress(P.DataError):
        assert read_bytes(tmp_path, builder.archive({"a.pjb": content}) if format == "isx" else content).as_json()


def test_entities_are_refused(tmp_path):
    text = '<?xml version="1.0"?><!-- a --><!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><DSExport>&b;</DSExport>'
    for content in (text.encode(), text.encode("utf-16"), builder.archive({"a.pjb": text})):
        with pytest.raises(P.DataError, match="has a DOCTYPE"):
            read_bytes(tmp_path, content)


def test_an_oversized_archive_is_refused(tmp_path):
    with pytest.raises(P.DataError, match="too large: its jobs unpack to"):
        read_bytes(tmp_path, builder.archive({"a.pjb": bytes(isx.MOST_MEMBER_NBYTES + 1)}))
    with pytest.raises(P.DataError, match=r"too large: .* XML tags"):
        read_bytes(tmp_path, builder.archive({"a.pjb": b"<a>" * 3_000_000}))
    with pytest.raises(P.DataError, match="not packed as istool packs"):
        read_bytes(tmp_path, builder.archive({"a.pjb": "<a/>"}, zipfile.ZIP_BZIP2))


@every_format
def test_parameters_come_from_arguments_or_defaults(tmp_path, format):
    job = chain(step("PxCopy", "hash -key #A# [&More] -key #Common.B#"), parameters={"A": "a", "More": "-key m"})
    options = {"format": format, "sets": {"Common": {"B": "b"}}}
    assert read(tmp_path, job, **options)["Load"].links[0].partitioning == "hash(a, m, b)"
    given = {"A": "x", "Common.B": 7, "More": ""}
    assert read(tmp_path, job, parameters=given, **options)["Load"].links[0].partitioning == "hash(x, 7)"
    with pytest.raises(P.UsageError, match=r"No job has a parameter 'a'\. The jobs have: 'A'"):
        read(tmp_path, job, parameters={"a": "x"}, **options)


@pytest.mark.parametrize("defaults", [{}, {"K": ""}, {"K": "$PROJDEF"}])
def test_a_parameter_with_no_value_is_asked_for(tmp_path, defaults):
    job = read(tmp_path, chain(step("PxRemDup", key=keys("#K#")), parameters=defaults))["Load"]
    with pytest.raises(P.UsageError, match=r"The parameter K has no default\. Give its value"):
        job.link("l1")


def test_reading_imports_no_spark(tmp_path):
    program = (
        "import sys, partitioners as P; P.read_datastage(sys.argv[1])['LoadSales'].link('sales'); print(*sys.modules)"
    )
    path = write(tmp_path / "a.isx", load_sales())
    modules = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True, check=True).stdout
    assert not {"pyspark", "pyarrow", "numpy"} & set(modules.split())
