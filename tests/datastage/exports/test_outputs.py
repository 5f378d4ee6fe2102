import ast
import json
from html.parser import HTMLParser

import pytest

from partitioners.datastage.exports.page import render_page
from partitioners.datastage.exports.python_module import python_module
from partitioners.datastage.exports.summary import summary
from tests.datastage.exports.builder import FORMATS, Column, Job, chain, keys, load_sales, read, step, two_inputs

ODD_NAMES = ['"""\nboom()#', "');boom()#\\", "</title></svg><script>boom()</script>", '" onload="boom()', "\x1b[2J\r"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)


def odd_job(name):
    job = Job().stage(name, name).stage("b", "PxRemDup", key=keys(name)).link(name, name, "b", "roundrobin")
    job.name = name
    return job


def test_the_module_reads_as_one_written_by_hand(tmp_path):
    source = python_module([read(tmp_path, load_sales())["LoadSales"]], 8)
    assert "PARTITIONS = 8\n" in source and "# - Latest (PxRemDup): its operation" in source
    assert (
        'P.link_sort(rows, "customer", P.Key("day", descending=True), partitioning=P.Hash(partitions, "customer"))'
        in source
    )


def test_every_link_has_a_function_of_its_own(tmp_path):
    names = ["P", "class", "1", "a b", "a-b", "a_b_2", "partitions_for", "東"]
    job = Job().stage("a", "PxCopy").stage("b", "SiteStage")
    for name in names:
        job.link(name, "a", "b")
    exec(python_module([read(tmp_path, job)["Load"]]), module := {})
    assert list(module["LINKS"]["Load"]) == names and len(set(module["LINKS"]["Load"].values())) == len(names)
    assert module["P"].__name__ == "partitioners"
    with pytest.raises(NotImplementedError, match="unknown type SiteStage"):
        module["LINKS"]["Load"]["P"](None)


@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_stay_text(tmp_path, name):
    export = read(tmp_path, odd_job(name))
    source = python_module(list(export.values()))
    assert "boom" not in {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    exec(source, module := {})
    assert [list(links) for links in module["LINKS"].values()] == [[name.replace("\r\n", "\n")]]
    page = Page(render_page(export))
    assert "script" not in page.tags and "onload" not in dict(page.attributes)
    assert summary(export).replace("\n", "").isprintable()


def test_the_page_draws_each_job_and_fetches_nothing(tmp_path):
    faulty = two_inputs("PxJoin", None, {"method": "roundrobin"}, key=keys("k"))
    page = Page(render_page(read(tmp_path, load_sales(), faulty, Job("Empty"), Job("Nightly", type="2"))))
    classes = [value for name, value in page.attributes if name == "class"]
    assert [classes.count(name) for name in ("picture", "link", "link faulty", "finding")] == [3, 6, 1, 1]
    assert {"Fix: Hash the link on k.", "Nightly: a sequence job", "collect sortmerge(customer)"} <= set(page.texts)
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))


@pytest.mark.parametrize("format", FORMATS)
def test_passwords_are_never_shown(tmp_path, format):
    job = chain(
        step("OracleConnectorPX", "hash -key #Hidden#", XMLProperties="<Password>hunter2</Password>\n"),
        step("PxRemDup", key=keys("#DB_PASSWORD#"), columns=[Column("k", "Login('hunter2')")]),
        step("PxCopy", "db2part -password hunter2"),
        step("PxCopy", "hash -key k -password hunter2"),
        step("PxGeneric", operator="oraread -dboptions {password=hunter2}"),
        parameters={"Hidden": "{iisenc}hunter2", "DB_PASSWORD": "hunter2"},
        options="-params pw=hunter2",
    )
    export = read(tmp_path, job, format=format)
    assert len(export["Load"].unknown) == 5
    texts = [summary(export), render_page(export), python_module([export["Load"]]), json.dumps(export.as_json())]
    assert "hunter2" not in "".join(texts) + repr(export)
