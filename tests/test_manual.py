"""Runs each page's examples from top to bottom, in a folder of its own that looks like the checkout."""

import os
import re
import shutil
import sys
from contextlib import chdir, contextmanager

import pytest

from scripts.devcluster.lake import RELEASE
from scripts.devcluster.layout import Layout
from tests.cluster.fixtures import running_cluster
from tests.manual import LANGUAGES, PAGES, ROOT, examples, run

# These install software, run this suite or measure for minutes. Each is named by its page and how it starts.
NOT_RUN = [
    ("README.md", "scripts/tera benchmark"),
    ("airflow.md", "pip install"),
]
RUN_ELSEWHERE = ["airflow.md"]  # by tests/airflow/test_dags.py, in the environment that has Airflow

# What a command needs shows in its words. One that needs any of these runs only with --slow.
NEEDS = {
    "cluster": r"--master yarn|conf/yarn-|scripts/cluster|hdfs://|hdfs dfs",
    "jvm": r"spark-submit|spark-sql|--master|--packages|--jars|--conf |--format table|tera benchmark|scripts/pack",
    "s3": r"s3a?://",
}


def needs(example):
    kinds = ["s3"] if example.language == "python" else NEEDS
    return {kind for kind in kinds if re.search(NEEDS[kind], example.text)}


def is_listed(example, page_name, start):
    return example.page.name == page_name and example.text.startswith(start)


def runnable(page):
    """An example that names a jar runs only on that jar's release of Spark."""
    return [
        example
        for example in examples(page)
        if example.language != "text" and not any(is_listed(example, *entry) for entry in NOT_RUN)
        if {*re.findall(r"[-_](\d+\.\d+)_2\.13:", example.text)} <= {RELEASE}
    ]


def cases():
    """A page's quick examples are one test. If it has others too, the whole page is a second."""
    for page in PAGES:
        every = [] if page.name in RUN_ELSEWHERE else runnable(page)
        if quick := [example for example in every if not needs(example)]:
            yield pytest.param(quick, id=page.name)
        if needed := set().union(*map(needs, every)):
            marks = [pytest.mark.slow, *[pytest.mark.cluster] * ("cluster" in needed)]
            yield pytest.param(every, id=f"{page.name}-whole", marks=marks)


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(ROOT / "docs" / "examples", tmp_path / "docs" / "examples")
    for name in ("conf", "dags", "jobs"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts" / "cluster").symlink_to(ROOT / "scripts" / "cluster")
    # The real ones would first install into the checkout's own environment, which other tests are using.
    for name, command in {"tera": "tera", "pack": "python -m partitioners.cli.pack"}.items():
        (tmp_path / "scripts" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (tmp_path / "scripts" / name).chmod(0o755)
    return tmp_path.resolve()


@contextmanager
def spark_working_in(spark, folder):
    """The shared JVM cannot change its folder, but Hadoop keeps one of its own for relative paths."""
    hadoop = spark._jvm.org.apache.hadoop.fs
    files = hadoop.FileSystem.getLocal(spark._jsc.hadoopConfiguration())
    before = files.getWorkingDirectory()
    files.setWorkingDirectory(hadoop.Path(folder.as_uri()))
    try:
        yield
    finally:
        files.setWorkingDirectory(before)


def run_on_cluster(example, folder):
    """Each has a cluster of its own, since an example may stop it. `scripts/cluster start` finds it running."""
    with running_cluster(Layout()) as cluster:
        by_script = "scripts/cluster" in example.text
        env = (os.environ if by_script else cluster.environment()) | {"PARTITIONERS_CLUSTER": str(cluster.home)}
        run(example, folder, env=env)


@pytest.mark.parametrize("page", list(cases()))
def test_the_examples_run(page, folder, request):
    if any("s3" in needs(example) for example in page):
        request.getfixturevalue("s3_for_the_manual")  # points this process and its children at a server on loopback
    names = {"folder": folder}
    for example in page:
        if "cluster" in needs(example):
            run_on_cluster(example, folder)
        elif example.language == "python":
            names["spark"] = request.getfixturevalue("spark")
            with chdir(folder), spark_working_in(names["spark"], folder):
                run(example, folder, names)
        elif "--packages io.delta" in example.text:
            # Spark fails on a dependency of which Maven has left only the POM in the user's own repository.
            run(example, folder, env=os.environ | {"SPARK_SUBMIT_OPTS": f"-Duser.home={folder}"})
        else:
            run(example, folder)


def test_no_example_escapes():
    every = [example for page in PAGES for example in examples(page)]
    assert 2 * len(every) == sum(len(re.findall(r"(?m)^ *```", page.read_text())) for page in PAGES)
    assert [str(example) for example in every if example.language not in LANGUAGES] == []
    assert [str(example) for example in every if example.language == "console" and example.text[:2] != "$ "] == []
    assert [entry for entry in NOT_RUN if not any(is_listed(example, *entry) for example in every)] == []


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}

    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
