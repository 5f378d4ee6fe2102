import argparse
import re

import pytest

from partitioners.cli.submission import add_spark_options, submit_options
from partitioners.errors import UsageError
from tests.support import ROOT


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    return tmp_path / "spark-defaults.conf"


def words_for(*arguments):
    parser = argparse.ArgumentParser()
    add_spark_options(parser)
    return submit_options(parser.parse_args(arguments), ROOT / "conf")


def settings_in(words):
    return dict(word.split("=", 1) for word in words if word.startswith("spark."))


def test_the_user_wins_over_the_site_and_the_site_over_us(site):
    site.write_text(
        "# spark.locality.wait 9s\nspark.executor.memory=8g\nspark.executor.defaultJavaOptions -XX:+UseG1GC\n"
    )

    words = words_for("--master", "yarn", "--conf", "spark.driver.memory=5g", "--num-executors", "7")

    settings = settings_in(words)
    assert "--properties-file" not in words
    assert words[words.index("--num-executors") + 1] == "7"
    assert (settings["spark.driver.memory"], settings["spark.locality.wait"]) == ("5g", "1s")
    assert not settings.keys() & {"spark.executor.memory", "spark.executor.extraJavaOptions"}


def test_an_environment_joins_the_users_archives():
    words = words_for("--master", "yarn", "--environment", "a.tar.gz", "--conf", "spark.yarn.dist.archives=b.zip")
    assert settings_in(words)["spark.yarn.dist.archives"] == "b.zip,a.tar.gz#environment"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--deploy-mode", "cluster"], "--master yarn"),
        (["--environment", "a.tar.gz"], "--master yarn"),
        (["--conf", "spark.speculation"], "KEY=VALUE"),
        (["--master", "yarn"], "HADOOP_CONF_DIR"),
    ],
)
def test_refuses_before_spark_starts(arguments, message, monkeypatch):
    for name in ("HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_HOME"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(UsageError, match=message):
        words_for(*arguments)


@pytest.mark.parametrize("mode", ["client", "cluster"])
def test_the_manual_explains_each_setting(mode):
    manual = (ROOT / "docs/operators.md").read_text()
    keys = re.findall(r"^spark\.\S+", (ROOT / f"conf/yarn-{mode}.properties").read_text(), re.MULTILINE)
    assert [key for key in keys if key not in manual] == []
