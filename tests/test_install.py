"""Installs the package as users do, and uses it away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.manual import examples

CHECKOUT = Path(__file__).parents[1]
SOURCES = {"partitioners": "partitioners", "jobs": "partitioners/jobs"}


class Environment:
    """A new virtual environment that borrows this one's libraries, as PySpark is too large to fetch again."""

    def __init__(self, folder, requirement):
        self.folder = folder / "environment"
        venv.create(self.folder, symlinks=True)
        [self.packages] = self.folder.glob("lib/python*/site-packages")
        for library in Path(sysconfig.get_path("purelib")).iterdir():
            if "partitioners" not in library.name and library.name != "__pycache__":
                (self.packages / library.name).symlink_to(library)
        self.variables = {
            name: value for name, value in os.environ.items() if not name.startswith(("PY", "SPARK_HOME"))
        }
        outside = [each for each in os.environ["PATH"].split(os.pathsep) if not Path(each).is_relative_to(sys.prefix)]
        self.variables["PATH"] = os.pathsep.join([str(self.folder / "bin"), *outside])
        self.run("python", "-m", "pip", "install", "--quiet", requirement)

    def run(self, *command, status=0):
        done = subprocess.run(command, cwd=self.folder.parent, env=self.variables, capture_output=True, text=True)
        assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a commit of the checkout would hold."""
    folder = tmp_path_factory.mktemp("repository")
    listed = subprocess.check_output(["git", "ls-files", "-coz", "--exclude-standard"], cwd=CHECKOUT, text=True)
    for name in filter(lambda name: (CHECKOUT / name).is_file(), listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def from_wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, repository], check=True)
    [wheel] = folder.glob("*.whl")
    return Environment(folder, wheel)


@pytest.fixture(scope="module")
def from_git(repository, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("git"), f"git+{repository.as_uri()}")


@pytest.fixture(params=["from_wheel", pytest.param("from_git", marks=pytest.mark.slow)])
def installed(request):
    return request.getfixturevalue(request.param)


def folders_for_spark_submit(environment):
    overview = environment.run("tera")
    return [Path(re.search(rf"{name} +(.*)", overview)[1]) for name in ("job scripts", "Spark properties")]


def test_the_benchmark_runs(installed):
    result = json.loads(installed.run("tera", "benchmark", "1MB", "--json"))
    assert (result["rows"], result["valid"]) == (10_000, True)


def test_tera_says_where_the_scripts_and_properties_are(installed):
    jobs, conf = folders_for_spark_submit(installed)
    assert jobs.parent == conf.parent == installed.packages.resolve() / "partitioners"
    assert (jobs / "terasort.py").is_file()
    assert {file.name for file in conf.glob("*.properties")} == {
        f"{name}.properties" for name in ("local", "yarn-client", "yarn-cluster")
    }


def test_every_module_is_installed_under_one_name(installed, repository):
    for source, target in SOURCES.items():
        for file in (repository / source).rglob("*.py"):
            assert (installed.packages / target / file.relative_to(repository / source)).is_file()
    [names] = installed.packages.glob("partitioners-*.dist-info/top_level.txt")
    assert names.read_text().split() == ["partitioners"]
    assert (installed.packages / "partitioners" / "py.typed").is_file()


def test_help_loads_no_large_library(from_wheel):
    program = (
        "import atexit, sys\n"
        "atexit.register(lambda: print({'pyspark', 'numpy', 'pyarrow', 'matplotlib'} & sys.modules.keys()))\n"
        "from partitioners.cli.tera import main\n"
        "main(['--help'])"
    )
    assert from_wheel.run("python", "-c", program).endswith("set()\n")


def test_the_manuals_example_passes_with_no_set_up(from_wheel):
    [example] = examples(CHECKOUT / "docs" / "testing.md")
    (from_wheel.folder.parent / "test_orders.py").write_text(example.text)
    assert "1 passed" in from_wheel.run("python", "-m", "pytest", "test_orders.py")


@pytest.mark.slow
def test_spark_submit_runs_an_installed_job(from_wheel):
    jobs, conf = folders_for_spark_submit(from_wheel)
    submit = [from_wheel.packages / "pyspark" / "bin" / "spark-submit", "--master", "local[2]"]
    job = ["--properties-file", conf / "local.properties", jobs / "teragen.py", "1000", "generated", "--json"]
    assert json.loads(from_wheel.run(*submit, *job))["rows"] == 1000


@pytest.mark.slow
def test_a_type_checker_sees_the_types(from_wheel):
    pytest.importorskip("mypy")
    program = "import partitioners as P\nreveal_type(P.RangePartitioner([b'A']).boundaries)"
    assert re.search(r"tuple\[(builtins\.)?bytes, \.\.\.\]", from_wheel.run("python", "-m", "mypy", "-c", program))
