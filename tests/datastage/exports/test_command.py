import json
import os
import subprocess

import pytest

from tests.datastage.exports.builder import Job, load_sales, two_inputs, write
from tests.support import ROOT


def tera(*words, **variables):
    """As on a Hadoop site, but with no Java to start."""
    environment = os.environ | {"JAVA_HOME": "/no/java", "HADOOP_CONF_DIR": str(ROOT / "conf" / "hadoop")}
    return subprocess.run(
        ["tera", "datastage", *words], capture_output=True, text=True, cwd=ROOT, env=environment | variables
    )


@pytest.fixture
def export(tmp_path):
    return write(tmp_path / "all.isx", load_sales(), two_inputs("PxLookup"), Job("Nightly", type="2"))


def test_json_has_each_link_and_the_page_is_written(export, tmp_path):
    result = json.loads(tera(export, "--json", "--param", "Key=id", "--report", tmp_path / "jobs.html").stdout)
    assert [job["name"] for job in result["jobs"]] == ["LoadSales", "Load"]
    assert result["skipped"] == [{"name": "Nightly", "kind": "sequence"}]
    assert [(e["name"], e["partitioning"], e["collector"], e["sort"]) for e in result["jobs"][0]["links"]] == [
        ("sales", "hash(customer)", None, ["customer", "day:desc"]),
        ("latest", "hash(id)", None, ["id"]),
        ("customers", "hash(id)", None, ["id"]),
        ("report", "same", "sortmerge(customer)", []),
    ]
    assert [(each["kind"], each["link"]) for each in result["jobs"][0]["findings"]] == [("unsorted_input", "report")]
    assert (tmp_path / "jobs.html").read_text().count("<svg") == 2


def test_python_prints_the_module_of_one_job(export):
    exec(tera(export, "--job", "Load", "--python", "--partitions", "3").stdout, module := {})
    assert module["PARTITIONS"] == 3
    assert module["LINKS"] == {"Load": {name: module[name] for name in ("left", "right", "result")}}


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    done = tera(write(tmp_path / "jobs.xml", Job("Dernière")), PYTHONIOENCODING="ascii")
    assert done.stdout.startswith(r"Job Derni\xe8re")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--job", "Other"], 2, "There is no parallel job 'Other'"),
        (["--param", "Key"], 2, "NAME=VALUE"),
        (["--report", "{export}"], 2, "would replace"),
        (["README.md"], 1, "README.md, line 1: this is not the start of"),
    ],
)
def test_a_mistake_gets_one_line(export, words, status, message):
    done = tera(export, *(word.format(export=export) for word in words))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1) and message in done.stderr
